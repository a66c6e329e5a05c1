"""A gate's cases as data for the page's script, which draws a few of them at a time."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import GateResult, Kind
from pytest_evalgate.report.case_rows import CaseRow, State
from pytest_evalgate.report.html.case_texts import CaseTexts, Texts, size
from pytest_evalgate.report.html.excerpts import DIRECTION_MARKS
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.words import count, number

ALWAYS_WITH_TEXT = 20  # the first page of the table
SHARE_FOR_DETAILS = 0.2  # of the room, at most: contexts would fill any page

_LEFT_OUT: Texts = {"texts": [], "reasons": [], "more": [("Text", "Left out of this page.")]}
_NO_DETAILS: Texts = {"details": [("Details", "Left out. See evalgate explain --case.")]}
_LABEL_FLAGS = {"RETRIEVAL_MISS": "context missing", "HALLUCINATION": "may be unsupported"}

_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseTable:
    figures: str  # JSON
    texts: str  # a line of JSON for each case, which is parsed only when it is needed
    left_out: str  # a sentence on any text that is not there
    first: Sequence[tuple[CaseRow, Texts]]  # the first page, for a browser that runs no script


def case_table(
    gate: GateResult, specs: Sequence[MetricSpec], rows: Sequence[CaseRow], room_for_text: int
) -> CaseTable:
    """Worst first. A score is text, so that it reads as it does in every other report."""
    fell = [m.name for m in gate.metrics if m.gated and m.status == "regressed"]
    fell = [spec.name for spec in specs if spec.name in fell]
    if not specs:
        rows = [replace(row, state="not compared") if row.after else row for row in rows]
    rows = _worst_first(gate, specs, fell, rows)
    source = CaseTexts(gate, specs)
    named = {"broken": {*gate.broken}, "flaky": {*gate.flaky}, "fixed": {*gate.fixed}}
    flags = [
        [word for word, ids in named.items() if row.case.id in ids] + _flags(row, source)
        for row in rows
    ]
    texts = _texts_that_fit(rows, flags, source, room_for_text)
    figures = {
        "signs": [spec.sign for spec in specs],
        "fell": [place for place, spec in enumerate(specs) if spec.name in fell],
        "cases": [_figures(row, own, specs) for row, own in zip(rows, flags, strict=True)],
    }
    return CaseTable(
        figures=_inert(_json(figures)),
        texts="\n".join(_inert(_json(texts.get(at, _LEFT_OUT))) for at in range(len(rows))),
        left_out=_what_was_left_out([row for at, row in enumerate(rows) if at not in texts]),
        first=[(row, texts[place]) for place, row in enumerate(rows[:ALWAYS_WITH_TEXT])],
    )


def _inert(data: str) -> str:
    """So that it can't end its element, or speak to a CI runner if it is printed."""
    for mark in "<&#" if data.isascii() else f"<&#{DIRECTION_MARKS}":
        data = data.replace(mark, f"\\u{ord(mark):04x}")
    return data


def _texts_that_fit(
    rows: Sequence[CaseRow], flags: Sequence[Sequence[str]], source: CaseTexts, room: int
) -> dict[int, Texts]:
    """By place. The cases that a reader would open come first, whatever the table's order."""

    def interest(place: int) -> tuple[bool, bool, bool]:
        state = rows[place].state
        needs_a_look = state in ("worse", "mixed") or flags[place]
        return place >= ALWAYS_WITH_TEXT, not needs_a_look, state == "same"

    kept, for_details = {}, int(room * SHARE_FOR_DETAILS)
    for place in sorted(range(len(rows)), key=interest):
        texts = source.basics(rows[place])
        room -= size(texts)
        if room < 0 and place >= ALWAYS_WITH_TEXT:
            break
        kept[place] = texts
    room = min(room, for_details)
    for place, texts in kept.items():
        details = source.details(rows[place]) if room >= 0 or place < ALWAYS_WITH_TEXT else None
        room -= size(details or {})
        fits = room >= 0 or place < ALWAYS_WITH_TEXT
        texts |= details if fits and details is not None else _NO_DETAILS
    return kept


def _what_was_left_out(cut: Sequence[CaseRow]) -> str:
    if not cut:
        return ""
    worse = sum(row.state in ("worse", "mixed") for row in cut)
    return (
        f"To keep this page small, it has only the scores of {count(len(cut), 'case')}, "
        f"{f'{worse:,}' if worse else 'none'} of which got worse. Search does not see their text. "
        "--evalgate-csv=PATH writes all of it."
    )


def _worst_first(
    gate: GateResult, specs: Sequence[MetricSpec], fell: Sequence[str], rows: Sequence[CaseRow]
) -> list[CaseRow]:
    """On the metrics that fell, if any did: the others' noise must not bury their losses."""
    named, broken = {case.id: place for place, case in enumerate(gate.worst)}, set(gate.broken)
    states = get_args(State)
    spans = {metric.name: metric.span for metric in gate.metrics}
    weights = {s.name: s.sign / (spans.get(s.name) or 1) for s in specs if not s.advisory}
    floors = [name for f in gate.findings if f.kind is Kind.FLOOR for name in f.metrics]
    floors = [name for name in floors if name in weights]

    def rank(row: CaseRow) -> tuple[float, ...]:
        gains = {name: (row.scores[name].change or 0) * by for name, by in weights.items()}
        now = {name: row.scores[name].after for name in floors}
        return (
            round(sum(min(0, gains[name]) for name in fell), 9),
            row.case.id not in broken,
            named.get(row.case.id, len(named)),
            row.after is None and gate.partial is not None,
            states.index(row.state),
            sum(gains.values()),
            None in now.values(),
            sum((score or 0) * weights[name] for name, score in now.items()),
        )

    return sorted(rows, key=rank)


def _flags(row: CaseRow, source: CaseTexts) -> list[str]:
    case, now = row.case, row.after
    flags = {
        "must pass": case.must_pass,
        "refused": now and now.refused,
        "error": now and (case.errored or now.metric_errors),
    }
    label = _LABEL_FLAGS.get(source.label(case.id) or "")
    return [flag for flag, raised in flags.items() if raised] + ([label] if label else [])


def _figures(row: CaseRow, flags: Sequence[str], specs: Sequence[MetricSpec]) -> dict[str, object]:
    scores = (row.scores[spec.name] for spec in specs)
    return {
        "id": one_line(row.case.id),
        "line": row.case.line,
        "state": row.state,
        "flags": flags,
        "tags": list(map(one_line, row.case.tags)),
        "scores": [
            [number(s.before), number(s.after), number(s.change, signed=True)] for s in scores
        ],
    }
