"""Runs a control's arm, on the cases that it can reach."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_evalgate.records.case import Case
from pytest_evalgate.records.control import Control, Hook
from pytest_evalgate.records.metric import Reads
from pytest_evalgate.records.plain import digest
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.runs import ControlRun
from pytest_evalgate.runner.arm import ArmPlan
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.produce import Produced, Production, Task, produce
from pytest_evalgate.runner.score import Scoring, score

_ANY_QUALITY: frozenset[Reads] = frozenset({"answer", "contexts", "ranking", "tools"})
_ANSWERS: frozenset[Reads] = frozenset({"answer", "ranking", "tools"})


def run_control(
    control: Control, task: Task, candidate: Production, scoring: Scoring
) -> Steps[ControlRun]:
    settings = scoring.settings
    answered = [item for item in candidate.items if item.output]
    if rewrite := control.rewrite:
        lenders = _lenders(answered, settings.seed)
        swapped = [
            replace(item, output=rewrite(item.output, other))
            for item in answered
            if item.output and (other := lenders[item.case.id].output)
        ]
        run = yield from score(Production(swapped), scoring)
        return ControlRun(control=control.spec, run=run, moves=sorted(_ANSWERS))

    # The candidate shows which hooks the task uses, so a control that it can't reach costs nothing.
    used = [hook for hook in control.hooks if any(hook in item.trace.passed for item in answered)]
    by_config = bool(control.config) and any(item.trace.read_config for item in answered)
    cases = [
        item.case
        for item in candidate.items
        if item.repeat == 0 and (by_config or _reachable(item.case, control, used))
    ]
    borrows = any(intervention.borrows for intervention in control.hooks.values())
    lenders = _lenders(answered, settings.seed) if borrows else {}
    plan = ArmPlan(
        name=control.name,
        config={**settings.config, **control.config},
        hooks=control.hooks,
        lenders={case: lender.trace for case, lender in lenders.items()},
    )
    made = yield from produce(task, plan, cases, settings)
    reached = [
        item
        for item in made.items
        if item.error or item.trace.changed or (by_config and item.trace.read_config)
    ]
    if not reached:
        why = _why_not_applied(control, task, used)
        return ControlRun(control=control.spec, run=Run(metrics=(), cases=()), why_not_applied=why)
    moves = {kind for hook in used for kind in control.hooks[hook].moves}
    run = yield from score(Production(reached, made.traceback), scoring)
    return ControlRun(
        control=control.spec, run=run, moves=sorted(_ANY_QUALITY if by_config else moves)
    )


def _reachable(case: Case, control: Control, used: Sequence[Hook]) -> bool:
    return any(control.hooks[hook].applies(case) for hook in used)


def _lenders(items: Sequence[Produced], seed: int) -> dict[str, Produced]:
    """Each case's partner: the next one in a seeded ring."""
    one_each = {item.case.id: item for item in reversed(items)}
    ring = sorted(one_each, key=lambda case: digest([seed, case]))
    return {case: one_each[ring[index - 1]] for index, case in enumerate(ring)}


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
