"""What counts as the same case or metric. tests/gate/test_pairing.py has the rules."""

import pytest

from pytest_evalgate import metric, metrics
from tests.project import knows, questions, slow

CASES = questions(30)
EXACT = metrics.exact_match()
CHANGED = ("invalid", "metric_changed", "correct")


def correct(case, output):
    return output.text == case.expected


@pytest.fixture
def recorded(project):
    project.record_once(__name__, knows(wrong=range(5)), cases=CASES, metrics=[EXACT, correct])
    return project


@pytest.mark.parametrize(
    ("cases", "listed", "paired"),
    [
        (CASES[::-1], {}, 30),
        (questions(30, tags=["new"]), {}, 30),
        (questions(31)[1:], {"added": ["q30"], "removed": ["q00"]}, 29),
        ([CASES[0] | {"input": "reworded"}, *CASES[1:]], {"edited": ["q00"]}, 29),
        ([CASES[0] | {"expected": "mistake0"}, *CASES[1:]], {"edited": ["q00"]}, 29),
    ],
    ids=["order", "tag", "added and removed", "input", "expected"],
)
def test_cases_pair_by_id_and_content(recorded, cases, listed, paired):
    ran = recorded.check(cases=cases)
    assert (ran.verdict, ran.metric()["n"], ran.metric()["delta"]) == ("pass", paired, 0)
    assert {key: ran.gate[key] for key in ("added", "removed", "edited") if ran.gate[key]} == listed
    named = [ids[0] for ids in listed.values()]
    assert ran.found("warning", "cases_changed", *named) is bool(listed)


@pytest.mark.parametrize(
    ("listed", "verdict", "finding"),
    [
        slow([EXACT, correct, metrics.token_f1()], "pass", ("warning", "metric_added", "token_f1")),
        slow([EXACT], "invalid", ("invalid", "metric_removed", "correct")),
        ([EXACT, metric(version=2)(correct)], "invalid", CHANGED),
        ([EXACT, metric(range=(0, 2))(correct)], "invalid", CHANGED),
    ],
    ids=["new", "left", "version", "range"],
)
def test_a_change_of_metrics_is_named_and_mended_by_recording(recorded, listed, verdict, finding):
    ran = recorded.check(metrics=listed)
    assert ran.verdict == verdict
    assert ran.found(*finding, "--evalgate-update")
    recorded.record()
    assert recorded.check().verdict == "pass"


def test_switching_refusals_off_does_not_pass_in_silence(recorded):
    ran = recorded.check(refusals=False)
    assert ran.verdict == "invalid"
    assert ran.found("invalid", "metric_removed", metrics=["answer_rate"])


def test_cases_that_a_metric_does_not_apply_to_are_shown_and_are_no_errors(project):
    cases = [{"id": case["id"], "input": "?"} for case in CASES[:8]] + CASES[8:]
    project.record(lambda case: case.expected or "x", cases=cases, metrics=[metrics.token_f1()])
    ran = project.check(lambda case: "mistake" if case.id < "q20" else case.expected)
    found = ran.metric("token_f1")
    assert (ran.verdict, found["n"], found["errors"]) == ("regressed", 22, 0)
    assert found["not_applicable"] == 8
    assert ran.says("8 ")


@pytest.mark.slow
def test_a_metric_cannot_pass_by_leaving_out_the_answers_that_went_bad(project):
    project.record(knows(), cases=CASES, metrics=[correct])
    evasive = metric(name="correct")(lambda case, output: correct(case, output) or None)
    ran = project.check(knows(wrong=range(20)), metrics=[evasive])
    assert (ran.verdict, ran.found("invalid", "lost_scores")) == ("invalid", True)


@pytest.mark.slow
def test_nothing_passes_if_no_metric_applies(project):
    project.gate(knows(), cases=CASES, metrics=[metric(name="never")(lambda case, output: None)])
    ran = project.run("--evalgate-update")
    assert (ran.verdict, project.baselines) == ("invalid", [])
    assert ran.found("invalid", "too_few", metrics=["never"])
