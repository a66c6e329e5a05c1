"""A request to a model, and its answer."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from pytest_evalgate.records.cost import ModelCall, Role

Request = dict[str, Any]


class ModelError(Exception):
    """One call failed, and others may succeed."""


class RejectedError(ModelError):
    """The server would not take this request."""


class GenerationError(RejectedError):
    """The server threw away what its model wrote, so asking again may help."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """It is stored field by field, so a new field needs a default."""

    text: str | None = None
    reasoning_content: str | None = None  # DeepSeek wants it back after a tool call
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # as the API gives them
    finish_reason: str | None = None
    model: str | None = None  # as the API reported it
    input_tokens: int | None = None
    output_tokens: int | None = None  # with those spent on thinking
    token_details: dict[str, int] = field(default_factory=dict)  # as in `ModelCall`
    seconds: float = 0.0  # the first latency, also when cached
    cached: bool = False

    def as_call(self, role: Role, model: str | None) -> ModelCall:
        """`model` is as it was asked for, which is how `prices` names it."""
        sent, got = self.input_tokens, self.output_tokens
        return ModelCall(
            role=role,
            model=model,
            api="openai.chat",
            reply=self.text,
            tool_calls=[c.get("function", c) for c in self.tool_calls if isinstance(c, dict)],
            input_tokens=sent,
            output_tokens=got,
            total_tokens=None if sent is None or got is None else sent + got,
            token_details=dict(self.token_details),
            replayed=self.cached,
            seconds=self.seconds,
        )


def outcome(call: Future[Reply]) -> Reply:
    """As `call.result()`, whose frames in a traceback a report would take for the user's."""
    if error := call.exception():
        raise error
    return call.result()
