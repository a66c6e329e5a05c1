"""Google's Gemini API, also on Vertex."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pytest_evalgate.watch.apis.loose import (
    as_text,
    count,
    joined,
    obj,
    objs,
    parsed,
    plus,
    string,
    text_of,
    tokens,
    tool_call,
    without,
)
from pytest_evalgate.watch.apis.request import ApiRequest, EmbeddingRequest, in_last_user_message
from pytest_evalgate.watch.apis.responses import role_of
from pytest_evalgate.watch.apis.shapes import Asked, Json, Said, Turn
from pytest_evalgate.watch.apis.streams import Events, is_plain, json_array, server_sent

PATHS = ("generateContent", "GenerateContent", "embedContent", "batchEmbedContents", ":predict")
_METHOD = re.compile(r"/(?:models|tunedModels|endpoints)/([^/]+):(\w+)$")
_SNAKE = re.compile(r"_([a-z])")
_NOT_SAMPLING = ("model", "contents", "systemInstruction", "tools", "cachedContent", "labels")
# Each kind of media may have its own price.
_BY_MEDIUM = {
    "promptTokensDetails": "input_{}_tokens",
    "toolUsePromptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}
_MEDIA = {"AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}


def recognise(path: str, body: Json) -> ApiRequest | None:
    if not (found := _METHOD.search(path)):
        return None
    model, method = found.groups()
    kind: type[ApiRequest]
    if method in ("generateContent", "streamGenerateContent") and objs(body.get("contents")):
        kind = Generate
    elif method == "embedContent" and obj(body.get("content")):
        kind = Embed
    elif method == "batchEmbedContents" and objs(body.get("requests")):
        kind = BatchEmbed
    elif method == "predict" and "/publishers/google/" in path and _embeds_text(model, body):
        kind = VertexEmbed
    else:
        return None
    return kind(body, model, method == "streamGenerateContent", vendor="google")


def _embeds_text(model: str, body: Json) -> bool:
    return "embedding" in model and any("content" in row for row in objs(body.get("instances")))


class Generate(ApiRequest):
    api = "gemini.generate"

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        body = _camel(body)
        system = body.get("systemInstruction")
        text = string(system) or text_of(obj(system).get("parts"))
        turns = [Turn("system", text)] if text else []
        for content in objs(body.get("contents")):
            parts = [_camel(part) for part in objs(content.get("parts"))]
            results = [obj(p["functionResponse"]) for p in parts if p.get("functionResponse")]
            turns += [Turn("tool", _result(result.get("response"))) for result in results]
            if (text := text_of(parts)) or not results:
                turns.append(Turn(role_of(content), text, _calls(parts)))
        tools: dict[str, Json] = {}
        for tool in map(_camel, objs(body.get("tools"))):
            tools |= {str(f.get("name")): f for f in objs(tool.pop("functionDeclarations", None))}
            tools |= {name: obj(built_in) for name, built_in in tool.items()}
        sampling = without(body, "generationConfig", *_NOT_SAMPLING)
        return Asked(turns, tools, sampling | _camel(obj(body.get("generationConfig"))))

    def _with_text(self, start: str) -> Json | None:
        return in_last_user_message(self.body, "contents", start, "parts")

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        if plain := is_plain(body):
            events, sound, _ = Events(objs(parsed(body)), True)
        else:
            events, sound, _ = (json_array if body.lstrip()[:1] == b"[" else server_sent)(body)
        parts: list[Json] = []
        finished = set()
        for event in events:
            for at, candidate in enumerate(event.get("candidates") or ()):
                if not (index := candidate.get("index", at)):
                    parts += obj(candidate.get("content")).get("parts") or ()
                if plain or candidate.get("finishReason"):
                    finished.add(index)
        last = events[-1] if events else {}
        config = _camel(obj(_camel(self.body).get("generationConfig")))
        ended = len(finished) >= (1 if plain else count(config.get("candidateCount")) or 1)
        ended = ended or bool(obj(last.get("promptFeedback")).get("blockReason"))
        usage = next((e["usageMetadata"] for e in reversed(events) if "usageMetadata" in e), None)
        return Said(
            whole=sound and ended,
            text=joined(part.get("text") for part in parts if not part.get("thought")),
            tool_calls=_calls(parts),
            model=string(last.get("modelVersion")),
            tokens=_tokens(obj(usage), ended),
            failed=any("error" in event for event in events),
        )


class Embed(EmbeddingRequest):
    api = "gemini.embed"
    INPUTS = "content"

    def _input_tokens(self, reply: Json) -> Any:
        return obj(reply.get("usageMetadata")).get("promptTokenCount")

    def _vectors(self, reply: Json) -> list[Any]:
        return [reply["embedding"]["values"]]

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        return {"embedding": {"values": vectors[0]}, "usageMetadata": _usage(input_tokens)}


class BatchEmbed(Embed):
    api = "gemini.batch_embed"
    INPUTS = "requests"  # each has its own task type, title and size, so those are part of it

    def _vectors(self, reply: Json) -> list[Any]:
        return [row["values"] for row in reply["embeddings"]]

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        rows = [{"values": vector} for vector in vectors]
        return {"embeddings": rows, "usageMetadata": _usage(input_tokens)}


class VertexEmbed(EmbeddingRequest):
    api = "vertex.embed"
    INPUTS = "instances"

    def _input_tokens(self, reply: Json) -> Any:
        rows = (obj(row.get("embeddings")) for row in objs(reply.get("predictions")))
        return plus(0, *(obj(row.get("statistics")).get("token_count") for row in rows))

    def _vectors(self, reply: Json) -> list[Any]:
        return [row["embeddings"]["values"] for row in reply["predictions"]]

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        # Vertex counts by input. Only the sum is known, so it is shared out.
        each, extra = divmod(input_tokens or 0, len(vectors) or 1)
        rows = [
            {"values": v, "statistics": {"token_count": each + (i < extra), "truncated": False}}
            for i, v in enumerate(vectors)
        ]
        return {"predictions": [{"embeddings": row} for row in rows]}


def _usage(input_tokens: int | None) -> Json | None:
    return None if input_tokens is None else {"promptTokenCount": input_tokens}


def _camel(fields: Mapping[str, Any]) -> Json:
    """A request may spell each field either way."""
    return {_SNAKE.sub(lambda m: m[1].upper(), name): value for name, value in fields.items()}


def _result(response: Any) -> str:
    """The API wants an object, so SDKs wrap a tool's text in one."""
    values = list(obj(response).values())
    return as_text(values[0] if len(values) == 1 and string(values[0]) else response)


def _calls(parts: list[Json]) -> list[Json]:
    calls = [obj(part["functionCall"]) for part in parts if "functionCall" in part]
    return [tool_call(call["name"], call.get("args")) for call in calls if "name" in call]


def _tokens(usage: Json, ended: bool) -> dict[str, int]:
    media: Counter[str] = Counter()
    for field, name in _BY_MEDIUM.items():
        for row in objs(usage.get(field)):
            if medium := _MEDIA.get(row.get("modality", "")):
                media[name.format(medium)] += count(row.get("tokenCount")) or 0
    thinking = usage.get("thoughtsTokenCount")
    return tokens(
        plus(usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount")),
        plus(usage.get("candidatesTokenCount", 0), thinking) if ended else None,  # 0 is left out
        cache_read_tokens=usage.get("cachedContentTokenCount"),
        output_reasoning_tokens=thinking,
        **media,
    )
