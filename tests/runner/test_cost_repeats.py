"""pass@k and pass^k."""

import csv
import random
from itertools import combinations
from statistics import fmean

import pytest

from pytest_evalgate import metrics
from tests.project import questions


def replayed(project, runs):
    """`runs` holds each case's passes and fails."""
    cases = questions(len(runs))
    by_id = {case["id"]: own for case, own in zip(cases, runs, strict=True)}
    return project.record(
        lambda case, arm: case.expected if by_id[case.id][arm.repeat] else "mistake",
        cases=cases,
        metrics=[metrics.exact_match()],
        repeats=len(runs[0]),
    )


def test_both_agree_with_trying_every_choice_of_k_runs(project):
    rng = random.Random(0)
    runs = [[rng.random() < chance / 11 for _ in range(5)] for chance in range(12)]
    found = replayed(project, runs).metric()
    for field, passes in (("pass_at_k", any), ("pass_hat_k", all)):
        counted = [
            fmean(passes(chosen) for own in runs for chosen in combinations(own, k))
            for k in range(1, 6)
        ]
        assert found[field] == pytest.approx(counted)


def test_the_published_figures_of_tau_bench(project, public_data):
    runs = {}
    with (public_data("scores") / "repeats_taubench_airline.csv").open() as file:
        for row in csv.DictReader(file):
            runs.setdefault(row["id"], []).append(float(row["score"]))
    ran = replayed(project, list(runs.values()))
    # gpt-4o on the airline tasks, in the README of sierra-research/tau-bench.
    assert ran.metric()["pass_hat_k"] == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert ran.says("pass^4 0.200")


def test_a_failed_call_is_a_failed_run_and_partial_credit_has_no_pass_rate(project):
    def task(case, arm):
        if (case.id, arm.repeat) == ("q00", 1):
            raise ValueError
        return case.expected

    listed = [metrics.exact_match(), partial_credit]
    ran = project.record(task, cases=questions(10), metrics=listed, repeats=2)
    assert ran.metric()["pass_hat_k"] == pytest.approx([0.95, 0.9])
    assert ran.metric("partial_credit")["pass_hat_k"] == []


def partial_credit(case, output):
    return int(case.id[1:]) / 10
