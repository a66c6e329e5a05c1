"""Runs one arm in stages, and looks between them whether it can stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pytest_evalgate.gate.errors import task_errors
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.runs import ArmRun
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.harness import Harness

Stages = Sequence[Sequence[Case]]


@dataclass(frozen=True, slots=True)
class Staged:
    run: ArmRun
    looks: int
    stopped: bool


def in_stages(
    stages: Stages,
    run_stage: Callable[[Sequence[Case]], Steps[ArmRun]],
    can_stop: Callable[[ArmRun], bool] | None,
    harness: Harness,
) -> Steps[Staged]:
    """A stage runs to its end before the look, so concurrency can't move the stopping point."""
    waiting, looks = list(stages), 0
    run = yield from run_stage(waiting.pop(0))
    while waiting and not harness.budget_spent:
        if len(task_errors(run)) > harness.allowed_errors:  # an outage: wait for it only once more
            waiting = [[case for stage in waiting for case in stage]]
        elif can_stop:
            looks += 1
            if can_stop(run):
                return Staged(run, looks, stopped=True)
        more = yield from run_stage(waiting.pop(0))
        tracebacks = {**more.tracebacks, **run.tracebacks}
        run = replace(more, cases=[*run.cases, *more.cases], tracebacks=tracebacks)
    return Staged(run, looks, stopped=False)


def in_order(run: ArmRun, ids: Sequence[str]) -> ArmRun:
    by_id = {case.id: case for case in run.cases}
    return replace(run, cases=[by_id[case] for case in ids if case in by_id])
