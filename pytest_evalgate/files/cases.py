"""Loads a gate's cases from a file, a BEIR folder or a list, and finds each field's column."""

import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.files import case_fields
from pytest_evalgate.files.table import (
    CellError,
    Row,
    Table,
    brief,
    folded,
    given_table,
    is_blank,
    label,
    listed,
    read_table,
    unboxed,
)
from pytest_evalgate.files.text import path_is_folder
from pytest_evalgate.records.case import Case, CaseSet
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError, suggest

CaseSource = str | os.PathLike[str] | Iterable[Mapping[str, Any] | Case]

# A field's own name wins, then each rank over those after it. A tie is the user's to settle.
_ALIASES = {
    "id": (
        "_id case_id test_id sample_id example_id instance_id uid",
        "question_id query_id qid task_id",
    ),
    "input": ("question query prompt user_input inputs", "messages", "instruction problem", "text"),
    "expected": (
        "expected_output expected_answer expected_response ground_truth ground_truths reference "
        "references reference_answer gold gold_answer correct_answer target ideal",
        "answer answers",  # beside one of the above, this is what some system said
    ),
    "evidence": ("reference_contexts ground_truth_contexts gold_contexts gold_passages",),
    "relevant": ("relevant_ids relevant_docs relevant_doc_ids reference_context_ids qrels",),
    "group": ("group_id",),
    "tags": (),
    "answerable": (),
    "must_pass": (),
    "meta": ("metadata",),
}

FIELDS = tuple(_ALIASES)
_RANKS = {
    field: [{folded(name) for name in rank.split()} for rank in (field, *ranks)]
    for field, ranks in _ALIASES.items()
}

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
        from pytest_evalgate.files.beir import read_beir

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
        return CaseSet(cases=cases, columns=matched)
    return CaseSet(cases=cases, path=str(table.path), lines=positions, columns=matched)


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


def checked_columns(columns: Mapping[str, str] | None) -> dict[str, str]:
    example = 'Map each field to its column, as in columns={"input": "prompt_text"}.'
    if columns is None:
        return {}
    if not isinstance(columns, Mapping) or not all(isinstance(v, str) for v in columns.values()):
        raise InputError(f"columns={brief(columns)} can't be used. {example}")
    for field, column in columns.items():
        if field not in FIELDS:
            swapped = f"The field comes first: columns={json.dumps({column: str(field)})}."
            fix = swapped if column in FIELDS else suggest(str(field), FIELDS)
            raise InputError(f"columns: a case has no field {field!r}. {fix}")
    return dict(columns)


def header_names(columns: Mapping[str, str]) -> set[str]:
    """Names by which a header can be told from a title."""
    return {*map(folded, columns.values())}.union(*_RANKS["id"], *_RANKS["input"])


def match_columns(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """Each column that holds a field, with that field."""
    layouts = dict.fromkeys(tuple(row.values) for row in table.rows)
    names = {name: folded(name) for layout in layouts for name in layout}
    matched: dict[str, str] = {}
    for field, column in columns.items():
        for name in _named(table, names, field, column):
            if matched.setdefault(name, field) != field:
                problem = f"{name!r} is given for both {matched[name]} and {field}"
                raise InputError(f"columns: {problem}. Give each field its own column.")
    for field in FIELDS:
        if field not in columns:
            ranks = [
                [
                    name
                    for name, spelling in names.items()
                    if spelling in rank and name not in matched
                ]
                for rank in _RANKS[field]
            ]
            matched |= dict.fromkeys(_winners(table, layouts, field, ranks), field)
    if "input" not in matched.values():
        free = [name for name in names if name not in matched] or ["..."]
        fix = f"Name one of them input, or pass {_setting('input', free[0])}."
        if table.header_line:
            fix += " If this line is not the header, put the header first."
        raise table.header_error(f"no input column among {_some(names)}. {fix}")
    return matched


def _named(table: Table, names: Mapping[str, str], field: str, column: str) -> list[str]:
    if column in names:
        return [column]
    if found := [name for name, spelling in names.items() if spelling == folded(column)]:
        return found[:1]
    problem = f"{_setting(field, column)} names a column that is not there"
    raise table.header_error(f"{problem}. {suggest(column, names)}")


def _winners(
    table: Table, layouts: Collection[tuple[str, ...]], field: str, ranks: list[list[str]]
) -> list[str]:
    """The best name, and any that stands in for it: rows written by hand may differ in spelling."""
    winners: list[str] = []
    for rank in ranks:
        earlier = set(winners)
        for name in rank:
            beside = {w for layout in layouts if name in layout for w in winners if w in layout}
            if not beside:
                winners.append(name)
            elif not beside & earlier:
                rival = min(beside)
                fix = f"Choose with {_setting(field, rival)} or {_setting(field, name)}."
                raise table.header_error(f"both {rival!r} and {name!r} could be {field}. {fix}")
    return winners


def _setting(field: str, column: str) -> str:
    return f"columns={json.dumps({field: column}, ensure_ascii=False)}"


def _some(names: Collection[str]) -> str:
    return ", ".join(map(brief, list(names)[:12])) + (", ..." if len(names) > 12 else "") or "none"
