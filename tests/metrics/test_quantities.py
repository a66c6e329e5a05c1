import pytest
from hypothesis import given
from hypothesis import strategies as st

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
        ("3-5 days", "3 - 5"),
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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\boxed{7{,}200}", 7200),
        (r"7\,200", 7200),
        (r"7,\!200", 7200),
        ("7\u202f200", 7200),
        ("INR 2,00,000", 200000),
        (r"\boxed{\frac{3}{4}}", 0.75),
        (r"3 \times 10^{3}", 3000),
        ("Answer: 12 + 7 = 19", 19),
        ("It takes 5 days [Source 2].", 5),
        ("It takes 5 days【4:0†source】.", 5),
        (r"So we get \frac{3}{4}", r"\dfrac{3}{4}"),
        ("5 days", "5 days [plan.pdf#page=7]"),
        (r"$\dfrac{3}{4}$", 0.75),
        (r"\tfrac34", 0.75),
        (r"\(-\frac{1}{2}\)", -0.5),
        (r"\boxed{- \frac{1}{2}}", -0.5),
        (r"2\frac{1}{2}", 2.5),
        ("2 1/2 cups", 2.5),
        ("2½", 2.5),
        ("$$\n\\text{ANSWER: } \\$460\n$$", 460),
        (r"\boxed{$9{,}500}", 9500),
        (r"\boxed{\textbf{12}\text{ cm}^{2}}", 12),
        (r"\fbox{12} in 3 steps", 12),
        (r"$45^\circ$", 45),
        (r"\boxed{60\%}", 60),
        (r"\boxed{x = 7}", 7),
        ("2.5 × 10⁻³", 0.0025),
        ("3 x 10<sup>3</sup>", 3000),
        ("2^{10}", 1024),
        ("CHF 1'250.50", 1250.5),
        ("1 250 000 people", 1250000),
        ("1_000", 1000),
        ("$1.2 million", 1200000),
        ("$5k", 5000),
        ("5m", 5),
        ("3万", 30000),
        ("3千克", 3),
        ("negative 4", -4),
        ("$-4", -4),
        ("It is 72 clips, altogether.", 72),
        ("<answer>8</answer> after 2 tries", 8),
        ("<|begin_of_box|>8<|end_of_box|>", 8),
        ('{"final_answer": 8, "confidence": 0.9}', 8),
        ("**Final Answer:** __8__ (3 + 5)", 8),
        ("Die Antwort ist 8, nach 2 Schritten.", 8),
        ("The answer is 8. This answer is based on 2 tables.", 8),
        ("8 ~~9~~", 8),
        ("It is 8, not 9.", 8),
        ("The answer is not 9 but 8.", 8),
        ("So 19 = 12 + 7", 19),
        ("Answer: 12 apples + 7 apples = 19 apples", 19),
        ("The answer is 0.5 or 50%", 0.5),
        ("The answer is 90 minutes, or 1.5 hours.", 90),
        ("It rose from 3 to 5.", 5),
        ("It takes up to 5 days", 5),
        ("9 * 2 = $<<9*2=18>>18", 18),
        ("> 18", 18),
        ("9 -> 18", 18),
        ("Steps:\n- 9\n- 18", 18),
        ("The answer is [42]", 42),
        ("5 days[1][2]", 5),
        ("5 days [[3]](https://example.com/7)", 5),
        ("5 days (see page 7)", 5),
        ("5 days [doc1] \ue200cite\ue202turn0search3\ue201", 5),
        ("5 days[^1]\n\n[^1]: Handbook, 2024", 5),
        ("5 days.\n\n**Sources:**\n1. Handbook 2024\n2. FAQ", 5),
        ("5 days.\nSource: plan.pdf, page 7", 5),
        ("<thinking>The answer is 9</thinking>5", 5),
        ("3 to 5 days", "3-5 days"),
        ("at 10:30", "10:30"),
        (r"\boxed{2\sqrt{3}}", r"2\sqrt{3}"),
    ],
)
def test_a_dressed_number_is_read_whole(text, expected):
    assert score(text, expected) == Score(1)


@pytest.mark.parametrize(
    ("text", "parts", "cause"),
    [
        (r"So we get \frac{3}{4}", [r"\frac{1}{4}", 3, 4], "read 0.75"),
        ("The answer is <18", [18], "a bound"),
        ("9 days [plan.pdf#page=7]", ["5 days [plan.pdf#page=7]", 7], "read 9"),
        (r"$x \geq 18$", [18], "a bound"),
        ("more than 18", [18], "a bound"),
        ("3-5 days", [3, 5, -5, "4-5 days"], "a range"),
        ("3 to 5 days", [3, 5], "a range"),
        ("between 3 and 5", [3, 5], "a range"),
        ("Answer: 12 + 7", [12, 7], "a calculation"),
        ("Answer: 5 or 6", [5, 6], "several"),
        ("5 days, or maybe 6 days", [5, 6], "several"),
        (r"\boxed{5} or \boxed{6}", [5, 6], "several"),
        (r"\boxed{5, 6}", [5, 6], "several"),
        ("It is not **18**.", [18], "denied"),
        ("Of 19 apples, the answer isn't 18", [18], "denied"),
        ("18 is wrong.", [18], "denied"),
        ("I don't think the answer is 18", [18], "in doubt"),
        (r"\boxed{2\sqrt{3}}", [2, 3, r"2\sqrt{5}"], "formula"),
        (r"\sqrt{2}", [2], "formula"),
        (r"1 + \sqrt{2}", [1, 2, r"5 + \sqrt{2}"], "formula"),
        (r"4\pi", [4], "formula"),
        (r"\frac{\pi}{2}", [2], "formula"),
        (r"\frac{2}{x}", [2], "formula"),
        ("x + 3", [3], "formula"),
        (r"0.\overline{3}", [0, 3], "formula"),
        ("x = 18 or x = 19", [18, 19], "several"),
        ("The answer is 18, no wait, 19", [18], "several"),
        (r"\boxed{(3, 18)}", [3, 18], "several"),
        ("18 or more", [18], "a bound"),
        ("It does not take 18 days", [18], "denied"),
        ("1 million 200 thousand", [1, 200, 10**6, 200000], "a calculation"),
        ("3,5", [3, 5, 35], "no plain number"),
        ("1.234,56", [1.234, 56], "no plain number"),
        ("10:30", [10, 30, "11:30"], "no plain number"),
        ("2024-05-01", [2024, 1], "no plain number"),
        ("1/0", [1, 0], "no plain number"),
        ("1e99999999", [1], "no plain number"),
        ("2 million", [2, "2 billion"], "read 2000000"),
        ("I could not find it [2].", [2], "no number"),
        (r"After 3 steps: \boxed{x}", [3], "no number"),
        ("<think>It is 5", [5], "no number"),
    ],
)
def test_no_part_of_an_answer_passes_for_the_whole(text, parts, cause):
    for pick in ("first", "last"):
        assert score(text, parts, pick=pick).value == 0
    assert cause in score(text, parts).reason


@given(st.integers(-(10**12), 10**12), st.sampled_from([",", "{,}", r"\,", r",\!", "\u202f", " "]))
def test_any_grouped_integer_is_read(number, gap):
    written = f"{number:,}".replace(",", gap)
    for dress in ("{}", "It is **{}** [1].", r"In 2 steps, $\boxed{{{}}}$."):
        assert score(dress.format(written), number).value == 1
        assert score(dress.format(written), number + 1).value == 0
