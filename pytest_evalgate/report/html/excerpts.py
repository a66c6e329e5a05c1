"""Users' texts, made fit to read on the page."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from pytest_evalgate.records.codec import as_text
from pytest_evalgate.text.sanitize import in_lines
from pytest_evalgate.text.words import clip

LONGEST_TEXT = 5000
# Embeddings and isolates, which right-to-left text needs. An override can disguise, and is escaped.
DIRECTION_MARKS = "\u202a\u202b\u202c\u2066\u2067\u2068\u2069"

_BETWEEN_MARKS = re.compile(f"[^{DIRECTION_MARKS}]+")
_CHAT = re.compile(r'\s*(?:\{"messages":\s*)?\[\s*(?=\{)')
_ANCHOR = 40  # characters that must match for two texts to be in step again


def shown(text: str, most: int = LONGEST_TEXT) -> str:
    text = clip(text, most)
    return text if text.isprintable() else _BETWEEN_MARKS.sub(lambda m: in_lines(m[0]), text)


def as_chat(question: str) -> str:
    """A list of messages as "role: content". The record may hold only the start of its JSON."""
    start = _CHAT.match(question)
    lines, rest = [], question[start.end() :] if start else ""
    while rest.startswith("{"):
        try:
            message, end = json.JSONDecoder().raw_decode(rest)
        except (ValueError, RecursionError):
            break
        if "role" not in message:
            return question
        lines.append(_message(message))
        rest = rest[end:].lstrip(", ")
    return "\n".join([*lines, rest.lstrip("]}, ")]).rstrip() if lines else question


def _message(message: dict[str, Any]) -> str:
    role, content = message.pop("role"), message.pop("content", None) or ""
    parts = content if isinstance(content, list) else [content]
    said = [part.get("text", part) if isinstance(part, dict) else part for part in parts]
    return f"{role}: {' '.join(as_text(part) for part in [*said, message] if part)}"


def with_differences(before: str, now: str, most: int = LONGEST_TEXT) -> tuple[str, str]:
    """Two texts that are too long lose what they share, before they lose a difference."""
    if max(len(before), len(now)) <= most or before == now:
        return before, now
    stretches = list(_stretches(before, now, most))
    for kept in (most // 5, most // 50):
        old = new = ""
        for same, was, became in stretches:
            if (skipped := len(same) - 2 * kept) > _ANCHOR:
                same = f"{same[:kept]} [... {skipped:,} characters alike ...] {same[-kept:]}"
            old, new = old + same + was, new + same + became
        if max(len(old), len(new)) <= most:
            break
    return old, new


def _stretches(before: str, now: str, most: int) -> Iterator[tuple[str, str, str]]:
    """What both have, and what each has next. It stops looking once no more could be shown."""
    for _ in range(most // _ANCHOR):
        same = os.path.commonprefix([before, now])  # noqa: RUF071  (these are no paths)
        before, now = before[len(same) :], now[len(same) :]
        skips = (n for n in (0, *(8 << power for power in range(10))) if n < len(before))
        found = ((n, now.find(before[n : n + _ANCHOR], 0, most)) for n in skips)
        old, new = next((pair for pair in found if pair[1] >= 0), (len(before), len(now)))
        yield same, before[:old], now[:new]
        before, now = before[old:], now[new:]
        if not (before or now):
            return
    yield "", before, now
