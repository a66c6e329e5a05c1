"""OpenAI's chat, completions and embeddings APIs, also on Azure and compatible servers."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_evalgate.watch.apis.loose import (
    count,
    joined,
    obj,
    objs,
    parsed,
    string,
    text_of,
    tokens,
    tool_call,
    without,
)
from pytest_evalgate.watch.apis.request import (
    ApiRequest,
    EmbeddingRequest,
    has_messages,
    in_prompt,
    stated_cost,
)
from pytest_evalgate.watch.apis.responses import NOT_SAMPLING, Responses, role_of, tools_by_name
from pytest_evalgate.watch.apis.shapes import Asked, Json, Said, Turn
from pytest_evalgate.watch.apis.streams import Events, is_plain, server_sent

PATHS = ("/completions", "/responses", "/embeddings")
_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)/")


def recognise(path: str, body: Json) -> ApiRequest | None:
    deployment = _DEPLOYMENT.search(path)
    model = deployment[1] if deployment else string(body.get("model"))
    # A server with one model needs no name, but then the path must be more than a common word.
    likely = model or path.rpartition("/")[0].endswith("/v1")
    kind: type[ApiRequest]
    if path.endswith("/chat/completions") and has_messages(body):
        kind = Chat
    elif path.endswith("/completions") and likely and isinstance(body.get("prompt"), str | list):
        kind = Completions
    elif path.endswith("/responses") and _asks_for_response(model, body):
        kind = Responses
    elif path.endswith("/embeddings") and likely and isinstance(body.get("input"), str | list):
        kind = Embeddings
    else:
        return None
    return kind(body, model, body.get("stream") is True, vendor="azure" if deployment else None)


def _asks_for_response(model: str | None, body: Json) -> bool:
    continues = body.keys() & {"input", "previous_response_id", "conversation"}
    return bool(model and continues) or "id" in obj(body.get("prompt"))  # a stored one has a model


class Chat(ApiRequest):
    api = "openai.chat"

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        turns = [
            Turn(role_of(message), text_of(message.get("content")), calls_in([message]))
            for message in objs(body.get("messages"))
        ]
        tools = tools_by_name([*objs(body.get("tools")), *objs(body.get("functions"))])
        return Asked(turns, tools, without(body, "messages", "functions", *NOT_SAMPLING))

    def _item_ids(self) -> list[Any]:
        return [obj(message.get("audio")).get("id") for message in objs(self.body.get("messages"))]

    def _choices(self) -> int:
        prompts = self.body.get("prompt")
        several = isinstance(prompts, list) and sum(not isinstance(p, int) for p in prompts)
        return (count(self.body.get("n")) or 1) * (several or 1)

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        plain = is_plain(body)
        events, sound, done = Events(objs(parsed(body)), True, True) if plain else server_sent(body)
        first: list[Json] = []  # the pieces of the first choice
        reasons: dict[Any, Any] = {}
        usage: Json = {}
        for event in events:
            for choice in event.get("choices") or ():
                if not (index := choice.get("index") or 0):
                    first.append(choice.get("delta") or choice.get("message") or choice)
                if reason := choice.get("finish_reason"):
                    reasons[index] = reason
            # Usage that comes before the end is a running count.
            if (found := event.get("usage") or event.get("x_groq")) and (reasons or done):
                usage = obj(found.get("usage", found))
        due = obj(self.body.get("stream_options")).get("include_usage") and not usage
        finished = len(reasons) >= self._choices() and not due
        return Said(
            whole=sound and bool(first) and (done or finished),
            text=_text(first),
            tool_calls=calls_in(first),
            model=next(filter(None, (string(e.get("model")) for e in reversed(events))), None),
            tokens=_tokens(usage),
            cost=stated_cost(usage),
            failed="error" in reasons.values() or any(e.get("error") for e in events),
        )


class Completions(Chat):
    api = "openai.completions"

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        prompt = body.get("prompt")
        texts = filter(None, map(string, prompt if isinstance(prompt, list) else [prompt]))
        return Asked([Turn("user", t) for t in texts], {}, without(body, "prompt", *NOT_SAMPLING))

    def _with_text(self, start: str) -> Json | None:
        prompt = self.body["prompt"]
        if isinstance(prompt, list) and prompt and all(map(string, prompt)):
            return {"prompt": [start + text for text in prompt]}  # each is a request of its own
        return in_prompt(self.body, "prompt", start)


class Embeddings(EmbeddingRequest):
    api = "openai.embeddings"

    def _input_tokens(self, reply: Json) -> Any:
        usage = obj(reply.get("usage"))
        return usage.get("prompt_tokens") or usage.get("total_tokens")

    def _vectors(self, reply: Json) -> list[Any]:
        rows = sorted(reply["data"], key=lambda row: row.get("index") or 0)
        return [row["embedding"] for row in rows]

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        rows = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)]
        usage = {"prompt_tokens": input_tokens, "total_tokens": input_tokens}
        known = {} if input_tokens is None else {"usage": usage}
        return {"object": "list", "data": rows, "model": self.model or "", **known}


def calls_in(pieces: list[Json]) -> list[Json]:
    """The tool calls of one message, whole or in the pieces of a stream."""
    calls: list[tuple[Any, Any, list[Any]]] = []  # id, name, pieces of the arguments
    latest: dict[int | None, tuple[Any, Any, list[Any]]] = {}
    for piece in pieces:
        if not (given := piece.get("tool_calls") or piece.get("function_call")):
            continue
        here = set()
        for call in objs(given):
            function = obj(call.get("function") or call.get("custom")) or call
            index, name = count(call.get("index")), function.get("name")
            # Some servers give every call the same index, or none.
            known = latest.get(index)
            if not known or (name and (index in here or call.get("id") not in (None, known[0]))):
                calls.append(known := (call.get("id"), name, []))
                latest[index] = known
            here.add(index)
            known[2].append(function.get("arguments", function.get("input")))
    return [tool_call(name, joined(parts) or parts[-1]) for _, name, parts in calls]


def _text(pieces: list[Json]) -> str | None:
    for field in ("content", "text", "refusal"):
        if found := [value for piece in pieces if (value := piece.get(field))]:
            return "".join([v if isinstance(v, str) else text_of(v, "") for v in found])
    return joined(piece.get("content", piece.get("text")) for piece in pieces)


def _tokens(usage: Json) -> dict[str, int]:
    sent, got = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if sent and got is not None:
        # xAI and Gemini count thinking in the total alone.
        got = max(got, (count(usage.get("total_tokens")) or 0) - sent)
    read = obj(usage.get("prompt_tokens_details"))
    written = obj(usage.get("completion_tokens_details"))
    return tokens(
        sent,
        got,
        cache_read_tokens=read.get("cached_tokens") or usage.get("cached_tokens"),
        cache_write_tokens=read.get("cache_write_tokens"),
        input_audio_tokens=read.get("audio_tokens"),
        output_audio_tokens=written.get("audio_tokens"),
        output_reasoning_tokens=written.get("reasoning_tokens"),
    )
