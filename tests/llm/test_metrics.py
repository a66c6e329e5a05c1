import json
from dataclasses import replace

import pytest

from pytest_evalgate import Case, InputError, Output, metrics
from pytest_evalgate.llm.reply import ModelError
from pytest_evalgate.records.metric import RuledScore
from tests.llm.asking import spend
from tests.llm.loopback import completion, data_of, fitting, schema_of

NAMES = [
    "faithfulness",
    "answer_relevancy",
    "answer_correctness",
    "context_precision",
    "context_recall",
]
FIVE = [getattr(metrics, name)() for name in NAMES]
CASE = Case(id="1", input="How long do refunds take?", expected="GOLD")
OUTPUT = Output("退款需要九天。", contexts=["one", "two", " ", "three", "four"])


def score(services, metric, case=CASE, output=OUTPUT, repeat=0):
    return metric.prepare(services).score(case, output, repeat)


def statements(*supported):
    return [
        {"statement": f"s{i}", "reason": "why", "supported": s} for i, s in enumerate(supported)
    ]


def useful(*flags):
    return {str(i): {"reason": "why", "useful": flag} for i, flag in enumerate(flags, 1)}


@pytest.mark.parametrize(
    ("name", "verdict", "value", "reason"),
    [
        ("faithfulness", statements(True, False, True, True), 0.75, 'Not "s1": why'),
        ("context_recall", statements(False, True), 0.5, "1 of 2 expected facts"),
        ("answer_relevancy", {"reason": "why", "verdict": "irrelevant"}, 0, "why"),
        ("answer_correctness", {"reason": "why", "verdict": "partly"}, 0.5, "why"),
        ("context_precision", useful(False, False, False, False), 0, "0 of 4"),
        (
            "context_precision",
            dict(reversed(useful(False, True, True, False).items())),
            (1 / 2 + 2 / 3) / 2,
            "Not 1: why Not 4",
        ),
    ],
)
def test_a_verdict_becomes_a_score_with_its_reason(server, start, name, verdict, value, reason):
    server.then = completion(json.dumps({name: verdict}))
    scored = score(start(), getattr(metrics, name)())
    assert scored.value == pytest.approx(value)
    assert reason in scored.reason
    assert not isinstance(scored, RuledScore)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("faithfulness", []),
        ("faithfulness", [{"statement": " ", "reason": "", "supported": True}]),
        ("context_precision", useful(True, True, True)),
        ("context_precision", useful(True, True, True, True, True)),
    ],
)
def test_no_claims_or_a_missing_verdict_is_an_error(server, start, name, verdict):
    server.then = completion(json.dumps({name: verdict}))
    with pytest.raises(ModelError, match=name):
        score(start(), getattr(metrics, name)())


@pytest.mark.parametrize("use_cache", [True, False])
def test_five_metrics_make_two_calls_and_faithfulness_never_sees_the_expected(
    server, start, use_cache
):
    services = start(FIVE, use_cache)
    assert [score(services, metric).value for metric in FIVE] == [1] * 5
    first, second = server.requests
    assert list(schema_of(first)["properties"]) == NAMES[:2]
    assert "GOLD" not in json.dumps(first)
    assert data_of(second)["expected"] == ["GOLD"]
    assert (spend(services).calls, spend(services).cached) == (2, 0)
    again = start(FIVE)
    assert [score(again, metric).value for metric in FIVE] == [1] * 5
    assert (spend(again).calls, spend(again).cached) == (0, 2)


@pytest.mark.parametrize("expected", [None, "GOLD", "I don't know."])
@pytest.mark.parametrize("text", ["", "I don't know.", "Nine days."])
@pytest.mark.parametrize("contexts", [[], ["one"]])
def test_never_more_than_two_calls(start, expected, text, contexts):
    asked = []
    services = start(FIVE, judge=lambda messages, schema: asked.append(schema) or fitting(schema))
    for metric in FIVE:
        score(services, metric, replace(CASE, expected=expected), Output(text, contexts=contexts))
    assert len(asked) <= 2


def test_a_shared_failure_is_paid_for_once(server, start):
    server.then = completion("garbled")
    services = start(FIVE)
    for metric in FIVE:
        with pytest.raises(ModelError):
            score(services, metric)
    assert len(server.requests) == 4  # two calls, each asked again once


def test_the_judge_sees_only_what_the_gates_metrics_need(server, start):
    chat = [{"role": "user", "content": "Hi"}]
    score(start(), metrics.answer_correctness())
    score(start(), metrics.context_recall(), replace(CASE, input=chat))
    first, second = map(data_of, server.requests)
    assert list(first) == ["question", "expected", "answer"]
    assert list(second) == ["conversation", "contexts", "expected"]


def test_each_repeat_is_judged(server, start):
    services = start()
    for repeat in range(5):
        score(services, FIVE[0], repeat=repeat)
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("name", "fields", "output", "value"),
    [
        ("faithfulness", {}, Output("Nine days.", contexts=[""]), 0),
        ("faithfulness", {}, Output("Nine days.", contexts=[]), 0),
        ("faithfulness", {}, Output("No idea, sorry.", contexts=["one"]), 0),
        ("faithfulness", {"expected": "I don't know"}, Output("No idea.", contexts=[]), 1),
        ("answer_relevancy", {}, Output(" \n"), 0),
        ("answer_correctness", {}, Output(""), 0),
        ("context_precision", {}, Output(contexts=[]), 0),
        ("context_recall", {}, Output(contexts=[]), 0),
        ("answer_correctness", {"expected": None}, OUTPUT, None),
        ("context_recall", {"expected": []}, OUTPUT, None),
        ("context_precision", {"answerable": False}, OUTPUT, None),
    ],
)
def test_plain_cases_are_ruled_without_the_judge(server, start, name, fields, output, value):
    metric, case = getattr(metrics, name)(), replace(CASE, **fields)
    for scored in (metric(case, output), score(start(), metric, case, output)):
        assert scored is None if value is None else scored == RuledScore(value, scored.reason)
    assert server.requests == []


def test_missing_contexts_are_named_and_spoil_no_other_metric(server, start):
    services = start(FIVE)
    with pytest.raises(ValueError, match=r"faithfulness reads output\.contexts"):
        score(services, FIVE[0], output=Output("Nine days."))
    assert score(services, FIVE[1], output=Output("Nine days.")).value == 1


def test_a_fingerprint_follows_the_prompt(server, start):
    def settings(*others):
        return FIVE[0].prepare(start([FIVE[0], *others])).settings

    assert settings() == settings(metrics.token_f1(), *FIVE[2:])
    assert settings() != settings(metrics.answer_relevancy())
    assert metrics.rubric("Polite.").spec.fingerprint != metrics.rubric("Short.").spec.fingerprint


def test_a_rubric_called_directly_uses_the_environments_judge(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.then = completion('{"reason": "It is curt.", "met": false}')
    scored = metrics.rubric("It is {polite}.")(CASE, OUTPUT)
    assert (scored.value, scored.reason) == (False, "It is curt.")
    assert "Criterion: It is {polite}." in server.requests[0]["messages"][0]["content"]
    with pytest.raises(InputError, match="criterion must be text"):
        metrics.rubric(" ")
