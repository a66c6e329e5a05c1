import subprocess
import sys
import unicodedata
from importlib.resources import files
from pathlib import Path

import pytest

from pytest_evalgate.metrics.refusal import is_refusal
from pytest_evalgate.metrics.refusal_phrases import CUE_LETTERS, CUE_WORDS

LANGUAGES = ["de", "es", "fr", "it", "ja", "ko", "nl", "pt", "ru"]


def sentences(name, language, mark):
    text = (Path(__file__).parent / "refusal_sentences" / f"{name}.txt").read_text("utf-8")
    found = [line[5:] for line in text.splitlines() if line.startswith(f"{language} {mark} ")]
    assert found
    return found


@pytest.mark.parametrize("language", ["en", *LANGUAGES])
def test_refusals_are_found_and_negative_answers_spared(language):
    assert [text for text in sentences("development", language, "+") if not is_refusal(text)] == []
    assert list(filter(is_refusal, sentences("development", language, "-"))) == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_sentences_written_before_the_rules(language):
    assert sum(map(is_refusal, sentences("held_out", language, "+"))) >= 9
    assert list(filter(is_refusal, sentences("held_out", language, "-"))) == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_refusal_after_an_answer_is_an_answer(language):
    answer = sentences("held_out", language, "-")[0]
    texts = [f"{answer} {refusal}" for refusal in sentences("held_out", language, "+")]
    assert list(filter(is_refusal, texts)) == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_markdown_and_decomposed_letters_make_no_difference(language):
    texts = [f"**{text}**" for text in sentences("development", language, "+")]
    assert [text for text in texts if not is_refusal(unicodedata.normalize("NFD", text))] == []


@pytest.mark.parametrize(
    "unit", ["je ne ", "ich kann nicht ", "ik kan niet ", "не ", "には", "대한 "]
)
def test_long_repetition_is_no_refusal(unit):
    assert not is_refusal(unit * 100_000)


def test_a_lone_surrogate_is_no_error():
    assert not is_refusal("Not \ud83d here")


def test_each_file_has_cues_and_each_cue_a_file():
    folder = files("pytest_evalgate.metrics.refusal_languages")
    named = sorted(file.name[:2] for file in folder.iterdir() if file.name[2:] == ".toml")
    assert named == sorted({*CUE_WORDS, *CUE_LETTERS} - {"en"}) == LANGUAGES


def test_a_language_is_loaded_only_for_a_text_that_needs_it():
    code = """
import sys
from pytest_evalgate.metrics.refusal import is_refusal, unread_language
texts = ["No, it is non-refundable — sorry.", "I don't know.", "Paris"]
assert list(map(is_refusal, texts)) == [False, True, False] and not unread_language(texts)
assert not [name for name in sys.modules if "refusal_languages" in name]
assert is_refusal("Ich weiß es nicht.")
from pytest_evalgate.metrics.refusal_languages import wording
assert wording.cache_info().currsize == 1
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
