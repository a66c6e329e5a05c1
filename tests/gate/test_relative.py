"""Metrics that score an output against the reference's. The audit must agree on every row."""

from dataclasses import replace

import pytest

from pytest_evalgate.gate.base_branch import given_up
from pytest_evalgate.gate.second_look import further_tries, rounds_in_doubt
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.result import Kind
from tests.audit.forging import claim_a_pass, false_claims, forged, result_of
from tests.scored import Row, Run, put, table, varied

KINDS = {Kind.SATURATED, Kind.DEAD, Kind.BROKEN_CASES, Kind.UNCONFIRMED_CASES, Kind.MUST_PASS}
TIES, FOUR_TIES = [0.5] * 40, [[0.5] * 4] * 40
LOSSES, EVEN = put(TIES, 0, range(15)), [0, 1] * 20


def with_trials(run, change):
    cases = [
        replace(case, trials=[change(t, row, n) for n, t in enumerate(case.trials)])
        for row, case in enumerate(run.cases)
    ]
    return replace(run, cases=cases)


class Relative(Row):
    """`against` has the candidate's scores by reference. A `noisy` system never repeats itself."""

    def __init__(self, *row, against=None, noisy=False, **scene):
        super().__init__(*row, specs={"score": {"relative": True}}, **scene)
        self.against, self.noisy = against or {}, noisy

    def build(self, direction):
        runs, settings = super().build(direction)
        others = {n: Run(s).build(direction, self.specs) for n, s in self.against.items()}

        def scored(trial, row, n):
            theirs = {name: run.cases[row].trials[n].scores for name, run in others.items()}
            return replace(trial, against=theirs)

        def reworded(run):
            if run is None or not self.noisy:
                return run
            return with_trials(run, lambda trial, _, n: replace(trial, output=Output(f"take {n}")))

        candidate = reworded(with_trials(runs.candidate, scored))
        return replace(runs, candidate=candidate, baseline=reworded(runs.baseline)), settings


# fmt: off
ROWS = [
    Relative("every case ties", TIES, TIES, "pass"),
    Relative("a judge that can only tie", TIES, TIES, "invalid", "invalid dead",
        unmoved=["score"], quality=["score"]),
    Relative("many losses", TIES, LOSSES, "regressed", "regressed drop"),
    Relative("wins and losses", TIES, EVEN, "pass"),
    Relative("recording again hides nothing from the base", TIES, TIES, "regressed",
        "regressed drop", "regressed drop_against_base", base=TIES, against={"base": LOSSES}),
    Relative("nor from the anchor", TIES, TIES, "regressed", "regressed drop",
        "regressed drop_against_anchor", anchor=TIES, against={"anchor": LOSSES}),
    Relative("a reason accepts it", TIES, TIES, "pass", base=TIES, accepted="why",
        against={"base": LOSSES}),
    Relative("a saved run is recorded against itself", None, LOSSES, "pass", recording=True,
        against={"self": TIES}, shows={"score.current_mean": 0.5}),
    Relative("two stored files", TIES, TIES, "invalid", "invalid blind", "warning dead",
        score_files=True),
    Relative("a tie passes must_pass", {"score": TIES, "f1": varied(40)},
        Run({"score": TIES, "f1": put(varied(40), 1, [0])}, must_pass=[0]), "pass"),
    Relative("unless it is named", TIES, Run(put(TIES, 0, [0]), must_pass=[0]), "regressed",
        "regressed must_pass", must_pass_threshold={"score": 0.5}),
    Relative("a noisy system loses by chance", FOUR_TIES, EVEN, "pass", noisy=True, repeats="auto",
        max_broken=0, shows={"broken": [], "fixed": [], "score.permutation_p": None}),
    Relative("a steady one does not", FOUR_TIES, put(FOUR_TIES, [0] * 4, [0]), "regressed",
        "regressed broken_cases", repeats="auto", max_broken=0, further_tries=[[0] * 4]),
]
# fmt: on


@table(ROWS)
def test_relative_metrics(row, direction):
    row.check(row.decide(direction), KINDS)
    written = result_of(row, direction)
    assert not false_claims(written)
    assert bool(false_claims(forged(written, claim_a_pass))) is (row.verdict != "pass")


@pytest.mark.parametrize("reference", ["base", "anchor"])
def test_doubt_against_another_reference_adds_a_round(reference):
    scene = {"against": {reference: put(EVEN, 0, [1, 3, 5])}, reference: FOUR_TIES}
    assert rounds_in_doubt(
        *Relative("", FOUR_TIES, TIES, "", repeats="auto", **scene).build("higher")
    )


def test_a_lost_comparison_of_a_noisy_system_is_not_tried_again():
    scene = Relative("", FOUR_TIES, EVEN, "", noisy=True, repeats="auto")
    assert further_tries(*scene.build("higher")) is None


def test_the_recorded_ties_of_a_noisy_system_promise_no_more_than_a_run_does():
    def mde(baseline, candidate, **scene):
        return Relative("", baseline, candidate, "", **scene).decide().metric("score").mde

    noisy = mde(None, FOUR_TIES, recording=True, noisy=True)
    assert noisy == pytest.approx(mde(FOUR_TIES, EVEN, noisy=True, repeats="auto"), rel=0.05)
    assert noisy > 2 * mde(None, FOUR_TIES, recording=True)


def test_two_stored_runs_give_nothing_up():
    runs, settings = Relative("", TIES, LOSSES, "").build("higher")
    assert given_up(runs.baseline, runs.candidate, settings) == []
