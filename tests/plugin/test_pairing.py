"""Which cases and metrics are compared with the baseline, and what happens to the rest."""

import pytest

from pytest_evalgate import metric, metrics
from tests.project import knows, questions

pytestmark = pytest.mark.slow  # dozens of whole pytest runs

CASES = questions(30)


def correct(case, output):
    return output.text == case.expected


@pytest.fixture
def recorded(project):
    project.record(knows(wrong=range(5)), cases=CASES, metrics=[metrics.exact_match(), correct])
    return project


@pytest.mark.parametrize(
    ("cases", "listed", "paired"),
    [
        (CASES[::-1], {}, 30),
        (questions(30, tags=["new"]), {}, 30),
        (questions(31), {"added": ["q30"]}, 30),
        (CASES[1:], {"removed": ["q00"]}, 29),
        ([CASES[0] | {"input": "reworded"}, *CASES[1:]], {"edited": ["q00"]}, 29),
        ([CASES[0] | {"expected": "mistake0"}, *CASES[1:]], {"edited": ["q00"]}, 29),
    ],
    ids=["order", "tag", "added", "removed", "input", "expected"],
)
def test_cases_pair_by_id_and_content(recorded, cases, listed, paired):
    ran = recorded.check(cases=cases)
    assert (ran.verdict, ran.metric()["n"], ran.metric()["delta"]) == ("pass", paired, 0)
    assert {key: ran.gate[key] for key in ("added", "removed", "edited") if ran.gate[key]} == listed
    assert ran.says(*(ids[0] for ids in listed.values()))


@pytest.mark.parametrize(("kept", "verdict"), [(24, "pass"), (23, "invalid")])
def test_four_fifths_of_the_baseline_must_remain(recorded, kept, verdict):
    ran = recorded.check(cases=CASES[:kept])
    assert ran.verdict == verdict
    assert verdict == "pass" or ran.says("--evalgate-update")


def test_added_cases_are_in_the_verdict_line_and_under_the_floor(recorded):
    ran = recorded.check(knows(wrong=[*range(5), *range(30, 39)]), cases=questions(42))
    assert ran.verdict == "pass"
    assert "12" in ran.gate["headline"]
    assert "0.25" in ran.gate["headline"]
    assert recorded.check(floors={"exact_match": 0.8}).verdict == "regressed"


@pytest.mark.parametrize(
    ("listed", "verdict", "name"),
    [
        ([metrics.exact_match(), correct, metrics.token_f1()], "pass", "token_f1"),
        ([metrics.exact_match()], "invalid", "correct"),
        ([metrics.exact_match(), metric(version=2)(correct)], "invalid", "correct"),
        ([metrics.exact_match(), metric(range=(0, 2))(correct)], "invalid", "correct"),
    ],
    ids=["new", "left", "version", "range"],
)
def test_a_change_of_metrics_is_named_and_mended_by_recording(recorded, listed, verdict, name):
    ran = recorded.check(metrics=listed)
    assert ran.verdict == verdict
    assert ran.says(name, "--evalgate-update")
    recorded.record()
    assert recorded.check().verdict == "pass"


def test_switching_refusals_off_does_not_pass_in_silence(recorded):
    ran = recorded.check(refusals=False)
    assert ran.verdict == "invalid"
    assert ran.says("answer_rate")


def test_cases_that_a_metric_does_not_apply_to_are_shown_and_are_no_errors(project):
    cases = [{"id": case["id"], "input": "?"} for case in CASES[:8]] + CASES[8:]
    project.record(lambda case: case.expected or "x", cases=cases, metrics=[metrics.token_f1()])
    ran = project.check(lambda case: "mistake" if case.id < "q20" else case.expected)
    found = ran.metric("token_f1")
    assert (ran.verdict, found["n"], found["errors"]) == ("regressed", 22, 0)
    assert found["not_applicable"] == 8
    assert ran.says("8 ")


def test_a_metric_cannot_pass_by_leaving_out_the_answers_that_went_bad(project):
    project.record(knows(), cases=CASES, metrics=[correct])
    evasive = metric(name="correct")(lambda case, output: correct(case, output) or None)
    assert project.check(knows(wrong=range(20)), metrics=[evasive]).verdict == "invalid"


def test_nothing_passes_if_no_metric_applies(project):
    project.gate(knows(), cases=CASES, metrics=[metric(name="never")(lambda case, output: None)])
    ran = project.run("--evalgate-update")
    assert (ran.verdict, project.baselines) == ("invalid", [])
    assert ran.says("never")
