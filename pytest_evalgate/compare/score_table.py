"""Reads a table of per-case scores: an id column, and one column for each metric."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_evalgate.compare import score_cells
from pytest_evalgate.compare.importers.rows import (
    QUESTION_NAMES,
    Names,
    ScoreSource,
    id_from_input,
    shortest_names,
)
from pytest_evalgate.files.table import (
    CellError,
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
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import as_text, digest
from pytest_evalgate.records.errors import suggest
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial

Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Cells = dict[int, Any]  # a column's filled cells, by the index of their row

# Both match folded names.
_NAMES_A_SYSTEM = re.compile(r"(system|model|llm|variant|arm|method|provider|config)(name|id)?")
_NOT_A_METRIC = re.compile(
    r"(actual|expected|gold|reference|model|system|user|predicted|generated|final)?"
    r"(answer|output|input|question|query|prompt|response|completion|prediction|label|text)s?"
    r"|expected|actual|reference|groundtruths?|gold|target"
    r"|(retrieved|reference)?context(s|ids)|rubrics|episodedone"
    r"|trial|repeat|epoch|run|seed|index|timestamp|date|(unnamed:\d+)?"
)
_SUMMARY_IDS = {"total", "totals", "grand total", "average", "avg", "mean", "overall"}
# Text to show beside the worst cases: the first of these folded names that the table has.
_ANSWERS = ("response", "actualoutput", "output", "completion", "prediction", "answer")
_REASONS = ("reason", "explanation")


def read_score_table(
    source: Rows, *, metrics: Sequence[str] | None = None, name: str = "scores"
) -> ScoreSource:
    """`metrics` picks columns. `name` is what messages call a list; a file goes by its path."""
    if isinstance(source, str | os.PathLike):
        table = read_table(Path(source), {"id", "userinput", "contexts", "groundtruth"})
    else:
        table = given_table(listed(source, name), name)
    if not table.rows:
        raise table.error(None, "there are no scores. Add a row for each case.")
    columns = _columns(table)
    ragas = _ragas_input(columns)
    names = _ragas_names(columns, ragas) if ragas else {}
    ids = shortest_names(set(names.values()))
    if ragas:
        columns["id"] = {index: ids[own] for index, own in names.items()}
    repeats = _rows_by_id(table, columns)
    _refuse_several_systems(table, columns, repeats)
    others = {name: cells for name, cells in columns.items() if name not in ("id", "group")}
    chosen, warnings = (
        (_picked(table, others, metrics), []) if metrics else _inferred(table, others, bool(ragas))
    )
    # Ragas writes the NaN of a failed metric as a blank, or as null.
    blank = math.nan if ragas else None
    scores = _scores(table, {name: columns[name] for name in chosen})
    texts = {name: cells for name, cells in others.items() if name not in scores}
    questions, answers = _first_of(QUESTION_NAMES, texts), _first_of(_ANSWERS, texts)
    reasons = {
        metric: _first_of([folded(metric) + word for word in _REASONS] + [*_REASONS], texts)
        for metric in chosen
    }
    cases = [
        CaseRun(
            id=case_id,
            trials=[_trial(index, scores, blank, answers, reasons) for index in indexes],
            group=_group(table, columns.get("group", {}), case_id, indexes),
            question=questions.get(indexes[0]),
        )
        for case_id, indexes in repeats.items()
    ]
    layout = f"Ragas table, paired by {ragas}" if ragas else "table, paired by id"
    return ScoreSource(
        name=table.name,
        run=ArmRun(metrics=(), cases=cases),
        columns=chosen,
        layout=layout + (", clustered by group" if columns.get("group") else ""),
        ignored=[name for name in texts if name and name != ragas],
        findings=[Finding.of("warning", Kind.SCORE_FILE, *warning) for warning in warnings],
        names={case_id: own for own, case_id in ids.items()},
    )


def _ragas_input(columns: Mapping[str, Cells]) -> str | None:
    """The column that stands for an id in a table of Ragas, which renamed it after 0.1."""
    if "id" in columns:
        return None
    if "user_input" in columns:
        return "user_input"
    is_old = not columns.keys().isdisjoint(("contexts", "ground_truth", "ground_truths"))
    return "question" if is_old and "question" in columns else None


def _ragas_names(columns: Mapping[str, Cells], asked: str) -> dict[int, Names]:
    references = _first_of(("reference", "groundtruth", "groundtruths"), columns)
    ids = {index: id_from_input(text) for index, text in columns[asked].items()}
    return {i: (name, f"{name} #{digest(references.get(i), 6)}") for i, name in ids.items()}


def _first_of(names: Sequence[str], columns: Mapping[str, Cells]) -> dict[int, str]:
    by_name = {folded(name): cells for name, cells in columns.items()}
    cells = next((by_name[name] for name in names if name in by_name), {})
    return {index: as_text(value) for index, value in cells.items()}


def _columns(table: Table) -> dict[str, Cells]:
    columns: dict[str, Cells] = {}
    for index, row in enumerate(table.rows):
        seen = set()
        for given, value in row.values.items():
            name = given.strip().lower()
            if name in seen:
                problem = f"two columns are named {name!r}, letter case aside"
                raise table.error(table.header_line or row.position, f"{problem}. Rename one.")
            seen.add(name)
            cells = columns.setdefault(name, {})
            if row.as_typed and name in ("id", "group"):
                value = row.as_typed[given]
            elif not isinstance(value, str):
                value = unboxed(value)
            if name == "id" or not score_cells.is_absent(value):
                cells[index] = value
    return columns


def _label(table: Table, column: str, cells: Cells, index: int) -> str | None:
    try:
        return None if is_blank(cells.get(index)) else label(cells[index])
    except CellError as error:
        raise table.error(table.rows[index].position, f"column {column!r} {error}") from None


def _rows_by_id(table: Table, columns: Mapping[str, Cells]) -> dict[str, list[int]]:
    if "id" not in columns:
        found = ", ".join(map(brief, list(columns)[:12]))
        fix = "Name the column that identifies each case id."
        if table.header_line:
            fix += " If this line is not the header, put the header first."
        raise table.header_error(f"no id column among {found}. {fix}")
    repeats: dict[str, list[int]] = {}
    for index, row in enumerate(table.rows):
        case_id = _label(table, "id", columns["id"], index)
        if case_id is None:
            raise table.error(row.position, "this row has no id. Fill it in, or delete the row.")
        repeats.setdefault(case_id, []).append(index)
    last, indexes = next(reversed(repeats.items()))
    if table.header_line and last.lower().rstrip(":") in _SUMMARY_IDS and len(indexes) == 1:
        fix = "Delete it, or give it another id if it is a case."
        raise table.error(
            table.rows[indexes[0]].position, f"{last!r} looks like a summary row. {fix}"
        )
    return repeats


def _refuse_several_systems(
    table: Table, columns: Mapping[str, Cells], repeats: Mapping[str, list[int]]
) -> None:
    for name, cells in columns.items():
        if not _NAMES_A_SYSTEM.fullmatch(folded(name)):
            continue
        for case_id, indexes in repeats.items():
            systems = {str(cells[i]).strip(): i for i in reversed(indexes) if i in cells}
            if len(systems) > 1:
                first, second = sorted(systems, key=systems.__getitem__)[:2]
                raise table.error(
                    table.rows[systems[second]].position,
                    f"id {case_id!r} has rows for {name} {first!r} and {second!r}, which would be "
                    f"averaged as repeats. Split the file into one for each {name}.",
                )


def _group(table: Table, cells: Cells, case_id: str, indexes: list[int]) -> str | None:
    group = _label(table, "group", cells, indexes[0])
    for index in indexes[1:]:
        if (other := _label(table, "group", cells, index)) != group:
            first = table.place(table.rows[indexes[0]].position)
            problem = (
                f"id {case_id!r} has group {other or ''!r} here but {group or ''!r} at {first}"
            )
            fix = "Give its repeats one group, or give different cases different ids."
            raise table.error(table.rows[index].position, f"{problem}. {fix}")
    return group


def _picked(table: Table, columns: Mapping[str, Cells], metrics: Sequence[str]) -> list[str]:
    wanted = [name.strip().lower() for name in ([metrics] if isinstance(metrics, str) else metrics)]
    for name in wanted:
        if name not in columns:
            fix = suggest(name, columns) if columns else "Add it."
            raise table.header_error(f"no metric column is named {name!r}. {fix}")
    return [name for name in columns if name in wanted]


def _may_be_metric(name: str) -> bool:
    spelling = folded(name)
    named_otherwise = _NOT_A_METRIC.fullmatch(spelling) or _NAMES_A_SYSTEM.fullmatch(spelling)
    return not named_otherwise and not re.search(r"[_ -](id|index|idx)$", name)


def _inferred(
    table: Table, columns: Mapping[str, Cells], ragas: bool
) -> tuple[list[str], list[tuple[str, str]]]:
    """The columns that are mostly numbers, and a warning for each that nearly is."""
    chosen, warnings = [], []
    for name in filter(_may_be_metric, columns):
        numbers, texts = score_cells.numbers_and_texts(columns[name].values())
        # Ragas writes only the columns in use, so an empty one is a metric that always failed.
        if numbers >= max(len(texts), 1) or (ragas and not columns[name]):
            chosen.append(name)
        elif numbers and (numbers * 3 >= len(texts) or numbers >= len(set(texts))):
            what = (
                f"{table.name}: column {name!r} was ignored as text, though {numbers} of its "
                f"{len(columns[name])} cells are numbers"
            )
            warnings.append((what, "If it is a metric, pick it by name."))
    if not chosen:
        found = f" among {', '.join(map(brief, list(columns)[:12]))}" if columns else ""
        fix = "Add a column of numbers for each metric, or pick one by name."
        raise table.header_error(f"no column of scores{found}. {fix}")
    return chosen, warnings


def _scores(table: Table, columns: Mapping[str, Cells]) -> dict[str, dict[int, float]]:
    decimal_comma = any(
        any(map(score_cells.shows_decimal_comma, cells.values())) for cells in columns.values()
    )
    scores: dict[str, dict[int, float]] = {name: {} for name in columns}
    for name, cells in columns.items():
        percent = any(map(score_cells.is_percent, cells.values()))
        for index, value in cells.items():
            try:
                score = score_cells.read_score(value, decimal_comma=decimal_comma, percent=percent)
            except CellError as error:
                raise table.error(table.rows[index].position, f"column {name!r} {error}") from None
            scores[name][index] = score
    return scores


def _trial(
    index: int,
    columns: Mapping[str, Mapping[int, float]],
    blank: float | None,
    answers: Mapping[int, str],
    reasons: Mapping[str, Mapping[int, str]],
) -> Trial:
    scores: dict[str, float | None] = {}
    errors = {}
    for name, cells in columns.items():
        score = cells.get(index, blank)
        if score is None or math.isfinite(score):
            scores[name] = score
        else:
            errors[name] = f"the score is {'NaN' if math.isnan(score) else 'infinite'}"
    return Trial(
        scores=scores,
        output=Output(answers[index]) if index in answers else None,
        metric_errors=errors,
        reasons={name: cells[index] for name, cells in reasons.items() if index in cells},
    )
