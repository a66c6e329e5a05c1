"""A case's score, under each way of counting refusals and errors."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import RefusalViews
from pytest_evalgate.records.run import CaseRun, Run

View = Literal["as_worst", "raw", "answered_only", "as_correct", "missing_as_worst"]


def mean(values: Sequence[float]) -> float:
    # Equal repeats give back their value exactly, so that it still equals the best or worst.
    if len(values) == 1 or min(values) == max(values):
        return values[0]
    return math.fsum(values) / len(values)


def trial_values(case: CaseRun, spec: MetricSpec, view: View = "as_worst") -> list[float]:
    """One value for each repeat that has one. The default view is the one that gates."""
    refusals_count = case.calls_for_answer and spec.reads == "answer" and view != "raw"
    values = []
    for trial in case.trials:
        value = trial.scores.get(spec.name)
        if view == "answered_only" and trial.error is not None:
            continue
        if trial.error is not None or (
            view == "missing_as_worst" and spec.name in trial.metric_errors
        ):
            value = spec.worst
        elif trial.refused and refusals_count:
            if view == "answered_only":
                continue
            limit = spec.best if view == "as_correct" else spec.worst
            value = value if limit is None else limit
        if value is not None:
            values.append(value)
    return values


def applies(name: str, *sides: CaseRun | None) -> bool:
    """False when the metric said "does not apply" and never gave this case a score.

    Both sides are asked: a metric that has no score for a refusal must not excuse it.
    """
    declined = False
    for side in sides:
        for trial in side.trials if side else ():
            if trial.scores.get(name) is not None:
                return True
            declined = declined or name in trial.scores
    return not declined


def overall_mean(
    cases: Iterable[CaseRun], spec: MetricSpec, view: View = "as_worst"
) -> float | None:
    per_case = [mean(values) for case in cases if (values := trial_values(case, spec, view))]
    return mean(per_case) if per_case else None


def own_values(case: CaseRun, name: str) -> list[float]:
    """Only what the metric itself measured."""
    return [
        value
        for trial in case.trials
        if (value := trial.scores.get(name)) is not None and name not in trial.ruled
    ]


def constant_value(runs: Iterable[Run], name: str) -> float | None:
    """The one value that the metric measured on every case, if there is just one."""
    first = None
    for run in runs:
        for case in run.cases:
            for value in own_values(case, name):
                first = value if first is None else first
                if not math.isclose(value, first, rel_tol=1e-12):
                    return None
    return first


def refusal_views(cases: Sequence[CaseRun], spec: MetricSpec) -> RefusalViews | None:
    if spec.reads != "answer" or spec.name == ANSWER_RATE:
        return None
    if not any(case.calls_for_answer for case in cases):
        return None
    raw, as_correct = overall_mean(cases, spec, "raw"), overall_mean(cases, spec, "as_correct")
    return RefusalViews(
        raw=raw,
        as_worst=overall_mean(cases, spec),
        answered_only=overall_mean(cases, spec, "answered_only"),
        as_correct=as_correct,
        inflation=None if raw is None or as_correct is None else as_correct - raw,
    )
