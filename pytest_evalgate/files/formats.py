"""Turns a file of any supported format, or a list of dicts, into a table.

JSON and JSON Lines are read here. CSV and YAML have readers of their own.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_evalgate.files.table import (
    NOT_A_LIST,
    Row,
    Table,
    brief,
    file_table,
    list_key,
    not_an_object,
)
from pytest_evalgate.files.text import file_error, parse_json, read_text
from pytest_evalgate.records.errors import InputError

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def read_table(path: Path, header_names: Collection[str]) -> Table:
    """A CSV's header is the row with one of `header_names` (folded) in it."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".csv", ".tsv"):
        from pytest_evalgate.files.delimited import read_delimited

        return read_delimited(path, "\t" if suffix == ".tsv" else ",", header_names)
    if suffix in (".jsonl", ".ndjson"):
        return read_json_lines(path)
    if suffix == ".json":
        return read_json(path)
    if suffix in (".yaml", ".yml"):
        from pytest_evalgate.files.yaml_rows import read_yaml  # yaml is slow to import

        return read_yaml(path)
    if suffix not in (".xlsx", ".xls", ".ods", ".parquet"):
        read_text(path)  # a missing file or a folder is the likelier mistake
    fix = "Save it as .csv, .tsv, .jsonl, .json or .yaml."
    raise file_error(path, None, f"the file's extension is not one that can be read. {fix}")


def listed(source: Any, name: str) -> list[Any]:
    """The items of an argument that should be a list of dicts."""
    if hasattr(source, "to_dict") and hasattr(source, "columns"):
        raise InputError(f'{name}: this is a data frame. Pass frame.to_dict("records").')
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(f"{name}: {brief(source)} can't be read. Give a path or a list of dicts.")
    return list(source)


def given_table(items: Iterable[Any], name: str) -> Table:
    table = Table(name=name, rows=[])
    for index, item in enumerate(items):
        if not isinstance(item, Mapping):
            raise table.error(index, not_an_object(item))
        table.rows.append(Row(index, {str(key): value for key, value in item.items()}))
    return table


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
