"""Dotted paths into a row, such as `outputs.answer`, and the column that a fix should name."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import Any

from pytest_evalgate.files.case_fields import decoded_or_text
from pytest_evalgate.files.table import Row, Table, folded, unboxed

_ROWS_LOOKED_AT = 20
_DEEPEST = 7
_HINTS = {  # the likeliest first
    "input": ("question|query|prompt|user", "input|request|utterance|message|text|sentence|ask"),
    "expected": ("expected|truth|gold|correct|reference|ideal", "answer|solution|target|label"),
}
_UNLIKELY = {
    "input": "system|context|answer|response|expected|reference|descr|title|lang|categ|role|note",
    "expected": "incorrect|wrong|context|source|doc|tool|descr|title|lang|categ|role|note",
}
_NO_TEXT = re.compile(r"(?:\b|_)(?:id|type|by|name|url)$|[a-z](?:Id|ID|Type)$")


def value_at(value: Any, path: str) -> Any:
    """None where there is nothing. In a list, a number picks one item, and a name reads each."""
    value = decoded_or_text(unboxed(value))
    parts = path.split(".")
    if isinstance(value, list | tuple):
        if not re.fullmatch(r"-?[0-9]{1,9}", parts[0]):
            return [found for item in value if (found := value_at(item, path)) is not None] or None
        index = int(parts[0])
        value = {parts[0]: value[index]} if -len(value) <= index < len(value) else {}
    if not isinstance(value, Mapping):
        return None
    for count in range(len(parts), 0, -1):  # a name that holds a dot wins
        name, rest = ".".join(parts[:count]), ".".join(parts[count:])
        keys = [name] if name in value else [k for k in value if folded(str(k)) == folded(name)]
        if keys:
            return value_at(value[keys[0]], rest) if rest else value[keys[0]]
    return None


def with_paths(table: Table, paths: Collection[str], *, but: Collection[int]) -> Table:
    """Each path that leads somewhere becomes a column of that name."""

    def widened(row: Row) -> Row:
        found = {path: value_at(row.values, path) for path in paths}
        found = {path: value for path, value in found.items() if value is not None}
        typed = row.as_typed and {**row.as_typed, **{p: value_at(row.as_typed, p) for p in found}}
        return Row(row.position, {**row.values, **found}, typed)

    return replace(table, rows=[row if row.position in but else widened(row) for row in table.rows])


def leaves(rows: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each column or path of the first rows that holds plain values, with those values."""
    found: dict[str, list[Any]] = {}
    for row in islice(rows, _ROWS_LOOKED_AT):
        for name, value in row.items():
            for path, leaf in _leaves(str(name), value, _DEEPEST):
                found.setdefault(path, []).append(leaf)
    return found


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    value = decoded_or_text(value)
    if depth and isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(f"{path}.{key}", item, depth - 1)
    elif depth and isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield from _leaves(f"{path}.0", value[0], depth - 1)
    else:
        yield path, value


def likely_column(field: str, rows: Iterable[Mapping[str, Any]]) -> str | None:
    """The column or path that likeliest holds the `input` or `expected`, by name and contents."""
    found = leaves(rows)

    def likelihood(path: str) -> tuple[bool, list[bool], float, float]:
        name, texts = path.lower(), [str(value).strip() for value in found[path]]
        plausible = not (re.search(_UNLIKELY[field], name) or _NO_TEXT.search(path))
        hinted = [bool(re.search(hint, name)) for hint in _HINTS[field]]
        asking = fmean(text.endswith(("?", "？")) for text in texts)
        # An input differs from row to row, and is seldom one word.
        words = fmean(min(len(text.split()), 8) for text in texts) * len(set(texts))
        return plausible, hinted, asking if field == "input" else -asking, words

    return max(found, key=likelihood, default=None)
