"""A gate's cases as data for the page's script, which draws a few of them at a time."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.runs import Trial
from pytest_evalgate.report.case_rows import CaseRow, State, answer
from pytest_evalgate.text.sanitize import in_lines, one_line
from pytest_evalgate.text.words import clip, number

LONGEST_TEXT = 5000

# With these escaped, the data can't end its element, or speak to a CI runner if it is printed.
_ESCAPED = re.compile(r"<|#(?=#)")


def cases_json(gate: GateResult, specs: Sequence[MetricSpec], rows: Sequence[CaseRow]) -> str:
    """Worst first. A score is text, so that it reads as it does in every other report."""
    data = {
        "signs": [spec.sign for spec in specs],
        "cases": [_case(row) for row in _worst_first(gate, specs, rows)],
    }
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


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


def _case(row: CaseRow) -> Mapping[str, object]:
    case, now = row.case, row.after
    texts = {
        "Asked": case.question,
        "Before": _outcome(row.before),
        "Now": _outcome(now),
    }
    more = {
        "Expected": "\n".join(case.expected),
        "Group": case.group,
        "Tags": ", ".join(case.tags),
    }
    flags = {
        "must pass": case.must_pass,
        "refused": now and now.refused,
        "error": now and (case.errored or now.metric_errors),
    }
    return {
        "id": one_line(case.id),
        "line": case.line,
        "state": row.state,
        "flags": [flag for flag, raised in flags.items() if raised],
        "tags": list(map(one_line, case.tags)),
        "scores": [
            [number(s.before), number(s.after), number(s.change, signed=True)]
            for s in row.scores.values()
        ],
        "texts": [[label, _text(text)] for label, text in texts.items() if text is not None],
        "reasons": [[one_line(label), _text(text)] for label, text in _reasons(now)],
        "more": [[label, _text(text)] for label, text in more.items() if text],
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
