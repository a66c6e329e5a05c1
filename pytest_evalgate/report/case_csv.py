"""Every case's scores and texts as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from pytest_evalgate.files.results import IN_THE_RESULT, Records
from pytest_evalgate.records.result import GateResult, Result
from pytest_evalgate.report.case_rows import NO_RECORDS, CaseRow, answer, case_rows
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line
from pytest_evalgate.text.words import clip

LONGEST_CELL = 32_767  # Excel's limit

_FIRST = ("gate", "case", "state")
_LAST = ("refused", "error", "question", "answer_before", "answer_now", "group", "tags")
_OF_A_METRIC = ("before", "now", "change", "reason")
# Where lists are written with semicolons, a spreadsheet starts a new cell at each one.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@＝＋－＠])')
_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read UTF-8

_CsvValue = str | float | None


def case_csv(result: Result) -> str:
    return "".join(csv_pieces(result))


def csv_pieces(result: Result, records: Records = IN_THE_RESULT) -> Iterator[str]:
    """One line for each case of each gate."""
    names = dict.fromkeys(
        spec.name for gate in result.gates if gate.runs for spec in gate.runs.candidate.metrics
    )
    columns = [*_FIRST, *(f"{name}.{part}" for name in names for part in _OF_A_METRIC), *_LAST]
    yield _BYTE_ORDER_MARK + _lines([columns])
    for gate in result.gates:
        yield _lines(map(row.get, columns) for row in _rows(records.whole(gate)))


def _lines(rows: Iterable[Iterable[_CsvValue]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _rows(gate: GateResult) -> Iterator[dict[str, _CsvValue]]:
    if gate.runs is None:
        yield {"gate": gate.id, "error": NO_RECORDS}
    for row in case_rows(gate):
        yield {"gate": gate.id, **_cells(row)}


def _cells(row: CaseRow) -> dict[str, _CsvValue]:
    now = row.after
    cells: dict[str, _CsvValue] = {
        "case": row.case.id,
        "state": row.state,
        "refused": str(now.refused).lower() if now else None,
        "error": now.error if now else None,
        "question": row.case.question,
        "answer_before": answer(row.before),
        "answer_now": answer(now),
        "group": row.case.group,
        "tags": ", ".join(row.case.tags),
    }
    for name, scores in row.scores.items():
        reason = (now.reasons.get(name) or now.metric_errors.get(name)) if now else None
        values = (scores.before, scores.after, scores.change, reason)
        cells |= {f"{name}.{part}": v for part, v in zip(_OF_A_METRIC, values, strict=True)}
    return cells


def _inert(cell: _CsvValue) -> _CsvValue:
    if not isinstance(cell, str):
        return cell
    return clip(_FORMULA.sub("'", escape_ci_commands(one_line(cell))), LONGEST_CELL)
