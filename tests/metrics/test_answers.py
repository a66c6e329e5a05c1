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


@each_metric
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<thinking>Lima or Cusco?</thinking>Cusco", "Cusco"),
        ("5 days [2].", "5 days"),
        ("5 days【4:0†source】", "5 days [plan.pdf#page=7]"),
        ("[Lima](https://example.com/peru)", "Lima"),
        (r"$\boxed{\text{Lima}}$", "Lima"),
        ("<answer><b>Lima</b></answer>", "Lima"),
        ("~~Cusco~~ Lima", "Lima"),
        (r"\(\dfrac{3}{4}\)", "3/4"),
        (r"7{,}200", 7200),
        ("31.00", "31"),
        ("ref\u200bund", "refund"),
        ("full\u200brefund", "full refund"),
        ("vitamin a tablets", "vitamin A tablets"),
        ("once upon a time", "Once Upon A Time"),
        ('{"b":2,"a":1}', '{"a": 1, "b": 2}'),
        ("$[1,2]$", "[1, 2]"),
        ("[plan.pdf]", "plan.pdf"),
        ("[Source 2]", "source 2"),
    ],
)
def test_the_answer_is_found_in_its_dress(metric, text, expected):
    assert score(metric, text, expected) == 1


@each_metric
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It takes 5 days [2].", "2"),
        ("Cusco [Source: Lima]", "Lima"),
        ("[Cusco](https://example.com/Lima)", "Lima"),
        ("~~Lima~~ Cusco", "Lima"),
        ("<thinking>Lima or Cusco?</thinking>Cusco", "Lima"),
        ("<thought>Lima or Cusco?</thought>Cusco", "Lima"),
        ("[THINK]Lima or Cusco?[/THINK]Cusco", "Lima"),
        ("vitamin tablets", "vitamin A tablets"),
        ("items[2]", "items[1]"),
        ("take [3, 4]", "take [1, 2]"),
        ("[Source 1]", "[Source 2]"),
        ("[a.pdf]", ""),
        ("<i>x</i>", "<b>x</b>"),
        (r"\frac{1}{4}", r"\frac{4}{1}"),
        ("31.05", "31"),
        ("2", "2.0"),
        ("5 and 6", "$5 and $6"),
    ],
)
def test_a_wrong_answer_gains_nothing_from_the_cleaning(metric, text, expected):
    assert score(metric, text, expected) < 1


def test_contains_finds_a_whole_amount():
    assert score(metrics.contains(), "It costs $31.00.", "31") == 1


def test_expected_text_that_is_json_is_compared_by_key():
    exact = metrics.exact_match()
    assert score(exact, '{"a": ["x", "b", "y"]}', '{"a": ["x"], "b": "y"}') == 0
    assert score(exact, '{"a": "lima"}', '{"a": "Lima"}') == 1


def test_token_f1_minds_which_key_has_which_value():
    trip = {"from": "Lima", "to": "Cusco"}
    right, half, swapped, wrong = (
        score(metrics.token_f1(), f'{{"to": "{to}", "from": "{start}"}}', trip)
        for start, to in [("Lima", "Cusco"), ("Lima", "Rome"), ("Cusco", "Lima"), ("X", "Y")]
    )
    assert (right, half, swapped, wrong) == (1, (3 / 4 + 1 / 2) / 2, 1 / 2, 1 / 4)
    assert score(metrics.token_f1(), '{"from": "Cusco", "to": "Lima"', trip) == 1 / 2


@pytest.mark.parametrize(
    "text", ["<thinking>secret</thinking>No.", "No [Source: secret]", "~~secret~~", "sec\u200bret"]
)
def test_a_guard_sees_what_the_cleaning_would_cut(text):
    assert score(metrics.contains("secret", absent=True), text) == 0
    assert score(metrics.contains(absent=True), text, "secret") == 0
    assert score(metrics.regex("sec.?ret", absent=True), text) == 0


def test_given_text_may_be_a_citation():
    found = [score(metrics.contains(text), "5 days [Source 2]") for text in ("source", "2", "5")]
    assert found == [1, 0, 1]


def test_formats_are_checked_past_the_reasoning():
    assert score(metrics.json_schema(), '[THINK]hm[/THINK]{"tag": "</think>"}').value == 1
    assert score(metrics.regex("Lima"), "<thinking>Lima?</thinking>Cusco") == 0


PIECES = [*'{}[]()$`"^/-=., \n01A', r"\frac", r"\boxed{", "<think>", "answer: ", "[1]", " or ", "e"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_markup_gets_a_score(text):
    for metric in [*COMPARING, metrics.numeric(), metrics.choice()]:
        result = score(metric, text, ["A", 1, {"a": [1]}, text])
        assert 0 <= getattr(result, "value", result) <= 1


def test_a_corrected_metric_keeps_its_fingerprint():
    specs = [metrics.token_f1().spec, metrics.contains().spec]
    assert [(s.fingerprint, s.revision) for s in specs] == [
        ("386dcfb4e8a6", 1),
        ("54a4db8c7952", 1),
    ]
