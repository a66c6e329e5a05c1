"""What `configs` and `factors` run, and what they are not run for."""

from collections import Counter

import pytest

from pytest_evalgate import metrics
from tests.project import number, questions


@pytest.fixture
def calls(project):
    calls = Counter()

    def task(case, arm):
        calls[arm.name] += 1
        return case.expected if number(case) < arm.config["k"] else "mistake"

    listed = [metrics.exact_match()]
    project.gate(task, cases=questions(20), metrics=listed, config={"k": 19, "tone": "dry"})
    return calls


def test_a_worse_config_never_gates(project, calls):
    project.record(configs={"poor": {"k": 1}})
    ran = project.check()
    (poor,) = ran.gate["runs"]["variants"]
    assert (ran.verdict, poor["run"]["config"]) == ("pass", {"k": 1, "tone": "dry"})


def test_the_cell_that_is_the_candidate_is_not_paid_for_twice(project, calls):
    ran = project.record(factors={"k": [5, 19], "tone": ["dry", "warm"]})
    assert (len(ran.gate["runs"]["variants"]), list(calls.values())) == (4, [20] * 4)


def test_no_other_arm_runs_after_an_early_stop(project, calls):
    project.record()
    ran = project.check(config={"k": 0}, configs={"wide": {"k": 20}}, early_stop=True)
    assert (ran.verdict, calls["wide"]) == ("regressed", 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"configs": {"wide": {}}, "reference": "wid"}, "Did you mean 'wide'?"),
        ({"factors": {"k": range(40), "n": range(40)}}, "1,600 cells"),
        ({"factors": {"k": [object(), object()]}}, "read alike"),
    ],
)
def test_a_bad_plan_is_refused_before_any_call(project, calls, settings, message):
    ran = project.check(**settings)
    assert (ran.verdict, ran.says(message), calls) == ("invalid", True, {})
