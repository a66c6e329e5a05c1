"""A batch of calls, and the record of how each one went.

The steps of a gate are a generator that yields batches. One copy of them then serves `run` and
`arun`, and a plain task runs on the test's own thread with no event loop around it.
"""

import bdb
import concurrent.futures
import inspect
import os
import traceback
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pytest_evalgate import threads
from pytest_evalgate.llm.retry import is_transport_error, wait_before_retry
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.text.words import clip

# After this many calls in a row that the service failed, it is down: stop waiting for it.
FAILURES_TO_STOP_RETRYING = 3
FAILURES_TO_GIVE_UP = 10

_PACKAGE = str(Path(__file__).parents[1])
_PLUMBING = (
    str(Path(__file__).parent),
    threads.__file__,
    str(Path(concurrent.futures.__file__).parent),
)


class CallTimeoutError(Exception):
    """Our own timeout. Unlike a client's, it is not retried."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    label: str
    calls: Sequence[Callable[[], Any]]
    is_async: bool = False
    concurrency: int = 1
    timeout: float | None = None
    retries: int = 0
    allowed_errors: int = 0  # an outage ends the batch early only once it is past these
    on_success: Callable[[int, "CallResult"], None] | None = None

    @property
    def on_own_thread(self) -> bool:
        return self.concurrency == 1 and self.timeout is None


@dataclass(frozen=True, slots=True)
class CallResult:
    value: Any = None
    seconds: float = 0.0
    error: str | None = None


NOT_RUN = CallResult(error="NotRun: the calls before it kept failing")


class BatchResult:
    """Collects a batch's attempts, and decides what a failure means."""

    def __init__(self, batch: Batch, fatal: tuple[type[BaseException], ...] = ()) -> None:
        self.batch = batch
        self.attempts = [NOT_RUN] * len(batch.calls)
        self.traceback: str | None = None  # of the first call, in the batch's order, that raised
        self.stopped_by: BaseException | None = None
        self._fatal: tuple[type[BaseException], ...] = (
            KeyboardInterrupt,
            GeneratorExit,
            bdb.BdbQuit,
            RunStopped,
            *fatal,
        )
        self._traceback_index = len(batch.calls)
        self._errors = 0
        self._down_for = 0

    @property
    def given_up(self) -> bool:
        down = self._down_for >= FAILURES_TO_GIVE_UP and self._errors > self.batch.allowed_errors
        return down or self.stopped_by is not None

    def succeeded(self, index: int, value: Any, seconds: float) -> None:
        self.attempts[index] = CallResult(value, seconds)
        self._down_for = 0
        if self.batch.on_success:
            self.batch.on_success(index, self.attempts[index])

    def failed(self, index: int, error: BaseException, retried: int) -> float | None:
        """The seconds to wait before another try, or None if there is to be none."""
        if isinstance(error, self._fatal):
            self.stopped_by = self.stopped_by or error
            return None
        transport = is_transport_error(error)
        patient = retried < self.batch.retries and self._down_for < FAILURES_TO_STOP_RETRYING
        if transport and patient:
            return wait_before_retry(error, retried)
        self._errors += 1
        self._down_for += transport or isinstance(error, CallTimeoutError)
        self.attempts[index] = CallResult(error=describe(error))
        if index < self._traceback_index and not isinstance(error, CallTimeoutError):
            self._traceback_index, self.traceback = index, _users_frames(error)
        return None


Returned = TypeVar("Returned")
Steps = Generator[Batch, BatchResult, Returned]


def describe(error: BaseException) -> str:
    kind = "Timeout" if isinstance(error, CallTimeoutError) else type(error).__name__
    return clip(f"{kind}: {error}".removesuffix(": "), 10_000)


def _users_frames(error: BaseException) -> str | None:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_PLUMBING)]
    if all(frame.filename.startswith(_PACKAGE) for frame in theirs):
        return None  # a built-in's message says it all
    lines = (
        line.replace(f'"{Path.cwd()}{os.sep}', '"', 1) for line in traceback.format_list(theirs)
    )
    return "".join([*lines, describe(error)])


def is_async(function: Any) -> bool:
    """A plain function that returns an awaitable is not seen here, and is awaited all the same."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )
