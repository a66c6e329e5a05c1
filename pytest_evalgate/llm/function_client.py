"""A user's function in place of a model server."""

import inspect
import json
import os
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from pytest_evalgate.llm.reply import ModelError, Reply
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.text.sanitize import redactor


class FunctionClient:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._portal: BlockingPortal | None = None
        self._exits = ExitStack()
        self._lock = threading.Lock()

    def send(self, request: dict[str, Any]) -> Reply:
        schema = request["response_format"]["json_schema"]["schema"]
        started = time.monotonic()
        try:
            said = self._function(*deepcopy((request["messages"], schema)))
            if inspect.isawaitable(said):
                said = self._await(said)
        except RunStopped:
            raise
        except Exception as error:
            words = redactor(os.environ)(str(error))
            raise ModelError(f"the judge raised {type(error).__name__}: {words}") from error
        text = said if said is None or isinstance(said, str) else json.dumps(to_jsonable(said))
        return Reply(text=text, seconds=time.monotonic() - started)

    def close(self) -> None:
        self._exits.close()

    def _await(self, pending: Awaitable[Any]) -> Any:
        """On one loop for the whole gate, since a client's connections belong to a loop."""
        with self._lock:
            self._portal = self._portal or self._exits.enter_context(start_blocking_portal())
        return self._portal.call(lambda: pending)
