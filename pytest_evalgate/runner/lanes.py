"""Works through a batch. Each lane takes the next call as soon as it is free."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol

import anyio
from anyio.lowlevel import checkpoint

from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.runner.batch import Batch, BatchResult, CallTimeoutError
from pytest_evalgate.threads import DaemonThread, result_of, running_loop

Advance = Callable[[], None]


class Caller(Protocol):
    async def call(self, function: Callable[[], Any]) -> Any: ...
    async def sleep(self, seconds: float) -> None: ...
    def is_cancellation(self, error: BaseException) -> bool: ...


async def _lane(
    waiting: Iterator[int], tally: BatchResult, caller: Caller, advance: Advance
) -> None:
    for index in waiting:
        retried = 0
        while not tally.given_up:
            started = time.perf_counter()
            try:
                value = await caller.call(tally.batch.calls[index])
            except BaseException as error:  # pytest.fail, sys.exit and the like are no Exception
                if caller.is_cancellation(error):
                    raise
                wait = tally.failed(index, error, retried)
            else:
                tally.succeeded(index, value, time.perf_counter() - started)
                break
            if wait is None:
                break
            await caller.sleep(wait)
            retried += 1
        if tally.given_up:
            return
        advance()


class _BlockingCaller:
    """Never suspends, so its lane needs no event loop."""

    def __init__(self, finish: Callable[[Awaitable[Any]], Any]) -> None:
        self._finish = finish

    async def call(self, function: Callable[[], Any]) -> Any:
        value = function()
        return self._finish(value) if inspect.isawaitable(value) else value

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def is_cancellation(self, error: BaseException) -> bool:
        return False


def work_blocking(
    tally: BatchResult, finish: Callable[[Awaitable[Any]], Any], advance: Advance
) -> None:
    waiting = iter(range(len(tally.batch.calls)))
    for _ in _lane(waiting, tally, _BlockingCaller(finish), advance).__await__():
        raise AssertionError("a blocking lane never suspends")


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


async def work_on_loop(tally: BatchResult, advance: Advance) -> None:
    batch = tally.batch
    waiting = iter(range(len(batch.calls)))

    async def lane(stop_others: Callable[[], None]) -> None:
        caller = _LoopCaller(batch)
        try:
            await _lane(waiting, tally, caller, advance)
        finally:
            caller.close()
        # Calls that a spent budget has already paid for may finish.
        if tally.stopped_by and not isinstance(tally.stopped_by, BudgetSpent):
            stop_others()

    if batch.concurrency == 1:  # in the test's own task, whose context its fixtures may rely on
        await lane(lambda: None)
        return
    async with anyio.create_task_group() as lanes:
        for _ in range(min(batch.concurrency, len(batch.calls))):
            lanes.start_soon(lane, lanes.cancel_scope.cancel)
