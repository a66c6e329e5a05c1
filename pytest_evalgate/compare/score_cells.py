"""Tells columns of scores from columns of text, and reads their cells as numbers."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

from pytest_evalgate.files.table import CellError, brief

_WORDS = dict.fromkeys(("true", "pass", "passed", "yes"), 1.0)
_WORDS |= dict.fromkeys(("false", "fail", "failed", "no"), 0.0)
_NUMBER = re.compile(
    r"([-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity))\s*(%?)"
)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Meant as a number, but not one that can be read: $0.12, 1 234.5, 350 ms, 4/5, (0.3).
_DRESSED_NUMBER = re.compile(
    r"[-+('=\"$€£¥<>~ ]{0,4}(?:\d{1,3}(?:[,.'’\s]\d{3})+|\d+)(?:[.,]\d+)?"
    r"\s?(?:[-)\"$€£%]|m?s|sec|usd|eur|/\d+)?"
)
_PLACEHOLDER = re.compile(
    r"n/?a|none|skip(?:ped)?|missing|[-–—?]+|#.*[!?a]|.*(?:error|timeout|timed out|exception).*"
)


def is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "null"))


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")


def looks_numeric(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, Real | Decimal)
    text = _tidy(value)
    return text in _WORDS or bool(_NUMBER.fullmatch(text) or _DRESSED_NUMBER.fullmatch(text))


def numbers_and_texts(values: Iterable[Any]) -> tuple[int, list[str]]:
    """How many cells are numbers, and those that are text. "n/a" and errors are neither."""
    numbers, texts = 0, []
    for value in values:
        if looks_numeric(value):
            numbers += 1
        elif not _PLACEHOLDER.fullmatch(text := _tidy(str(value)[:200])):
            texts.append(text)
    return numbers, texts


def shows_decimal_comma(value: Any) -> bool:
    """True of 0,5 but not of 1,234, which could be over a thousand."""
    if not isinstance(value, str) or "," not in value:
        return False
    number = _NUMBER.fullmatch(_tidy(value))
    return number is not None and not _MAYBE_THOUSANDS.fullmatch(number[1])


def is_percent(value: Any) -> bool:
    return isinstance(value, str) and value.rstrip().endswith("%")


def read_score(value: Any, *, decimal_comma: bool, percent: bool) -> float:
    """`decimal_comma` is the file's habit and `percent` the column's. A cell must keep to them."""
    score = _from_text(value, decimal_comma) if isinstance(value, str) else _from_number(value)
    if percent and not is_percent(value) and score != 0 and math.isfinite(score):
        fix = "Write all of them with a percent sign, or none."
        raise CellError(f"holds {brief(value)} among percentages. {fix}")
    return score


def _from_number(value: Any) -> float:
    if not isinstance(value, Real | Decimal):
        raise CellError(f"holds {brief(value)}, which is not a number. Give one score, or null.")
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _from_text(value: str, decimal_comma: bool) -> float:
    text = _tidy(value)
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        if looks_numeric(text):
            fix = "Write it bare, with no unit, currency sign or thousands separator."
        else:
            fix = "Write a number, or leave the cell blank. To skip the column, pick the metrics."
        raise CellError(f"holds {brief(value)}, which is not a number. {fix}")
    digits = number[1]
    if "," in digits and not decimal_comma:
        problem = "where the comma could be a decimal comma or a thousands separator"
        raise CellError(f"holds {brief(value)}, {problem}. Write 1.234 or 1234.")
    if "." in digits and decimal_comma:
        problem = "but other cells have a decimal comma"
        raise CellError(f"holds {brief(value)}, {problem}. Write every decimal with a point.")
    score = float(digits.replace(",", "."))
    return float(Decimal(repr(score)).scaleb(-2)) if number[2] else score  # 0.7 / 100 is not 0.007
