"""Rows from JSON and JSON Lines files, each with the line on which it starts."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_evalgate.files.table import NOT_A_LIST, Row, Table, file_table, list_key, not_an_object
from pytest_evalgate.files.text import file_error, parse_json, read_text

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def read_json_lines(path: Path) -> Table:
    rows = []
    # Not splitlines(), which also splits at characters that a JSON string may hold.
    for line, text in enumerate(read_text(path).split("\n"), start=1):
        stripped = text.strip()
        if stripped == "{" or stripped.startswith("["):
            fix = "Put each on one line, or put them in a list and name the file .json."
            raise file_error(path, line, f"a JSON Lines file holds one object a line. {fix}")
        if stripped:
            rows.append(_row(path, line, parse_json(text, path, line)))
    return file_table(path, rows)


def read_json(path: Path) -> Table:
    text = read_text(path)
    items = parse_json(text, path)
    start = len(text) - len(text.lstrip())
    if isinstance(items, dict) and (key := list_key(items)) is not None:
        start = list(_member_starts(text, start))[2 * list(items).index(key) + 1]
        items = items[key]
    if not isinstance(items, list):
        raise file_error(path, 1, NOT_A_LIST)
    rows, line, counted = [], 1, 0
    for item, position in zip(items, _member_starts(text, start), strict=True):
        line, counted = line + text.count("\n", counted, position), position
        rows.append(_row(path, line, item))
    return file_table(path, rows)


def _member_starts(text: str, opening: int) -> Iterator[int]:
    """Where each item, or each key and value, of the valid list or object at `opening` starts."""
    position = opening + 1
    while (gap := _BETWEEN_VALUES.match(text, position)) and text[gap.end()] not in "]}":
        yield gap.end()
        _, position = _DECODER.raw_decode(text, gap.end())


def _row(path: Path, line: int, value: Any) -> Row:
    if not isinstance(value, dict):
        raise file_error(path, line, not_an_object(value))
    return Row(line, value)
