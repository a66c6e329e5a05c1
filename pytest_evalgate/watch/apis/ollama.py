"""Ollama's own API."""

from collections.abc import Mapping
from typing import Any

from pytest_evalgate.watch.apis.loose import joined, obj, objs, string, tokens, without
from pytest_evalgate.watch.apis.openai import Chat as OpenAIChat
from pytest_evalgate.watch.apis.openai import calls_in
from pytest_evalgate.watch.apis.request import ApiRequest, EmbeddingRequest, has_messages, in_prompt
from pytest_evalgate.watch.apis.shapes import Asked, Json, Said, Turn
from pytest_evalgate.watch.apis.streams import json_lines

PATHS = ("/api/chat", "/api/generate", "/api/embed", "/api/embeddings")


def recognise(path: str, body: Json) -> ApiRequest | None:
    kind: type[ApiRequest]
    # Vercel's chat UI posts a model and messages to an app's own /api/chat, but with an id.
    if path.endswith("/api/chat") and has_messages(body) and "id" not in body:
        kind = Chat
    elif path.endswith("/api/generate") and (string(body.get("prompt")) or body.get("images")):
        kind = Generate
    elif path.endswith("/api/embed") and isinstance(body.get("input"), str | list):
        kind = Embed
    elif path.endswith("/api/embeddings") and string(body.get("prompt")):
        kind = EmbedOne
    else:
        return None
    streams = not kind.embeds and body.get("stream") is not False
    model = string(body.get("model"))
    return kind(body, model, streams, vendor="ollama") if model else None


class Chat(ApiRequest):
    api = "ollama.chat"

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        turns, tools, rest = OpenAIChat.asked(body)
        rest = without(rest, "options", "keep_alive", "system", "prompt", "images", "context")
        roles = (Turn("system", body.get("system", "")), Turn("user", body.get("prompt", "")))
        turns = turns or [turn for turn in roles if string(turn.text)]
        return Asked(turns, tools, rest | without(obj(body.get("options"))))

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        events, sound, _ = json_lines(body)
        last = events[-1] if events else {}
        messages = objs([event.get("message") for event in events])
        pieces = [m.get("content") for m in messages] or [e.get("response") for e in events]
        return Said(
            whole=sound and last.get("done") is True,
            text=joined(pieces),
            tool_calls=[call for m in messages if "tool_calls" in m for call in calls_in([m])],
            model=string(last.get("model")),
            tokens=tokens(last.get("prompt_eval_count"), last.get("eval_count")),
            failed=any("error" in event for event in events),
        )


class Generate(Chat):
    api = "ollama.generate"

    def _with_text(self, start: str) -> Json | None:
        return in_prompt(self.body, "prompt", start)


class Embed(EmbeddingRequest):
    api = "ollama.embed"

    def _input_tokens(self, reply: Json) -> Any:
        return reply.get("prompt_eval_count")

    def _vectors(self, reply: Json) -> list[Any]:
        rows = reply["embeddings"]
        return rows if isinstance(rows, list) else []

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        return {"model": self.model, "embeddings": vectors, "prompt_eval_count": input_tokens}


class EmbedOne(EmbeddingRequest):
    api = "ollama.embeddings"
    INPUTS = "prompt"

    def _vectors(self, reply: Json) -> list[Any]:
        return [reply["embedding"]]

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        return {"embedding": vectors[0]}
