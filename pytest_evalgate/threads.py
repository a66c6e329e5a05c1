"""A daemon thread for sync calls, so that a hung one can't keep the process alive."""

import asyncio
import contextlib
import contextvars
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import anyio

_Job = tuple[Callable[[], Any], Future[Any]]


class DaemonThread:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="evalgate", daemon=True).start()

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((partial(contextvars.copy_context().run, call), future))
        return future

    def retire(self) -> None:
        """The thread ends once its current call does."""
        self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            call, future = job
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


def in_daemon_thread(call: Callable[[], Any]) -> Future[Any]:
    thread = DaemonThread()
    future = thread.submit(call)
    thread.retire()
    return future


async def result_of(future: Future[Any]) -> Any:
    """Await another thread's future, under asyncio or trio."""
    done = anyio.Event()
    call_soon = _call_soon_from_any_thread()

    def wake(_: Future[Any]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop closed while the call hung
            call_soon(done.set)

    future.add_done_callback(wake)
    await done.wait()
    return future.result()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def in_async_code() -> bool:
    """Under asyncio or trio."""
    trio = sys.modules.get("trio")
    with contextlib.suppress(RuntimeError):
        return running_loop() is not None or bool(trio and trio.lowlevel.current_task())
    return False


def _call_soon_from_any_thread() -> Callable[[Callable[[], None]], Any]:
    if loop := running_loop():
        return loop.call_soon_threadsafe
    import trio

    return trio.lowlevel.current_trio_token().run_sync_soon
