"""Reads outputs that were labelled yes or no, to measure a metric against."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_evalgate.files.case_fields import decoded, read_evidence, read_flag
from pytest_evalgate.files.table import (
    CellError,
    Row,
    Table,
    brief,
    folded,
    is_blank,
    label,
    read_table,
)
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.codec import as_text, digest
from pytest_evalgate.records.errors import InputError, suggest

# The first of a field's names that the file has is used.
_NAMES = {
    "label": "label",
    "output": "output actual_output response completion answer text",
    "contexts": "contexts context retrieved_contexts retrieval_context passages",
    "input": "input question query prompt user_input",
    "expected": "expected expected_output expected_answer ground_truth reference",
    "tool_calls": "tool_calls",
    "id": "id",
    "group": "group",
}
_VERDICT_WORDS = {"pass": "yes", "fail": "no", "y": "yes", "n": "no"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Labelled:
    line: int
    case: Case
    output: Output
    label: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Labels:
    name: str  # the file, for messages
    rows: list[Labelled]
    columns: dict[str, str]  # each field that was found, with its column
    left_out: int  # rows whose label is blank, or neither yes nor no


def read_labels(
    path: Path, columns: Mapping[str, str], yes: Sequence[str] = (), no: Sequence[str] = ()
) -> Labels:
    """`yes` and `no` list label values. Given one alone, every other value is its opposite."""
    for field in columns.keys() - _NAMES.keys():
        raise InputError(f"--column: there is no field {field!r}. {suggest(field, _NAMES)}")
    names = {
        field: [columns[field]] if field in columns else _NAMES[field].split() for field in _NAMES
    }
    table = read_table(path, {folded(name) for name in names["label"] + names["output"]})
    if not table.rows:
        raise table.error(None, "there are no rows. Add some, each with an output and a label.")
    found = _find_columns(table, names, columns)
    meanings = _meanings(table, found["label"], yes, no)
    rows = [
        _labelled(table, row, found, meaning)
        for row in table.rows
        if (meaning := meanings[_spelling(row.values.get(found["label"]))]) is not None
    ]
    for side, word in ((True, "yes"), (False, "no")):
        if not any(row.label is side for row in rows):
            raise table.error(None, f"no row is labelled {word}. Agreement needs some of each.")
    return Labels(name=table.name, rows=rows, columns=found, left_out=len(table.rows) - len(rows))


def _find_columns(
    table: Table, names: Mapping[str, list[str]], chosen: Mapping[str, str]
) -> dict[str, str]:
    present = dict.fromkeys(name for row in table.rows for name in row.values)
    found = {}
    for field, wanted in names.items():
        free = [name for name in present if field in chosen or name not in chosen.values()]
        matches = [name for want in wanted for name in free if folded(name) == folded(want)]
        if matches:
            found[field] = matches[0]
        elif field in chosen:
            hint = suggest(chosen[field], present)
            raise table.header_error(f"there is no column {chosen[field]!r}. {hint}")
    for field in ("label", "output"):
        if field not in found and (field == "label" or "tool_calls" not in found):
            problem = f"no {field} column among {', '.join(map(brief, list(present)[:12]))}"
            raise table.header_error(f"{problem}. Name it with --column {field}=NAME.")
    return found


def _spelling(value: Any) -> str:
    """One spelling for 4 and "4.0", and for true and "TRUE"."""
    text = "" if is_blank(value) else str(value).strip().lower()
    with suppress(ValueError, CellError):
        return label(float(text))
    return text


def _meanings(
    table: Table, column: str, yes: Sequence[str], no: Sequence[str]
) -> dict[str, bool | None]:
    lines: dict[str, int] = {}
    for row in table.rows:
        lines.setdefault(_spelling(row.values.get(column)), row.position)
    lines.pop("", None)
    given: dict[str, bool] = {}
    for value, meaning in [*((v, True) for v in yes), *((v, False) for v in no)]:
        if _spelling(value) not in lines:
            hint = suggest(value, list(lines)[:20])
            raise table.error(None, f"no row has {value!r} in {column!r}. {hint}")
        if given.setdefault(_spelling(value), meaning) != meaning:
            raise InputError(f"{value!r} is given for both --yes and --no. Keep one of the two.")
    if given:
        others = None if yes and no else not yes
        return {"": None} | {value: given.get(value, others) for value in lines}
    for value, line in lines.items():
        try:
            given[value] = read_flag(_VERDICT_WORDS.get(value, value))
        except CellError:
            fix = "Write yes or no, or say what each label means with --yes VALUE and --no VALUE."
            raise table.error(line, f"{column!r} holds {brief(value)}. {fix}") from None
    return {"": None, **given}


def _labelled(table: Table, row: Row, found: Mapping[str, str], meaning: bool) -> Labelled:
    read = {}
    for field, column in found.items():
        try:
            read[field] = _cell(table, row, field, column)
        except CellError as error:
            raise table.error(row.position, f"{column!r} {error}") from None
    case = Case(
        id=read.get("id") or digest([read.get("input") or read.get("output")]),
        input=read.get("input") or "",
        expected=read.get("expected"),
        group=read.get("group"),
        meta={name: value for name, value in row.values.items() if name not in found.values()},
    )
    output = Output(
        read.get("output"), **{f: read[f] for f in ("contexts", "tool_calls") if f in read}
    )
    return Labelled(line=row.position, case=case, output=output, label=meaning)


def _cell(table: Table, row: Row, field: str, column: str) -> Any:
    # In YAML, an answer such as `No` or `1.10` is the text as typed.
    value = (row.as_typed or row.values).get(column)
    if field == "output":
        if column not in row.values:
            raise CellError('is missing. Add it, as "" if the output was empty.')
        return "" if row.values[column] is None else as_text(value)
    if field == "contexts":
        return read_evidence(value)
    if is_blank(value):
        return [] if field == "tool_calls" else None
    if field == "tool_calls":
        calls = decoded(row.values[column])
        return calls if isinstance(calls, list) else [calls]
    return label(value) if field in ("id", "group") else value
