"""Errors in the task and in metrics: how many are too many, and what they did to the verdict."""

from collections.abc import Iterator, Sequence, Set

from pytest_evalgate.gate.regression import regressed_names, run_tests
from pytest_evalgate.gate.sample import Pair
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun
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
        advice = f"{first_of(errors)} Mend that and run again ({_limit(run, settings)})."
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


def metric_error_findings(
    run: ArmRun,
    pairs: Sequence[Pair],
    compared: Sequence[MetricSpec],
    regressed: Set[str],
    settings: Settings,
) -> Iterator[Finding]:
    failing = [(spec, errors) for spec in run.metrics if (errors := metric_errors(run, spec.name))]
    if not failing:
        return
    would_regress = regressed_names(run_tests(pairs, compared, settings, view="missing_as_worst"))
    for spec, errors in failing:
        what = f"metric {spec.name} failed on {_share(len(errors), run)}"
        if not spec.advisory and len(errors) > settings.allowed_errors(calls_in(run)):
            advice = f"{first_of(errors)} Mend that and run again ({_limit(run, settings)})."
            yield Finding.of("invalid", Kind.METRIC_ERRORS, what, advice, metrics=[spec.name])
            continue
        advice = f"{first_of(errors)} Such scores are left out"
        if bool(would_regress) == bool(regressed):
            advice += "; scoring them as worst would not change the verdict."
        else:
            advice += ". Scoring them as worst would change the verdict: it would "
            advice += "be regressed." if would_regress else "show no drop."
        yield Finding.of("warning", Kind.METRIC_ERRORS, what, advice, metrics=[spec.name])
