"""repeats="auto": when another round or try is asked for, and what the tallies then say."""

import pytest

from pytest_evalgate.gate.second_look import (
    all_rounds,
    further_tries,
    rounds_in_doubt,
    rounds_to_record,
)
from pytest_evalgate.gate.tallies import tries_needed
from pytest_evalgate.records.result import Kind
from tests.scored import ERROR, Row, Run, Scene, both_directions, ids, put, right, table, varied

KINDS = {
    Kind.BROKEN_CASES,
    Kind.FLAKY_CASES,
    Kind.FLIPPED_CASES,
    Kind.UNCONFIRMED_CASES,
    Kind.SECOND_LOOK,
    Kind.ONE_RUN_BASELINE,
}
LOOKED = "note second_look"


def times(rounds, scores):
    return [[score] * rounds for score in scores]


def auto(name, baseline, candidate, *expected, **scene):
    return Row(name, baseline, candidate, *expected, repeats="auto", **scene)


def tried(*scores):
    """Further tries of the first case."""
    return [list(scores)]


STEADY = times(4, right(100))
ONE_DOWN = right(100, [0])

# fmt: off
ROWS = [
    auto("nothing in doubt", STEADY, right(100), "pass"),
    auto("eight failures in a row", STEADY, ONE_DOWN, "pass", "warning broken_cases", LOOKED,
        further_tries=tried(*[0] * 7), shows={"broken": ids([0]), "score.current_mean": 0.99}),
    auto("with max_broken", STEADY, ONE_DOWN, "regressed", "regressed broken_cases", LOOKED,
        further_tries=tried(*[0] * 7), max_broken=0),
    auto("a task that raises is low too", STEADY, ONE_DOWN, "regressed", "regressed broken_cases",
        LOOKED, further_tries=tried(*[ERROR] * 7), max_broken=0),
    auto("the eighth recovers", STEADY, ONE_DOWN, "pass", "note flaky_cases", LOOKED,
        further_tries=tried(*[0] * 6, 1), max_broken=0,
        shows={"broken": [], "flaky": ids([0]), "score.current_mean": 0.99}),
    auto("seven failures confirm nothing", STEADY, ONE_DOWN, "pass", "note unconfirmed_cases",
        LOOKED, further_tries=tried(*[0] * 6), shows={"broken": []}),
    auto("nor do they clear max_broken", STEADY, ONE_DOWN, "invalid", "invalid unconfirmed_cases",
        LOOKED, further_tries=tried(*[0] * 6), max_broken=0),
    auto("a try with no score is no recovery", STEADY, ONE_DOWN, "invalid",
        "invalid unconfirmed_cases", LOOKED, further_tries=tried(None), max_broken=0),
    auto("it failed once when recorded", put(STEADY, [1, 0, 1, 1], [0]), ONE_DOWN, "pass",
        max_broken=0),
    auto("half the range below its lowest", times(4, [0.8] * 100), put([0.8] * 100, 0.3, [0]),
        "pass", "note unconfirmed_cases"),
    auto("less than half", times(4, [0.8] * 100), put([0.8] * 100, 0.31, [0]), "pass"),
    auto("a fixed case", times(4, right(100, [5])), right(100), "pass", shows={"fixed": ids([5])}),
    auto("one that was flaky is not fixed", put(STEADY, [0, 1, 0, 0], [5]), right(100), "pass",
        shows={"fixed": []}),
    auto("a baseline of one run confirms nothing", right(100), ONE_DOWN,
        "regressed", "regressed broken_cases", "warning one_run_baseline", max_broken=0),
    auto("a recording says why it ran twice", None, times(2, right(100)), "pass", LOOKED,
        recording=True),
    Row("fixed repeats, and a flip in a noisy system", right(100, [5]), ONE_DOWN,
        "pass", "note flipped_cases", shows={"broken": ids([0])}),
]
# fmt: on


@table(ROWS)
def test_broken_or_flaky(row, direction):
    row.check(row.decide(direction), KINDS)


def test_the_first_line_names_broken_cases_beside_the_number_fixed():
    baseline = times(4, right(100, [5, 6]))
    result = Scene(baseline, ONE_DOWN, further_tries=tried(*[0] * 7), repeats="auto").decide()
    assert "c00000 broke, 2 fixed" in result.headline
    assert "right in 4 of 4 recorded runs, now in 0 of 8" in result.warnings[0]


def test_a_larger_set_takes_more_tries():
    assert [tries_needed(cases) for cases in (10, 100, 800)] == [8, 8, 12]


def asked(policy, baseline, candidate, direction="higher", **scene):
    request = policy(*Scene(baseline, candidate, repeats="auto", **scene).build(direction))
    return request.calls if request else []


MIXED = times(4, right(100, range(50, 60)))


def moved(down, up, rounds=1):
    return times(rounds, right(100, [*range(down), *range(50 + up, 60)]))


@both_directions
@pytest.mark.parametrize(
    ("down", "up", "rounds", "again"),
    [
        (0, 0, 1, False),
        (3, 3, 1, False),
        (4, 3, 1, True),  # one-sided p 0.35
        (4, 3, 2, False),
        (6, 3, 2, True),  # 0.16
        (6, 3, 3, False),
        (8, 3, 3, True),  # 0.07
        (8, 3, 4, False),  # as many as were recorded
        (40, 0, 1, False),  # beyond doubt
    ],
)
def test_a_round_is_added_while_a_drop_is_plausible(down, up, rounds, again, direction):
    calls = asked(rounds_in_doubt, MIXED, moved(down, up, rounds), direction)
    assert calls == [(case, rounds) for case in ids(range(100))] * again


@pytest.mark.parametrize("reference", ["base", "anchor"])
def test_doubt_against_any_reference_adds_a_round(reference):
    assert asked(rounds_in_doubt, moved(4, 3, 4), moved(4, 3), **{reference: MIXED})


def test_a_score_that_was_lost_is_a_doubt():
    assert asked(rounds_in_doubt, STEADY, put(right(100), None, [0]))


def test_an_advisory_metric_and_an_outage_add_no_round():
    before, after = {"score": STEADY, "other": MIXED}, {"score": moved(0, 10), "other": moved(4, 3)}
    assert asked(rounds_in_doubt, before, after)
    assert not asked(rounds_in_doubt, before, after, advisory=["other"])
    assert not asked(rounds_in_doubt, STEADY, right(100, errors=range(6)))


def test_a_margin_and_a_shard_take_every_round():
    assert asked(rounds_in_doubt, STEADY, right(100), margin=0.1)
    assert asked(all_rounds, STEADY, times(3, right(100)))
    assert asked(all_rounds, STEADY, right(25, errors=[0, 1]))  # no outage, for the whole gate
    assert not asked(all_rounds, STEADY, STEADY)


@pytest.mark.parametrize(
    ("scores", "again"),
    [([1], True), ([1, 1], False), ([1, 0.9], True), ([1, 0, 1], True), ([1, 0, 1, 1], False)],
)
def test_recording_stops_at_two_rounds_only_if_nothing_differs(scores, again):
    run = put(times(len(scores), varied(20)), scores, [3])
    assert bool(asked(rounds_to_record, None, run)) is again


def test_a_cost_that_differs_does_not_add_rounds_to_a_recording():
    run = Run({"score": times(2, varied(20)), "s": [[1, 2]] * 20}, specs={"s": {"reads": "cost"}})
    assert not asked(rounds_to_record, None, run)


@pytest.mark.parametrize(
    ("so_far", "calls"), [([0], [("c00000", 2)]), ([0, 1], []), ([0] * 7, [])], ids=str
)
def test_a_case_in_doubt_is_tried_until_it_recovers_or_is_broken(so_far, calls):
    assert asked(further_tries, STEADY, ONE_DOWN, further_tries=[so_far]) == calls


def test_a_gate_that_is_red_anyway_confirms_only_enough_to_show():
    assert len(asked(further_tries, STEADY, right(100, range(40)))) == 5
    assert len(asked(further_tries, MIXED, moved(8, 8))) == 8
