"""Rows of named values, whatever the format they came from, and how their cells are read."""

import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from pytest_evalgate.files.text import shown
from pytest_evalgate.records.errors import InputError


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
    keys = named or of_objects or [key for key in lists if not document[key]]
    return keys[0] if len(keys) == 1 else None


NOT_A_LIST = (
    'the file does not hold one list of rows. Write a list of objects, alone or under "cases".'
)


def not_an_object(value: Any) -> str:
    return f'{brief(value)} is not an object with named fields. Write it as {{"id": ..., ...}}.'
