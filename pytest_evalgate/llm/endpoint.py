"""Chat completions from an OpenAI-compatible server, through the openai SDK."""

import json
import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import openai

from pytest_evalgate.llm.completion import read_completion
from pytest_evalgate.llm.http_errors import HttpError
from pytest_evalgate.llm.meter import Meter
from pytest_evalgate.llm.options import PARAMETERS, ModelOptions
from pytest_evalgate.llm.outage import OutageBreaker, Transient
from pytest_evalgate.llm.reply import GenerationError, RejectedError, Reply, Request
from pytest_evalgate.llm.warnings import ModelWarnings
from pytest_evalgate.records.cost import Role
from pytest_evalgate.text.sanitize import HIDDEN, redactor
from pytest_evalgate.text.words import clip

_SECONDS_TO_CONNECT = 10


class Endpoint:
    def __init__(
        self, role: Role, options: ModelOptions, meter: Meter, warnings: ModelWarnings
    ) -> None:
        self._role = role
        self._options = options
        self._warnings = warnings
        self._breaker = OutageBreaker(options, meter.check_seconds)
        self._rejected: set[str] = set()  # what we send unasked, and this server won't take
        self._sdk = _connect(options)

    def send(self, request: Request) -> Reply:
        return self._breaker.call(lambda: self._attempt(request))

    def close(self) -> None:
        self._sdk.close()

    def _attempt(self, request: Request) -> Reply:
        body = self._adapted(request)
        extra = {name: value for name, value in body.items() if name not in ("model", "messages")}
        started = time.monotonic()
        try:
            response = self._sdk.chat.completions.with_raw_response.create(
                model=body["model"], messages=body["messages"], extra_body=extra
            ).http_response
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            if type(cause).__name__ == "ReadTimeout":
                raise Transient(
                    "timeout", f"no answer in {self._options.timeout:g} seconds"
                ) from None
            raise Transient("connection", self._shown(str(cause) or str(error))) from None
        seconds, completion = time.monotonic() - started, None
        with suppress(ValueError, RecursionError):
            completion = json.loads(response.text)
        fault = (
            HttpError.inside_success(response.headers, completion)
            if response.is_success
            else HttpError.read(response.status_code, response.headers, response.text)
        )
        if fault:
            if self._learn(fault, body):
                return self._attempt(request)
            self._fail(fault, body)
        try:
            reply = read_completion(completion, seconds)
        except (LookupError, TypeError, AttributeError):
            shown = self._shown(response.text) or "it is empty"
            raise Transient("garbled", f"its reply is not a chat completion ({shown})") from None
        # A judge is never sent its reasoning again, and it would swell the replies file.
        return replace(reply, reasoning_content=None) if self._role == "judge" else reply

    def _adapted(self, request: Request) -> Request:
        body = {name: value for name, value in request.items() if name not in self._rejected}
        if "json_object" in self._rejected:
            body.pop("response_format", None)
        elif "json_schema" in self._rejected:
            body["response_format"] = {"type": "json_object"}
        return body

    def _learn(self, fault: HttpError, body: Request) -> bool:
        """Give up what the user never asked for. The schema is in the prompt, and is checked."""
        if self._role != "judge" or fault.about_input or fault.about_generation:
            return False
        if fault.about_format and "response_format" in body:
            self._rejected.add(body["response_format"]["type"])
            return True
        ours = "temperature" in body and not self._options.chose_temperature
        if ours and not fault.passing and fault.culprit(["temperature"]):
            self._rejected.add("temperature")
            self._warnings.warn(
                f"{body['model']} does not take temperature 0",
                "It was left out, so an output that is judged again may score differently. "
                'judge={"temperature": False} leaves it out from the start.',
                "note",
            )
            return True
        return False

    def _fail(self, fault: HttpError, body: Request) -> NoReturn:
        words = self._shown(fault.message)
        what = f"HTTP {fault.status}{f' ({words})' * bool(words)}"
        said = f"{self._options.server} answered {what}"
        if fault.about_generation:
            raise GenerationError(said)
        if fault.about_input:
            raise RejectedError(said)
        if fault.passing:
            raise Transient("rate" if fault.limits_rate else "server", what, fault.wait)
        if fix := fault.set_up_fix(self._options, body["model"]):
            self._breaker.stop(f"The model server {said}. {fix}")
        # A judge's parameters never change, so one answer clears them all.
        cleared = self._role == "judge" and self._breaker.ever_answered
        if not cleared and (name := fault.culprit(body.keys() - {"model", "messages"})):
            self._breaker.stop(f"The model server {said}. {self._how_to_leave_out(name)}")
        raise RejectedError(said)

    def _how_to_leave_out(self, name: str) -> str:
        if self._role == "task":
            return f"Change {name} in the task's call, or leave it out."
        if name in PARAMETERS:
            return f'Change {name}, or leave it out with judge={{"{name}": False}}.'
        return f"Change {name} in the judge's extra_body, or leave it out."

    def _shown(self, text: str) -> str:
        """A server may quote the key that it was sent."""
        if key := self._options.api_key:
            text = re.sub(rf"(?<![\w-]){re.escape(key)}(?![\w-])", HIDDEN, text)
        return clip(" ".join(redactor(os.environ)(text).split()), 400)


def _connect(options: ModelOptions) -> openai.OpenAI:
    common: dict[str, Any] = {
        "api_key": options.api_key or "none",  # the SDK wants one even where the server does not
        "max_retries": 0,
        "timeout": openai.Timeout(options.timeout, connect=_SECONDS_TO_CONNECT),
    }
    if options.api_version:
        return openai.AzureOpenAI(
            azure_endpoint=options.base_url, api_version=options.api_version, **common
        )
    return openai.OpenAI(base_url=options.base_url, **common)
