"""What every importer shares: a tool's rows, gathered into cases with stable ids."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_evalgate.files.table import brief, folded
from pytest_evalgate.files.text import file_error, shown
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import as_text, digest
from pytest_evalgate.records.metric import Direction
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.text.words import clip, count

QUESTION_NAMES = ("userinput", "question", "input", "query", "prompt")  # folded

# What a case can be called, each more telling than the last. Rows that share all are repeats.
Names = tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreSource:
    """One side of a comparison."""

    name: str  # for messages
    run: ArmRun  # if it has no metrics, how to read its columns is decided from both sides
    columns: list[str]
    layout: str  # what the file was taken for, and what pairs its cases
    ignored: list[str] = field(default_factory=list)
    directions: Mapping[str, Direction] = field(default_factory=dict)  # where the file shows one
    findings: Sequence[Finding] = ()
    names: Mapping[str, Names] = field(default_factory=dict)  # by id, where the file gives none
    jest_files: Sequence[str] = ()


@dataclass(slots=True, kw_only=True)
class ImportedRow:
    """One row of a tool's results."""

    name: str | None  # None where the tool only numbers its cases
    input: Any
    details: Any = None  # what else makes it this case, such as the expected answer
    number: str | None = None  # its position, if the tool gives repeats the same one
    answer: Any = None
    error: str | None = None  # why the task gave no answer
    scores: dict[str, float] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def score(self, metric: str, value: Any, reason: Any = None) -> None:
        if not isinstance(value, int | float) or not math.isfinite(value):
            self.fail(metric, reason or f"the score is {brief(value)}")
            return
        metric = column_name(metric)
        if metric in self.scores:
            raise ValueError(f"a case has two scores named {metric!r}")
        self.scores[metric] = float(value)
        if reason:
            self.reasons[metric] = str(reason)

    def fail(self, metric: str, why: Any) -> None:
        self.failures[column_name(metric)] = str(why)


def column_name(metric: str) -> str:
    return metric.strip().lower()


def _question(given: Any) -> str:
    """Of an input with several fields, the one that asks, or else all of their values."""
    if isinstance(given, dict):
        fields = {folded(str(key)): value for key, value in given.items()}
        asked = [fields[name] for name in QUESTION_NAMES if name in fields]
        return " | ".join(map(as_text, asked[:1] or given.values()))
    return as_text(given)


def id_from_input(given: Any) -> str:
    """The input itself if it is a short text, else the start of its question and a hash."""
    if isinstance(given, str):
        given = " ".join(given.split())
        if 0 < len(given) <= 60:
            return str(given)
    in_key_order = dict(sorted(given.items())) if isinstance(given, dict) else given
    return f"{clip(' '.join(_question(in_key_order).split()), 48)} #{digest(given, 10)}"


def gather(
    attempts: Iterable[ImportedRow], path: Path, tool: str, named_by: str, on_errors: str
) -> ScoreSource:
    """`named_by` is the tool's word for a case's name, `on_errors` what it does with a failure."""
    rows = list(attempts)
    if not rows:
        raise file_error(path, None, f"this {tool} result has no cases. Run {tool} again.")
    columns = list(dict.fromkeys(name for row in rows for name in (*row.scores, *row.failures)))
    errors = sum(row.error is not None for row in rows)
    if not columns and not errors:
        raise file_error(path, None, f"this {tool} result has no scores. Add a scorer to the run.")
    by_names = defaultdict(list)
    for row in rows:
        by_names[_names(row)].append(row)
    ids = shortest_names(by_names)
    cases = [
        CaseRun(
            id=ids[names],
            trials=[_trial(row, columns) for row in repeats],
            question=_question(repeats[0].input),
        )
        for names, repeats in by_names.items()
    ]
    keys = dict.fromkeys(named_by if row.name else f"input (no {named_by})" for row in rows)
    findings = []
    if errors:
        what = f"{shown(path)} has {count(errors, 'error')}"
        advice = f"{on_errors} Here an error scores worst on every metric with a known range."
        findings.append(Finding.of("note", Kind.TASK_ERRORS, what, advice))
    if twins := [n for n, (row, *_) in by_names.items() if row.number and ids[n] == n[-1]]:
        what = f"{shown(path)} has {count(len(twins), 'case')} that only a number tells apart"
        advice = f"They are paired by that number. Give each case its own {named_by}."
        findings.append(Finding.of("warning", Kind.SCORE_FILE, what, advice))
    return ScoreSource(
        name=shown(path),
        run=ArmRun(metrics=(), cases=cases),
        columns=columns,
        layout=f"{tool} results, paired by {' or '.join(sorted(keys))}",
        findings=findings,
        names={case_id: names for names, case_id in ids.items()},
    )


def _names(row: ImportedRow) -> Names:
    given = id_from_input(row.input)
    names = [str(row.name), f"{row.name}: {given}"] if row.name else [given]
    names.append(f"{names[-1]} #{digest(row.details, 6)}")
    return (*names, f"{names[-1]} [{row.number}]") if row.number else tuple(names)


def shortest_names(own: Collection[Names], other: Collection[Names] = ()) -> dict[Names, str]:
    """For each of `own`, the first of its names that no two cases of either side share."""
    shared = {
        name
        for side in (own, other)
        for name, cases in Counter(name for names in side for name in set(names)).items()
        if cases > 1
    }
    return {names: next((name for name in names if name not in shared), names[-1]) for names in own}


def named_alike(source: ScoreSource, other: ScoreSource) -> ScoreSource:
    """So that a case still pairs when it has a namesake on one side only."""
    if not source.names or not other.names:
        return source
    ids = shortest_names(source.names.values(), other.names.values())
    cases = [replace(case, id=ids[source.names[case.id]]) for case in source.run.cases]
    return replace(source, run=replace(source.run, cases=cases))


def _trial(row: ImportedRow, columns: Sequence[str]) -> Trial:
    if row.error is not None:
        return Trial(error=str(row.error))
    return Trial(
        scores={name: row.scores.get(name) for name in columns if name not in row.failures},
        output=None if row.answer is None else Output(as_text(row.answer)),
        metric_errors=row.failures,
        reasons=row.reasons,
    )
