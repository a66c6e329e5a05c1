"""Retries and paces the calls to one server, and decides when that server is down."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Literal, NoReturn

from pytest_evalgate.llm.options import ModelOptions
from pytest_evalgate.llm.reply import ModelError, Reply, outcome
from pytest_evalgate.llm.retry import back_off
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.threads import in_daemon_thread

Trouble = Literal["rate", "server", "connection", "timeout", "garbled"]

LONGEST_WAIT = 8.0
_TICK = 0.1
_TRIES: dict[Trouble, int] = {"server": 7, "connection": 7, "timeout": 2, "garbled": 2}
_TRIES_TO_REACH = 3  # a server that was never reached is not restarting
_RATE_PATIENCE = 120  # seconds; a limit by the minute has lifted by then
# One or two unanswered calls may be about their own input. This many are about the server.
_CALLS_TO_BLAME_SERVER = 3


class Transient(Exception):
    """A failure that another try may not meet."""

    def __init__(self, kind: Trouble, what: str, retry_after: float = 0.0) -> None:
        super().__init__(what)
        self.kind = kind
        self.retry_after = retry_after
        self.says_later = kind == "rate" or retry_after > 0


class OutageBreaker:
    def __init__(self, options: ModelOptions, check_clock: Callable[[], None]) -> None:
        self._options = options
        self._check_clock = check_clock
        self._stopped: Future[Any] = Future()  # its result is the message
        self._last_answer: float | None = None
        self._under_way = 0
        self._lost = 0  # calls that began and failed since the last answer
        self._next_slot = 0.0
        self._lock = threading.Lock()

    @property
    def ever_answered(self) -> bool:
        return self._last_answer is not None

    def call(self, attempt: Callable[[], Reply]) -> Reply:
        """Raises ModelError if this call is lost, and RunStopped if every call would be."""
        self._wait_for_slot()
        with self._lock:
            self._under_way += 1
        try:
            reply = self._keep_trying(attempt)
        finally:
            with self._lock:
                self._under_way -= 1
        with self._lock:
            self._last_answer, self._lost = time.monotonic(), 0
        return reply

    def stop(self, message: str) -> NoReturn:
        """End every call, now and later, with the first message given."""
        with self._lock:
            if not self._stopped.done():
                self._stopped.set_result(message)
        raise RunStopped(self._stopped.result()) from None

    def _keep_trying(self, attempt: Callable[[], Reply]) -> Reply:
        began = waiting_since = time.monotonic()
        failures: Counter[Trouble] = Counter()
        while True:
            try:
                return self._watch(in_daemon_thread(attempt), waiting_since)
            except Transient as failure:
                failures[failure.kind] += 1
                pause = back_off(failures[failure.kind] - 1, LONGEST_WAIT)
                pause = max(pause, failure.retry_after)
                self._check_worth_retrying(failure, failures[failure.kind], began, pause)
                self._sleep(pause)
                paused_until = time.monotonic()
                self._wait_for_slot()
                if failure.says_later:  # so it is not hung
                    waiting_since = paused_until
                waiting_since += time.monotonic() - paused_until

    def _watch(self, request: Future[Reply], waiting_since: float) -> Reply:
        """The SDK's timeout is for one read, so a server that trickles would never meet it."""
        options = self._options
        deadline = time.monotonic() + options.timeout
        while request not in wait([request, self._stopped], _TICK, FIRST_COMPLETED).done:
            self._check_running()
            many = self._under_way + self._lost >= _CALLS_TO_BLAME_SERVER
            if self._silence(waiting_since) > options.patience and (many or not self.ever_answered):
                self._down(f"no answer for {options.patience:g} seconds", "timeout")
            if time.monotonic() > deadline:
                raise Transient("timeout", f"no answer in {options.timeout:g} seconds")
        return outcome(request)

    def _check_worth_retrying(
        self, failure: Transient, tries: int, began: float, pause: float
    ) -> None:
        patience = max(self._options.patience, _RATE_PATIENCE)
        too_long = failure.says_later and max(pause, self._silence(began)) > patience
        if failure.kind == "rate":
            if too_long:
                asked = f", and asks for a wait of {pause:,.0f} seconds" * (pause > patience)
                self._down(f"{failure}{asked}", "rate")
            return
        unreached = failure.kind == "connection" and not self.ever_answered
        if tries < (_TRIES_TO_REACH if unreached else _TRIES[failure.kind]) and not too_long:
            return
        with self._lock:
            self._lost += self._last_answer is None or self._last_answer < began
        if self._lost >= _CALLS_TO_BLAME_SERVER or not self.ever_answered:
            self._down(str(failure), failure.kind)
        raise ModelError(f"{self._options.server} failed {tries} times: {failure}") from None

    def _down(self, what: str, kind: Trouble) -> NoReturn:
        state, fix = "is not answering", "Check that it is up, and that the base URL is right."
        if kind == "timeout":
            fix = 'Check that it is up. For a slow model, set judge={"timeout": 600}.'
        if kind == "rate":
            state = "keeps limiting the rate"
            fix = 'Run again later, or set judge={"requests_per_minute": ...}.'
        self.stop(f"The model server {self._options.server} {state}: {what.rstrip('.')}. {fix}")

    def _silence(self, since: float) -> float:
        return time.monotonic() - max(since, self._last_answer or since)

    def _wait_for_slot(self) -> None:
        per_minute = self._options.requests_per_minute
        with self._lock:
            now = time.monotonic()
            slot = max(now, self._next_slot)
            self._next_slot = slot + (60 / per_minute if per_minute else 0)
        self._sleep(slot - now)

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self._check_running()
        while (left := until - time.monotonic()) > 0:
            wait([self._stopped], min(_TICK, left))
            self._check_running()

    def _check_running(self) -> None:
        self._check_clock()
        if self._stopped.done():
            raise RunStopped(self._stopped.result())
