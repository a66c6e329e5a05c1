"""Looking early costs alpha, and a part of a run can fail a gate but never pass it."""

import pytest

from pytest_evalgate.gate.early_stop import clearly_detected, clearly_regressed, simulate_stop
from pytest_evalgate.gate.order import seeded_groups, stages
from pytest_evalgate.records.result import Kind
from tests.scored import Row, Run, Scene, both_directions, control, ids, right, table

KINDS = {Kind.STOPPED_EARLY, Kind.NEAR_MISS, Kind.DROP, Kind.CONTROL}
FOUR_BREAK = right(100, wrong=range(4))  # p = 0.0449
DROP = ("regressed", "regressed drop score")
PART = {"not_run": range(20, 100)}
NO_VERDICT = ("invalid", "invalid cases_not_run")

# fmt: off
ROWS = [
    Row("no look", right(100), FOUR_BREAK, *DROP, alpha=0.045, shows={"test_alpha": 0.045}),
    Row("one look costs a fiftieth of alpha", right(100), FOUR_BREAK,
        "pass", "warning near_miss score", alpha=0.045, looks=1, shows={"test_alpha": 0.0441}),
    Row("five looks cost a tenth", right(100), FOUR_BREAK, *DROP, looks=5,
        shows={"test_alpha": 0.045}),
    Row("more cost no more", right(100), FOUR_BREAK, *DROP, looks=9, shows={"test_alpha": 0.045}),

    Row("a planned stop on a drop", right(100), right(20, range(15)),
        *DROP, "note stopped_early", stopped_early=True, **PART, shows={"removed": []}),
    Row("a planned stop with no drop", right(100), right(20), *NO_VERDICT,
        stopped_early=True, **PART),
    Row("a run that was cut short", right(100), right(20), *NO_VERDICT, **PART),
    Row("a drop in a run that was cut short", right(100), right(20, range(15)),
        *NO_VERDICT, "warning drop score", **PART),
    Row("a part is held to no floor", right(100), right(20, range(15)),
        *DROP, "note stopped_early", stopped_early=True, floors={"score": 0.9}, **PART),
    Row("a part is held to no control and no max_mde", right(100), right(20), *NO_VERDICT,
        controls=[control(right(20))], require_control=True, max_mde=0.01, **PART),
]
# fmt: on


@table(ROWS)
def test_what_looks_and_stops_do_to_the_verdict(row, direction):
    row.check(row.decide(direction), KINDS)


# Of 20 cases, eight give p = 0.002 and nine 0.0009. A look asks for 0.001.
@both_directions
@pytest.mark.parametrize(
    ("before", "after", "settings", "stops"),
    [
        pytest.param(right(20), right(20, range(8)), {}, False, id="eight break"),
        pytest.param(right(20), right(20, range(9)), {}, True, id="nine break"),
        pytest.param(right(20, range(15)), right(20), {}, False, id="a gain"),
        pytest.param(right(20), right(20, errors=range(15)), {}, False, id="errors"),
        pytest.param(right(20), right(20, range(15), errors=[19]), {}, True, id="and an error"),
        pytest.param(right(20), right(20, range(8)), {"test": "bootstrap"}, False, id="bootstrap"),
        pytest.param(right(20), [0] * 20, {"advisory": ["score"]}, False, id="advisory"),
    ],
)
def test_only_a_plain_drop_stops_the_candidate(before, after, settings, stops, direction):
    runs, rules = Scene(before, after, **settings).build(direction)
    assert clearly_regressed(runs.candidate, runs.baseline, rules) is stops


def two(score, other=()):
    return {"score": right(20, score), "other": right(20, other)}


@both_directions
@pytest.mark.parametrize(
    ("own", "arm", "stops"),
    [
        pytest.param(right(20), control(right(20, range(8))), False, id="eight fall"),
        pytest.param(right(20), control(right(20, range(9))), True, id="nine fall"),
        pytest.param(right(20), control([0] * 20, "up"), False, id="the wrong way"),
        pytest.param([0] * 20, control(right(20), "up"), True, id="up"),
        pytest.param([0] * 20, control(right(20), "not_worse"), False, id="not worse"),
        pytest.param(two([]), control(two(range(15))), True, id="one of two"),
        pytest.param(
            two([]), control(two(range(15)), targets=["score", "other"]), False, id="both named"
        ),
    ],
)
def test_only_a_plain_effect_stops_a_control(own, arm, stops, direction):
    runs, rules = Scene(None, own, controls=[arm]).build(direction)
    assert clearly_detected(runs.controls[0], runs.candidate, None, rules) is stops


@pytest.mark.parametrize(
    ("plain_at", "errors", "kept", "looks"),
    [(10, [], 10, 1), (20, [], 20, 2), (30, [], None, 2), (20, [0], 20, 2), (20, [0, 15], None, 1)],
)
def test_a_whole_run_tells_where_it_would_have_stopped(plain_at, errors, kept, looks):
    run = Scene(None, right(30, errors=errors)).build("higher")[0].candidate
    tens = [ids(range(start, start + 10)) for start in (0, 10, 20)]
    part, looked = simulate_stop(run, tens, lambda so_far: len(so_far.cases) >= plain_at, 1)
    assert (part and len(part.cases), looked) == (kept, looks)


def test_the_looks_come_after_whole_groups_in_an_order_that_the_seed_alone_sets():
    cases = Run(right(50), group_size=2).build("higher", {}).cases
    groups = seeded_groups(cases, 0)
    assert groups == seeded_groups(cases[::-1], 0) != seeded_groups(cases, 1)
    assert sorted(groups) == [ids([first, first + 1]) for first in range(0, 50, 2)]
    assert [len(stage) for stage in stages(groups)] == [20, 10, 10, 10]
