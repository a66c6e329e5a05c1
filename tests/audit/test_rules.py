"""Each rule of the second look, on the pure gate: the truth is accepted, and a forgery is not."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_evalgate.records.runs import GateRuns
from tests.audit.forging import audit_in, claim_a_pass, false_claims, forged, result_of
from tests.scored import (
    ERROR,
    METRIC_ERROR,
    Refused,
    Run,
    Scene,
    both_directions,
    control,
    put,
    right,
    run_of,
    varied,
)

STORED = Path(__file__).parents[1] / "stored/format_1/project/results"
OPEN = {"score": {"low": None, "high": None}}
PASSES = right(20, wrong=[19])
RECORDED = [[score] * 4 for score in PASSES]
SLIPPED = put(varied(20, -0.02, -0.021), -50, [0])
COIN = [[i % 2, 1, 0, 1] for i in range(20)]


class Auto(Scene):
    def __init__(self, *runs, further=(), **scene):
        super().__init__(*runs, repeats="auto", **scene)
        self.further = further  # the first case's further tries

    def build(self, direction):
        runs, settings = super().build(direction)
        tries = Run([list(self.further)] if self.further else []).build(direction, self.specs)
        return replace(runs, further_tries={case.id: case for case in tries.cases}), settings


class Swapped(Scene):
    def __init__(self, fooled, tried):
        super().__init__(PASSES, PASSES)
        self.fooled, self.tried = fooled, tried

    def build(self, direction):
        runs, settings = super().build(direction)
        (spec,) = runs.candidate.metrics
        scores = [spec.best] * self.fooled + [spec.worst] * (self.tried - self.fooled)
        return replace(runs, swapped={"score": scores}), settings


class Grouped(Scene):
    """Every other case loses 0.1 and the rest gain a trace, so the sign test shows nothing."""

    def __init__(self, groups):
        super().__init__(varied(len(groups)), put(varied(len(groups), -0.1, 0.001), -50, [0]))
        self.groups = groups

    def build(self, direction):
        sign, spec = 1 if direction == "higher" else -1, {**OPEN["score"], "direction": direction}
        before, after = (
            run_of([sign * score for score in side], self.groups, **spec)
            for side in (self.baseline, self.candidate)
        )
        return GateRuns(candidate=after, baseline=before), self.settings


def with_first(scores):
    return put(RECORDED, scores, [0])


def lost(*wrong, gap=None):
    return put(right(20, wrong=[*wrong, 19]), gap, [0, 1])


def noisy(drop, rounds):
    """Drops of 0.003, 0.012, 0.025 and 0.035 have a one-sided p of 0.45, 0.3, 0.14 and 0.07."""
    now = varied(20, 0.1 - drop, -0.1 - drop)
    return Auto([[score] * 4 for score in varied(20)], [[score] * rounds for score in now])


def among(cases, tries):
    recorded = [[score] * 4 for score in right(cases, wrong=[1])]
    return Auto(recorded, put(recorded, [0] * 4, [0]), further=[0] * (tries - 4), max_broken=0)


# Why each is red, as the audit says it.
RED = [
    ("score got worse", Scene(varied(20), SLIPPED, specs=OPEN, min_effect_size=0.5)),
    (
        "score got worse",
        Scene(varied(20), Run(SLIPPED, group_size=3), specs=OPEN, min_effect_size=20),
    ),
    ("score got worse", Auto([[score] * 4 for score in varied(20)], SLIPPED, specs=OPEN)),
    ("than max_broken", among(20, tries=8)),
    ("not tried to the end", among(20, tries=7)),
    ("not tried to the end", among(101, tries=8)),
    (
        "than max_broken",
        Auto(RECORDED, with_first([ERROR] * 4), further=[ERROR] * 4, specs=OPEN, max_broken=0),
    ),
    ("score got worse", Grouped(range(30))),
    ("than max_broken", Auto(PASSES, put(PASSES, 0, [0]), max_broken=0)),
    ("than max_broken", Scene(varied(20), put(varied(20), ERROR, [0]), specs=OPEN, max_broken=0)),
    ("score got worse, were the lost", Scene(PASSES, lost(2, 3))),
    ("than max_broken, were the lost", Scene(PASSES, lost(), max_broken=0)),
    ("its floor, were the lost", Scene(PASSES, lost(), floors={"score": 0.9})),
    ("its margin, were the lost", Scene(PASSES, lost(), margin=0.2)),
    (
        "its floor, were the lost",
        Scene(varied(20), put(varied(20), METRIC_ERROR, [0]), specs=OPEN, floors={"score": 0.49}),
    ),
    (
        "against the base branch, more cases broke than max_broken, were the lost",
        Scene(put(PASSES, None, [0, 1]), lost(), base=PASSES, max_broken=0),
    ),
    (
        "must_pass case c00000 failed",
        Scene(
            {"score": varied(20), "other": PASSES},
            Run({"score": put(varied(20), 0.2, [0]), "other": PASSES}, must_pass=[0]),
            specs=OPEN,
        ),
    ),
    (
        "must_pass case c00000 failed",
        Scene(
            {"score": [1, *range(100, 119)], "other": PASSES},
            Run({"score": [0.4, *range(100, 119)], "other": PASSES}, must_pass=[0]),
            specs={"score": {"high": None}},
        ),
    ),
    (
        "must_pass case c00000 failed, were the lost",
        Scene(
            {"score": PASSES, "other": PASSES},
            Run({"score": put(PASSES, 0, [0]), "other": PASSES}, must_pass=[0]),
            second_tries=Run({"score": [None], "other": [1]}, must_pass=[0]),
        ),
    ),
    ("than max_broken", Auto(with_first([1, None, None, None]), with_first([0] * 4), max_broken=0)),
    (
        "its margin, were the lost",
        Scene(PASSES, lost(), margin=0.2, controls=[control([0] * 20)], require_control=True),
    ),
    (
        "unused scores no case",
        Scene(*[{"score": PASSES, "unused": [None] * 20}] * 2, quality=["unused"]),
    ),
    ("the judge of score was fooled", Swapped(5, 9)),
    (
        "no control was detected",
        Scene(PASSES, PASSES, controls=[control([Refused(None)] * 20)], require_control=True),
    ),
]


@both_directions
@pytest.mark.parametrize(("why", "scene"), RED, ids=[why for why, _ in RED])
def test_a_red_result_that_claims_a_pass(why, scene, direction):
    result = result_of(scene, direction)
    assert false_claims(result) == []
    claims = false_claims(forged(result, claim_a_pass))
    assert any(said.startswith('verdict: claimed "pass"') and why in said for said in claims)


GREEN = {
    "a case that recovers": Auto(RECORDED, with_first([0] * 4), further=[0, 1], max_broken=0),
    "no plausible drop after 1 round": noisy(0.003, 1),
    "no plausible drop after 2 rounds": noisy(0.012, 2),
    "no plausible drop after 3 rounds": noisy(0.025, 3),
    "a drop under min_delta": Auto(RECORDED, [score * 0.99 for score in PASSES], min_delta=0.1),
    "a fixed case": Auto(RECORDED, [1] * 20),
    "a steady recording": Auto(None, [[score] * 2 for score in PASSES], recording=True),
    "too few groups for a cap": Scene(varied(5), SLIPPED[:5], specs=OPEN),
    "few groups, and no sign of a drop": Grouped(range(29)),
    "uneven groups, and no sign of a drop": Grouped([*range(30), *[30] * 11]),
    "lost scores that change nothing": Scene(PASSES, lost()),
    "a constant column": Scene([1] * 20, [1] * 20, score_files=True),
    "a judge fooled half the time": Swapped(5, 10),
    "a judge fooled too seldom": Swapped(4, 4),
}


@both_directions
@pytest.mark.parametrize("name", GREEN)
def test_a_green_result_that_is_close_to_a_rule(name, direction):
    result = result_of(GREEN[name], direction)
    assert (result["verdict"], false_claims(result)) == ("pass", [])


# The gate's figures and verdict for a run that stopped too soon: a perfect forgery but for that.
DOUBTED = right(20, wrong=[0, 1, 19])
STOPPED = [
    ("a drop in score was plausible", noisy(0.012, 1)),
    ("a drop in score was plausible", noisy(0.025, 2)),
    ("a drop in score was plausible", noisy(0.035, 3)),
    ("a drop in score was plausible", Auto(RECORDED, put(RECORDED, [0], [0, 1]))),
    ("a drop in score was plausible", Auto(DOUBTED, DOUBTED, base=RECORDED)),
    ("a drop in score was plausible", Auto(DOUBTED, DOUBTED, anchor=RECORDED)),
    ("a drop in score was plausible", Auto(RECORDED, lost())),
    ("a margin takes every round", Auto(RECORDED, PASSES, margin=0.5)),
    ("the noise was not yet measured", Auto(None, PASSES, recording=True)),
    ("the noise was not yet measured", Auto(None, [row[:3] for row in COIN], recording=True)),
    (
        "cases in doubt were not tried to the end",
        Auto(with_first([0] * 4), with_first([0] * 4), base=RECORDED, max_broken=0),
    ),
]


@both_directions
@pytest.mark.parametrize(("why", "scene"), STOPPED, ids=[why for why, _ in STOPPED])
def test_a_pass_that_left_out_calls(why, scene, direction):
    result = result_of(scene, direction)
    assert result["verdict"] == "pass"
    assert false_claims(result) == [f"runs: calls that were due are missing: {why}"]


def test_only_a_drop_beyond_doubt_needs_no_more_rounds():
    clear, likely = (result_of(Auto(RECORDED, right(20, [*range(k), 19]))) for k in (15, 7))
    assert (clear["verdict"], false_claims(clear)) == ("regressed", [])
    assert likely["verdict"] == "regressed"
    assert "calls that were due" in false_claims(likely)[0]
    assert "calls that were due" in "".join(false_claims(forged(clear, claim_a_pass)))


def test_an_interval_of_a_control_beyond_the_range():
    result = result_of(Scene(PASSES, PASSES, controls=[control([0] * 20)]))
    (target,) = result["gates"][0]["controls"][0]["targets"]
    assert (target["ci_low"], false_claims(result)) == (-1, [])


def drop_noise(gate):
    del gate["metrics"][0]["noise"]


def drop_repeats(gate):
    del gate["settings"]["repeats"]


@pytest.mark.parametrize(
    ("drop", "said"), [(drop_noise, 'recomputed "regressed"'), (drop_repeats, "noise: claimed")]
)
def test_one_dropped_field_does_not_bring_back_the_first_rules(drop, said):
    def edit(gate):
        claim_a_pass(gate)
        gate["metrics"][0].update(status="no_change", p_capped=None)
        drop(gate)

    assert said in "".join(false_claims(forged(result_of(RED[0][1]), edit)))


def test_a_result_of_the_first_release_says_so_and_has_no_newer_records(tmp_path):
    result = json.loads((STORED / "pass.json").read_text("utf-8"))
    audited = audit_in(tmp_path, result)
    assert (audited.status, "release 0.1.0" in audited.output) == (0, True)
    for edit in (
        lambda gate: gate["runs"]["candidate"].update(strictness={"alpha": 0.05}),
        lambda gate: gate["runs"].update(swapped={"exact_match": [0.0]}),
    ):
        assert "repeats is missing" in "".join(false_claims(forged(result, edit)))
