import pytest

from pytest_evalgate import Case, Output, Score, metrics


def score(text, expected, **settings):
    return metrics.numeric(**settings)(Case(id="1", input="?", expected=expected), Output(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("6 times 7 is 42.", 42),
        ("The answer is 42, after 3 steps.", 42),
        ("**Answer**: 42 (see page 7)", 42),
        ("so \\boxed{42} in 3 steps", 42),
        ("It costs $1,234.50 [2]", 1234.5),
        ("[42]", 42),
        ("a loss of -$5", -5),
        ("温度是−５度", -5),
        ("3-5 days", 5),
        ("12 tonnes of CO2", 12),
        ("9 days in v1.5", 9),
        ("40 m²", 40),
        ("about .5", 0.5),
        ("3/4", 0.75),
        ("6.02e23", 6.02e23),
        ("50%", 50),
        ("0", 0),
        ("0.3", 0.1 + 0.2),
        ("18", "She sells 9 eggs at $2.\n#### 18"),
        ("2", [1, "2 days"]),
        ("", ""),
    ],
)
def test_finds_the_number(text, expected):
    assert score(text, expected).value == 1


def test_pick_first():
    assert score("9 days, as of 2024", 9, pick="first").value == 1


@pytest.mark.parametrize(
    ("text", "expected", "settings", "value"),
    [
        ("1.1", 1, {"abs_tol": 0.1}, 1),
        ("1.11", 1, {"abs_tol": 0.1}, 0),
        ("-95", -100, {"rel_tol": 0.05}, 1),
        ("105.2", 100, {"rel_tol": 0.05}, 0),
        ("0.001", 0, {"rel_tol": 0.5}, 0),
        ("1000000000001", 10**12, {}, 0),
        ("1e999", 1, {}, 0),
    ],
)
def test_tolerance_is_inclusive_and_relative_to_the_expected(text, expected, settings, value):
    assert score(text, expected, **settings).value == value


def test_a_miss_says_what_was_read():
    assert score("It is -5", 5) == Score(0, "read -5, expected 5")
    assert score("five", 5) == Score(0, "no number in the answer")


@pytest.mark.parametrize("expected", [None, "Paris", True, {"n": 1}])
def test_a_case_that_expects_no_number_is_not_scored(expected):
    assert score("1", expected) is None
