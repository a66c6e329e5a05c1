"""Published summaries, reached from per-case data that is built to have them."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from pytest_evalgate import Output, compare_runs, controls
from tests.project import number, questions
from tests.scored import with_summary


@pytest.fixture(scope="module")
def result():
    columns = {
        "faithfulness": with_summary(30, 0.956, 0.326, -2.032),
        "correctness": with_summary(30, 0.816, 0.393, -1.544),
        "relevancy": with_summary(30, 0.739, 0.774, 0.138),
        "context_precision": (np.ones(30), np.ones(30)),
        "context_recall": (np.ones(30), np.ones(30)),
    }
    baseline, current = (
        [{"id": i, **{name: pair[side][i] for name, pair in columns.items()}} for i in range(30)]
        for side in (0, 1)
    )
    return compare_runs(current=current, baseline=baseline)


@pytest.mark.parametrize(
    ("name", "dz", "low", "high", "status"),
    [
        ("faithfulness", -2.032, -0.746, -0.514, "regressed"),
        ("correctness", -1.544, -0.526, -0.321, "regressed"),
        ("relevancy", 0.138, -0.060, 0.130, "no_change"),
    ],
)
def test_intervals(result, name, dz, low, high, status):
    found = result.metric(name)
    assert (found.n, found.dz, found.status) == (30, approx(dz), status)
    assert (found.ci_low, found.ci_high) == approx((low, high), abs=0.001)


def test_relevancy_p(result):
    assert result.metric("relevancy").p_value == approx(0.457, abs=0.002)


@pytest.mark.parametrize("name", ["context_precision", "context_recall"])
def test_constant_metrics_are_dead(result, name):
    found = result.metric(name)
    assert (found.ci_low, found.ci_high, found.dz, found.p_value) == (0, 0, 0, 1)
    assert (found.liveness, found.status) == ("dead", "no_change")


def test_first_line(result):
    assert result.verdict == "regressed"
    assert result.headline == "faithfulness fell 0.630 and correctness fell 0.423 (30 cases)"


def test_control(project):
    def task(case, arm):
        helped = bool(arm.contexts(list))
        right = 1 <= number(case) < 71 if helped else number(case) < 50
        return case.expected if right else "wrong"

    def correct(case, output):
        return output.text == case.expected

    ran = project.record(
        task, cases=questions(100), metrics=[correct], controls=[controls.gold_answer()]
    )
    (target,) = ran.control["targets"]
    assert (ran.control["outcome"], target["n"], target["delta"]) == ("detected", 100, approx(0.2))
    assert target["mcnemar_p"] == approx(1.10e-05, rel=0.005)
    assert (target["bootstrap_low"], target["bootstrap_high"]) == approx((0.11, 0.29), abs=0.011)


def test_refusal(project):
    others = (30 * 0.3925 - 0.175) / 29

    def quality(case, output):
        return 0.175 if number(case) == 0 else others

    def task(case):
        return Output("I don't know." if number(case) == 0 else "An answer.")

    ran = project.record(task, cases=questions(30), metrics=[quality])
    assert ran.metric("answer_rate")["current_mean"] == approx(0.967, abs=0.0005)
    assert ran.metric("quality")["current_mean"] == approx(0.3867, abs=0.00005)
    assert ran.metric("quality")["refusals"] == approx(
        {
            "raw": 0.3925,
            "as_worst": 0.3867,
            "answered_only": others,
            "as_correct": 0.4200,
            "inflation": 0.0275,
        },
        abs=0.00005,
    )
