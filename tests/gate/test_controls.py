"""Every outcome of a control, and what it does to the verdict."""

from pytest_evalgate.gate.controls import effects_to_record
from pytest_evalgate.records.result import Kind
from pytest_evalgate.records.runs import RecordedEffect
from tests.scored import (
    ERROR,
    METRIC_ERROR,
    Refused,
    Row,
    Run,
    Scene,
    both_directions,
    control,
    put,
    right,
    table,
    varied,
)

KINDS = {Kind.CONTROL, Kind.CONTROL_NOT_APPLIED, Kind.CONTROL_ERRORS, Kind.UNPROVEN}
SAME = varied(40)
LOWER, HIGHER = varied(40, -0.3), varied(40, 0.3)
HALF = right(40, wrong=range(20))
TWO = {"score": SAME, "other": SAME}
ONE_MOVES = TWO | {"score": LOWER}
BARELY = varied(40, -0.135, 0.065)  # p = 0.035
GIVES = {
    "detected": ("pass", "note control"),
    "level": ("pass", "note control"),
    "no_headroom": ("pass", "warning control"),
    "inconclusive": ("pass", "warning control"),
    "not_detected": ("invalid", "invalid control"),
    "not_applied": ("invalid", "invalid control_not_applied"),
}


def outcome(name, own, arm, expected, *more, baseline=None, shows=None, **scene):
    """A row of one control, beside a candidate that has not changed."""
    verdict, finding = GIVES[expected]
    verdict = "invalid" if any(one.startswith("invalid") for one in more) else verdict
    shows = {"control.outcome": expected, **(shows or {})}
    return Row(
        name, baseline or own, own, verdict, finding, *more, controls=[arm], shows=shows, **scene
    )


def having_moved(effect, at_least, room):
    recorded = RecordedEffect(effect=effect, at_least=at_least, room=room)
    return Run(HALF, recorded={"effects": {"sabotage": {"score": recorded}}})


def mending(count):
    return right(40, wrong=range(count, 20))


# fmt: off
ROWS = [
    Row("no control", SAME, SAME, "pass", "note unproven"),
    Row("no control, and a drop that proves the gate", SAME, LOWER, "regressed", "regressed drop"),
    Row("score files have no controls", SAME, SAME, "pass", score_files=True),
    Row("no control where one is required", SAME, SAME, "invalid", "invalid unproven",
        require_control=True),
    Row("a drop stays regressed beside a blind control", SAME, LOWER,
        "regressed", "regressed drop", "invalid control", controls=[control(LOWER)]),
    Row("one detected control meets the requirement", SAME, SAME,
        "pass", "note control", "note control", require_control=True,
        controls=[control(SAME, "not_worse"), control(LOWER)]),

    outcome("down, and it falls", SAME, control(LOWER), "detected",
        shows={"target.delta": -0.3, "target.n": 40}),
    outcome("down, and it stays", SAME, control(SAME), "not_detected"),
    outcome("down, and it rises", SAME, control(HIGHER), "not_detected"),
    outcome("up, and it rises", SAME, control(HIGHER, "up"), "detected"),
    outcome("up, and it falls", SAME, control(LOWER, "up"), "not_detected"),
    outcome("not worse, and it stays", SAME, control(SAME, "not_worse"), "level"),
    outcome("not worse, and it rises", SAME, control(HIGHER, "not_worse"), "detected"),
    outcome("not worse, and it falls", SAME, control(LOWER, "not_worse"), "not_detected"),
    outcome("not worse, and it falls by under min_delta", SAME,
        control(varied(40, -0.0009), "not_worse"), "level"),
    outcome("not worse, and it falls by chance", HALF,
        control(right(40, range(22)), "not_worse"), "level"),
    outcome("not applied", SAME, control([], not_applied="No hook was called."), "not_applied"),
    outcome("level where a control is required", SAME, control(SAME, "not_worse"), "level",
        "invalid unproven", require_control=True),
    outcome("inconclusive where a control is required", HALF, control(mending(3), "up"),
        "inconclusive", "invalid unproven", require_control=True),

    outcome("four cases move", HALF, control(mending(4), "up"), "detected"),
    outcome("three cases move", HALF, control(mending(3), "up"), "inconclusive"),
    outcome("two cases move", HALF, control(mending(2), "up"), "not_detected"),
    outcome("five times min_delta", SAME, control(varied(40, -0.0051)), "detected"),
    outcome("under five times min_delta", SAME, control(varied(40, -0.0049)), "not_detected"),
    outcome("15% of the range is left", right(40, range(6)), control(right(40, range(6)), "up"),
        "no_headroom", shows={"target.room": 0.15}),
    outcome("over 15% is left", right(40, range(7)), control(right(40, range(7)), "up"),
        "not_detected"),
    outcome("15% is left to fall", right(40, range(34)), control(right(40, range(34))),
        "no_headroom"),
    outcome("as many cases as the test needs", SAME, control(LOWER[:5]), "detected"),
    outcome("too few cases", SAME, control(LOWER[:4]), "inconclusive",
        shows={"target.cases_needed": 5}),

    outcome("a small effect is asked for", HALF, control(mending(2), "up", effect=0.1),
        "inconclusive"),
    outcome("a large effect is asked for", HALF, control(mending(3), "up", effect=0.4),
        "not_detected"),
    outcome("the near end of a recorded effect is asked for", HALF, control(mending(3), "up"),
        "not_detected", baseline=having_moved(0.5, 0.3, 0.5),
        shows={"target.expected_effect": 0.3}),
    outcome("a small recorded effect lowers the bar", HALF, control(mending(2), "up"),
        "inconclusive", baseline=having_moved(0.1, 0.01, 0.5),
        shows={"target.expected_effect": 0.1}),
    outcome("less room than when it was recorded", HALF, control(mending(3), "up"),
        "inconclusive", baseline=having_moved(0.5, 0.3, 1.0),
        shows={"target.expected_effect": 0.15}),

    outcome("one target is enough", TWO, control(ONE_MOVES), "detected"),
    outcome("named targets must all move", TWO, control(ONE_MOVES, targets=["score", "other"]),
        "not_detected", shows={"target.metric": "other"}),
    outcome("a metric that is not named plays no part", TWO, control(ONE_MOVES, targets=["other"]),
        "not_detected"),
    outcome("unnamed targets share alpha", TWO, control(TWO | {"score": BARELY}), "not_detected"),
    outcome("named targets do not", TWO,
        control({"score": BARELY, "other": BARELY}, targets=["score", "other"]), "detected"),
    outcome("an advisory metric proves nothing", TWO, control(ONE_MOVES), "not_detected",
        advisory=["score"]),
    outcome("a metric of another stage proves nothing", TWO, control(ONE_MOVES), "not_detected",
        specs={"score": {"reads": "contexts"}}),
    outcome("with no metric of its stage, any will do", SAME, control(LOWER), "detected",
        specs={"score": {"reads": "contexts"}}),
    outcome("a metric that hardly applies excuses no other", TWO,
        control(TWO | {"other": put(SAME, None, range(38))}), "not_detected"),
    outcome("a planted answer that changes the answers", SAME,
        control(Run(HIGHER, reworded=range(40)), "up", plants_answer=True), "detected"),
    outcome("a planted answer that changes the scores alone", SAME,
        control(HIGHER, "up", plants_answer=True), "not_detected"),
    outcome("a planted answer with no metric of the answer", SAME,
        control(HIGHER, "up", plants_answer=True), "inconclusive",
        specs={"score": {"reads": "contexts"}}),
    outcome("stopped early, it rules nothing out", SAME, control(SAME, stopped_early=True),
        "inconclusive"),
    outcome("refusals that have no score prove nothing", SAME, control([Refused(None)] * 40),
        "inconclusive"),
    outcome("a metric's own score for a refusal does", SAME, control([Refused(0)] * 40),
        "detected"),
    outcome("refusals do not speak for a dead metric", TWO | {"other": right(40)},
        control(TWO | {"other": put(right(40), Refused(None), range(20))}), "not_detected",
        unmoved=["other"]),

    outcome("crashes are no detected drop", SAME, control([ERROR] * 40), "inconclusive",
        "invalid control_errors", shows={"control.errors": 40}),
    outcome("an allowed crash, and nothing shown", HALF,
        control(put(mending(3), ERROR, [39]), "up"), "inconclusive", "warning control_errors"),
    outcome("many crashes, and the rest shows it", SAME, control(put(LOWER, ERROR, range(20))),
        "detected", "warning control_errors", shows={"target.n": 20}),
    outcome("a metric fails on half", SAME,
        control(put(SAME, METRIC_ERROR, range(20)), "not_worse"), "level",
        "warning control_errors score"),
    outcome("a metric fails on over half", SAME,
        control(put(SAME, METRIC_ERROR, range(21)), "not_worse"), "level",
        "invalid control_errors score"),
]
# fmt: on


@table(ROWS)
def test_the_outcome_of_a_control(row, direction):
    row.check(row.decide(direction), KINDS)


@both_directions
def test_only_a_detected_effect_of_a_whole_run_is_recorded(direction):
    def recorded(**how):
        own = {"score": [0.75] * 40, "other": SAME}
        arm = control(own | {"score": [0.25] * 40}, **how)
        return effects_to_record(Scene(own, own, controls=[arm]).decide(direction).controls)

    effect = RecordedEffect(effect=0.5, at_least=0.5, room=0.75)
    assert recorded() == {"sabotage": {"score": effect}}
    assert recorded(stopped_early=True) == {}
