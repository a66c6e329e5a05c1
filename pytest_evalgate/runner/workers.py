"""Works through a batch. Each worker takes the next call as soon as it is free."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any, Protocol

import anyio
from anyio.lowlevel import checkpoint

from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.runner.batch import Batch, BatchResult, CallTimeoutError, Progress
from pytest_evalgate.threads import DaemonThread, result_of, running_loop

Advance = Callable[[], None]


def work_blocking(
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


async def work_on_loop(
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


class Caller(Protocol):
    async def call(self, function: Callable[[], Any]) -> Any: ...
    async def sleep(self, seconds: float) -> None: ...
    def is_cancellation(self, error: BaseException) -> bool: ...


async def _work(progress: Progress, caller: Caller, advance: Advance) -> None:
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
        return self._finish(value) if inspect.isawaitable(value) else value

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
