"""A baseline can't be lowered quietly: the base branch and the anchor."""

import pytest

from pytest_evalgate.gate.base_branch import given_up, is_weaker
from pytest_evalgate.records.result import Kind
from pytest_evalgate.records.settings import Settings
from tests.scored import Row, Run, Scene, both_directions, put, right, table, varied

KINDS = {
    Kind.GATE_LOOSENED,
    Kind.ACCEPTED,
    Kind.LOWERED,
    Kind.ANCHOR_OUTDATED,
    Kind.NEAR_MISS,
    Kind.METRIC_ADDED,
}
DROP = ("regressed", "regressed drop score")
BELOW_BASE = (*DROP, "regressed drop_against_base")
BELOW_ANCHOR = (*DROP, "regressed drop_against_anchor")
NEEDS_REASON = ("invalid", "invalid needs_reason")
OUTDATED = ("pass", "warning anchor_outdated")
SAME = varied(40)
TWO = {"score": SAME, "other": SAME}
MISSES_MARGIN = right(100, wrong=[0, 1, 2, *range(90, 100)])
MEETS_MARGIN = right(100, wrong=range(90, 100))
UNSCORED = put(SAME, None, range(15))


def lost(count):
    """Of 40 cases. Four fail a gate (p = 0.044), and eight a second test (p = 0.0034)."""
    return right(40, wrong=range(count))


def recorded(name, run, *expected, **scene):
    """On a branch that recorded its baseline again."""
    return Row(name, run, run, *expected, **scene)


def strict(**settings):
    return Run(SAME, recorded={"strictness": Settings(**settings).strictness()})


# fmt: off
ROWS = [
    recorded("a better baseline", lost(0), "pass", base=lost(10)),
    recorded("more cases and metrics", TWO, "pass", base=SAME[:20]),
    recorded("three cases are lost and recorded", lost(3), "pass", base=lost(0)),
    recorded("four are, and the base keeps the whole alpha", lost(4), *BELOW_BASE, base=lost(0),
        shows={"score.baseline_mean": 1, "test_alpha": 0.05}),
    recorded("a low run is not blamed on the file", lost(20), *BELOW_BASE, base=lost(0)),
    recorded("max_broken holds against the base", lost(2),
        "regressed", "regressed broken_cases", "regressed drop_against_base",
        base=lost(0), max_broken=0),
    recorded("a new metric is not missed on the base", {"score": lost(20), "other": SAME},
        *BELOW_BASE, base=lost(0)),
    Row("the file is lowered, and the run is not", lost(8), lost(0),
        "regressed", "regressed lowered", base=lost(0)),
    Row("the file is lower by luck", lost(7), lost(0), "pass", base=lost(0)),
    Row("a lucky baseline is only a second test", lost(0), lost(5),
        "pass", "warning near_miss score", base=lost(3), shows={"test_alpha": 0.005}),
    Row("a lucky baseline still shows a plain drop", lost(0), lost(8), *DROP, base=lost(7)),
    Row("a recorded gain is guarded in full", lost(0), lost(4), *DROP, base=lost(8)),
    Row("the base's own scores are guarded in full", lost(0), lost(4), *DROP, base=lost(0)),

    recorded("a drop with a reason", lost(20), "pass", "warning accepted", base=lost(0),
        accepted="cheaper"),
    Row("a reason covers no later drop", lost(20), lost(24), *DROP, "warning accepted",
        base=lost(0), accepted="cheaper"),
    recorded("a loss with a reason", SAME[:20], "pass", "warning accepted", base=SAME,
        accepted="out of date"),
    Row("a reason covers no later loss", SAME[:39], SAME[:38], *NEEDS_REASON, "warning accepted",
        base=SAME, accepted="out of date"),

    recorded("a case is removed", SAME[:39], *NEEDS_REASON, base=SAME),
    recorded("a case is edited", Run(SAME, edited=[0]), *NEEDS_REASON, base=SAME),
    recorded("must_pass is taken off", lost(0), *NEEDS_REASON, base=Run(lost(0), must_pass=[9])),
    recorded("a case must now pass", Run(lost(0), must_pass=[9]), "pass", base=lost(0)),
    recorded("a metric is removed", SAME, *NEEDS_REASON, base=TWO),
    recorded("an advisory metric is removed", SAME, "pass", base=TWO,
        specs={"other": {"advisory": True}}),
    recorded("a metric is made advisory", TWO, *NEEDS_REASON, base=TWO, advisory=["other"]),
    recorded("a metric is changed", Run(TWO, specs={"other": {"fingerprint": "2"}}),
        *NEEDS_REASON, base=TWO),
    Row("the gate is loosened and not recorded", strict(), strict(alpha=0.001),
        "pass", "warning gate_loosened"),
    Row("the gate is tightened", strict(alpha=0.001), strict(), "pass"),
    recorded("a drop and a loss", lost(20)[:38], *BELOW_BASE, "invalid needs_reason", base=lost(0)),

    recorded("a margin that the new baseline meets", MISSES_MARGIN, "pass", margin=0.05),
    recorded("no margin to miss against the base", MISSES_MARGIN, "pass", base=MEETS_MARGIN),
    recorded("a margin that is missed against the base", MISSES_MARGIN,
        "invalid", "invalid doubt_against_base score", base=MEETS_MARGIN, margin=0.05),
    recorded("a margin that is missed against both is told once", lost(0),
        "invalid", "invalid margin", base=lost(0), margin=0.01),
    recorded("scores that are lost against the base", UNSCORED,
        "invalid", "invalid doubt_against_base score", base=SAME),
    recorded("one score that is lost against the base", put(SAME, None, [0]), "pass", base=SAME),

    recorded("seven cases are lost since the anchor", lost(7), "pass", anchor=lost(0)),
    recorded("eight are", lost(8), *BELOW_ANCHOR, anchor=lost(0),
        shows={"score.baseline_mean": 1, "test_alpha": 0.005}),
    recorded("above the anchor", lost(0), "pass", anchor=lost(20)),
    Row("below both baseline and anchor", lost(4), lost(20), *BELOW_ANCHOR, anchor=lost(0),
        shows={"score.baseline_mean": 0.9}),
    recorded("a reason does not move the anchor", lost(20), *BELOW_ANCHOR, "warning accepted",
        base=lost(0), accepted="cheaper", anchor=lost(0)),
    recorded("max_broken does not hold against the anchor", lost(2), "pass", anchor=lost(0),
        max_broken=0),
    recorded("four fifths of the anchor are left", SAME[:32], "pass", anchor=SAME),
    recorded("less of the anchor is left", SAME[:31], *OUTDATED, anchor=SAME),
    recorded("the anchor lacks a metric", TWO, *OUTDATED, anchor=SAME),
    recorded("the anchor lacks an advisory metric", TWO, "pass", anchor=SAME, advisory=["other"]),
    Row("cases that were not run are no loss", SAME, SAME[:10], "invalid", "invalid cases_not_run",
        base=SAME, anchor=SAME, not_run=range(10, 40)),
]
# fmt: on


@table(ROWS)
def test_what_the_base_and_the_anchor_add(row, direction):
    row.check(row.decide(direction), KINDS)


@both_directions
@pytest.mark.parametrize(
    ("old", "new", "settings", "weaker", "reasons"),
    [
        pytest.param(lost(3), lost(0), {}, False, 0, id="better"),
        pytest.param(lost(0), lost(0), {}, False, 0, id="the same"),
        pytest.param(lost(0), lost(3), {}, True, 0, id="slightly worse"),
        pytest.param(lost(0), lost(3), {"max_broken": 2}, True, 1, id="too many broken"),
        pytest.param(lost(0), lost(4), {}, True, 1, id="a drop"),
        pytest.param(SAME, SAME[:39], {}, True, 1, id="a loss"),
        pytest.param(lost(0), lost(20)[:39], {}, True, 2, id="a drop and a loss"),
        pytest.param(SAME, UNSCORED, {}, False, 1, id="lost scores"),
    ],
)
def test_what_a_new_recording_gives_up(old, new, settings, weaker, reasons, direction):
    runs, rules = Scene(old, new, **settings).build(direction)
    change = (runs.baseline, runs.candidate, rules)
    assert (is_weaker(*change), len(given_up(*change))) == (weaker, reasons)
