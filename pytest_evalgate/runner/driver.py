"""Runs a gate's steps to their end, from a sync test or an async one."""

import asyncio
import contextvars
import sys
from collections.abc import Awaitable
from typing import Any, TextIO

import anyio

from pytest_evalgate.records.codec import gc_paused
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.runner.batch import BatchResult, Returned, Steps
from pytest_evalgate.runner.lanes import Advance, work_blocking, work_on_loop
from pytest_evalgate.runner.progress import progress_bar
from pytest_evalgate.threads import DaemonThread, in_async_code

_SECONDS_TO_WIND_DOWN = 1.0


class Driver:
    """One for a whole session: pooled connections stay bound to the loop that opened them."""

    def __init__(
        self, terminal: TextIO | None = None, fatal: tuple[type[BaseException], ...] = ()
    ) -> None:
        self._terminal = terminal
        self._fatal = fatal
        self._runner: asyncio.Runner | None = None

    def run(self, steps: Steps[Returned]) -> Returned:
        tally = None
        while isinstance(step := self._next(steps, tally), BatchResult):
            tally = step
            with progress_bar(self._terminal, tally.batch) as advance:
                self._work(tally, advance)
        return step[0]

    async def arun(self, steps: Steps[Returned]) -> Returned:
        tally = None
        while isinstance(step := self._next(steps, tally), BatchResult):
            tally = step
            with progress_bar(self._terminal, tally.batch) as advance:
                await work_on_loop(tally, advance)
        return step[0]

    def _next(
        self, steps: Steps[Returned], done: BatchResult | None
    ) -> BatchResult | tuple[Returned]:
        if done and done.stopped_by and not isinstance(done.stopped_by, RunStopped):
            raise done.stopped_by
        try:
            with gc_paused():
                return BatchResult(next(steps) if done is None else steps.send(done), self._fatal)
        except StopIteration as end:
            return (end.value,)

    def _work(self, tally: BatchResult, advance: Advance) -> None:
        batch = tally.batch
        if batch.on_own_thread and (not batch.is_async or in_async_code()):
            work_blocking(tally, self._finish, advance)
        elif not in_async_code():
            self._finish(work_on_loop(tally, advance))
        elif batch.is_async:
            tally.stopped_by = _needs_arun()
        else:  # this thread's loop is someone else's, and ours only waits for threads
            thread = DaemonThread()
            finished = thread.submit(lambda: _on_a_new_loop(tally, advance))
            thread.retire()
            finished.result()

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


def _on_a_new_loop(tally: BatchResult, advance: Advance) -> None:
    if sniffio := sys.modules.get("sniffio"):  # the copied context says that a loop is running
        sniffio.current_async_library_cvar.set(None)
    anyio.run(work_on_loop, tally, advance)


def _needs_arun() -> RunStopped:
    return RunStopped(
        "an async task or metric can't be run by evalgate.run() in an async test. "
        "Write `await evalgate.arun(task)`."
    )
