"""Runs a gate's steps to their end, from a sync test or an async one."""

import asyncio
import contextvars
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TextIO

import anyio

from pytest_evalgate.records.codec import gc_paused
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.runner.batch import Batch, BatchResult, Progress, Returned, Steps
from pytest_evalgate.runner.workers import Advance, work_blocking, work_on_loop
from pytest_evalgate.threads import in_async_code, in_daemon_thread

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
        step = _resumed(partial(next, steps))
        while isinstance(step, Batch):
            try:
                with _progress_bar(self._terminal, step) as advance:
                    progress = await work_on_loop(step, self._fatal, advance)
                resume = partial(steps.send, progress.result())
            except RunStopped as stop:
                resume = partial(steps.throw, stop)
            step = _resumed(resume)
        returned: Returned = step[0]
        return returned

    def _work(self, batch: Batch, advance: Advance) -> BatchResult:
        if batch.on_own_thread and (not batch.is_async or in_async_code()):
            return work_blocking(batch, self._fatal, advance, self._finish)
        work = partial(work_on_loop, batch, self._fatal, advance)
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
    task = bar.add_task(batch.label, total=len(batch.calls))
    with bar:
        yield lambda: bar.advance(task)
