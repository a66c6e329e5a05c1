"""What can be done with a request to any model API. Each API fills in its own format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pytest_evalgate.llm.prices import provider_at
from pytest_evalgate.watch.apis.loose import encoded, obj, objs, parsed, string, tokens, without
from pytest_evalgate.watch.apis.shapes import Asked, Json, Said

# What odd JSON can raise in a reader.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

_STATE = frozenset(
    [
        "previous_response_id",
        "conversation",
        "container",
        "container_id",
        "file_id",
        "file_ids",
        "vector_store_ids",
        "cachedContent",
        "cached_content",
        "fileUri",
        "file_uri",
    ]
)
# These hold the app's own data, in which a `file_id` means something else.
_APP_DATA = frozenset(
    [
        "args",
        "arguments",
        "functionResponse",
        "function_response",
        "toolUse",
        "json",
        "metadata",
        "labels",
        "parameters",
        "input_schema",
        "schema",
    ]
)


@dataclass(frozen=True)
class ApiRequest:
    api: ClassVar[str]
    embeds: ClassVar[bool] = False
    INPUTS: ClassVar[str] = "input"  # the field with the texts to embed

    body: Json
    model: str | None
    streams: bool = False
    address: str = ""  # the URL without its query, where a key may be
    vendor: str | None = None  # the provider, where the API itself tells

    @property
    def provider(self) -> str | None:
        """As genai-prices names it. The first https address loads its table."""
        return self.vendor or provider_at(self.address)

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        return Asked((), {}, {})

    def read(self, headers: Mapping[str, str], body: bytes) -> Said:
        """Of a decoded 2xx reply, which may be unfinished."""
        try:
            said = self._read(headers, body)
        except MALFORMED:
            return Said()
        return said._replace(whole=False) if said.failed else said

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        raise NotImplementedError

    def state_ids(self) -> list[str]:
        """The ids by which the request names something that the provider keeps."""
        return list(dict.fromkeys(filter(string, [*_named_state(self.body), *self._item_ids()])))

    def _item_ids(self) -> list[Any]:
        return []

    def with_text(self, text: str) -> bytes | None:
        """The body, with `text` and a blank line before the last user message that has text."""
        change = None if self.embeds else self._with_text(f"{text}\n\n")
        return encoded(self.body | change) if change else None

    def _with_text(self, start: str) -> Json | None:
        """The fields that change."""
        return in_last_user_message(self.body, "messages", start)

    def inputs(self) -> list[Any]:
        given: Any = self.body.get(self.INPUTS)
        return list(given) if _is_batch(given) else [] if given is None else [given]

    def without_inputs(self) -> Json:
        """All else that shapes a vector."""
        return without(self.body, self.INPUTS, "user", "keep_alive") | {"model": self.model}

    def only(self, indices: Sequence[int]) -> bytes:
        given: Any = self.body.get(self.INPUTS)
        kept = [given[i] for i in indices] if _is_batch(given) else given
        return encoded(self.body | {self.INPUTS: kept})

    def vectors(self, body: bytes) -> list[Any] | None:
        """One for each input that the reply answers, in the inputs' order."""
        return self._checked_vectors(obj(parsed(body)))

    def _checked_vectors(self, reply: Json) -> list[Any] | None:
        try:
            found = self._vectors(reply)
        except MALFORMED:
            return None
        return found if found and all(map(_is_vector, found)) else None

    def _vectors(self, reply: Json) -> list[Any]:
        """May raise, if the reply has another shape."""
        return []

    def reply_of(self, vectors: Sequence[Any], input_tokens: int | None) -> bytes:
        return encoded(without(self._reply_of(list(vectors), input_tokens)))

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        raise NotImplementedError


class EmbeddingRequest(ApiRequest):
    embeds = True

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        reply = obj(parsed(body))
        return Said(
            whole=self._checked_vectors(reply) is not None,
            model=string(reply.get("model")),
            tokens=tokens(self._input_tokens(reply), 0),
            cost=stated_cost(reply.get("usage")),
            failed=bool(reply.get("error")),
        )

    def _input_tokens(self, reply: Json) -> Any:
        return None


def stated_cost(usage: Any) -> float | None:
    """OpenRouter's, in US dollars."""
    cost: Any = obj(usage).get("cost")
    return float(cost) if type(cost) in (int, float) and 0 <= cost < 1e9 else None


def has_messages(body: Json) -> bool:
    messages = body.get("messages")
    return isinstance(messages, list) and any("role" in message for message in objs(messages))


def in_last_user_message(body: Json, field: str, start: str, key: str = "content") -> Json | None:
    messages = body.get(field)
    messages = list(messages) if isinstance(messages, list) else [messages]
    for at in reversed(range(len(messages))):
        message = obj(messages[at])
        # Gemini's role may be left out. So is that of a Responses item, but that has a type.
        is_user = (message.get("role") or message.get("type") or "user") == "user"
        if is_user and (content := _in_first_text(message.get(key), start)):
            messages[at] = message | {key: content}
            return {field: messages}
    return None


def in_prompt(body: Json, field: str, start: str) -> Json | None:
    return {field: start + prompt} if (prompt := string(body.get(field))) else None


def _in_first_text(content: Any, start: str) -> Any:
    if string(content):
        return start + content
    parts = content if isinstance(content, list) else [content]
    for at, part in enumerate(parts):
        if string(obj(part).get("text")):
            return [*parts[:at], part | {"text": start + part["text"]}, *parts[at + 1 :]]
    return None


def _is_batch(given: Any) -> bool:
    """A list of numbers is one text, as tokens."""
    return isinstance(given, list) and not (given and isinstance(given[0], int))


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | str | dict) and bool(value)


def _named_state(value: Any) -> Iterator[Any]:
    for item in objs(value):
        if item.get("type") == "tool_use":
            continue
        for name, inner in item.items():
            if name in _STATE:
                yield from inner if isinstance(inner, list) else [obj(inner).get("id", inner)]
            if name not in _APP_DATA and isinstance(inner, dict | list):
                yield from _named_state(inner)
