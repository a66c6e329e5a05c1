"""Which calls are made again before a must_pass case is called failed."""

import pytest

from pytest_evalgate.gate.limits import second_try
from tests.scored import ERROR, METRIC_ERROR, Refused, Run, Scene, both_directions


@both_directions
@pytest.mark.parametrize(
    ("score", "settings", "repeats"),
    [
        (1, {}, 0),
        (0.99, {}, 1),
        (0.8, {"must_pass_threshold": 0.8}, 0),
        (0.79, {"must_pass_threshold": 0.8}, 1),
        ([1, 1, 1], {}, 0),
        ([1, 0, 1], {}, 3),
        (Refused(1), {}, 1),
        (ERROR, {}, 1),
        (METRIC_ERROR, {}, 1),
        (None, {}, 1),
    ],
    ids=str,
)
def test_only_a_must_pass_case_that_missed_is_run_again(score, settings, repeats, direction):
    scene = Scene(None, Run([0, score, ERROR, 1], must_pass=[1, 3]), **settings)
    calls = [("c00001", repeat) for repeat in range(repeats)]
    request = second_try(*scene.build(direction))
    assert (request.calls if request else []) == calls
    assert request is None or request.kept_in == "second_tries"


@both_directions
def test_a_second_try_enters_no_mean(direction):
    first, second = Run([0.5, 0, 1, 0, 1], must_pass=[0]), [1]
    result = Scene(first, first, second_tries=second).decide(direction)
    assert (result.verdict, result.metric("score").current_mean) == ("pass", 0.5)
