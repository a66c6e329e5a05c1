"""A gate's cases as data for the page's script, which draws a few of them at a time."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import get_args

from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.runs import Trial
from pytest_evalgate.report.case_rows import CaseRow, State, answer
from pytest_evalgate.text.sanitize import in_lines, one_line
from pytest_evalgate.text.words import clip, count, number

LONGEST_TEXT = 5000
ALWAYS_WITH_TEXT = 20  # the first page of the table

_Texts = dict[str, list[tuple[str, str]]]
_LEFT_OUT: _Texts = {"texts": [], "reasons": [], "more": [("Text", "Left out of this page.")]}

# With these escaped, the data can't end its element, or speak to a CI runner if it is printed.
_ESCAPED = re.compile(r"<|#(?=#)")


def cases_json(
    gate: GateResult, specs: Sequence[MetricSpec], rows: Sequence[CaseRow], room_for_text: int
) -> tuple[str, str]:
    """Worst first, and a sentence on any text that was left out.

    A score is text, so that it reads as it does in every other report.
    """
    rows = _worst_first(gate, specs, rows)
    texts = _texts_that_fit(rows, room_for_text)
    data = {
        "signs": [spec.sign for spec in specs],
        "cases": [_figures(row) | texts.get(place, _LEFT_OUT) for place, row in enumerate(rows)],
    }
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    cut = [row for place, row in enumerate(rows) if place not in texts]
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text), _what_was_left_out(cut)


def _texts_that_fit(rows: Sequence[CaseRow], room: int) -> dict[int, _Texts]:
    """By place. The cases that a reader would open come first, whatever the table's order."""

    def interest(place: int) -> tuple[bool, bool, bool]:
        row = rows[place]
        return place >= ALWAYS_WITH_TEXT, not _needs_a_look(row), row.state == "same"

    kept = {}
    for place in sorted(range(len(rows)), key=interest):
        texts = _texts(rows[place])
        room -= sum(len(text) for pairs in texts.values() for _, text in pairs)
        if room < 0 and place >= ALWAYS_WITH_TEXT:
            break
        kept[place] = texts
    return kept


def _needs_a_look(row: CaseRow) -> bool:
    return row.state in ("worse", "mixed") or bool(_flags(row))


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
    gate: GateResult, specs: Sequence[MetricSpec], rows: Sequence[CaseRow]
) -> list[CaseRow]:
    named = {case.id: place for place, case in enumerate(gate.worst)}
    states = get_args(State)
    spans = {metric.name: metric.span for metric in gate.metrics}
    weights = {s.name: s.sign / (spans.get(s.name) or 1) for s in specs if not s.advisory}

    def rank(row: CaseRow) -> tuple[int, int, float]:
        gain = sum((row.scores[name].change or 0) * weight for name, weight in weights.items())
        return named.get(row.case.id, len(named)), states.index(row.state), gain

    return sorted(rows, key=rank)


def _flags(row: CaseRow) -> list[str]:
    case, now = row.case, row.after
    flags = {
        "must pass": case.must_pass,
        "refused": now and now.refused,
        "error": now and (case.errored or now.metric_errors),
    }
    return [flag for flag, raised in flags.items() if raised]


def _figures(row: CaseRow) -> dict[str, object]:
    return {
        "id": one_line(row.case.id),
        "line": row.case.line,
        "state": row.state,
        "flags": _flags(row),
        "tags": list(map(one_line, row.case.tags)),
        "scores": [
            [number(s.before), number(s.after), number(s.change, signed=True)]
            for s in row.scores.values()
        ],
    }


def _texts(row: CaseRow) -> _Texts:
    case, now = row.case, row.after
    texts = {"Asked": case.question, "Before": _outcome(row.before), "Now": _outcome(now)}
    more = {"Expected": "\n".join(case.expected), "Group": case.group, "Tags": ", ".join(case.tags)}
    return {
        "texts": [(label, _text(text)) for label, text in texts.items() if text is not None],
        "reasons": [(one_line(label), _text(text)) for label, text in _reasons(now)],
        "more": [(label, _text(text)) for label, text in more.items() if text],
    }


def _outcome(trial: Trial | None) -> str | None:
    if trial and trial.error is not None:
        return f"The task failed: {trial.error}"
    if trial and trial.ranks is not None and answer(trial) is None:
        ranks = ", ".join(f"{document} at rank {rank}" for document, rank in trial.ranks.items())
        return f"Relevant: {ranks}" if ranks else "No relevant document was ranked."
    return answer(trial)


def _reasons(trial: Trial | None) -> Iterator[tuple[str, str]]:
    if trial:
        yield from ((f"Why ({name})", text) for name, text in trial.reasons.items())
        yield from ((f"Failed ({name})", text) for name, text in trial.metric_errors.items())


def _text(text: str) -> str:
    return in_lines(clip(text, LONGEST_TEXT))
