"""Runs each control's arm, on the cases that it can reach."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pytest_evalgate.gate.order import partners
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.control import WATCHED_HOOKS, Control, Hook
from pytest_evalgate.records.metric import Reads
from pytest_evalgate.records.runs import ArmRun, ControlRun, in_order
from pytest_evalgate.runner.arm import ArmSpec
from pytest_evalgate.runner.arms import in_stages, produce, repeated
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.runner.score import Scored, score
from pytest_evalgate.runner.task import Task, TaskCall, TaskCalls

_ANY_QUALITY: Sequence[Reads] = ("answer", "contexts", "ranking", "tools")
_ANSWERS: Sequence[Reads] = ("answer", "ranking", "tools")

Partners = Mapping[str, TaskCall]  # by case id, the candidate's call that it borrows from


def run_control(
    context: RunContext,
    control: Control,
    candidate: Scored,
    can_stop: Callable[[ControlRun], bool] | None,
) -> Steps[tuple[ControlRun, BudgetSpent | None]]:
    answered = [call for call in candidate.calls if call.output]
    firsts = {call.case.id: call for call in reversed(answered)}
    borrowed = _partners(context, control, firsts)
    # The candidate shows which hooks the task uses, so a control that it can't reach costs nothing.
    used = [hook for hook in control.hooks if any(hook in call.trace.passed for call in answered)]
    by_config = bool(control.config) and any(call.trace.read_config for call in answered)
    moved = {kind for hook in used for kind in control.hooks[hook].moves}
    moves = sorted(_ANSWERS if control.rewrite else _ANY_QUALITY if by_config else moved)
    arm = ControlRun(control=control.spec, run=ArmRun(metrics=(), cases=()), moves=moves)
    reachable = {call.case.id for call in answered if _reaches(control, call, borrowed)}

    def run_stage(stage: Sequence[Case], _: Scored | None) -> Steps[Scored]:
        if control.rewrite:
            made = _rewritten(control.rewrite, answered, borrowed, stage)
        else:
            cases = [case for case in stage if case.id in reachable]
            made = yield from _intervened(context, control, borrowed, firsts, cases)
        return (yield from score(context, control.name, made))

    look = (lambda run: can_stop(replace(arm, run=run))) if can_stop else None
    with context.meter.timing(control.name):
        first, *later = context.stages(context.job.stops != "none")
        scored = yield from in_stages(
            context, (yield from run_stage(first, None)), later, run_stage, look
        )
    if not scored.run.cases and not control.rewrite:
        why = _why_not_applied(control, context.task, used)
        return replace(arm, why_not_applied=why), scored.spent
    run = in_order(scored.run, [case.id for case in context.cases])
    return replace(arm, run=run, stopped_early=scored.stopped_early), scored.spent


def _partners(context: RunContext, control: Control, firsts: Partners) -> Partners:
    if not control.rewrite and not any(hook.needs_partner for hook in control.hooks.values()):
        return {}
    return {
        case: firsts[other] for case, other in partners(context.groups).items() if other in firsts
    }


def _rewritten(
    rewrite: Callable[[Output, Output], Output],
    answered: Sequence[TaskCall],
    borrowed: Partners,
    stage: Sequence[Case],
) -> TaskCalls:
    ids = {case.id for case in stage} & borrowed.keys()
    return TaskCalls(
        [
            call._replace(output=rewrite(call.output, other))
            for call in answered
            if call.case.id in ids and call.output and (other := borrowed[call.case.id].output)
        ]
    )


def _reaches(control: Control, call: TaskCall, borrowed: Partners) -> bool:
    """By the case's own run as the candidate, so that a shard decides as one process does."""
    hooks = [control.hooks[hook] for hook in control.hooks if hook in call.trace.passed]
    if any(hook.needs_partner for hook in hooks) and call.case.id not in borrowed:
        return False
    by_config = bool(control.config) and call.trace.read_config
    return by_config or any(hook.applies(call.case) for hook in hooks)


def _intervened(
    context: RunContext,
    control: Control,
    borrowed: Partners,
    firsts: Partners,
    cases: Sequence[Case],
) -> Steps[TaskCalls]:
    spec = ArmSpec(
        name=control.name,
        config={**context.settings.config, **control.config},
        hooks=control.hooks,
        partner_traces={case.id: borrowed[case.id].trace for case in cases if case.id in borrowed},
        own_traces={case.id: firsts[case.id].trace for case in cases},
    )
    made = yield from produce(context, spec, repeated(cases, context.settings.first_repeats))
    reached = [
        call
        for call in made.calls
        if call.error or call.trace.changed or (control.config and call.trace.read_config)
    ]
    return made._replace(calls=reached)


def _why_not_applied(control: Control, task: Task, used: Sequence[Hook]) -> str:
    if any(hook in WATCHED_HOOKS for hook in control.hooks):
        needs = " and ".join(filter(None, (hook.needs for hook in control.hooks.values())))
        return (
            f"It takes a case with {needs}, and there was none. Use another control, or if no call "
            "was seen, leave `watch` on and start an app in another process with evalgate_proxy."
        )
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
