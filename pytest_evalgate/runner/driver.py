"""Runs a gate's steps to their end, from a sync test or an async one.

A batch is shared by workers, each of which takes the next call as soon as it is free.
"""

import asyncio
import contextvars
import inspect
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Protocol, TextIO

import anyio
from anyio.lowlevel import checkpoint

from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.records.codec import gc_paused
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.runner.batch import (
    Batch,
    BatchResult,
    CallTimeoutError,
    Progress,
    Returned,
    Steps,
)
from pytest_evalgate.threads import (
    DaemonThread,
    in_async_code,
    in_daemon_thread,
    result_of,
    running_loop,
)

_SECONDS_TO_WIND_DOWN = 1.0

Advance = Callable[[], None]


class Driver:
    """One for a whole session: pooled connections stay bound to the loop that opened them."""

    def __init__(
        self, terminal: TextIO | None = None, fatal: tuple[type[BaseException], ...] = ()
    ) -> None:
        self._terminal = terminal
        self._fatal = fatal
        self._runner: asyncio.Runner | None = None

    def run(self, steps: Steps[Returned]) -> Returned:
        with closing(steps):  # or an interrupted gate would keep its hooks on the clients
            step = _resumed(partial(next, steps))
            while isinstance(step, Batch):
                try:
                    with _progress_bar(self._terminal, step) as advance:
                        resume = partial(steps.send, self._work(step, advance))
                except RunStopped as stop:
                    resume = partial(steps.throw, stop)
                step = _resumed(resume)
        returned: Returned = step[0]
        return returned

    async def arun(self, steps: Steps[Returned]) -> Returned:
        with closing(steps):
            step = _resumed(partial(next, steps))
            while isinstance(step, Batch):
                try:
                    with _progress_bar(self._terminal, step) as advance:
                        progress = await _work_on_loop(step, self._fatal, advance)
                    resume = partial(steps.send, progress.result())
                except RunStopped as stop:
                    resume = partial(steps.throw, stop)
                step = _resumed(resume)
        returned: Returned = step[0]
        return returned

    def _work(self, batch: Batch, advance: Advance) -> BatchResult:
        if batch.on_own_thread and (not batch.is_async or in_async_code()):
            return _work_blocking(batch, self._fatal, advance, self._finish)
        work = partial(_work_on_loop, batch, self._fatal, advance)
        if not in_async_code():
            progress: Progress = self._finish(work())
        elif batch.is_async:
            raise _needs_arun()
        else:  # this thread's loop is someone else's, and ours only waits for threads
            progress = in_daemon_thread(partial(_on_a_new_loop, work)).result()
        return progress.result()

    def _finish(self, pending: Awaitable[Any]) -> Any:
        if in_async_code():
            getattr(pending, "close", lambda: None)()
            raise _needs_arun()

        async def wait() -> Any:
            return await pending

        # With a factory, the runner leaves the thread's current loop to other plugins.
        self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        return self._runner.run(wait(), context=contextvars.copy_context())

    def close(self) -> None:
        """Unlike `Runner.close`, this does not wait for ever on a call that hangs."""
        if self._runner is None:
            return
        loop, self._runner = self._runner.get_loop(), None
        for task in (left := asyncio.all_tasks(loop)):
            task.cancel()
        left.add(loop.create_task(loop.shutdown_asyncgens()))
        loop.run_until_complete(asyncio.wait(left, timeout=_SECONDS_TO_WIND_DOWN))
        loop.close()


def _resumed(resume: Callable[[], Batch]) -> Batch | tuple[Any]:
    """The next batch, or what the steps returned."""
    try:
        with gc_paused():
            return resume()
    except StopIteration as end:
        return (end.value,)


def _on_a_new_loop(work: Callable[[], Awaitable[Progress]]) -> Progress:
    if sniffio := sys.modules.get("sniffio"):  # the copied context says that a loop is running
        sniffio.current_async_library_cvar.set(None)
    return anyio.run(work)


def _needs_arun() -> RunStopped:
    return RunStopped(
        "an async task or metric can't be run by evalgate.run() in an async test. "
        "Write `await evalgate.arun(task)`."
    )


@contextmanager
def _progress_bar(terminal: TextIO | None, batch: Batch) -> Iterator[Advance]:
    """On a terminal only. It leaves nothing behind."""
    if terminal is None:
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(file=terminal),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(
        batch.label, completed=batch.calls_before, total=batch.calls_before + len(batch.calls)
    )
    with bar:
        yield lambda: bar.advance(task)


def _work_blocking(
    batch: Batch,
    fatal: tuple[type[BaseException], ...],
    advance: Advance,
    finish: Callable[[Awaitable[Any]], Any],
) -> BatchResult:
    """On this thread, with no event loop. `finish` awaits what a call returns to be awaited."""
    progress = Progress(batch, fatal)
    for _ in _work(progress, _BlockingCaller(finish), advance).__await__():
        raise AssertionError("a blocking worker never suspends")
    return progress.result()


async def _work_on_loop(
    batch: Batch, fatal: tuple[type[BaseException], ...], advance: Advance
) -> Progress:
    """The caller takes its result, since a Ctrl-C must not be raised inside the loop."""
    progress = Progress(batch, fatal)

    async def worker(stop_others: Callable[[], None]) -> None:
        with closing(_LoopCaller(batch)) as caller:
            await _work(progress, caller, advance)
        # Calls that a spent budget has already paid for may finish.
        if progress.stopped_by and not isinstance(progress.stopped_by, BudgetSpent):
            stop_others()

    if batch.concurrency == 1:  # in the test's own task, whose context its fixtures may rely on
        await worker(lambda: None)
        return progress
    async with anyio.create_task_group() as workers:
        for _ in range(min(batch.concurrency, len(batch.calls))):
            workers.start_soon(worker, workers.cancel_scope.cancel)
    return progress


class _Caller(Protocol):
    async def call(self, function: Callable[[], Any]) -> Any: ...
    async def sleep(self, seconds: float) -> None: ...
    def is_cancellation(self, error: BaseException) -> bool: ...


async def _work(progress: Progress, caller: _Caller, advance: Advance) -> None:
    calls = progress.batch.calls
    for index in progress.waiting:
        retried = 0
        while not progress.given_up:
            try:
                value = await caller.call(calls[index])
            except BaseException as error:  # pytest.fail, sys.exit and the like are no Exception
                if caller.is_cancellation(error):
                    raise
                wait = progress.failed(index, error, retried)
            else:
                progress.succeeded(index, value)
                break
            if wait is None:
                break
            await caller.sleep(wait)
            retried += 1
        if progress.given_up:
            return
        advance()


class _BlockingCaller:
    """Never suspends, so its worker needs no event loop."""

    def __init__(self, finish: Callable[[Awaitable[Any]], Any]) -> None:
        self._finish = finish

    async def call(self, function: Callable[[], Any]) -> Any:
        value = function()
        if isinstance(value, (tuple, float, int)) or not inspect.isawaitable(value):  # a slow check
            return value
        return self._finish(value)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def is_cancellation(self, error: BaseException) -> bool:
        return False


class _LoopCaller:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._thread: DaemonThread | None = None

    async def call(self, function: Callable[[], Any]) -> Any:
        timeout = self._batch.timeout
        if timeout is None:
            return await self._call(function)
        with anyio.move_on_after(timeout) as scope:
            value = await self._call(function)
            if anyio.current_time() <= scope.deadline:  # blocking code can't be interrupted
                return value
        self.close()
        raise CallTimeoutError(f"no result after {timeout:g} s")

    async def _call(self, function: Callable[[], Any]) -> Any:
        if self._batch.is_async or self._batch.on_own_thread:
            value = function()
        else:
            self._thread = self._thread or DaemonThread()
            value = await result_of(self._thread.submit(function))
        value = await value if inspect.isawaitable(value) else value
        if self._batch.on_own_thread:
            await checkpoint()  # lets Ctrl-C in between calls that never suspend
        return value

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    def is_cancellation(self, error: BaseException) -> bool:
        if isinstance(error, asyncio.CancelledError) and running_loop():
            # Otherwise the task awaited something that was cancelled, which is its own error.
            task = asyncio.current_task()
            return task is not None and task.cancelling() > 0
        return isinstance(error, anyio.get_cancelled_exc_class())

    def close(self) -> None:
        if self._thread:
            self._thread.retire()
        self._thread = None
