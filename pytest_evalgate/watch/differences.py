"""Says in a phrase how two requests or two runs of an agent differ."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from pytest_evalgate.records.codec import as_text, digest
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.text.differences import TOKEN, equal_ends, word_diff
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.words import clip, count
from pytest_evalgate.watch.apis import asked
from pytest_evalgate.watch.apis.shapes import Turn

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b|Z|[+-]\d\d:?\d\d)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}年\d\d?月\d\d?日"
    rf"|{_MONTH}  ?{_DAY}(?:,? \d{{4}})?|{_DAY} {_MONTH},? \d{{4}}"
)
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? "
_UNIX_TIME = r"1[6-9]\d{8}(?:\d{3}|\.\d+)?"
CLOCK = (
    r"(?<![0-9A-Za-z])(?=[0-9A-Z])"
    rf"(?:(?:{_WEEKDAY})?(?:{_DATE})(?:[T ]{_TIME})?|{_TIME}|{_UNIX_TIME})(?![0-9A-Za-z])"
)
RANDOM_ID = (
    r"(?<![0-9A-Za-z])"
    r"(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{12,})(?![0-9A-Za-z])"
)
_BETWEEN_ITEMS = re.compile(r"[\n,;|，、；。]|[.?!] ")

UNSET: Any = type("Unset", (), {"__repr__": lambda _: "unset"})()

Volatile = Literal["clock", "id", "order"]


class Difference(NamedTuple):
    text: str
    volatile: Volatile | None = None  # if all that differs looks like that
    mask: str | None = None  # a regular expression; it has both kinds where both differ


def value_change(name: str, before: Any, after: Any) -> str:
    """Short values whole, as in "temperature 0 -> 0.7", and long ones as a diff."""
    old, new = ("unset" if value is UNSET else as_text(value) for value in (before, after))
    if old == new:  # "1" and 1
        old, new = json.dumps(before), json.dumps(after)
    if max(len(old), len(new)) <= 50 or UNSET in (before, after):
        return one_line(f"{name} {clip(old, 60)} -> {clip(new, 60)}")
    return text_change(name, old, new)


def text_change(name: str, before: str, after: str) -> str:
    return f'{one_line(name)}: "{word_diff(before, after, max(60, 135 - len(name)))}"'


def tool_change(name: str, before: Any, after: Any) -> str:
    if UNSET in (before, after):
        return f"tool {one_line(name)} {'added' if before is UNSET else 'removed'}"
    old, new = (json.dumps(tool, ensure_ascii=False, sort_keys=True) for tool in (before, after))
    return text_change(f"tool {name}", old, new)


def request_difference(
    api: str | None, before: Mapping[str, Any], after: Mapping[str, Any]
) -> Difference | None:
    """None if the two bodies are the same, whatever the order of their keys."""
    leaves = list(_unequal("", dict(before), dict(after)))
    if not leaves:
        return None
    text = next(_named_parts(api, dict(before), dict(after)), None) or value_change(*leaves[0])
    masks: list[tuple[Volatile, str]] = [
        ("clock", CLOCK),
        ("id", RANDOM_ID),
        ("id", f"{RANDOM_ID}|{CLOCK}"),
    ]
    for kind, mask in masks:
        if all(_same_but_for(mask, old, new) for _, old, new in leaves):
            return Difference(text, kind, mask)
    return Difference(text, "order" if all(_reordered(a, b) for _, a, b in leaves) else None)


def _unequal(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _unequal(f"{path}.{key}", old.get(key, UNSET), new.get(key, UNSET))
    elif type(old) is not type(new) or digest(old) != digest(new):
        if isinstance(old, list) and isinstance(new, list) and not _reordered(old, new):
            for n, (a, b) in enumerate(zip_longest(old, new, fillvalue=UNSET)):
                yield from _unequal(f"{path}[{n}]", a, b)
        else:
            yield path[1:], old, new


def _same_but_for(mask: str, old: Any, new: Any) -> bool:
    texts = isinstance(old, str) and isinstance(new, str)
    return texts and re.split(mask, old) == re.split(mask, new)


def _reordered(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return sorted(map(digest, old)) == sorted(map(digest, new))
    if not (isinstance(old, str) and isinstance(new, str)):
        return False
    start, end = equal_ends(old, new)
    listed = _BETWEEN_ITEMS.search(old[start : len(old) - end])  # not just words swapped
    return bool(listed) and sorted(TOKEN.findall(old)) == sorted(TOKEN.findall(new))


_ROLES = {
    "system": "system prompt",
    "user": "user message",
    "assistant": "assistant message",
    "tool": "tool result",
}


def _named_parts(api: str | None, before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    if before.get("model") != after.get("model"):
        yield value_change("model", before.get("model", UNSET), after.get("model", UNSET))
    if api is None or api.endswith("embeddings"):
        return
    old, new = asked(api, before), asked(api, after)
    yield from _turn_changes(old.turns, new.turns)
    for name in {**old.tools, **new.tools}:
        if (a := old.tools.get(name, UNSET)) != (b := new.tools.get(name, UNSET)):
            yield tool_change(name, a, b)
    if list(old.tools) != list(new.tools):
        yield text_change("order of the tools", ", ".join(old.tools), ", ".join(new.tools))
    for leaf in _unequal("", dict(old.sampling), dict(new.sampling)):
        yield value_change(*leaf)


def _turn_changes(before: Sequence[Turn], after: Sequence[Turn]) -> Iterator[str]:
    if more := len(after) - len(before):
        short, long = sorted((before, after), key=len)
        odd = next(a for a, b in zip_longest(long, short) if a != b)
        said = one_line(clip(odd.text or _path(odd.tool_calls), 80))
        how = f"{count(abs(more), 'message')} {'more' if more > 0 else 'fewer'}"
        yield f'{how}: {_ROLES[odd.role]} "{said}"'
    for old, new in zip(before, after, strict=False):
        if old.role != new.role:
            yield f"{_ROLES[old.role]} -> {_ROLES[new.role]}"
        elif old.text != new.text:
            yield text_change(_ROLES[new.role], old.text, new.text)
        elif _path(old.tool_calls) != _path(new.tool_calls):
            yield text_change("tool call", _path(old.tool_calls), _path(new.tool_calls))


def first_departure(before: Sequence[ModelCall], after: Sequence[ModelCall]) -> str | None:
    """Where one case left its recorded path. Embeddings are no step, and are not counted."""
    old, new = (
        [_path(call.tool_calls) for call in run if not (call.api or "").endswith("embeddings")]
        for run in (before, after)
    )
    if not any(old) and not any(new):
        return None
    for n, (was, now) in enumerate(zip_longest(old, new), 1):
        if was == now:
            continue
        if was and now and clip(was, 60) == clip(now, 60):
            return f"call {n} asked for {word_diff(was, now, 120)}"
        did = f"there was no call {n}" if now is None else f"call {n} {_step(now)}"
        return f"{did}, where it had {'stopped' if was is None else _step(was)}"
    return None


def _step(path: str) -> str:
    return f"asked for {one_line(clip(path, 60))}" if path else "answered"


def _path(tool_calls: Sequence[Mapping[str, Any]]) -> str:
    """Sorted, since the order of parallel calls and of their arguments means nothing."""
    found = []
    for call in tool_calls:
        if isinstance(given := call.get("arguments") or "", Mapping):
            given = ", ".join(
                f"{name}={json.dumps(value, ensure_ascii=False, sort_keys=True)}"
                for name, value in sorted(given.items())
            )
        found.append(f"{call.get('name')}({as_text(given)})")
    return " and ".join(sorted(found))
