"""Scores what a baseline stores with a metric, a judge or prices that have changed since."""

from contextlib import suppress
from dataclasses import replace

from pytest_evalgate.gate.errors import metric_errors
from pytest_evalgate.gate.pairing import comparable
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.errors import WiringError
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.runner.score import is_priced, score
from pytest_evalgate.runner.task import TaskCall, TaskCalls
from pytest_evalgate.text.words import listing

_ARM = "baseline"


def rescored(
    context: RunContext, old: ArmRun
) -> Steps[tuple[ArmRun, list[Finding], BudgetSpent | None]]:
    """For a baseline that stores whole outputs."""
    # An output does not keep its latency, so a cost can't be measured again.
    metrics = [m for m in context.metrics if m.spec.reads != "cost" and not comparable(m.spec, old)]
    rate = context.answer_rate
    rate = rate if rate and old.spec(ANSWER_RATE) and not comparable(rate, old) else None
    if not (metrics or rate):
        return old, [], None
    current = {case.id: case for case in context.cases}
    calls = [
        TaskCall(current[case.id], repeat, trial.output, trial.error)
        for case in old.cases
        if case.id in current and case.hash == context.hashes[case.id]
        for repeat, trial in enumerate(case.trials)
    ]
    with context.meter.timing(_ARM):
        again = replace(context, metrics=metrics, answer_rate=rate)
        scored = yield from score(again, _ARM, TaskCalls(calls))
    if scored.spent:
        return old, [], scored.spent
    new, names = scored.run, [spec.name for spec in scored.run.metrics]
    if failed := [n for n in names if len(metric_errors(new, n)) > context.allowed_errors]:
        what = f"{listing(failed)} failed on the baseline's stored outputs"
        return old, [Finding.of("warning", Kind.RESCORING_FAILED, what, metrics=failed)], None
    what = f"the baseline's stored outputs were scored again for {listing(names)}"
    advice = "This run is still checked. Store the new scores with --evalgate-update."
    said = Finding.of("warning", Kind.RESCORED, what, advice, metrics=names)
    return _merged(old, new), [said], None


def repriced(context: RunContext, old: ArmRun) -> ArmRun:
    """By this run's prices, so that a change of price is no change of the system."""
    scorers = {m.name: m.scorer for m in context.metrics if is_priced(m) and m.scorer}
    if not scorers:
        return old

    def trial(case: CaseRun, before: Trial) -> Trial:
        scores = dict(before.scores)
        for name in scorers.keys() & scores.keys() if before.usage else ():
            with suppress(WiringError):  # a model that has lost its price keeps its old cost
                shown = Case(id=case.id, input=None), Output(usage=before.usage)
                scores[name] = float(scorers[name].score(*shown, 0))
        return replace(before, scores=scores)

    cases = [replace(case, trials=[trial(case, t) for t in case.trials]) for case in old.cases]
    return replace(old, cases=cases)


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
