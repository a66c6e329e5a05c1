"""Errors in the task and in metrics: how many are too many, and what they did to the verdict."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import replace

from pytest_evalgate.gate.regression import regressed_names, run_tests
from pytest_evalgate.gate.sample import Pair
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Finding, Kind, Level
from pytest_evalgate.records.runs import (
    ArmRun,
    CaseRun,
    GateRuns,
    Trial,
    applies,
    span_of,
    trial_values,
)
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import clip, count, listing


def calls_in(run: ArmRun) -> int:
    return sum(len(case.trials) for case in run.cases)


def task_errors(run: ArmRun) -> list[tuple[str, str]]:
    """Case id and message of every failed call."""
    return [(c.id, t.error) for c in run.cases for t in c.trials if t.error is not None]


def metric_errors(run: ArmRun, name: str) -> list[tuple[str, str]]:
    return [
        (case.id, trial.metric_errors[name])
        for case in run.cases
        for trial in case.trials
        if name in trial.metric_errors
    ]


def is_outage(run: ArmRun, settings: Settings) -> bool:
    return len(task_errors(run)) > settings.allowed_errors(calls_in(run))


def first_of(errors: Sequence[tuple[str, str]]) -> str:
    case, message = errors[0]
    return f"The first was on {case}: {clip(message, 300).rstrip('.')}."


def _share(errors: int, run: ArmRun) -> str:
    calls = calls_in(run)
    return f"{errors:,} of {count(calls, 'case' if calls == len(run.cases) else 'call')}"


def _limit(run: ArmRun, settings: Settings) -> str:
    return f"max_error_rate allows {count(settings.allowed_errors(calls_in(run)), 'failure')}"


def task_findings(run: ArmRun, settings: Settings) -> Iterator[Finding]:
    if not (errors := task_errors(run)):
        return
    what = f"the task failed on {_share(len(errors), run)}"
    if is_outage(run, settings):
        advice = f"{first_of(errors)} Fix that and run again ({_limit(run, settings)})."
        yield Finding.of("invalid", Kind.TASK_ERRORS, what, advice)
    else:
        yield Finding.of(
            "warning", Kind.TASK_ERRORS, what, f"A failure scores worst. {first_of(errors)}"
        )


def regressed_without_errors(
    pairs: Sequence[Pair], specs: Sequence[MetricSpec], settings: Settings, share: float
) -> set[str]:
    clean = [(before, after) for before, after in pairs if not before.errored and not after.errored]
    return regressed_names(run_tests(clean, specs, settings, share))


def caused_by_errors_findings(vanished: Set[str]) -> Iterator[Finding]:
    if vanished:
        what = f"the drop in {listing(sorted(vanished))} is caused by the errors"
        yield Finding.of(
            "warning",
            Kind.DROP_BY_ERRORS,
            what,
            "It vanishes without the cases that failed.",
            metrics=sorted(vanished),
        )


def metric_error_findings(run: ArmRun, settings: Settings) -> Iterator[Finding]:
    for spec in run.metrics:
        if errors := metric_errors(run, spec.name):
            what = f"metric {spec.name} failed on {_share(len(errors), run)}"
            too_many = not spec.advisory and len(errors) > settings.allowed_errors(calls_in(run))
            fix = f"Fix that and run again ({_limit(run, settings)})."
            advice = f"{first_of(errors)} {fix if too_many else 'Such scores are left out.'}"
            level: Level = "invalid" if too_many else "warning"
            yield Finding.of(level, Kind.METRIC_ERRORS, what, advice, metrics=[spec.name])


def lost_scores(runs: GateRuns) -> dict[str, list[str]]:
    """By gated metric, the cases with an output that should have a score and has none.

    The metric failed, or it scores that case elsewhere, or the task failed on an open range.
    """
    before = {case.id: case for case in runs.baseline.cases} if runs.baseline else {}
    lost = {
        spec.name: [
            case.id
            for case in runs.candidate.cases
            if any(_lacks(trial, spec) for trial in (*case.trials, *_second_try(runs, case)))
            and applies(spec.name, case, before.get(case.id))
        ]
        for spec in runs.candidate.metrics
        if not spec.advisory and spec.reads != "cost"
    }
    return {name: cases for name, cases in lost.items() if cases}


def _second_try(runs: GateRuns, case: CaseRun) -> list[Trial]:
    return list(runs.second_tries[case.id].trials) if case.id in runs.second_tries else []


def _lacks(trial: Trial, spec: MetricSpec) -> bool:
    return trial.scores.get(spec.name) is None if trial.error is None else spec.worst is None


def with_lost_as_worst(runs: GateRuns, names: Collection[str]) -> GateRuns:
    """On both sides, since a judge that fails now and then did so in the baseline too."""
    sides = [run for run in (runs.candidate, runs.baseline) if run]
    closed = {s.name: _with_a_worst(s, sides) for s in runs.candidate.metrics if s.name in names}
    twins = defaultdict(list)
    for case in (case for run in sides for case in run.cases):
        twins[case.id].append(case)

    def filled(case: CaseRun) -> CaseRun:
        due = {name: s.worst for name, s in closed.items() if applies(name, *twins[case.id])}
        trials = [
            replace(
                t, scores={**t.scores, **{k: v for k, v in due.items() if t.scores.get(k) is None}}
            )
            for t in case.trials
        ]
        return replace(case, trials=trials)

    def arm(run: ArmRun) -> ArmRun:
        specs = [
            replace(s, low=own.low, high=own.high) if (own := closed.get(s.name)) else s
            for s in run.metrics
        ]
        return replace(run, metrics=specs, cases=list(map(filled, run.cases)))

    return replace(
        runs,
        candidate=arm(runs.candidate),
        baseline=runs.baseline and arm(runs.baseline),
        second_tries={name: filled(case) for name, case in runs.second_tries.items()},
        further_tries={name: filled(case) for name, case in runs.further_tries.items()},
    )


def _with_a_worst(spec: MetricSpec, sides: Sequence[ArmRun]) -> MetricSpec:
    """An open range ends as far beyond the worst score seen as the scores are wide."""
    if spec.worst is not None:
        return spec
    seen = [v for run in sides for case in run.cases for v in trial_values(case, spec)] or [0.0]
    width = span_of(spec, seen)
    if spec.direction == "higher":
        return replace(spec, low=min(seen) - width)
    return replace(spec, high=max(seen) + width)
