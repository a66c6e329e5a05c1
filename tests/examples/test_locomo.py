"""The LoCoMo example on its real models, cut down to one conversation and a few questions."""

import json
from pathlib import Path

import pytest

from examples.locomo.data import read_conversations
from pytest_evalgate import Case, Output, metrics

BASELINES = Path(__file__).parents[2] / "baselines"


@pytest.fixture(scope="module")
def conversations(public_data):
    return read_conversations(public_data("locomo") / "locomo10.json.gz")


@pytest.fixture(scope="module")
def recorded():
    [path] = BASELINES.glob("examples-locomo-*.json")
    return {case["id"]: case for case in json.loads(path.read_text("utf-8"))["cases"]}


def test_the_baseline_has_every_question_and_none_of_its_text(conversations, recorded):
    cases = [case for talk in conversations for case in talk.cases]
    assert len(cases) == 120
    assert recorded.keys() == {case["id"] for case in cases}
    stored = json.dumps(recorded, ensure_ascii=False)
    assert not any(text in stored for case in cases for text in [case["input"], *case["evidence"]])


@pytest.mark.model
def test_the_pipeline_gives_its_recorded_scores_and_needs_its_contexts(conversations, recorded):
    from examples.locomo.pipeline import Memory, read

    talk = conversations[0]
    memory, token_f1 = Memory(talk.facts), metrics.token_f1()
    cases = [Case(**case) for case in talk.cases[:6]]
    seeing = [token_f1(c, Output(read(c.input, memory.search(c.input, 5)))) for c in cases]
    blind = [token_f1(c, Output(read(c.input, []))) for c in cases]
    before = [recorded[case.id]["trials"][0]["scores"]["token_f1"] for case in cases]
    assert seeing == pytest.approx(before)
    assert sum(blind) < sum(seeing)
