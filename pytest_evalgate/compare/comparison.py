"""The gate on two sets of scores that some other harness produced."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.compare.columns import (
    MetricChoice,
    describe,
    doubtful_directions,
    parse_choice,
    specs_for,
)
from pytest_evalgate.compare.importers.junit import lost_files
from pytest_evalgate.compare.importers.rows import ScoreSource, named_alike
from pytest_evalgate.compare.importers.trec import read_qrels
from pytest_evalgate.compare.sources import read_scores
from pytest_evalgate.files.text import shown
from pytest_evalgate.pipeline import finish
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import ArmRun, GateRuns, Trial
from pytest_evalgate.records.settings import Settings, check_metric_names, merge_settings
from pytest_evalgate.text.words import listing

Scores = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_NEEDS_PYTEST = {
    "repeats",
    "share_alpha",
    "store_outputs",
    "reference",
    "random_factors",
    "attribution",
}


def compare_runs(
    *,
    current: Scores,
    baseline: Scores,
    metrics: Sequence[Any] | None = None,
    alpha: float = 0.05,
    min_effect_size: float = 0.1,
    min_paired_samples: int = 5,
    qrels: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> GateResult:
    """Gate `current` against `baseline`. Each is a score file, a baseline or a list of dicts.

    A score file may be the result of promptfoo, Inspect, DeepEval, Ragas or pydantic-evals;
    JUnit XML, or a folder of it; or, with `qrels`, a TREC run.
    `metrics` picks columns, as "name", "name:lower" or "name:1..5". Further keywords are the
    settings that decide a verdict, such as `correction`, `margin` and `floors`.
    Bad input raises `InputError`.

    >>> before = [{"id": n, "correct": 1} for n in range(10)]
    >>> after = [{"id": n, "correct": n % 2} for n in range(10)]
    >>> compare_runs(current=after, baseline=before).verdict
    'regressed'
    """
    given = {
        "alpha": alpha,
        "min_effect_size": min_effect_size,
        "min_paired_samples": min_paired_samples,
        **settings,
    }
    rules = merge_settings([("compare", given)])
    for name in given.keys() - (Settings().rules().keys() - _NEEDS_PYTEST):
        raise InputError(f"compare: {name} is for a gate that pytest runs. Leave it out.")
    listed = [metrics] if isinstance(metrics, str) else metrics or ()
    choices = [parse_choice(choice) for choice in listed]
    wanted = [choice.metric or choice.name for choice in choices]
    judgments = None if qrels is None else read_qrels(Path(qrels))
    before = read_scores(baseline, wanted, "baseline", judgments)
    after = read_scores(current, wanted, "current", judgments)
    before, after = _spelt_as(before, after), _spelt_as(after, before)
    before, after = named_alike(before, after), named_alike(after, before)
    old, new = _runs(before, after, choices, rules)
    check_metric_names(rules, [spec.name for spec in new.metrics])
    findings = [
        *dict.fromkeys([*before.findings, *after.findings]),
        *lost_files(before, after),
        *doubtful_directions([before, after], new.metrics, choices),
        _how_read(before, after, new),
    ]
    runs = GateRuns(candidate=new, baseline=old)
    named = isinstance(current, str | os.PathLike)
    return finish(shown(Path(str(current))) if named else "compare", runs, rules, findings=findings)


def _runs(
    before: ScoreSource, after: ScoreSource, choices: Sequence[MetricChoice], rules: Settings
) -> tuple[ArmRun, ArmRun]:
    specs = specs_for(before, after, choices)

    def as_run(source: ScoreSource) -> ArmRun:
        def own(name: str) -> MetricSpec:
            stored = source.run.spec(name)
            fingerprint = stored.fingerprint if stored else None
            return rules.with_advisory(replace(specs[name], fingerprint=fingerprint))

        return replace(source.run, metrics=[own(name) for name in source.columns])

    return as_run(before), as_run(after)


def _spelt_as(source: ScoreSource, other: ScoreSource) -> ScoreSource:
    """A table's names are lower-cased, and must still meet those of a baseline."""
    names = {name.lower(): name for name in other.columns if name != name.lower()}
    if source.run.metrics or not names:
        return source

    def respelt(by_name: Mapping[str, Any]) -> dict[str, Any]:
        return {names.get(name, name): value for name, value in by_name.items()}

    def trial(old: Trial) -> Trial:
        fields = ("scores", "metric_errors", "reasons")
        changed: dict[str, Any] = {field: respelt(getattr(old, field)) for field in fields}
        return replace(old, **changed)

    cases = [replace(case, trials=list(map(trial, case.trials))) for case in source.run.cases]
    columns = [names.get(name, name) for name in source.columns]
    return replace(source, run=replace(source.run, cases=cases), columns=columns)


def _how_read(before: ScoreSource, after: ScoreSource, run: ArmRun) -> Finding:
    def layout(source: ScoreSource) -> str:
        repeats = max(len(case.trials) for case in source.run.cases) if source.run.cases else 1
        return source.layout + (f", with up to {repeats} repeats averaged" if repeats > 1 else "")

    was, now = layout(before), layout(after)
    advice = f"Both sides: {now}." if was == now else f"Baseline: {was}. Current: {now}."
    if ignored := list(dict.fromkeys([*after.ignored, *before.ignored])):
        advice += f" Ignored: {listing(ignored, 30)}."
    return Finding.of("note", Kind.HOW_READ, describe(run.metrics) or "no scores", advice)
