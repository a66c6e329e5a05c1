from string import ascii_uppercase

import pytest

from pytest_evalgate import Case, Output, Score, metrics


def score(text, expected):
    return metrics.choice()(Case(id="1", input="?", expected=expected), Output(text))


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("$B$", "B"),
        ("ANSWER: B", "B"),
        (r"\boxed{B}", "B"),
        ("The answer is A because it floats.", "A"),
        ("The answer is B. C is a trap.", "B"),
        ("I pick C.", "C"),
        ("I", "I"),
        ("d", "D"),
        ("b. 4", "B"),
        ("(C) Lima", "C"),
        ("Answer - C", "C"),
        ("It floats. So, C.", "C"),
        ("Option C", "C"),
        ("**C.** Lima\n\nA is a port.", "C"),
        ("***ANSWER***: ***B***", "B"),
        ("**Answer:** _B_", "B"),
        ("ANSWER: $A$", "A"),
        ("answer: (d)", "D"),
        ("Answer: [D]", "D"),
        (r"$\boxed{\textbf{(C)}\ 12}$", "C"),
        ("Antwort:\n\nAntwort: C", "C"),
        ("答案：Ｃ", "C"),
        ("答案是C。", "C"),
        ("Answer seems to be A.", "A"),
        ("The answer is B because a car moves.", "B"),
        ("I would pick B — a safe choice.", "B"),
        ("The answer is C because I computed it.", "C"),
        ("Answer: B, I think", "B"),
        ("ANSWER IS D. A is incorrect.", "D"),
        ("The answer is B, and C is a trap.", "B"),
        ("The answer is B, not A or C.", "B"),
        ("\\boxed{\\langle H\\rangle \\ll E}\n**Answer: D**", "D"),
        ("\\boxed{E = mc^2}, so option D is correct.", "D"),
        ("<answer>\nB\n</answer>", "B"),
        ("<|begin_of_box|>B<|end_of_box|>", "B"),
        ('```json\n{"why": "not A", "answer": "B"}\n```', "B"),
        ("The correct option is:\n\nB) Lima", "B"),
        ("A) a port\nB) the capital\n\nB", "B"),
        ("A is too small, so it must be (B).", "B"),
        ("The answer is A. Wait, the answer is actually B.", "B"),
        ("The answer is B. If the answer is A, it sinks.", "B"),
        ("The answer is not A. The answer is B [1].", "B"),
        ("<thinking>Answer: A</thinking>B", "B"),
    ],
)
def test_finds_the_letter_and_no_other(text, letter):
    assert score(text, letter) == Score(1)
    others = list(ascii_uppercase.replace(letter, ""))
    assert score(text, others).reason.startswith(f"chose {letter}, expected")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A or B", "several"),
        ("Answer: A, B", "several"),
        ("Answer: A/B", "several"),
        ("The answer is A and C.", "several"),
        ("The answer is A (Lima) or possibly B (Cusco).", "several"),
        ("The answer is A, but it could be B.", "several"),
        (r"\boxed{A} or \boxed{B}", "several"),
        (r"\boxed{A}, \boxed{B}", "several"),
        ("Answer: A or Answer: B", "several"),
        ("A) Lima B) Cusco C) Quito", "several"),
        ("A) Lima\nB) Cusco\nC) Quito", "several"),
        ("A is correct. B is correct.", "several"),
        ("The answer is B. No, C is correct.", "several"),
        ("Answer: A B C D", "several"),
        ("Answer: A\nor B", "several"),
        ("The answer is B. Wait, no, C.", "several"),
        ("Answer: AB", "no choice"),
        ("The answer is not B.", "no choice"),
        ("I don't think the answer is B.", "no choice"),
        ("Neither A nor B is correct.", "no choice"),
        ("Option B is wrong.", "no choice"),
        ("One wrong answer is B.", "no choice"),
        ("(B) is incorrect.", "rejects B"),
        ("Answer: B. No, the answer is not B.", "rejects B"),
        ("Answer: A dog barks.", "no choice"),
        ("Answer: I don't know.", "no choice"),
        ("I'm not sure.", "no choice"),
        ("The answer is B-cells.", "no choice"),
        ("Lima [Source: B]", "no choice"),
        ("<think>Answer: B</think>Lima", "no choice"),
        ("", "no choice"),
    ],
)
def test_an_answer_that_settles_on_no_letter_is_wrong_for_all(text, cause):
    result = score(text, list(ascii_uppercase))
    assert result.value == 0
    assert cause in result.reason


@pytest.mark.parametrize("expected", ["b", "(B)", " B. ", r"\boxed{B}", ["A", "B"]])
def test_the_expected_letter_may_be_dressed_too(expected):
    assert score("B", expected).value == 1


@pytest.mark.parametrize("expected", [None, "", "Lima", "AB", 1, True])
def test_a_case_that_expects_no_letter_is_not_scored(expected):
    assert score("B", expected) is None
