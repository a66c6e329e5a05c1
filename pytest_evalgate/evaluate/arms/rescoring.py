"""Scores a baseline's stored outputs with a metric or judge that has changed since."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_evalgate.baseline.file import Baseline
from pytest_evalgate.gate.errors import metric_errors
from pytest_evalgate.gate.pairing import comparable
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.produce import TaskCall, TaskCalls
from pytest_evalgate.runner.score import Scoring, score
from pytest_evalgate.text.words import listing


def rescored(
    stored: Baseline, cases: Sequence[Case], scoring: Scoring
) -> Steps[tuple[ArmRun, list[Finding]]]:
    old = stored.run
    # An output does not keep its latency, so a cost can't be measured again.
    metrics = [m for m in scoring.metrics if m.spec.reads != "cost" and not comparable(m.spec, old)]
    rate = scoring.answer_rate
    rate = rate if rate and old.spec(ANSWER_RATE) and not comparable(rate, old) else None
    if stored.outputs != "full" or not (metrics or rate):
        return old, []
    current = {case.id: case for case in cases}
    outputs = [
        TaskCall(current[case.id], repeat, trial.output, trial.error)
        for case in old.cases
        if case.id in current and case.hash == scoring.hashes[case.id]
        for repeat, trial in enumerate(case.trials)
    ]
    with scoring.harness.charging("baseline"):
        again = replace(scoring, metrics=metrics, answer_rate=rate)
        new = yield from score(TaskCalls(outputs), again)
    if scoring.harness.budget_spent:
        return old, []
    names = [spec.name for spec in new.metrics]
    if failed := [n for n in names if len(metric_errors(new, n)) > scoring.harness.allowed_errors]:
        what = f"{listing(failed)} failed on the baseline's stored outputs"
        return old, [Finding("warning", "Metric", what)]
    what = f"the baseline's stored outputs were scored again for {listing(names)}"
    advice = "This run is still checked. Store the new scores with --evalgate-update."
    return _merged(old, new), [Finding("warning", "Metric", what, advice)]


def _merged(old: ArmRun, new: ArmRun) -> ArmRun:
    names = {spec.name for spec in new.metrics}
    again = {case.id: case for case in new.cases}

    def trial(before: Trial, after: Trial) -> Trial:
        return replace(
            before,
            scores={k: v for k, v in before.scores.items() if k not in names} | dict(after.scores),
            ruled=[*(name for name in before.ruled if name not in names), *after.ruled],
            refused=after.refused if ANSWER_RATE in names else before.refused,
        )

    def case(before: CaseRun) -> CaseRun:
        if before.id not in again:
            return before
        return replace(before, trials=list(map(trial, before.trials, again[before.id].trials)))

    return replace(
        old,
        metrics=[*(spec for spec in old.metrics if spec.name not in names), *new.metrics],
        cases=list(map(case, old.cases)),
        effects={
            control: {name: effect for name, effect in effects.items() if name not in names}
            for control, effects in old.effects.items()
        },
    )
