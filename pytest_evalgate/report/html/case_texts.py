"""What the page shows of one case, beside its scores."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.diagnosis import Label
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.runs import CaseRun, Trial, trial_values
from pytest_evalgate.report.case_rows import CaseRow, answer, ranked_trials
from pytest_evalgate.report.html.excerpts import LONGEST_TEXT, as_chat, shown, with_differences
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.words import clip, count, number

MOST_LISTED = 20  # contexts, passages of evidence, ranked documents, or other answers
MOST_STEPS = 40
LONGEST_STEP = 1000

# By part of the page, each a label and a text. "calls" has the step before, and the step now.
Texts = dict[str, list[tuple[str, str]]]
_Labelled = Iterator[tuple[str, str]]

_LABELS: dict[Label, str] = {
    "OK": "The answer's words are in the contexts.",
    "HALLUCINATION": "The answer says something that the contexts may not support.",
    "RETRIEVAL_MISS": "The contexts lack what was needed, so look at the retriever.",
    "REFUSAL": "The answer is a refusal.",
}


def size(texts: Texts) -> int:
    return sum(len(text) for pairs in texts.values() for _, text in pairs)


class CaseTexts:
    def __init__(self, gate: GateResult, specs: Sequence[MetricSpec]) -> None:
        self._gated = [spec for spec in specs if not spec.advisory and spec.reads != "cost"]
        self._tallies = {tally.id: tally for tally in gate.tallies}
        self._runs = gate.runs
        self._attribution = gate.diagnosis.attribution if gate.diagnosis else None

    def label(self, case_id: str) -> Label | None:
        """Not one that a review overturned."""
        if self._attribution is None:
            return None
        review = self._attribution.reviews.get(case_id)
        overturned = review and review.ruling == "overturned"
        return None if overturned else self._attribution.labels.get(case_id)

    def basics(self, row: CaseRow) -> Texts:
        case, (old, new) = row.case, self._trials(row)
        before, now = _outcome(old), _outcome(new)
        if before is not None and now is not None:
            before, now = with_differences(before, now)
        texts = {"Asked": case.question and as_chat(case.question), "Before": before, "Now": now}
        more = {
            "Expected": "\n".join(case.expected),
            "Group": case.group,
            "Tags": ", ".join(case.tags),
        }
        return {
            "texts": _safe((label, text) for label, text in texts.items() if text is not None),
            "reasons": _safe([*self._tally(row), *_reasons(new)]),
            "more": _safe((label, text) for label, text in more.items() if text),
        }

    def details(self, row: CaseRow) -> Texts:
        """These can be many times as long as the answers."""
        case, (old, new) = row.case, self._trials(row)
        output = new.output if new and new.output else Output()
        label = _LABELS.get(self.label(case.id) or "UNKNOWN")
        was = old.output.contexts if old and old.output else []
        details = [
            *([("Diagnosis", label)] if label else []),
            *_evidence(case.evidence, output.contexts),
            *_numbered("Context {}", output.contexts),
            *_numbered("Context {} before", was if was != output.contexts else []),
            *_ranking(case, output),
            *self._other_answers(row, old, new),
            *([("Meta", as_text(output.meta))] if output.meta else []),
            *([("Log", case.log[-LONGEST_TEXT:])] if case.log else []),
        ]
        parts = {"details": _safe(details), "calls": _calls(row.recorded, output)}
        return {name: part for name, part in parts.items() if part}

    def _trials(self, row: CaseRow) -> tuple[Trial | None, Trial | None]:
        """Only a case that got worse sets its best run before against its worst one now."""
        if row.state in ("worse", "mixed") or not (row.recorded and row.before and row.after):
            return row.before, row.after
        now = ranked_trials(row.case, self._gated)[-1] if row.state == "better" else row.after
        return ranked_trials(row.recorded, self._gated)[0], now

    def _with_tries(self, case: CaseRun) -> CaseRun:
        kept = (self._runs.second_tries, self._runs.further_tries) if self._runs else ()
        more = [trial for tries in kept if case.id in tries for trial in tries[case.id].trials]
        return replace(case, trials=[*case.trials, *more]) if more else case

    def _tally(self, row: CaseRow) -> _Labelled:
        """Of each metric on which its runs differ."""
        if tally := self._tallies.get(row.case.id):
            before = f"right in {tally.recorded} of {count(tally.recorded, 'run')} before"
            yield f"Runs ({tally.metric})", f"{before}, and in {tally.right} of {tally.runs} now"
            return
        sides = {"before": row.recorded, "now": self._with_tries(row.case) if row.after else None}
        if not any(case and case.trials[1:] for case in sides.values()):
            return
        for spec in self._gated:
            runs = {when: trial_values(case, spec) for when, case in sides.items() if case}
            seen = {value for values in runs.values() for value in values}
            varies = any(len(set(values)) > 1 for values in runs.values())
            repeated = varies or all(values[1:] for values in runs.values())
            if repeated and len(seen) > 1 and seen <= {spec.best, spec.worst}:
                each = [
                    f"{values.count(spec.best or 0)} of {count(len(values), 'run')} {when}"
                    for when, values in runs.items()
                ]
                yield f"Runs ({spec.name})", "right in " + ", and in ".join(each)
            elif varies:
                each = [f"{when}: {', '.join(map(number, own))}" for when, own in runs.items()]
                yield f"Runs ({spec.name})", "; ".join(each)

    def _other_answers(self, row: CaseRow, old: Trial | None, new: Trial | None) -> _Labelled:
        sides = (("before", row.recorded, old), ("now", self._with_tries(row.case), new))
        for when, case, trial in sides:
            if case and trial and case.trials[1:]:
                others = Counter(map(_outcome, case.trials))
                del others[_outcome(trial)], others[None]
                for text, n in others.most_common(MOST_LISTED):
                    yield f"In {n} of {len(case.trials)} runs {when}", text or ""


def _safe(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [
        (label if label.isprintable() else one_line(label), shown(text)) for label, text in pairs
    ]


def _outcome(trial: Trial | None) -> str | None:
    if trial and trial.error is not None:
        return f"The task failed: {trial.error}"
    if trial and trial.ranks is not None and answer(trial) is None:
        ranks = ", ".join(f"{document} at rank {rank}" for document, rank in trial.ranks.items())
        return f"Relevant: {ranks}" if ranks else "No relevant document was ranked."
    return answer(trial)


def _reasons(trial: Trial | None) -> _Labelled:
    if trial is None:
        return
    yield from ((f"Why ({name})", text) for name, text in trial.reasons.items())
    for error in dict.fromkeys(trial.metric_errors.values()):
        names = [name for name, own in trial.metric_errors.items() if own == error]
        yield f"Failed ({', '.join(names)})", error


def _numbered(label: str, texts: Sequence[str]) -> _Labelled:
    yield from ((label.format(n), text) for n, text in enumerate(texts[:MOST_LISTED], 1))
    if more := len(texts[MOST_LISTED:]):
        yield label.format(f"{MOST_LISTED + 1} and on"), f"{more:,} more, left out of this page."


def _evidence(passages: Sequence[str], contexts: Sequence[str]) -> _Labelled:
    plain = [" ".join(text.casefold().split()) for text in contexts] if passages else []
    for passage in passages[:MOST_LISTED]:
        wanted = " ".join(passage.casefold().split())
        at = next((n for n, context in enumerate(plain, 1) if wanted in context), None)
        where = f" (in context {at})" if at else " (no context has all of it)" if plain else ""
        yield f"Evidence{where}", passage


def _ranking(case: CaseRun, output: Output) -> _Labelled:
    if top := output.ranking[:MOST_LISTED]:
        marked = (f"{one} (relevant)" if case.relevant.get(one, 0) > 0 else one for one in top)
        yield f"Top {len(top)}", ", ".join(marked)


def _calls(recorded: CaseRun | None, output: Output) -> list[tuple[str, str]]:
    """Against the recorded run that it follows furthest. A side that has ended has ""."""
    known = [_steps(t.output) for t in recorded.trials if t.output] if recorded else []
    now = _steps(output)
    if not any(step != _ANSWERS for steps in (*known, now) for step in steps):
        return []

    def shared(steps: Sequence[str]) -> int:
        return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(steps, now, strict=False))))

    before = max(known, key=lambda steps: (steps == now, shared(steps)), default=[])
    length = max(len(before), len(now))
    start = max(0, min(shared(before) - MOST_STEPS // 2, length - MOST_STEPS))
    rows = [(f"({count(start, 'earlier step')})",) * 2] if start else []
    for at in range(start, min(length, start + MOST_STEPS)):
        was, is_ = (f"{at + 1}. {steps[at]}" if steps[at:] else "" for steps in (before, now))
        was, is_ = with_differences(was, is_, LONGEST_STEP)
        rows.append((shown(was, LONGEST_STEP), shown(is_, LONGEST_STEP)))
    if length > start + MOST_STEPS:
        left = (len(steps[start + MOST_STEPS :]) for steps in (before, now))
        was, is_ = (f"({count(n, 'later step')})" if n else "" for n in left)
        rows.append((was, is_))
    return rows


_ANSWERS = "(answers)"


def _steps(output: Output) -> list[str]:
    """One for each reply of the model. Parallel calls are sorted, as their order means nothing."""
    if output.tool_calls and not any(call.tool_calls for call in output.calls):
        return list(map(_call, output.tool_calls))
    replies = (call for call in output.calls if call.reply or call.tool_calls or not call.api)
    return ["\n".join(sorted(map(_call, one.tool_calls))) or _ANSWERS for one in replies]


def _call(call: Any) -> str:
    inner = call.get("function", call) if isinstance(call, Mapping) else call
    if not (isinstance(inner, Mapping) and "name" in inner):
        return as_text(call)
    given = next((inner[key] for key in ("arguments", "args", "input") if inner.get(key)), "")
    if isinstance(given, Mapping):
        given = ", ".join(
            f"{name}={json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)}"
            for name, value in sorted(given.items())
        )
    return f"{clip(str(inner['name']), 100)}({as_text(given)})"
