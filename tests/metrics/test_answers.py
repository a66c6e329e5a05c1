import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate import Case, Output, metrics


def score(metric, text, expected=None):
    return metric(Case(id="1", input="?", expected=expected), Output(text))


COMPARING = [metrics.exact_match(), metrics.token_f1(), metrics.contains()]
each_metric = pytest.mark.parametrize("metric", COMPARING, ids=lambda metric: metric.name)


@each_metric
@pytest.mark.parametrize(
    "text",
    ["a", "A", "the", "?", "", "the a", "九天退款", "คืนเงิน", "नमस्ते दुनिया", "مَرْحَبًا", "👍🏽", "🇫🇷"],
)
def test_identical_text_scores_one(metric, text):
    assert score(metric, text, text) == 1


@given(st.text() | st.text("aA .,-+#?0the\n九\u0301"))
def test_any_text_matches_itself(text):
    assert [score(metric, text, text) for metric in COMPARING] == [1, 1, 1]


@each_metric
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A", "the"),
        ("A", ""),
        ("?", ""),
        ("?", "!"),
        ("-5", "5"),
        ("-$5", "$5"),
        ("1.5", "15"),
        ("1.5", "5"),
        (".5", "5"),
        ("1/2", "12"),
        ("10²", "102"),
        ("3.10", "3.1"),
        ("C++", "C"),
        ("C#", "C"),
        ("A-", "A"),
        ("A+", "A-"),
        ("can", "can't"),
        ("कि", "की"),
        ("ไม่", "ใม้"),
        ("👍", "👎"),
        ("🇫🇷", "🇷🇫"),
    ],
)
def test_different_answers_share_nothing(metric, first, second):
    assert score(metric, first, second) == 0
    assert score(metric, second, first) == 0


@each_metric
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**eiffel tower.**", "The Eiffel Tower"),
        ("(a)", "A"),
        ("US", "U.S."),
        ("1,000", 1000),
        ("５", 5),
        ("٥", 5),
        ("5", 5.0),
        ("2.50", 2.5),
        ("0", 0),
        ("−5", -5),
        ("5 kg", "5kg"),
        ("cafe\u0301", "CAFÉ"),
        ("مرحبا", "مَرْحَبًا"),
        ("❤\ufe0f", "❤"),
        ("True", True),
        ("No.", False),
        ("2024-05-01", datetime.date(2024, 5, 1)),
        ("NYC", ["New York", None, "nyc"]),
        ('```json\n{"b": [1.0], "a": "é"}\n```', {"a": "é", "b": [1]}),
        ("[1, 2]", [[1, 2]]),
        (" \n", ""),
    ],
)
def test_spelling_does_not_matter(metric, text, expected):
    assert score(metric, text, expected) == 1


@each_metric
@pytest.mark.parametrize("expected", [None, [], [None]])
def test_a_case_with_no_expected_answer_is_not_scored(metric, expected):
    assert score(metric, "Paris", expected) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"ok": 1}', {"ok": True}),
        ('{"n": "1"}', {"n": 1}),
        ("n 1", {"n": 1}),
        ("1", True),
        ("Vitamin", "Vitamin A"),
        ("B", "A, B"),
        ("50", "50%"),
        ("x > 1", "x < 1"),
    ],
)
def test_exact_match_keeps_what_carries_meaning(text, expected):
    assert score(metrics.exact_match(), text, expected) == 0


def test_exact_match_without_normalising():
    strict = metrics.exact_match(normalize=False)
    assert [score(strict, text, "Paris") for text in ("Paris\n", "paris", "Paris.")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("text", "expected", "f1"),
    [
        ("九天退款", "退款要九天", 8 / 9),
        ("the cat sat", "a cat ran away", 2 / 5),
        ("no no no", "no", 1 / 2),
        ("नमस्ते दुनिया", "नमस्ते", 2 / 3),
        ("คืนเงิน", "เงิน", 3 / 4),
        ("🎉👍", "👍", 2 / 3),
        ("The answer is A", "A", 1 / 2),
        ("red", ["blue", "dark red"], 2 / 3),
    ],
)
def test_token_f1_gives_partial_credit(text, expected, f1):
    assert score(metrics.token_f1(), text, expected) == pytest.approx(f1)


@pytest.mark.parametrize(
    ("text", "expected", "found"),
    [
        ("It is in Paris, France.", "paris", 1),
        ("Paris's centre", "Paris", 1),
        ("a comparison", "paris", 0),
        ("York, then New Jersey", "New York", 0),
        ("It takes 19 days", 9, 0),
        ("It takes 3-5 days", 5, 1),
        ("Vitamin A helps", "vitamin A", 1),
        ("It is a dog", "A", 0),
        ("A is right", "A", 1),
        ("退款需要九天。", "九天", 1),
        ("서울입니다", "서울", 1),
        ("Really?", "?", 1),
        ('Here: {"b": 2, "a": 1}.', {"a": 1, "b": 2}, 1),
    ],
)
def test_contains_looks_for_whole_words(text, expected, found):
    assert score(metrics.contains(), text, expected) == found


def test_contains_given_text_ignores_the_expected_answer():
    band = metrics.contains(["The Who", "Queen"])
    assert score(band, "I like the Who", "Abba") == 1
    assert score(band, "Who likes Abba?", "Abba") == 0


def test_contains_as_a_guard():
    assert score(metrics.contains("secret", absent=True), "The SECRET is out") == 0
    assert score(metrics.contains("secret", absent=True), "Ask the secretary") == 1
    assert score(metrics.contains("secret", absent=True, whole_words=False), "Secretary") == 0
    assert score(metrics.contains(absent=True), "It is 1234", "1234") == 0
