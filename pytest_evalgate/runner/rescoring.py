"""Scores what a baseline stores with a metric, a judge or prices that have changed since."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pytest_evalgate.gate.errors import metric_errors
from pytest_evalgate.gate.pairing import comparable
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.errors import WiringError
from pytest_evalgate.records.metric import ANSWER_RATE, Metric, MetricSpec
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import Befores, RunContext
from pytest_evalgate.runner.measure import spec_for_key
from pytest_evalgate.runner.score import Scored, is_priced, score
from pytest_evalgate.runner.task import TaskCall, TaskCalls, as_answer
from pytest_evalgate.text.words import listing

_ARM = "baseline"


def as_of_now(context: RunContext, old: ArmRun) -> Steps[ArmRun]:
    """A reference as this release, and today's prices, would have recorded it."""

    def as_read_now(case: CaseRun) -> CaseRun:
        if context.case_set.earlier_hashes.get(case.id, "") != case.hash:
            return case
        due = case.id in context.calls_for_answer  # it may have gained an expected answer
        return replace(case, hash=context.hashes[case.id], calls_for_answer=due)

    old = replace(old, cases=list(map(as_read_now, old.cases)))
    old = _repriced(context, old)

    def is_corrected(spec: MetricSpec) -> bool:
        then = old.spec(spec.name)
        return then is not None and comparable(spec, old) and then.revision < spec.revision

    # Stored text is enough for these.
    metrics = [m for m in context.metrics if m.spec.reads == "answer" and is_corrected(m.spec)]
    rate = (
        context.answer_rate if context.answer_rate and is_corrected(context.answer_rate) else None
    )
    trials = (trial for case in old.cases for trial in case.trials if trial.error is None)
    if not (metrics or rate) or not all(t.output and t.output.text is not None for t in trials):
        return old
    scored = yield from _scored_again(context, old, context.case_set.cases, metrics, rate)
    if scored.spent or any(metric_errors(scored.run, spec.name) for spec in scored.run.metrics):
        return old
    return _merged(old, scored.run, corrected=True)


def _scored_again(
    context: RunContext,
    old: ArmRun,
    cases: Sequence[Case],
    metrics: Sequence[Metric],
    rate: MetricSpec | None,
) -> Steps[Scored]:
    current = {case.id: case for case in cases}
    calls = [
        TaskCall(current[case.id], repeat, trial.output and as_answer(trial.output), trial.error)
        for case in old.cases
        if case.id in current and case.hash == context.hashes[case.id]
        for repeat, trial in enumerate(case.trials)
    ]
    with context.meter.timing(_ARM):
        again = replace(context, metrics=metrics, answer_rate=rate, befores={})
        return (yield from score(again, _ARM, TaskCalls(calls), {m.name for m in metrics}))


def rescored(
    context: RunContext, old: ArmRun
) -> Steps[tuple[ArmRun, list[Finding], BudgetSpent | None]]:
    """For a baseline that stores whole outputs."""

    def is_recorded(spec: MetricSpec) -> bool:
        keys = (then.name.removeprefix(f"{spec.name}.") for then in old.metrics)
        return comparable(spec, old) or any(comparable(spec_for_key(spec, k), old) for k in keys)

    # An output does not keep its latency, so a cost can't be measured again.
    metrics = [m for m in context.metrics if m.spec.reads != "cost" and not is_recorded(m.spec)]
    rate = context.answer_rate
    rate = rate if rate and old.spec(ANSWER_RATE) and not comparable(rate, old) else None
    if not (metrics or rate):
        return old, [], None
    scored = yield from _scored_again(context, old, context.cases, metrics, rate)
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


def _repriced(context: RunContext, old: ArmRun) -> ArmRun:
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


def _merged(old: ArmRun, new: ArmRun, corrected: bool = False) -> ArmRun:
    names = {spec.name for spec in new.metrics}
    again = {case.id: case for case in new.cases}

    def trial(before: Trial, after: Trial) -> Trial:
        if (
            corrected
            and before.output
            and (before.refused or not (before.output.text or "").strip())
        ):
            # Stored text does not show the API's refusal field, or a turn that only calls tools.
            rate = {
                k: v
                for k, v in before.scores.items()
                if k == ANSWER_RATE and k in names and v is not None
            }
            after = replace(after, refused=before.refused, scores={**after.scores, **rate})
        return replace(
            before,
            scores={k: v for k, v in before.scores.items() if k not in names} | dict(after.scores),
            ruled=[*(name for name in before.ruled if name not in names), *after.ruled],
            labels={**before.labels, **after.labels},
            refused=after.refused if ANSWER_RATE in names else before.refused,
        )

    def case(before: CaseRun) -> CaseRun:
        if before.id not in again:
            return before
        trials = list(map(trial, before.trials, again[before.id].trials))
        due = again[before.id].calls_for_answer if corrected else before.calls_for_answer
        return replace(before, trials=trials, calls_for_answer=due)

    specs = [*(spec for spec in old.metrics if spec.name not in names), *new.metrics]
    if corrected:  # how strict the gate was stays as it was recorded
        now = {spec.name: spec.revision for spec in new.metrics}
        specs = [replace(spec, revision=now.get(spec.name, spec.revision)) for spec in old.metrics]
    return replace(
        old,
        metrics=specs,
        cases=list(map(case, old.cases)),
        effects={
            control: {
                name: effect for name, effect in effects.items() if corrected or name not in names
            }
            for control, effects in old.effects.items()
        },
    )


def outputs_of(context: RunContext, run: ArmRun) -> Befores:
    """For relative metrics. An edited case's old output answers another question."""
    return {
        case.id: [None if t.refused and case.calls_for_answer else t.output for t in case.trials]
        for case in run.cases
        if case.hash == context.hashes.get(case.id)
    }
