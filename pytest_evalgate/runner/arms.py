"""Runs an arm: calls the task on its cases, in stages where it may stop early, and scores them."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_evalgate.gate.errors import task_errors
from pytest_evalgate.llm.meter import BudgetSpent, Meter
from pytest_evalgate.llm.running import LONGEST_LOG, RunningCall, as_part_of
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.metric import ANSWER_RATE, Metric, MetricSpec
from pytest_evalgate.records.runs import (
    ArmRun,
    CaseRun,
    FollowUp,
    GateRuns,
    got_worse,
    in_order,
    with_follow_up,
)
from pytest_evalgate.runner.arm import ArmSpec, Trace
from pytest_evalgate.runner.batch import NOT_RUN, SKIPPED_BY_BUDGET, Batch, Steps
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.runner.score import Scored, score, with_slice_tags
from pytest_evalgate.runner.task import WAS_LEFT_OUT, TaskCall, TaskCalls

# With an executor and no `concurrency`, this many calls wait in its queue.
SUBMITTED_AT_ONCE = 256
CASES_TO_CHECK_WIRING = 5

Wanted = Sequence[tuple[Case, int]]  # each with its repeat


def run_candidate(
    context: RunContext,
    can_stop: Callable[[ArmRun], bool] | None,
    is_lost: Callable[[Scored], bool],
) -> Steps[Scored]:
    """`is_lost` is shown the first few cases, and ends the run if the rest could change nothing."""
    settings = context.settings
    # Whole waves, so that no worker idles for the sake of the check.
    few = math.ceil(CASES_TO_CHECK_WIRING / settings.concurrency) * settings.concurrency

    def run_stage(stage: Sequence[Case], so_far: Scored | None) -> Steps[Scored]:
        spec = ArmSpec(config=settings.config, calls_before=len(so_far.calls) if so_far else 0)
        made = yield from produce(context, spec, repeated(stage, settings.first_repeats))
        left_out = {c.case.id for c in made.calls if c.error == WAS_LEFT_OUT and not c.repeat}
        made = made._replace(calls=[call for call in made.calls if call.case.id not in left_out])
        metrics = so_far.metrics if so_far else context.metrics
        own = replace(context, metrics=metrics, answer_rate=_answer_rate(context, made, so_far))
        unscored = {m.name for m in metrics if not (m.builtin or has_scored(so_far, m.name))}
        scored = replace((yield from score(own, CANDIDATE, made, unscored)), left_out=[*left_out])
        return (yield from with_slice_tags(context, scored)) if settings.slices else scored

    with context.meter.timing(CANDIDATE):
        first, *later = context.stages(context.job.stops == "all")
        scored = yield from run_stage(first[:few], None)
        if not (scored.spent or (len(first) >= CASES_TO_CHECK_WIRING and is_lost(scored))):
            if rest := first[few:]:
                scored = _joined(scored, (yield from run_stage(rest, scored)))
            scored = yield from in_stages(context, scored, later, run_stage, can_stop)
    run = in_order(_fully_scored(scored), [case.id for case in context.cases])
    return replace(scored, run=replace(run, config=context.redact(to_jsonable(settings.config))))


def run_follow_up(
    context: RunContext, runs: GateRuns, request: FollowUp
) -> Steps[tuple[GateRuns, BudgetSpent | None]]:
    cases = {case.id: case for case in context.cases}
    second_try = request.kept_in == "second_tries"
    spec = ArmSpec(config=context.settings.config, second_try=second_try, why=request.why)
    scored = yield from run_cases(context, spec, [(cases[i], n) for i, n in request.calls])
    # Half a round would weigh some cases more than others.
    if scored.spent and request.kept_in == "candidate":
        return runs, scored.spent
    return with_follow_up(runs, request, _fully_scored(scored)), scored.spent


def with_logs(context: RunContext, runs: GateRuns) -> GateRuns:
    """For the cases that got worse or were asked for: what their worst run printed."""
    flags, run = context.job.flags, runs.candidate
    recorded = {case.id: case for case in runs.baseline.cases} if runs.baseline else {}

    def logged(case: CaseRun) -> CaseRun:
        said, before = context.transcript.said.get(case.id), recorded.get(case.id)
        if not (said and (flags.cases or flags.failed or got_worse(before, case, run.metrics))):
            return case
        each = (replace(case, trials=[trial]) for trial in case.trials)
        worst = next((n for n, one in enumerate(each) if got_worse(before, one, run.metrics)), 0)
        return replace(case, log=context.redact(said.get(worst, ""))[-LONGEST_LOG:] or None)

    return replace(runs, candidate=replace(run, cases=list(map(logged, run.cases))))


def repeated(cases: Sequence[Case], repeats: int) -> Wanted:
    return [(case, repeat) for case in cases for repeat in range(repeats)]


def has_scored(so_far: Scored | None, name: str) -> bool:
    cases = so_far.run.cases if so_far else ()
    return any(trial.scores.get(name) is not None for case in cases for trial in case.trials)


def _answer_rate(context: RunContext, made: TaskCalls, so_far: Scored | None) -> MetricSpec | None:
    """The first outputs settle it: a system that only ranks can't refuse."""
    if so_far and any(call.output for call in so_far.calls):
        return so_far.run.spec(ANSWER_RATE)
    texts = [call.output.text for call in made.calls if call.output]
    return None if texts and all(text is None for text in texts) else context.answer_rate


def run_cases(context: RunContext, spec: ArmSpec, wanted: Wanted) -> Steps[Scored]:
    with context.meter.timing(spec.name):
        return (yield from score(context, spec.name, (yield from produce(context, spec, wanted))))


def _fully_scored(scored: Scored) -> ArmRun:
    """Without the cases whose scoring the budget cut off."""
    run = scored.run

    def whole(case: CaseRun) -> bool:
        return all(
            trial.error is not None
            or len(trial.scores) + len(trial.metric_errors) >= len(run.metrics)
            for trial in case.trials
        )

    return replace(run, cases=list(filter(whole, run.cases))) if scored.spent else run


def in_stages(
    context: RunContext,
    so_far: Scored,
    stages: Sequence[Sequence[Case]],
    run_stage: Callable[[Sequence[Case], Scored | None], Steps[Scored]],
    can_stop: Callable[[ArmRun], bool] | None,
) -> Steps[Scored]:
    """The stages after the first. Each runs to its end, so concurrency can't move a stop."""
    waiting, looks = list(stages), 0
    while waiting and not so_far.spent:
        run = so_far.run
        if len(task_errors(run)) > context.allowed_errors:  # an outage: wait for it only once more
            waiting = [[case for stage in waiting for case in stage]]
        elif can_stop:
            looks += 1
            if can_stop(run):
                return replace(so_far, looks=looks, stopped_early=True)
        so_far = _joined(so_far, (yield from run_stage(waiting.pop(0), so_far)))
    return replace(so_far, looks=looks)


def _joined(first: Scored, more: Scored) -> Scored:
    tracebacks = {**more.run.tracebacks, **first.run.tracebacks}
    earlier = first.run.cases
    if more.run.metrics != first.run.metrics:
        earlier = [_with_keys(case, more.metrics) for case in earlier]
    return replace(
        more,
        run=replace(more.run, cases=[*earlier, *more.run.cases], tracebacks=tracebacks),
        calls=[*first.calls, *more.calls],
        left_out=[*first.left_out, *more.left_out],
        miswired=False,
    )


def _with_keys(case: CaseRun, metrics: Sequence[Metric]) -> CaseRun:
    """What a function said before it first returned a dict holds for each of its keys."""
    parts = defaultdict(list)
    for part in (metric for metric in metrics if metric.key):
        parts[part.name.removesuffix(f".{part.key}")].append(part.name)

    def spread(said: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for old, value in said.items() for name in parts.get(old, [old])}

    trials = [
        replace(trial, scores=spread(trial.scores), metric_errors=spread(trial.metric_errors))
        for trial in case.trials
    ]
    return replace(case, trials=trials)


def produce(context: RunContext, spec: ArmSpec, wanted: Wanted) -> Steps[TaskCalls]:
    """Takes what it can from the journal. Leaves out the cases that the budget did not reach."""
    journal, meter, arm = (
        context.journal,
        context.meter,
        f"{spec.name}/{spec.serial}/{spec.second_try:d}",
    )
    hooks = (hook for control in context.settings.controls for hook in control.hooks.values())
    # A retriever's own objects are seldom JSON, and only a control that borrows reads them.
    keeps_passed = any(hook.needs_partner for hook in hooks)

    def arrived(call: TaskCall) -> None:
        for reported in call.unmetered:
            as_part_of(RunningCall(spec.name, call.case.id, call.repeat), meter.add, reported)
        if (output := call.output) and not (trace := call.trace).stopped:
            if trace.passed and not keeps_passed:
                kept = {hook: items * (hook == "replies") for hook, items in trace.passed.items()}
                trace = replace(trace, passed=kept)
            _write_down(context, f"{arm}/{call.repeat}/{call.case.id}", output, trace)

    earlier = [journal.recall(f"{arm}/{repeat}/{case.id}") for case, repeat in wanted]
    waiting = [one for one, recalled in zip(wanted, earlier, strict=True) if not recalled]
    results, traceback, spent = yield _batch(context, spec, waiting, arrived)
    stops = [r.value.trace.stopped for r in results if r.value and r.value.trace.stopped]
    for stop in stops[:1]:  # the task caught it
        if not isinstance(stop, BudgetSpent):
            raise stop
        spent = spent or stop
    skipped = sum(result is NOT_RUN or result is SKIPPED_BY_BUDGET for result in results)
    meter.count_task_runs(spec.name, len(results) - skipped - len(stops))
    calls, unreached, fresh = [], set(), iter(results)
    for (case, repeat), recalled in zip(wanted, earlier, strict=True):
        if recalled:
            calls.append(TaskCall(case, repeat, recalled[0], None, recalled[1]))
            continue
        result = next(fresh)
        calls.append(
            call := result.value
            or TaskCall(case, repeat, error=result.error, miswired=result.miswired)
        )
        if spent and (result is SKIPPED_BY_BUDGET or result is NOT_RUN or call.trace.stopped):
            unreached.add(case.id)
    reached = [call for call in calls if call.case.id not in unreached]
    return TaskCalls(context.watcher.completed(spec, reached), traceback, spent)


def _write_down(context: RunContext, key: str, output: Output, trace: Trace) -> None:
    if not output.calls:
        context.journal.write(key, output, trace)
    elif context.watcher.resumes(output):
        context.journal.write(key, context.watcher.stored(output), trace)


def _batch(
    context: RunContext, spec: ArmSpec, wanted: Wanted, arrived: Callable[[TaskCall], None]
) -> Batch:
    settings, task, executor = context.settings, context.task, context.settings.executor
    call: Callable[[Case, int], Any] = partial(task, spec, chat=context.clients.chat)
    if executor:
        call = partial(task.remotely, executor, settings.timeout, spec)
    if settings.budget:
        call = partial(_within_budget, context.meter, call)
    unbounded = executor and settings.concurrency == 1
    return Batch(
        label=spec.why or spec.name,
        calls_before=spec.calls_before,
        calls=[partial(call, case, repeat) for case, repeat in wanted],
        is_async=task.is_async or executor is not None,
        concurrency=SUBMITTED_AT_ONCE if unbounded else settings.concurrency,
        timeout=None if executor else settings.timeout,
        retries=settings.retries,
        allowed_errors=context.allowed_errors,
        raises=context.job.flags.pdb and not context.job.of_tests,
        on_success=arrived,
    )


def _within_budget(meter: Meter, call: Callable[..., Any], *arguments: Any) -> Any:
    meter.check()
    return call(*arguments)
