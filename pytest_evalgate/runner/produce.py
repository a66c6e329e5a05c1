"""Cases in, outputs out: calls the task for one arm."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.arm import Arm, ArmPlan, Trace
from pytest_evalgate.runner.batch import Attempt, Batch, Steps, is_async


class Task:
    """The user's function, which takes `case` or `case, arm`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            kind = type(function).__name__
            raise InputError(
                f"run() takes the task itself, as in evalgate.run(answer), not a {kind}."
            )
        self.function = function
        self.is_async = is_async(function)
        signature = inspect.signature(function)
        named = signature.parameters.get("arm")
        self._arm_by_name = named is not None and named.kind is not named.POSITIONAL_ONLY
        self.takes_arm = named is not None or not _binds(signature, 1) or _is_open(signature)
        if not _binds(signature, 1 + self.takes_arm) and not self._arm_by_name:
            raise InputError(f"The task must take (case) or (case, arm), not {signature}.")

    def __call__(self, plan: ArmPlan, case: Case, repeat: int, trace: Trace) -> Any:
        if isinstance(case.input, list | dict):  # a chat loop appends to its messages
            case = replace(case, input=_copied(case.input))
        if not self.takes_arm:
            return self.function(case)
        arm = Arm(plan, case, repeat, trace)
        return self.function(case, arm=arm) if self._arm_by_name else self.function(case, arm)


def _binds(signature: inspect.Signature, arguments: int) -> bool:
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def _is_open(signature: inspect.Signature) -> bool:
    return any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())


def _copied(value: Any) -> Any:
    if type(value) is list:
        return [_copied(item) for item in value]
    return {key: _copied(item) for key, item in value.items()} if type(value) is dict else value


@dataclass(frozen=True, slots=True, kw_only=True)
class Produced:
    """One call of the task: its output, or why there is none."""

    case: Case
    repeat: int = 0
    output: Output | None = None
    error: str | None = None
    trace: Trace = field(default_factory=Trace)


@dataclass(frozen=True, slots=True)
class Production:
    items: Sequence[Produced]
    traceback: str | None = None


def produce(
    task: Task, plan: ArmPlan, cases: Sequence[Case], settings: Settings
) -> Steps[Production]:
    turns = [(case, repeat, Trace()) for case in cases for repeat in range(settings.repeats)]
    tally = yield Batch(
        label=plan.name,
        calls=[partial(task, plan, *turn) for turn in turns],
        is_async=task.is_async,
        concurrency=settings.concurrency,
        timeout=settings.timeout,
        retries=settings.retries,
        allowed_errors=settings.allowed_errors(len(turns)),
    )
    if tally.stopped_by:
        raise tally.stopped_by
    items = []
    for (case, repeat, trace), attempt in zip(turns, tally.attempts, strict=True):
        output, error = _as_output(attempt)
        items.append(Produced(case=case, repeat=repeat, output=output, error=error, trace=trace))
    return Production(items, tally.traceback)


def _as_output(attempt: Attempt) -> tuple[Output | None, str | None]:
    value = attempt.value
    if attempt.error is not None:
        return None, attempt.error
    if isinstance(value, str):
        return Output(without_reasoning(value), latency=attempt.seconds), None
    if not isinstance(value, Output):
        kind = "None" if value is None else f"a {type(value).__name__}"
        return None, (
            f"TypeError: the task returned {kind}. Return a str, such as json.dumps(value), "
            "or an Output"
        )
    text = "" if value.text is None and value.refusal else value.text
    latency = attempt.seconds if value.latency is None else value.latency
    return replace(value, text=text and without_reasoning(text), latency=latency), None


def without_reasoning(text: str) -> str:
    """Cut at the closing tag: a chat template may have written the opening one."""
    if "</think>" in text:
        return text.rpartition("</think>")[2].lstrip()
    return "" if text.lstrip().startswith("<think>") else text
