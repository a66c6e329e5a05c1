"""Loads a gate's cases from a file, a BEIR folder or a list, and finds each field's column."""

import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from pytest_evalgate.files import case_fields
from pytest_evalgate.files.table import (
    NANS,
    CellError,
    Row,
    Table,
    brief,
    folded,
    given_table,
    is_blank,
    label,
    listed,
    read_table_or_object,
    setting,
    unboxed,
    without_lost_digits,
)
from pytest_evalgate.files.text import path_is_folder
from pytest_evalgate.records.case import Case, CaseSet, case_hash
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
    """`columns` maps a case's field to a column or a dotted path. `split` is BEIR's."""
    columns = checked_columns(columns)
    path = (root / source).absolute() if isinstance(source, str | os.PathLike) else None
    given, ready = _read(source, path, columns, split)
    table = _laid_out(given, columns, ready)
    if not table.rows:
        raise table.error(None, "there are no cases. Add at least one, with an input.")
    others = replace(table, rows=[row for row in table.rows if row.position not in ready])
    matched = match_columns(others, columns) if others.rows else {}
    cases: list[Case] = []
    positions: dict[str, int] = {}
    for row in table.rows:
        fields = _OWN_NAMES if row.position in ready else matched
        case = _case(table, row, fields)
        if case.id in positions:
            raise _duplicate(table, row, case.id, positions[case.id], "id" in fields.values())
        positions[case.id] = row.position
        cases.append(case)
    found = CaseSet(
        cases=cases,
        path=str(given.path) if given.path else None,
        lines=positions if table.path else {},
        columns=matched,
    )
    own = [case for row, case in zip(table.rows, cases, strict=True) if row.position not in ready]
    if "defaultTest" in table.beside or not all(map(_is_plain, own)):
        return _filled(found, others, own, columns, was_readable=table is given)
    return found


def _read(
    source: CaseSource, path: Path | None, columns: Mapping[str, str], split: str | None
) -> tuple[Table, set[int]]:
    """The rows, and the positions of Case objects, to which `columns` does not apply."""
    ready: set[int] = set()
    if path and path_is_folder(path):
        from pytest_evalgate.files.beir import read_beir

        return read_beir(path, "test" if split is None else split), ready
    if path:
        table = read_table_or_object(path, header_names(columns))
    else:
        items = listed(source, "cases")
        ready = {index for index, item in enumerate(items) if isinstance(item, Case)}
        table = given_table(map(_as_mapping, items), "cases")
    if split is not None:
        raise table.error(None, f"split={split!r} applies only to a BEIR folder. Leave it out.")
    return table, ready


def _laid_out(table: Table, columns: Mapping[str, str], ready: set[int]) -> Table:
    """With an input column, and a column for each path. The same table, if it has them."""
    inputs = set().union(*_RANKS["input"])
    if "input" in columns:
        inputs = {folded(columns["input"]), folded(columns["input"].partition(".")[0])}
    if table.is_whole or (table.rows and not ready and inputs.isdisjoint(_spellings(table))):
        from pytest_evalgate.files import case_layouts

        fields = {*map(folded, columns.values())}.union(*chain(*_RANKS.values()))
        if table.is_whole:
            table = case_layouts.from_columns(table, inputs, fields)
        else:
            table = case_layouts.unwrapped(table)
        if "input" not in columns and table.rows and inputs.isdisjoint(_spellings(table)):
            table = replace(case_layouts.with_input(table, fields), is_reshaped=True)
    if paths := [c for c in columns.values() if "." in c and folded(c) not in _spellings(table)]:
        from pytest_evalgate.files.column_paths import with_paths

        return with_paths(table, paths, but=ready)
    return table


def _spellings(table: Table) -> set[str]:
    return set(map(folded, set().union(*(row.values for row in table.rows))))


def _is_plain(case: Case) -> bool:
    """Whether there is nothing to fill in or to read again, as in most files."""
    if case.meta or case.evidence or case.relevant:
        return False
    if isinstance(case.expected, str):
        if case.expected in NANS or case.expected.lstrip().startswith(("[", "{")):
            return False
    elif isinstance(case.expected, list | Mapping):
        return False
    return NANS.isdisjoint([case.group, *case.tags])


def _filled(
    found: CaseSet, table: Table, own: list[Case], columns: Mapping[str, str], *, was_readable: bool
) -> CaseSet:
    from pytest_evalgate.files.case_answers import Reading, fill

    reading = Reading(table=table, cases=own.copy(), columns=found.columns, chosen=columns)
    fill(reading)
    changed = [(old, new) for old, new in zip(own, reading.cases, strict=True) if old is not new]
    hashes = ((old.id, case_hash(old), case_hash(new)) for old, new in changed if was_readable)
    by_id = {new.id: new for _, new in changed}
    return replace(
        found,
        cases=[by_id.get(case.id, case) for case in found.cases],
        columns=reading.columns,
        earlier_hashes={case_id: old for case_id, old, new in hashes if old != new},
        remarks=reading.remarks,
    )


def _as_mapping(item: Any) -> Any:
    return {field: getattr(item, field) for field in FIELDS} if isinstance(item, Case) else item


def _case(table: Table, row: Row, fields: Mapping[str, str]) -> Case:
    given: dict[str, Any] = {}
    meta: dict[str, Any] = {}
    for column, value in row.values.items():
        if table.header_line and isinstance(value, str) and not value.strip():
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
            gathered = table.is_reshaped and field == "input"
            fix = "Fill it in." if gathered else f"Fill in {column!r}."
            raise table.error(row.position, f"this case has no {field}. {fix}")
    if "id" not in given:
        given["id"] = digest(given["input"])
    return Case(**given, meta=meta)


def _field(table: Table, row: Row, field: str, column: str) -> Any:
    """The field's value, or None if the row leaves it out."""
    value = row.values[column]
    if field in _READERS:
        value = unboxed(row.as_typed[column] if row.as_typed else value)
        is_flag = _READERS[field] is case_fields.read_flag
        if is_blank(value) or (is_flag and isinstance(value, str) and value in NANS):
            return None
        return _READERS[field](value)
    if row.as_typed:
        return without_lost_digits(value, row.as_typed[column])
    if table.header_line:
        return case_fields.decoded(value) if folded(column) == "messages" else value
    if field == "expected":
        value = unboxed(value)
    return None if isinstance(value, float) and math.isnan(value) else value  # pandas' blank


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
    named = {folded(name) for c in columns.values() for name in (c, c.partition(".")[0])}
    return named.union(map(folded, ("__expected", "__expected1")), *_RANKS["id"], *_RANKS["input"])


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
        from pytest_evalgate.files.column_paths import likely_column

        free = ({n: v for n, v in row.values.items() if n not in matched} for row in table.rows)
        likely = likely_column("input", free) or "..."
        fix = f"Name one of them input, or pass {setting('input', likely)}."
        if table.header_line:
            fix += " If this line is not the header, put the header first."
        raise table.header_error(f"no input column among {_some(names)}. {fix}")
    return matched


def _named(table: Table, names: Mapping[str, str], field: str, column: str) -> list[str]:
    if column in names:
        return [column]
    if found := [name for name, spelling in names.items() if spelling == folded(column)]:
        return found[:1]
    from pytest_evalgate.files.column_paths import leaves

    paths = leaves(row.values for row in table.rows)
    inside = [path for path in paths if folded(path).endswith(f".{folded(column)}")]
    fix = f"Did you mean {inside[0]!r}?" if inside else suggest(column, {*names, *paths})
    problem = f"{setting(field, column)} names a column that is not there"
    raise table.header_error(f"{problem}. {fix}")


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
                fix = f"Choose with {setting(field, rival)} or {setting(field, name)}."
                raise table.header_error(f"both {rival!r} and {name!r} could be {field}. {fix}")
    return winners


def _some(names: Collection[str]) -> str:
    return ", ".join(map(brief, list(names)[:12])) + (", ..." if len(names) > 12 else "") or "none"
