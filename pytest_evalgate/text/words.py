"""Numbers and lists as they read in findings and reports."""

import math
from collections.abc import Sequence


def number(value: float | None, *, signed: bool = False) -> str:
    """About three digits that matter. A small value never reads as 0."""
    if value is None:
        return "-"
    size = abs(value)
    if size == 0:
        return "0.000"
    sign = "+" if signed else ""
    if size < 0.002 or size >= 1e7:  # where a cost per case lives
        return f"{value:{sign}.2g}"
    decimals = 3 if size < 10 else 2 if size < 100 else 1 if size < 1000 else 0
    return f"{value:{sign}.{decimals}f}"


def interval(low: float | None, high: float | None) -> str:
    return f"[{number(low, signed=True)}, {number(high, signed=True)}]"


def interval_title(alpha: float) -> str:
    return f"{100 * (1 - alpha):.4g}% interval"


def p_text(p_value: float | None) -> str:
    if p_value is None:
        return "p=-"
    return "p<1e-15" if p_value < 1e-15 else f"p={p_value:.2g}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def listing(items: Sequence[str], most: int = 5) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    shown = list(items[:most]) + ([f"{len(items) - most:,} more"] if len(items) > most else [])
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def money_text(money: float | None) -> str:
    if money is None:
        return "-"
    decimals = 1 - math.floor(math.log10(money)) if 0 < money < 0.1 else 2  # two digits that matter
    return f"{money:,.{decimals}f}"


def queries(n: int) -> str:
    return "1 query" if n == 1 else f"{n:,} queries"
