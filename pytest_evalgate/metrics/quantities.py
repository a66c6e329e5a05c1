"""Finding the number in an answer, and comparing it within a tolerance."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

from pytest_evalgate.metrics.tokenizer import drop_thousands_commas, fold
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, Score, check_switches, make_spec

Pick = Literal["first", "last"]

_NUMBER = r"""(?x)
    (?: (?<![a-z\d%)-]) (?P<minus>-) [$€£¥₹]? )?    # a hyphen in "3-5" is no sign
    (?<![a-z\d^]) (?<!\d\.)                         # nor is "CO2" or "v1.5" a number
    (?P<size> (?: \d+ (?:\.\d+)? | (?<![\w.])\.\d+ ) (?: e[-+]?\d{1,3}(?!\d) )? )
    (?: / (?P<denominator>[1-9]\d*) )?
"""
_ANSWER_MARK = r"\banswer\W{0,3}(?:is\b|[:=])|答案[是为為:]|\\boxed\{|(?m:^####(?= *\S+ *$))"
_FLOAT_ROUNDING = Decimal("1e-15")  # an expected 0.1 + 0.2 is 0.3
_CITATION = r"\[\^?\d{1,3}(?:, ?\d{1,3})*\]"


def numeric(
    *,
    abs_tol: float = 0.0,
    rel_tol: float = 0.0,
    pick: Pick = "last",
    name: str = "numeric",
    advisory: bool = False,
) -> Metric:
    """1 if the answer's number is within `abs_tol`, or `rel_tol` times the expected number, of it.

    The answer's number is the first after its last "answer is" or "answer:". Where it has no such
    mark, `pick` chooses its first or last number.
    """
    check_switches("numeric", advisory=advisory)
    absolute, relative = _tolerance("abs_tol", abs_tol), _tolerance("rel_tol", rel_tol)
    if pick not in ("first", "last"):
        raise InputError(f'numeric(): pick must be "first" or "last", not {pick!r}.')

    def is_close(found: Decimal, target: Decimal) -> bool:
        rounding = 0 if target == target.to_integral_value() else _FLOAT_ROUNDING
        return abs(found - target) <= max(absolute, max(relative, rounding) * abs(target))

    def score(case: Case, output: Output) -> Score | None:
        answers = [to_jsonable(answer) for answer in acceptable_answers(case)]
        targets = [n for answer in answers if (n := _expected_number(answer, pick)) is not None]
        if not targets and "" not in answers:
            return None
        text = text_of(output, name)
        found = find_number(text, pick)
        if found is None:
            is_rightly_empty = "" in answers and not text.strip()
            return Score(1.0) if is_rightly_empty else Score(0.0, "no number in the answer")
        if any(is_close(found, target) for target in targets):
            return Score(1.0)
        expected = " or ".join(f"{target:.15g}" for target in targets) or "no answer"
        return Score(0.0, f"read {found:.15g}, expected {expected}")

    tolerances = {"abs_tol": float(abs_tol), "rel_tol": float(rel_tol)}
    settings = {"kind": "numeric", "pick": pick, **tolerances}
    spec = make_spec(name, advisory=advisory, settings=settings)
    return Metric(spec=spec, function=score, builtin=True, quality=True)


def find_number(text: str, pick: Pick) -> Decimal | None:
    """A Decimal, so that 1.1 is within 0.1 of 1.0, which in floats it is not."""
    folded = drop_thousands_commas(fold(text))
    uncited = re.sub(_CITATION, " ", folded)
    searched = uncited if re.search(_NUMBER, uncited) else folded
    marks = [mark.end() for mark in re.finditer(_ANSWER_MARK, searched)]
    if marks and (marked := re.search(_NUMBER, searched[marks[-1] :])):
        return _value(marked)
    numbers = list(re.finditer(_NUMBER, searched))
    return _value(numbers[0 if pick == "first" else -1]) if numbers else None


def _value(number: re.Match[str]) -> Decimal:
    size = Decimal(number["size"])
    if number["denominator"]:
        size /= Decimal(number["denominator"])
    return size.copy_negate() if number["minus"] else size


def _expected_number(answer: Any, pick: Pick) -> Decimal | None:
    if isinstance(answer, str):
        return find_number(answer, pick)
    is_number = isinstance(answer, int | float) and not isinstance(answer, bool)
    return Decimal(str(answer)) if is_number else None


def _tolerance(option: str, value: object) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(
            f"numeric(): {option} must be a number, 0 or more, such as 0.01, not {value!r}."
        )
    return Decimal(str(float(value)))
