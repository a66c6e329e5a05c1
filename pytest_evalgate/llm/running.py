"""Says which call of a task or metric is running, to code that it reaches by any route."""

import contextlib
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pytest_evalgate.records.cost import CANDIDATE, ModelCall


@dataclass(slots=True)
class RunningCall:
    arm: str
    case: str | None = None
    repeat: int = 0
    model_calls: list[ModelCall] = field(default_factory=list)  # the meter adds each


_RUNNING: ContextVar[RunningCall | None] = ContextVar("evalgate_running_call", default=None)
# While the gate's own client sends. It counts and replays its calls itself, so none is watched.
OWN_REQUEST = ContextVar("evalgate_own_request", default=False)
_Value = TypeVar("_Value")


def running_call() -> RunningCall:
    """Outside a gate, as when a metric is called directly, it is one that nothing else sees."""
    return _RUNNING.get() or RunningCall(CANDIDATE)


def as_part_of(call: RunningCall, function: Callable[..., _Value], *arguments: Any) -> _Value:
    token = _RUNNING.set(call)
    try:
        return function(*arguments)
    finally:
        _RUNNING.reset(token)


async def await_as_part_of(call: RunningCall, pending: Awaitable[_Value]) -> _Value:
    """An async function's body runs only once it is awaited."""
    token = _RUNNING.set(call)
    try:
        return await pending
    finally:
        with contextlib.suppress(ValueError):  # a call that hung is closed from another context
            _RUNNING.reset(token)
