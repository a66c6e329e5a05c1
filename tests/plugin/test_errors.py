"""No case is dropped in silence when the task or a metric fails."""

import math

import pytest

from pytest_evalgate import Output, Score, metric, metrics
from tests.project import knows, number, questions

pytestmark = pytest.mark.slow  # dozens of whole pytest runs


def judging(odd):
    """A metric that is exact match, but gives or raises `odd[n]` on case n."""

    def judge(case, output):
        value = odd.get(number(case), output.text == case.expected)
        if isinstance(value, Exception):
            raise value
        return value

    return judge


def test_raising_on_the_hardest_cases_does_not_lift_the_mean(project):
    project.record(knows(wrong=range(3)), cases=questions(30), metrics=[metrics.exact_match()])
    ran = project.check(knows(raises=range(3)), max_error_rate=0.2)
    assert (ran.verdict, ran.metric()["n"], ran.metric()["current_mean"]) == ("pass", 30, 0.9)
    assert ran.says("ValueError: cannot handle q00", "project.py")


@pytest.mark.parametrize("concurrency", [1, 2])
def test_the_traceback_starts_in_the_task(project, concurrency):
    project.gate(knows(raises=[3]), cases=questions(20), metrics=[metrics.exact_match()])
    (traceback,) = project.record(concurrency=concurrency).gate["tracebacks"].values()
    assert "in task" in traceback.splitlines()[0]


def test_the_baseline_scores_its_errors_worst_too(project):
    project.record(knows(raises=[3]), cases=questions(20), metrics=[metrics.exact_match()])
    assert "ValueError" in project.baseline.read_text()
    found = project.check(knows()).metric()
    assert (found["n"], found["baseline_mean"], found["current_mean"]) == (20, 0.95, 1)


@pytest.mark.parametrize("source", ["task", "metric"])
@pytest.mark.parametrize(
    ("count", "errors", "verdict"),
    [(10, 1, "pass"), (10, 2, "invalid"), (60, 3, "pass"), (60, 4, "invalid")],
)
def test_five_percent_of_cases_or_one_may_fail(project, source, count, errors, verdict):
    project.record(knows(), cases=questions(count), metrics=[judging({})])
    if source == "task":
        ran = project.check(knows(raises=range(errors)))
    else:
        ran = project.check(metrics=[judging(dict.fromkeys(range(errors), ValueError()))])
    assert ran.verdict == verdict
    assert ran.says("ValueError")


def test_a_drop_that_errors_caused_is_put_down_to_them(project):
    project.record(knows(), cases=questions(40), metrics=[metrics.exact_match()])
    ran = project.check(knows(raises=range(8)), max_error_rate=0.5)
    assert ran.verdict == "regressed"
    assert any("error" in reason or "failed" in reason for reason in ran.gate["reasons"])


def test_a_real_drop_beside_too_many_errors_is_still_red(project):
    project.record(knows(), cases=questions(40), metrics=[metrics.exact_match()])
    ran = project.check(knows(raises=range(3), wrong=range(3, 30)))
    assert ran.status == 1
    assert ran.says("ValueError", "exact_match")


@pytest.mark.parametrize(
    "value", [7, -1, math.inf, math.nan, "0.8", [1], Score("1"), ZeroDivisionError("x")], ids=repr
)
def test_a_bad_score_is_a_metric_error_that_names_metric_and_case(project, value):
    project.record(knows(wrong=[0]), cases=questions(20), metrics=[judging({})])
    ran = project.check(metrics=[judging({7: value})])
    assert (ran.verdict, ran.metric("judge")["n"], ran.metric("judge")["errors"]) == ("pass", 19, 1)
    assert ran.says("judge", "q07")
    assert value != 7 or ran.says("@metric(range=")


@pytest.mark.parametrize(("wrong", "matters"), [(0, False), (3, True)])
def test_the_report_says_if_missing_scores_could_change_the_verdict(project, wrong, matters):
    project.record(knows(), cases=questions(60), metrics=[judging({})])
    failing = judging(dict.fromkeys(range(57, 60), ValueError()))
    ran = project.check(knows(wrong=range(wrong)), metrics=[failing])
    assert ran.verdict == "pass"
    assert ran.says("would change the verdict") is matters


def test_an_error_scores_the_worst_end_of_any_range(project):
    @metric(range=(1, 5), direction="lower")
    def severity(case, output):
        return 1 if output.text == case.expected else 3

    project.record(knows(), cases=questions(20), metrics=[severity])
    assert project.check(knows(raises=[0])).metric("severity")["current_mean"] == (19 + 5) / 20


def test_reasoning_is_not_scored_as_the_answer(project):
    project.record(knows(), cases=questions(10), metrics=[metrics.exact_match()])
    ran = project.check(lambda case: Output(text=f"<think>I don't know.</think>{case.expected}"))
    assert ran.metric()["current_mean"] == 1
