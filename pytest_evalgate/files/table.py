"""Rows of named values, from a file of any supported format or a list of dicts.

JSON and JSON Lines are read here. CSV and YAML have readers of their own.
"""

import json
import math
import re
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from pytest_evalgate.files.text import file_error, parse_json, read_text, shown
from pytest_evalgate.records.errors import InputError

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()
_TWO_OBJECT_LINES = re.compile(r"\s*\{[^\n]*\}[ \t]*\n\s*\{")
NANS = frozenset({"nan", "<NA>"})  # a missing value, once pandas has made a column text
_ROW_KEYS = ("tests", "testcases", "examples", "rows", "data")
_QUESTIONS = ("input", "inputs", "question", "questions", "query", "queries", "prompt", "userinput")


class Row(NamedTuple):
    position: int  # the line in a file, or the index in a list
    values: Mapping[str, Any]
    as_typed: Mapping[str, Any] | None = None  # YAML only: the same, with every scalar as text


@dataclass(frozen=True, slots=True, kw_only=True)
class Table:
    name: str  # for messages
    rows: list[Row]
    path: Path | None = None
    header_line: int | None = None  # CSV and TSV only, where every cell is text
    beside: Collection[str] = ()  # the keys of the object that holds the rows
    is_whole: bool = False  # the one row is the file's object, which holds no plain list of rows
    is_reshaped: bool = False  # the input was gathered from other columns

    def place(self, position: int) -> str:
        return f"line {position}" if self.path else f"index {position}"

    def error(self, position: int | None, message: str) -> InputError:
        if position is None:
            return InputError(f"{self.name}: {message}")
        where = f"{self.name}:{position}" if self.path else f"{self.name}[{position}]"
        return InputError(f"{where}: {message}")

    def header_error(self, message: str) -> InputError:
        return self.error(self.header_line or self.rows[0].position, message)


def file_table(path: Path, rows: list[Row], header_line: int | None = None) -> Table:
    return Table(name=shown(path), rows=rows, path=path, header_line=header_line)


class CellError(Exception):
    """What is wrong with a value, and the fix. The reader adds the place and the column."""


def folded(name: str) -> str:
    """One spelling for `Ground Truth`, `ground_truth` and `groundTruth`."""
    return re.sub(r"(?<=\S)[\s_-]+", "", name.strip().lower())


def brief(value: Any) -> str:
    return reprlib.repr(value)


def unboxed(value: Any) -> Any:
    """A numpy scalar or array as Python's own type, and pandas' missing value as None."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.tolist() if hasattr(value, "tolist") else value


def without_lost_digits(value: Any, typed: Any) -> Any:
    """YAML's `1.10` stays text, since 1.1 is another answer."""
    if isinstance(value, list):
        return list(map(without_lost_digits, value, typed))
    return typed if isinstance(value, float) and repr(value) != typed else value


def setting(field: str, column: str) -> str:
    return f"columns={json.dumps({field: column}, ensure_ascii=False)}"


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def label(value: Any) -> str:
    """An id, group or tag as text: 1, 1.0 and "1" are the same."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, Integral | UUID) and not isinstance(value, bool):
        return str(value)
    raise CellError(f"holds {brief(value)}. Give text or a number.")


def list_key(document: Mapping[str, Any]) -> str | None:
    """The key under which an object holds its rows, if that is plain."""
    lists = [key for key, value in document.items() if isinstance(value, list)]
    named = [key for key in lists if folded(key) == "cases"]
    of_objects = [key for key in lists if any(isinstance(item, dict) for item in document[key])]
    keys = named or of_objects or [key for key in lists if not any(map(document.get, lists))]
    if len(keys) > 1:
        keys = [key for key in keys if folded(key) in _ROW_KEYS]
    if len(keys) != 1:
        return None
    return None if not named and _is_one_column(document, keys[0]) else keys[0]


def _is_one_column(document: Mapping[str, Any], key: str) -> bool:
    """Whether these objects only stand beside a list of questions, as SQuAD's answers may."""
    own = {folded(name) for item in document[key][:1] if isinstance(item, dict) for name in item}
    return own.isdisjoint(_QUESTIONS) and any(
        folded(name) in _QUESTIONS and isinstance(items, list) and len(items) == len(document[key])
        for name, items in document.items()
        if name != key
    )


NOT_A_LIST = (
    'the file does not hold one list of rows. Write a list of objects, alone or under "cases".'
)


def not_an_object(value: Any) -> str:
    return f'{brief(value)} is not an object with named fields. Write it as {{"id": ..., ...}}.'


def read_table(path: Path, header_names: Collection[str]) -> Table:
    """A CSV's header is the row with one of `header_names` (folded) in it."""
    table = read_table_or_object(path, header_names)
    if table.is_whole:
        raise table.header_error(NOT_A_LIST)
    return table


def read_table_or_object(path: Path, header_names: Collection[str]) -> Table:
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
    if _TWO_OBJECT_LINES.match(text):  # as Hugging Face's to_json() writes
        return read_json_lines(path)
    items = parse_json(text, path)
    start = len(text) - len(text.lstrip())
    beside = list(items) if isinstance(items, dict) else []
    if isinstance(items, dict):
        if (key := list_key(items)) is None:
            return replace(file_table(path, [Row(1, items)]), is_whole=True)
        start = list(_member_starts(text, start))[2 * list(items).index(key) + 1]
        items = items[key]
    if not isinstance(items, list):
        raise file_error(path, 1, NOT_A_LIST)
    rows, line, counted = [], 1, 0
    for item, position in zip(items, _member_starts(text, start), strict=True):
        line, counted = line + text.count("\n", counted, position), position
        rows.append(_row(path, line, item))
    return replace(file_table(path, rows), beside=beside)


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
