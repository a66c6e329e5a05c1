"""Tells a prompt that a server rejects from a set-up under which it rejects them all."""

import threading
from collections.abc import Callable

from pytest_evalgate.llm.reply import RejectedError, Reply
from pytest_evalgate.records.errors import RunStopped

PROMPTS_TO_BLAME_SET_UP = 20


class Rejections:
    """Stops a gate whose first prompts were all rejected.

    They are the first to be asked, since a rejection comes back sooner than an answer. Those with
    a stored reply are among them, since a second run sends only the prompts that failed before.
    """

    def __init__(self) -> None:
        self._rejected: dict[str, bool] = {}  # by prompt
        self._stop: str | None = None
        self._lock = threading.Lock()

    def asked(self, prompt: str) -> None:
        with self._lock:
            if len(self._rejected) < PROMPTS_TO_BLAME_SET_UP:
                self._rejected.setdefault(prompt, False)

    def send(self, prompt: str, obtain: Callable[[], Reply]) -> Reply:
        if self._stop is None:
            try:
                return obtain()
            except RejectedError as error:
                self._note(prompt, error)
                if self._stop is None:
                    raise
        raise RunStopped(self._stop)

    def _note(self, prompt: str, error: RejectedError) -> None:
        with self._lock:
            if prompt in self._rejected:
                self._rejected[prompt] = True
            if self._stop is None and sum(self._rejected.values()) == PROMPTS_TO_BLAME_SET_UP:
                self._stop = (
                    f"The model server rejected each of the first {PROMPTS_TO_BLAME_SET_UP} "
                    f"prompts: {error}. Check the model, its settings and its limits."
                )
