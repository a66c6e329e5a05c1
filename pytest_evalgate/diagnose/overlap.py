"""Whether contexts support an answer, by the words that they share. Cheap, and often wrong."""

import re
import string
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from pytest_evalgate.metrics.sentences import split_sentences

CHINESE_THRESHOLD = 0.35
ENGLISH_THRESHOLD = 0.55  # of words; see benchmarks/attribution_accuracy.py
# A sentence with less in it, such as "Yes, of course.", is no claim that overlap could check.
FEWEST_CONTENT_WORDS = 3
FEWEST_BIGRAMS = 5

_CHINESE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")  # with kana: Japanese has no spaces either
# On bytes, since str.translate is many times slower once a text has one accent.
_ASCII_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_OTHER_PUNCTUATION = re.compile(r"[\xa0-\xbf\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20]")
_FUNCTION_WORDS = """
    a an the and or but nor if then than so as because while although though also however
    at by for from in into of on onto to with without about over under between through during
    before after up out off this that these those there here such some any each all both other
    i me my we us our you your he him his she her it its they them their s t d m re ve ll
    am is are was were be been being do does did has have had can could may might must will would
    shall should how what when where which who whom whose why not no yes very more most only just
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def words(text: str) -> list[str]:
    if not text.isascii():
        text = _OTHER_PUNCTUATION.sub(" ", text)
    return text.lower().encode(errors="ignore").translate(_ASCII_PUNCTUATION).decode().split()


def character_bigrams(all_words: Sequence[str]) -> set[str]:
    return set(map("".join, pairwise("".join(all_words))))


def statements(text: str) -> Iterator[str]:
    """Its sentences, less questions and lead-ins to a list."""
    return (s for s in split_sentences(text) if not s.endswith(("?", "？", ":", "：")))


class Contexts:
    """The passages behind one answer. Each view of them is made when it is first needed."""

    def __init__(self, passages: Sequence[str]) -> None:
        self.text = "\n".join(passages)
        self.empty = not self.text.strip()

    def quotes(self, text: str) -> bool:
        """Whether they hold this text, whatever its case, spacing and punctuation."""
        wanted = words(text)
        if not wanted:
            return False
        if _is_chinese(text):
            return "".join(wanted) in "".join(self._words)
        return f" {' '.join(wanted)} " in self._spaced

    def supports(self, text: str) -> bool | None:
        """False if any sentence is unsupported, and None if none could be checked."""
        found = None
        for sentence in statements(text):
            supported = self.supports_sentence(sentence)
            if supported is False:
                return False
            found = found or supported
        return found

    def supports_sentence(self, sentence: str) -> bool | None:
        own = words(sentence)
        if _is_chinese(sentence):
            units = character_bigrams(own)
            translated = not self.empty and not _is_chinese(self.text)
            if len(units) >= FEWEST_BIGRAMS and not translated:
                return len(units & self._bigrams) / len(units) >= CHINESE_THRESHOLD
        else:
            units = set(own)
            if len(units - FUNCTION_WORDS) >= FEWEST_CONTENT_WORDS:
                if len(units & self._vocabulary) / len(units) >= ENGLISH_THRESHOLD:
                    return True
                return None if self._mostly_chinese else False
        return self.quotes(sentence) or None

    @cached_property
    def _words(self) -> list[str]:
        return words(self.text)

    @cached_property
    def _spaced(self) -> str:
        return f" {' '.join(self._words)} "

    @cached_property
    def _vocabulary(self) -> set[str]:
        return set(self._words)

    @cached_property
    def _bigrams(self) -> set[str]:
        return character_bigrams(self._words)

    @cached_property
    def _mostly_chinese(self) -> bool:
        return _is_chinese(self.text) and 2 * len(_CHINESE.findall(self.text)) > len(self.text)


def _is_chinese(text: str) -> bool:
    return not text.isascii() and bool(_CHINESE.search(text))
