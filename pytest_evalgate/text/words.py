"""Numbers and lists as they read in reports, and a model's words without its reasoning."""

import math
import re
from collections.abc import Sequence

_OPENS = r"(?i:<(?:think|thinking|thought)>)|\[THINK\]"
_CLOSES = r"(?i:</(?:think|thinking|thought)>)|\[/THINK\]"
# Code and JSON strings are matched so that the tags inside them are passed over.
_TAG_OR_QUOTED = rf"""(?sx)
    (?P<opens>{_OPENS}) | (?P<closes>{_CLOSES})
  | (?<!`) ```++ (?>.*?```) (?![\w`]) | (?<!~) ~~~++ (?>.*?~~~) (?![\w~])
  | (?<!`) (?P<ticks>``?+) [^`\n]++ (?P=ticks) (?!`)
  | (?:\A|[\[{{,:]) \s*+ " (?:[^"\\\n]|\\.)*+ " (?=\s*+(?:[\]}},:]|\Z))
"""
# Reasoning may leave a quote or a fence open, so in it only a tag that is quoted alone is text.
_END_OF_BLOCK = rf"""(?<![`"])(?:{_CLOSES})|(?:{_CLOSES})(?![`"])"""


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


def without_reasoning(text: str) -> str:
    """What a model says after its last reasoning block, or before it if nothing follows.

    The opening tag may be missing, as a chat template can write it. So may the closing one, where
    the model ran out of tokens. A text with no reasoning is returned itself.

    >>> without_reasoning("<think>Lima or Cusco?</think> Lima")
    'Lima'
    """
    if ("<" not in text and "THINK]" not in text) or not re.search(f"{_OPENS}|{_CLOSES}", text):
        return text
    tags, ends = re.compile(_TAG_OR_QUOTED), re.compile(_END_OF_BLOCK)
    earlier, start, position, may_close = "", 0, 0, True
    while tag := tags.search(text, position):
        position = tag.end()
        if tag["closes"]:
            earlier, start = "", position
        elif tag["opens"]:
            end = ends.search(text, position) if may_close else None
            may_close = end is not None
            if end or start or _begins_line(text, tag.start()):  # else prose that names the tag
                earlier = text[start : tag.start()].strip() or earlier
                start = position = end.end() if end else len(text)
    return (text[start:].lstrip() or earlier) if start else text


def _begins_line(text: str, position: int) -> bool:
    while position and text[position - 1] in " \t":
        position -= 1
    return not position or text[position - 1] == "\n"
