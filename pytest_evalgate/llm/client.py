"""Model calls that are cached, metered, and paid for once."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Protocol
from urllib.parse import urlsplit

from pytest_evalgate.llm.cache import Cache
from pytest_evalgate.llm.meter import BudgetSpent, Meter
from pytest_evalgate.llm.options import ModelOptions
from pytest_evalgate.llm.rejections import Rejections
from pytest_evalgate.llm.reply import GenerationError, ModelError, Reply, Request, outcome
from pytest_evalgate.llm.running import OWN_REQUEST, running_call
from pytest_evalgate.llm.warnings import ModelWarnings
from pytest_evalgate.records.codec import digest, to_jsonable
from pytest_evalgate.records.cost import Role
from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.text.sanitize import redactor

Accept = Callable[[Reply], object]  # raises ValueError at a reply that can't be used


class Sender(Protocol):
    def send(self, request: Request) -> Reply: ...
    def close(self) -> None: ...


class RecordedReplies(Protocol):
    """One client's, in a gate under `replay`, for the running case."""

    def recall(self, request: Request, repeat: int) -> Reply | None: ...
    def keep(self, request: Request, repeat: int, reply: Reply) -> None: ...
    def instead_of(self, stop: RunStopped, request: Request, repeat: int) -> Reply:
        """For a model that can't be asked. Raises if no reply may stand in."""


class Client:
    def __init__(
        self,
        role: Role,
        options: ModelOptions,
        cache: Cache,
        meter: Meter,
        warnings: ModelWarnings,
        recorded: RecordedReplies | None = None,
    ) -> None:
        self.options = options
        self._role = role
        self._cache = cache
        self._meter = meter
        self._warnings = warnings
        self._redact = redactor(os.environ, {"api_key": options.api_key})
        # A function's code can change unseen, so its replies outlive the run only under a name.
        self._stores = not options.function or bool(options.model)
        self._recorded = recorded if self._stores else None
        self._calls: dict[str, Future[Reply]] = {}
        self._counted: set[tuple[str, str]] = set()  # (arm, key)
        self._rejections = Rejections()
        self._sender: Sender | None = None
        self._lock = threading.Lock()

    def chat(
        self,
        messages: str | Sequence[Mapping[str, Any]],
        repeat: int,
        model: str | None,
        parameters: Mapping[str, Any],
    ) -> Reply:
        """Whatever the model says is returned, a cut-off or a refusal too."""
        model = model or self.options.model
        if not model:
            raise RunStopped('The task asked a model without naming one. Add model="...".')
        if parameters.get("stream"):
            raise InputError("A streamed reply can't be cached or metered. Leave out stream.")
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        sent = {name: value for name, value in parameters.items() if value is not None}
        request = to_jsonable(
            {**sent.pop("extra_body", {}), **sent, "model": model, "messages": messages}
        )
        return self._once(request, repeat, lambda reply: None, lambda: self._pay(request))

    def checked(self, request: Request, again: Request, repeat: int, accept: Accept) -> Reply:
        """An accepted reply to `request`, or else to `again`. Otherwise raises ModelError."""

        def obtain() -> Reply:
            with suppress(GenerationError):
                if not _problem(reply := self._pay(request), accept):
                    return reply
            if not _problem(reply := self._pay(again), accept):
                return reply
            # The message clips the reply, and half a key could no longer be found.
            hidden = Reply(**self._redact(asdict(reply)))
            problem = _problem(hidden, accept) or "its reply held an API key"
            raise ModelError(self._redact(f"the judge was asked twice, and {problem}"))

        return self._once(request, repeat, accept, obtain)

    def close(self) -> None:
        if self._sender:
            self._sender.close()

    def _once(
        self, request: Request, repeat: int, accept: Accept, obtain: Callable[[], Reply]
    ) -> Reply:
        """The first to make a request settles it, for all who make the same one in this gate."""
        key, arm = self._key(request, repeat), running_call().arm
        with self._lock:
            first = key not in self._calls
            call = self._calls.setdefault(key, Future())
            # Metrics share one judgment, and it counts once. Each call by a task is its own.
            counts = self._role == "task" or (arm, key) not in self._counted
            self._counted.add((arm, key))
        if first:
            self._settle(call, key, partial(self._find, key, request, repeat, accept, obtain))
        reply = outcome(call) if first else replace(outcome(call), cached=True)
        if self._recorded and self._is_storable(reply):
            self._recorded.keep(request, repeat, reply)
        if reply.cached and counts:
            self._count(request, reply)
        if request["model"] and first:
            self._warnings.observe(request["model"], request["messages"], reply)
        return reply

    def _find(
        self, key: str, request: Request, repeat: int, accept: Accept, obtain: Callable[[], Reply]
    ) -> Reply:
        recorded, prompt = self._recorded, digest(request["messages"])
        self._rejections.asked(prompt)
        reply = recorded.recall(request, repeat) if recorded else None
        if reply and not _problem(reply, accept):
            return reply
        try:
            return self._stored(key, accept) or self._rejections.send(prompt, obtain)
        except RunStopped as stop:
            if recorded is None or isinstance(stop, BudgetSpent):
                raise
            return recorded.instead_of(stop, request, repeat)

    def _settle(self, call: Future[Reply], key: str, find: Callable[[], Reply]) -> None:
        keep = False
        try:
            reply = find()
            keep = bool(reply.text or reply.tool_calls or reply.refusal)
            if not reply.cached and self._is_storable(reply):
                self._cache.put_many(self._role, {key: json.dumps(asdict(reply)).encode()})
            call.set_result(reply)
        except BaseException as error:
            # A failed judgment is not paid for again. A task decides for itself whether to retry.
            keep = self._role == "judge" and isinstance(error, ModelError)
            call.set_exception(error)
        if not keep:
            with self._lock:
                del self._calls[key]

    def _key(self, request: Request, repeat: int) -> str:
        options = self.options
        server = [options.server, urlsplit(options.base_url).path, options.api_version]
        return digest([options.function or server, request, repeat], 64)

    def _stored(self, key: str, accept: Accept) -> Reply | None:
        found = self._cache.get_many(self._role, [key]) if self._stores else {}
        try:
            reply = Reply(**json.loads(found[key]) | {"cached": True})
            accept(reply)
        except (KeyError, TypeError, ValueError):
            return None
        return reply

    def _is_storable(self, reply: Reply) -> bool:
        """No API key reaches the disk."""
        says_something = bool(reply.text or reply.tool_calls or reply.refusal)
        return says_something and self._stores and self._redact(asdict(reply)) == asdict(reply)

    def _pay(self, request: Request) -> Reply:
        self._meter.reserve(request["model"])
        token = OWN_REQUEST.set(True)
        try:
            reply = self._connected().send(request)
        finally:
            OWN_REQUEST.reset(token)
        self._count(request, reply)
        return reply

    def _count(self, request: Request, reply: Reply) -> None:
        self._meter.add(replace(reply.as_call(self._role, request["model"]), request=request))

    def _connected(self) -> Sender:
        """A run that is served from the cache never imports the SDK."""
        with self._lock:
            if self._sender is None and self.options.function:
                from pytest_evalgate.llm.function_client import FunctionClient

                self._sender = FunctionClient(self.options.function)
            elif self._sender is None:
                from pytest_evalgate.llm.endpoint import Endpoint

                self._sender = Endpoint(self._role, self.options, self._meter, self._warnings)
            return self._sender


def _problem(reply: Reply, accept: Accept) -> str | None:
    try:
        accept(reply)
    except ValueError as error:
        return str(error) or "its reply was rejected"
    return None
