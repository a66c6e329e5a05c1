"""Caching, batching and rules, on stand-ins. test_local_models.py runs the real models."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate import Case, InputError, Output, metrics
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.metrics.local import models
from pytest_evalgate.metrics.local.premises import Sources
from pytest_evalgate.metrics.local.windows import windows
from pytest_evalgate.records.metric import RuledScore
from pytest_evalgate.records.settings import Settings

VECTORS = {"north": [0, 1], "south": [0, -1], "east": [1, 0], "between": [0.6, 0.8]}


@pytest.fixture
def batches(monkeypatch):
    seen = []

    def embed(model, texts):
        seen.append(texts)
        return [np.array(VECTORS[text]) for text in texts]

    def entail(model, pairs):
        seen.append(pairs)
        return [np.array([0.9 if claim in context else 0.1]) for context, claim in pairs]

    monkeypatch.setattr(models, "embed", embed)
    monkeypatch.setattr(models, "entail", entail)
    monkeypatch.setattr(models, "find_spec", lambda name: object())
    return seen


@pytest.fixture
def prepared(tmp_path):
    opened = []

    def prepare(metric, **options):
        opened.append(ModelClients(root=tmp_path, settings=Settings(), **options))
        return metric.prepare(opened[-1])

    yield prepare
    for services in opened:
        services.close()


def case(expected=None, asked="?"):
    return Case(id="1", input=asked, expected=expected)


def test_similarity_takes_the_nearest_answer_and_stops_at_0(batches):
    similarity = metrics.semantic_similarity()
    assert similarity(case(["east", "north"]), Output("between")).value == 0.8
    assert similarity(case("south"), Output("north")).value == 0
    assert similarity(case(), Output("north")) is None


def test_relevancy_reads_the_users_last_words(batches):
    chat = [
        {"role": "user", "content": "north"},
        {"role": "user", "content": [{"type": "text", "text": "east"}]},
        {"role": "assistant", "content": "south"},
        {"role": "user", "content": [{"type": "tool_result", "content": "south"}]},
    ]
    assert metrics.embedding_relevancy()(case(asked=chat), Output("between")).value == 0.6


def test_entailment_averages_each_sentences_best_context(batches):
    output = Output("It is red. It is big. It flies.", contexts=["It is big.", "It is red."])
    score = metrics.entailment()(case(), output)
    assert (score.value, score.reason) == (0.6333, "Least supported (0.10): It flies.")


def test_blanks_are_scored_by_rule_with_no_model(batches):
    scores = [
        metrics.entailment()(case(), Output("It is red.", contexts=[" "])),
        metrics.entailment()(case(), Output("", contexts=["It is red."])),
        metrics.semantic_similarity()(case("north"), Output(" ")),
        metrics.semantic_similarity()(case(""), Output("")),
    ]
    assert [(type(s), s.value) for s in scores] == [(RuledScore, v) for v in (0, 0, 0, 1)]
    assert batches == []
    with pytest.raises(ValueError, match=r"entailment reads output\.contexts"):
        metrics.entailment()(case(), Output("It is red."))


def test_warm_up_makes_one_batch_and_a_later_run_none(batches, prepared):
    items = [(case("north"), Output(text)) for text in ("east", "between", "east")]
    for _ in range(2):
        scorer = prepared(metrics.semantic_similarity())
        scorer.warm_up([*items, (case("north"), Output())])
        assert [scorer.score(*item, 0).value for item in items] == [0, 0.8, 0]
    prepared(metrics.embedding_relevancy()).score(case(asked="east"), Output("north"), 1)
    assert batches == [["east", "north", "between"]]


def test_another_model_or_no_cache_computes_again(batches, prepared):
    item = case(), Output("It is red.", contexts=["It is red."])
    for metric, use_cache in [
        (metrics.entailment(), True),
        (metrics.entailment(model="other/model"), True),
        (metrics.entailment(), False),
    ]:
        scorer = prepared(metric, use_cache=use_cache)
        scorer.warm_up([item])
        assert scorer.score(*item, 0).value == 0.9
    assert len(batches) == 3


def test_a_model_trained_again_in_its_folder_is_another_model(batches, prepared, tmp_path):
    (tmp_path / "model").mkdir()
    settings = []
    for weights in ("old", "old", "new"):
        (tmp_path / "model" / "model.safetensors").write_text(weights)
        scorer = prepared(metrics.semantic_similarity(model=tmp_path / "model"))
        scorer.score(case("north"), Output("east"), 0)
        settings.append(scorer.settings)
    assert len(batches) == 2
    assert settings[0] == settings[1] != settings[2]


def test_without_the_extra_the_message_gives_the_command(monkeypatch, prepared):
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    metric = metrics.entailment()
    with pytest.raises(InputError, match=r"entailment needs .*`local` extra.*pip install"):
        prepared(metric)


def test_a_loaded_model_is_not_a_name():
    with pytest.raises(InputError, match="model's name or folder"):
        metrics.entailment(model=object())


def word_starts(text):
    return [word.start() for word in re.finditer(r"\S+", text)]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.integers(1, 20))
def test_windows_fit_and_lose_no_word(lengths, most):
    text = " ".join(" ".join(f"W{i}x{j}" for j in range(n)) + "." for i, n in enumerate(lengths))
    cut = windows(text, word_starts, most)
    assert all(len(window.text.split()) == window.tokens <= most for window in cut)
    words = [word for window in cut for word in window.text.split()]
    assert words == text.split()


def test_premises_come_from_anywhere_in_a_long_context_and_stay_few():
    filler = " ".join(f"The race had a stage {n}." for n in range(500))
    sources = Sources(["Prizes are gold.", f"{filler} Al came late. He won the race in Oslo."])
    premises = sources.premises("The winner of the race in Oslo got gold.")
    assert len(premises) == 5
    assert {
        "He won the race in Oslo.",
        "Al came late. He won the race in Oslo.",
        "Prizes are gold. He won the race in Oslo.",
    } < set(premises)


def test_a_gate_batches_each_arm_and_pays_only_for_new_text(batches, project):
    cases = [{"input": f"q{i}", "expected": "north"} for i in range(8)]
    project.record(lambda case: "between", cases=cases, metrics=[metrics.semantic_similarity()])
    assert batches[0] == ["between", "north"]
    batches.clear()
    assert project.check().verdict == "pass"
    assert batches == []
    assert project.check(lambda case: "east").verdict == "regressed"
    assert batches == [["east"]]
