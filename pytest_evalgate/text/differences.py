"""Shows in a line how two texts differ, word by word."""

import os
import re
from difflib import SequenceMatcher

from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.words import clip

UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff"  # scripts in which a character is a word
TOKEN = re.compile(rf"[^\W{UNSPACED}]+(?:[-:.']\d+)*|\s+|.", re.DOTALL)
_MOST_TOKENS = 2000  # from the first difference on: difflib's time grows faster than its input
_MARGIN = 200  # characters of equal text that are kept around the differences


def edits(before: str, after: str) -> list[tuple[str, str]]:
    """Both texts in pairs of pieces, equal and unequal in turn. Far differences are one pair."""
    start, end = (max(0, n - _MARGIN) for n in equal_ends(before, after))
    middles = [text[start : len(text) - end] for text in (before, after)]
    old, new = (TOKEN.findall(text[: 20 * _MOST_TOKENS])[:_MOST_TOKENS] for text in middles)
    found = SequenceMatcher(None, old, new).get_opcodes()
    pairs = [("".join(old[i:j]), "".join(new[k:m])) for _, i, j, k, m in found]
    rest = middles[0][sum(map(len, old)) :], middles[1][sum(map(len, new)) :]
    tail = before[len(before) - end :]
    merged = [(before[:start], before[:start])]
    for a, b in [*pairs, rest, (tail, tail)]:
        # Changed words with only a space between them read better as one change.
        if a != b and len(merged) > 1 and merged[-1] == (" ", " "):
            merged.pop()
            a, b = f" {a}", f" {b}"
        if (a == b) == (merged[-1][0] == merged[-1][1]):
            merged[-1] = (merged[-1][0] + a, merged[-1][1] + b)
        elif a or b:
            merged.append((a, b))
    return merged


def equal_ends(before: str, after: str) -> tuple[int, int]:
    start = len(os.path.commonprefix([before, after]))  # noqa: RUF071
    rests = [before[start:][::-1], after[start:][::-1]]
    return start, len(os.path.commonprefix(rests))  # noqa: RUF071


def word_diff(before: str, after: str, room: int = 160) -> str:
    """As in "...and [-quote it-]{+be brief+}.", on one line. Empty if the texts are equal."""
    if before == after:
        return ""
    pairs = [(one_line(old), one_line(new)) for old, new in edits(before, after)] + [("", "")]
    context, text = min(room // 4, 27), ""
    for n in range(1, len(pairs) - 1, 2):
        lead, (old, new), trail = pairs[n - 1][0], pairs[n], pairs[n + 1][0]
        if not text:
            lead = _last(lead, context)
        elif len(lead) > 2 * context:
            lead = _first(lead, context).removesuffix("...") + _last(lead, context)
        close = _first(trail, context)
        close += "..." if n + 3 < len(pairs) and not close.endswith("...") else ""
        left = room - len(text + lead + close) - len("[--]{++}")
        if text and left < min(len(old) + len(new), 40):
            break
        old = clip(old, max(4, left // 2, left - len(new)))
        new = clip(new, max(4, left - len(old)))
        text += lead + (f"[-{old}-]" if old else "") + (f"{{+{new}+}}" if new else "")
        whole = text + close
    return whole


def _first(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return (text[: most + 1].rpartition(" ")[0] or text[:most]) + "..."


def _last(text: str, most: int) -> str:
    return _first(text[-most - 1 :][::-1], most)[::-1]
