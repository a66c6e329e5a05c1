"""A batch of calls, and how each one went.

The steps of a gate are a generator that yields batches. One copy of them then serves `run` and
`arun`, and a sync task runs on the test's own thread with no event loop around it.
"""

import bdb
import concurrent.futures
import inspect
import os
import traceback
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pytest_evalgate import threads
from pytest_evalgate.llm import running
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.llm.retry import back_off, wait_asked_by
from pytest_evalgate.records.errors import RunStopped, WiringError
from pytest_evalgate.text.words import clip

# After this many calls in a row that the service failed, it is down: stop waiting for it.
FAILURES_TO_STOP_RETRYING = 3
FAILURES_TO_GIVE_UP = 10
LONGEST_WAIT = 60.0
FATAL: tuple[type[BaseException], ...] = (KeyboardInterrupt, GeneratorExit, bdb.BdbQuit, RunStopped)

_PACKAGE = str(Path(__file__).parents[1])
_PLUMBING = (
    str(Path(__file__).parent),
    str(Path(_PACKAGE, "watch")),
    threads.__file__,
    running.__file__,
    str(Path(concurrent.futures.__file__).parent),
)


class CallTimeoutError(Exception):
    """Our own timeout. Unlike a client's, it is not retried."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    label: str
    calls_before: int = 0  # from which the progress bar counts on
    calls: Sequence[Callable[[], Any]]
    is_async: bool = False
    concurrency: int = 1
    timeout: float | None = None
    retries: int = 0
    allowed_errors: int = 0  # an outage ends the batch early only once it is past these
    raises: bool = False  # the first error ends the gate, and goes on to pytest's debugger
    on_success: Callable[[Any], None] | None = None  # is shown each value as it arrives

    @property
    def on_own_thread(self) -> bool:
        return self.concurrency == 1 and self.timeout is None


class CallResult(NamedTuple):
    value: Any = None
    error: str | None = None
    miswired: bool = False  # the error was a WiringError


NOT_RUN = CallResult(error="NotRun: the calls before it kept failing")
SKIPPED_BY_BUDGET = CallResult()  # no value, and no error either


class BatchResult(NamedTuple):
    results: Sequence[CallResult]
    traceback: str | None = None  # of the first call, in the batch's order, that raised
    spent: BudgetSpent | None = None  # if the budget ended it


Returned = TypeVar("Returned")
Steps = Generator[Batch, BatchResult, Returned]


class Failure(NamedTuple):
    """An exception as data. Many can't be unpickled, and that breaks a whole process pool."""

    error: str
    traceback: str | None
    wait_asked: float | None  # None unless the network or a service failed
    timed_out: bool
    miswired: bool


class FailedElsewhereError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def failure_of(error: BaseException, *, traced: bool = True) -> Failure:
    if isinstance(error, FailedElsewhereError):
        return error.failure
    timed_out = isinstance(error, CallTimeoutError)
    frames = _users_frames(error) if traced and not timed_out else None
    return Failure(
        describe(error), frames, wait_asked_by(error), timed_out, isinstance(error, WiringError)
    )


class Progress:
    """A batch under way, which its workers share. It decides what a failure means."""

    def __init__(self, batch: Batch, fatal: tuple[type[BaseException], ...] = ()) -> None:
        self.batch = batch
        self.waiting = iter(range(len(batch.calls)))
        self.stopped_by: BaseException | None = None
        self._results = [NOT_RUN] * len(batch.calls)
        self._fatal = FATAL + fatal + (Exception,) * batch.raises
        self._traceback: str | None = None
        self._traceback_index = len(batch.calls)
        self._errors = 0
        self._down_for = 0

    @property
    def given_up(self) -> bool:
        down = self._down_for >= FAILURES_TO_GIVE_UP and self._errors > self.batch.allowed_errors
        return down or self.stopped_by is not None

    def succeeded(self, index: int, value: Any) -> None:
        self._results[index] = CallResult(value)
        self._down_for = 0
        if self.batch.on_success:
            self.batch.on_success(value)

    def failed(self, index: int, error: BaseException, retried: int) -> float | None:
        """The seconds to wait before another try, or None if there is to be none."""
        if isinstance(error, self._fatal):
            self.stopped_by = self.stopped_by or error
            return None
        first = index < self._traceback_index
        failure = failure_of(error, traced=first)
        patient = retried < self.batch.retries and self._down_for < FAILURES_TO_STOP_RETRYING
        if failure.wait_asked is not None and patient:
            return min(LONGEST_WAIT, max(failure.wait_asked, back_off(retried, LONGEST_WAIT)))
        self._errors += 1
        self._down_for += failure.wait_asked is not None or failure.timed_out
        self._results[index] = CallResult(None, failure.error, failure.miswired)
        if first and not failure.timed_out:
            self._traceback_index, self._traceback = index, failure.traceback
        return None

    def result(self) -> BatchResult:
        """Raises what stopped the batch, unless that was the budget."""
        if self.stopped_by is None:
            return BatchResult(self._results, self._traceback)
        if not isinstance(self.stopped_by, BudgetSpent):
            raise self.stopped_by
        results = [SKIPPED_BY_BUDGET if r is NOT_RUN else r for r in self._results]
        return BatchResult(results, self._traceback, self.stopped_by)


def describe(error: BaseException) -> str:
    kind = "Timeout" if isinstance(error, CallTimeoutError) else type(error).__name__
    kind = "TypeError" if isinstance(error, WiringError) else kind  # a name that users know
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
