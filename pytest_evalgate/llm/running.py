"""Says which call of a task or metric is running, to code that it reaches by any route."""

import contextlib
import logging
import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pytest_evalgate.records.cost import CANDIDATE, ModelCall

LONGEST_LOG = 4000  # characters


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


class Transcript(logging.Handler):
    """Keeps the end of what each call of the candidate prints and logs. All of it still shows."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
        self.said: dict[str, dict[int, str]] = {}  # by case and repeat
        self._tees: dict[str, _Tee] = {}

    def start(self) -> None:
        logging.getLogger().addHandler(self)
        for name in ("stdout", "stderr"):
            self._tees[name] = _Tee(getattr(sys, name), self.note)
            setattr(sys, name, self._tees[name])

    def stop(self) -> None:
        logging.getLogger().removeHandler(self)
        for name, tee in self._tees.items():
            if getattr(sys, name) is tee:
                setattr(sys, name, tee.stream)

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(TypeError, ValueError):  # pytest's own handler reports a bad call
            self.note(f"{self.format(record)}\n")

    def note(self, text: str) -> None:
        if (call := _RUNNING.get()) and call.arm == CANDIDATE and call.case is not None:
            own = self.said.setdefault(call.case, {})
            # Twice as much, so that a key which this cuts in two is not in what is kept.
            own[call.repeat] = (own.get(call.repeat, "") + text)[-2 * LONGEST_LOG :]


@dataclass(eq=False)
class _Tee:
    stream: Any
    note: Callable[[str], None]

    def write(self, text: str) -> Any:
        written = self.stream.write(text)
        self.note(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["stream"], name)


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
