"""Runs a control's arm, on the cases that it can reach."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pytest_evalgate.evaluate.arms.candidate import Candidate
from pytest_evalgate.evaluate.arms.stages import Stages, in_order, in_stages
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.control import Control, Hook
from pytest_evalgate.records.metric import Reads
from pytest_evalgate.records.runs import ArmRun, ControlRun
from pytest_evalgate.runner.arm import ArmSpec
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.produce import TaskCall, TaskCalls, produce
from pytest_evalgate.runner.score import score
from pytest_evalgate.runner.task import Task

_ANY_QUALITY: Sequence[Reads] = ("answer", "contexts", "ranking", "tools")
_ANSWERS: Sequence[Reads] = ("answer", "ranking", "tools")


def run_control(
    control: Control,
    candidate: Candidate,
    stages: Stages,
    partners: Mapping[str, str],
    can_stop: Callable[[ControlRun], bool] | None,
) -> Steps[ControlRun]:
    harness = candidate.scoring.harness
    answered = [item for item in candidate.outputs if item.output]
    firsts = {item.case.id: item for item in reversed(answered)}
    partner_traces = {case: firsts[other] for case, other in partners.items() if other in firsts}
    # The candidate shows which hooks the task uses, so a control that it can't reach costs nothing.
    used = [hook for hook in control.hooks if any(hook in item.trace.passed for item in answered)]
    by_config = bool(control.config) and any(item.trace.read_config for item in answered)
    moved = {kind for hook in used for kind in control.hooks[hook].moves}
    moves = sorted(_ANSWERS if control.rewrite else _ANY_QUALITY if by_config else moved)
    arm = ControlRun(control=control.spec, run=ArmRun(metrics=(), cases=()), moves=moves)
    reachable = {item.case.id for item in answered if _reaches(control, item, partner_traces)}

    def run_stage(stage: Sequence[Case]) -> Steps[ArmRun]:
        if control.rewrite:
            made = _rewritten(control.rewrite, answered, partner_traces, stage)
        else:
            cases = [case for case in stage if case.id in reachable]
            made = yield from _intervened(control, candidate, partner_traces, cases)
        return (yield from score(made, candidate.scoring))

    look = (lambda run: can_stop(replace(arm, run=run))) if can_stop else None
    with harness.charging(control.name):
        staged = yield from in_stages(stages, run_stage, look, harness)
    if not staged.run.cases and not control.rewrite:
        return replace(arm, why_not_applied=_why_not_applied(control, harness.task, used))
    run = in_order(staged.run, [case.id for case in candidate.cases])
    return replace(arm, run=run, stopped_early=staged.stopped)


def _rewritten(
    rewrite: Callable[[Output, Output], Output],
    answered: Sequence[TaskCall],
    partner_traces: Mapping[str, TaskCall],
    stage: Sequence[Case],
) -> TaskCalls:
    ids = {case.id for case in stage} & partner_traces.keys()
    return TaskCalls(
        [
            replace(item, output=rewrite(item.output, other))
            for item in answered
            if item.case.id in ids
            and item.output
            and (other := partner_traces[item.case.id].output)
        ]
    )


def _reaches(control: Control, item: TaskCall, partner_traces: Mapping[str, TaskCall]) -> bool:
    """By the case's own run as the candidate, so that a shard decides as one process does."""
    hooks = [control.hooks[hook] for hook in control.hooks if hook in item.trace.passed]
    if any(hook.needs_partner for hook in hooks) and item.case.id not in partner_traces:
        return False
    by_config = bool(control.config) and item.trace.read_config
    return by_config or any(hook.applies(item.case) for hook in hooks)


def _intervened(
    control: Control,
    candidate: Candidate,
    partner_traces: Mapping[str, TaskCall],
    cases: Sequence[Case],
) -> Steps[TaskCalls]:
    harness = candidate.scoring.harness
    plan = ArmSpec(
        name=control.name,
        config={**harness.settings.config, **control.config},
        hooks=control.hooks,
        partner_traces={
            case.id: partner_traces[case.id].trace for case in cases if case.id in partner_traces
        },
        chat=harness.chat,
    )
    made = yield from produce(harness, plan, cases)
    reached = [
        item
        for item in made.items
        if item.error or item.trace.changed or (control.config and item.trace.read_config)
    ]
    return TaskCalls(reached, made.traceback)


def _why_not_applied(control: Control, task: Task, used: Sequence[Hook]) -> str:
    if needs := " or ".join(filter(None, (control.hooks[hook].needs for hook in used))):
        return f"No case that goes through the arm has {needs}. Add that, or use another control."
    signature = "" if task.takes_arm else "Give the task a second parameter, `arm`. "
    if not control.hooks:
        return f"The task never read arm.config. {signature}Take its settings from there."
    first = next(iter(control.hooks))
    steps = " or ".join(f"arm.{hook}" for hook in control.hooks)
    return (
        f"The task never called {steps}. {signature}Wrap that step, as in "
        f"`{first} = arm.{first}(lambda: search(case.input))`."
    )
