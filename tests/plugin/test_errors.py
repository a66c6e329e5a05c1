"""What a task or a metric raises or returns. tests/gate/test_errors.py has the rules."""

import math

import pytest

from pytest_evalgate import Output, Score, metric, metrics
from tests.project import knows, number, questions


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
    assert ran.found("warning", "task_errors", "ValueError: cannot handle q00")
    assert ran.says("project.py")


@pytest.mark.parametrize("concurrency", [1, 2])
def test_the_traceback_starts_in_the_task(project, concurrency):
    project.gate(knows(raises=[3]), cases=questions(20), metrics=[metrics.exact_match()])
    (traceback,) = project.record(concurrency=concurrency).gate["tracebacks"].values()
    assert "in task" in traceback.splitlines()[0]


@pytest.mark.slow
def test_the_baseline_scores_its_errors_worst_too(project):
    project.record(knows(raises=[3]), cases=questions(20), metrics=[metrics.exact_match()])
    assert "ValueError" in project.baseline.read_text()
    found = project.check(knows()).metric()
    assert (found["n"], found["baseline_mean"], found["current_mean"]) == (20, 0.95, 1)


@pytest.mark.parametrize("source", ["task", "metric"])
def test_too_many_errors_are_red_and_name_the_exception(project, source):
    project.record(knows(), cases=questions(10), metrics=[judging({})])
    if source == "task":
        ran = project.check(knows(raises=[0, 1]))
    else:
        ran = project.check(metrics=[judging({0: ValueError(), 1: ValueError()})])
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.found("invalid", f"{source}_errors", "ValueError")


@pytest.mark.slow
def test_a_real_drop_beside_too_many_errors_is_still_red(project):
    project.record(knows(), cases=questions(40), metrics=[metrics.exact_match()])
    ran = project.check(knows(raises=range(3), wrong=range(3, 30)))
    assert ran.status == 1
    assert ran.found("regressed", "drop", metrics=["exact_match"])
    assert ran.found("invalid", "task_errors", "ValueError")


@pytest.mark.parametrize(
    "value", [7, -1, math.inf, math.nan, "0.8", [1], Score("1"), ZeroDivisionError("x")], ids=repr
)
def test_a_bad_score_is_a_metric_error_that_names_metric_and_case(project, value):
    project.record_once("bad score", knows(wrong=[0]), cases=questions(20), metrics=[judging({})])
    ran = project.check(metrics=[judging({7: value})])
    assert (ran.verdict, ran.metric("judge")["n"], ran.metric("judge")["errors"]) == ("pass", 19, 1)
    assert ran.found("warning", "metric_errors", "judge", "q07", metrics=["judge"])
    assert value != 7 or ran.found("warning", "metric_errors", "@metric(range=")


@pytest.mark.slow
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
