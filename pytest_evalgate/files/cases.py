"""Loads a gate's cases from a file, a BEIR folder or a list."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.files import case_fields
from pytest_evalgate.files.beir import read_beir
from pytest_evalgate.files.case_columns import FIELDS, checked_columns, header_names, match_columns
from pytest_evalgate.files.formats import given_table, listed, read_table
from pytest_evalgate.files.table import CellError, Row, Table, folded, is_blank, label, unboxed
from pytest_evalgate.files.text import path_is_folder
from pytest_evalgate.records.case import Case, CaseSet
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.plain import digest

CaseSource = str | os.PathLike[str] | Iterable[Mapping[str, Any] | Case]

_READERS: dict[str, Callable[[Any], Any]] = {
    "id": label,
    "group": label,
    "evidence": case_fields.read_evidence,
    "relevant": case_fields.read_relevant,
    "tags": case_fields.read_tags,
    "answerable": case_fields.read_flag,
    "must_pass": case_fields.read_flag,
}
_OWN_NAMES = {field: field for field in FIELDS}


def load_cases(
    source: CaseSource,
    *,
    root: Path,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
) -> CaseSet:
    """`columns` maps a case's field to the source's column. `split` picks BEIR's judgements."""
    columns = checked_columns(columns)
    path = (root / source).absolute() if isinstance(source, str | os.PathLike) else None
    ready: set[int] = set()  # positions of Case objects, to which `columns` does not apply
    if path and path_is_folder(path):
        table = read_beir(path, "test" if split is None else split)
    elif path:
        table = read_table(path, header_names(columns))
    else:
        items = listed(source, "cases")
        ready = {index for index, item in enumerate(items) if isinstance(item, Case)}
        table = given_table(map(_as_mapping, items), "cases")
    if split is not None and table.path == path:
        raise table.error(None, f"split={split!r} applies only to a BEIR folder. Leave it out.")
    if not table.rows:
        raise table.error(None, "there are no cases. Add at least one, with an input.")
    others = [row for row in table.rows if row.position not in ready]
    matched = match_columns(replace(table, rows=others), columns) if others else {}
    cases: list[Case] = []
    positions: dict[str, int] = {}
    for row in table.rows:
        fields = _OWN_NAMES if row.position in ready else matched
        case = _case(table, row, fields)
        if case.id in positions:
            raise _duplicate(table, row, case.id, positions[case.id], "id" in fields.values())
        positions[case.id] = row.position
        cases.append(case)
    if table.path is None:
        return CaseSet(cases=cases)
    return CaseSet(cases=cases, path=str(table.path), lines=positions)


def _as_mapping(item: Any) -> Any:
    return {field: getattr(item, field) for field in FIELDS} if isinstance(item, Case) else item


def _case(table: Table, row: Row, fields: Mapping[str, str]) -> Case:
    given: dict[str, Any] = {}
    meta: dict[str, Any] = {}
    for column, value in row.values.items():
        if table.header_line and not value.strip():
            continue
        try:
            field = fields.get(column)
            if field is None:
                _merge(meta, {column: value})
            elif field == "meta":
                _merge(meta, _metadata(column, value))
            elif (read := _field(table, row, field, column)) is not None:
                given[field] = read
        except CellError as error:
            raise table.error(row.position, f"{column!r} {error}") from None
    for field in ("input", "id"):
        if field not in given and field in fields.values():
            column = next(name for name in fields if fields[name] == field)
            raise table.error(row.position, f"this case has no {field}. Fill in {column!r}.")
    if "id" not in given:
        given["id"] = digest(given["input"])
    return Case(**given, meta=meta)


def _field(table: Table, row: Row, field: str, column: str) -> Any:
    """The field's value, or None if the row leaves it out."""
    value = row.values[column]
    if field in _READERS:
        value = unboxed(row.as_typed[column] if row.as_typed else value)
        return None if is_blank(value) else _READERS[field](value)
    if row.as_typed:
        return _without_lost_digits(value, row.as_typed[column])
    if table.header_line:
        return case_fields.decoded(value) if folded(column) == "messages" else value
    if field == "expected":
        value = unboxed(value)
    return None if isinstance(value, float) and math.isnan(value) else value  # pandas' blank


def _without_lost_digits(value: Any, typed: Any) -> Any:
    """YAML's `1.10` stays text, since 1.1 is another answer."""
    if isinstance(value, list):
        return list(map(_without_lost_digits, value, typed))
    return typed if isinstance(value, float) and repr(value) != typed else value


def _metadata(column: str, value: Any) -> Mapping[str, Any]:
    value = case_fields.decoded(value)
    if isinstance(value, Mapping):
        return value
    return {} if is_blank(value) else {column: value}


def _merge(meta: dict[str, Any], more: Mapping[str, Any]) -> None:
    for key, value in more.items():
        if key in meta and digest(meta[key]) != digest(value):
            raise CellError(f"gives a second value for meta[{key!r}]. Rename one of the two.")
        meta[key] = value


def _duplicate(table: Table, row: Row, case_id: str, first: int, has_ids: bool) -> InputError:
    where = f"{'on' if table.path else 'at'} {table.place(first)}"
    if has_ids:
        message = (
            f"duplicate id: {case_id!r} is already used {where}. Give one of the two a new id."
        )
    else:
        problem = f"duplicate input: the case {where} has the same, and ids come from the input"
        message = f"{problem}. Delete one of the two, or give every case an id."
    return table.error(row.position, message)
