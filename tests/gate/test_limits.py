"""The rules that need no statistics, in both directions of a metric."""

from dataclasses import replace

import pytest

from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.runs import Base, GateRuns
from pytest_evalgate.records.settings import Settings
from tests.scored import run_of


@pytest.mark.parametrize(("direction", "best"), [("higher", 1), ("lower", 0)])
def test_a_must_pass_case_fails_in_either_direction(direction, best):
    def verdict(score):
        run = run_of([score, *[0.2, 0.8] * 10], direction=direction)
        run = replace(run, cases=[replace(run.cases[0], must_pass=True), *run.cases[1:]])
        return decide("gate", GateRuns(candidate=run, baseline=run), Settings()).verdict

    assert (verdict(best), verdict(0.5)) == ("pass", "regressed")


def test_a_new_baseline_does_not_hide_that_the_margin_is_missed_against_the_base():
    main, now = run_of([1] * 90 + [0] * 10), run_of([0] * 3 + [1] * 87 + [0] * 10)
    own = GateRuns(candidate=now, baseline=now)
    against_main = replace(own, base=Base(ref="main", run=main))
    assert decide("gate", own, Settings(margin=0.05)).verdict == "pass"
    assert decide("gate", against_main, Settings()).verdict == "pass"
    assert decide("gate", against_main, Settings(margin=0.05)).verdict == "invalid"
