"""Comparing the number in an answer with the expected one, within a tolerance."""

import math
from decimal import Decimal
from numbers import Real
from typing import Any

from pytest_evalgate.metrics.numerals import Pick, Reading, read_number
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, Score, check_switches, make_spec
from pytest_evalgate.text.words import clip, without_reasoning

_FLOAT_ROUNDING = Decimal("1e-15")  # an expected 0.1 + 0.2 is 0.3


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
    mark, `pick` chooses its first or last number. A range, a bound or a formula is no number,
    and matches only an expected answer that is written the same.
    """
    check_switches("numeric", advisory=advisory)
    absolute, relative = _tolerance("abs_tol", abs_tol), _tolerance("rel_tol", rel_tol)
    if pick not in ("first", "last"):
        raise InputError(f'numeric(): pick must be "first" or "last", not {pick!r}.')

    def matches(found: Reading, target: Reading) -> bool:
        if found.value is None or target.value is None:
            is_same = found.written.replace(" ", "") == target.written.replace(" ", "")
            return is_same and found.problem == target.problem
        rounding = 0 if target.value == target.value.to_integral_value() else _FLOAT_ROUNDING
        allowed = max(absolute, max(relative, rounding) * abs(target.value))
        return abs(found.value - target.value) <= allowed

    def score(case: Case, output: Output) -> Score | None:
        answers = [to_jsonable(answer) for answer in acceptable_answers(case)]
        targets = [n for answer in answers if (n := _expected_number(answer, pick)) is not None]
        if not targets and "" not in answers:
            return None
        text = without_reasoning(text_of(output, name))
        found = read_number(text, pick)
        if found is None:
            is_rightly_empty = "" in answers and not text.strip()
            return Score(1.0) if is_rightly_empty else Score(0.0, "no number in the answer")
        if any(matches(found, target) for target in targets):
            return Score(1.0)
        expected = " or ".join(map(_shown, targets)) or "no answer"
        problem = f", which is {found.problem}" if found.problem else ""
        return Score(0.0, f"read {_shown(found)}{problem}, expected {expected}")

    tolerances = {"abs_tol": float(abs_tol), "rel_tol": float(rel_tol)}
    settings = {"kind": "numeric", "pick": pick, **tolerances}
    spec = make_spec(name, advisory=advisory, settings=settings, revision=1)
    return Metric(spec=spec, function=score, builtin=True, quality=True)


def _shown(number: Reading) -> str:
    return f'"{clip(number.written, 60)}"' if number.value is None else f"{number.value:.15g}"


def _expected_number(answer: Any, pick: Pick) -> Reading | None:
    if isinstance(answer, str):
        return read_number(answer, pick)
    is_number = isinstance(answer, int | float) and not isinstance(answer, bool)
    return Reading(Decimal(str(answer))) if is_number else None


def _tolerance(option: str, value: object) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(
            f"numeric(): {option} must be a number, 0 or more, such as 0.01, not {value!r}."
        )
    return Decimal(str(float(value)))
