"""Anthropic's messages API, also on Vertex."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_evalgate.watch.apis.loose import (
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
from pytest_evalgate.watch.apis.request import ApiRequest, has_messages, stated_cost
from pytest_evalgate.watch.apis.responses import role_of, tools_by_name
from pytest_evalgate.watch.apis.shapes import Asked, Json, Said, Turn
from pytest_evalgate.watch.apis.streams import Events, is_plain, server_sent

PATHS = ("/messages", "rawPredict", "streamRawPredict")
_VERTEX = re.compile(r"/publishers/anthropic/models/([^/]+):(?:rawPredict|streamRawPredict)$")
_NOT_SAMPLING = (
    *("model", "stream", "metadata", "container", "anthropic_version", "cache_control"),
    *("diagnostics", "user_profile_id"),
)


def recognise(path: str, body: Json) -> ApiRequest | None:
    if not has_messages(body) or "max_tokens" not in body:  # counting tokens needs no limit
        return None
    streams = body.get("stream") is True
    if (vertex := _VERTEX.search(path)) and vertex[1] != "count-tokens":
        return Messages(body, vertex[1], streams, vendor="google")
    model = string(body.get("model"))
    return Messages(body, model, streams) if model and path.endswith("/messages") else None


class Messages(ApiRequest):
    api = "anthropic.messages"

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        turns = [Turn("system", text)] if (text := text_of(body.get("system"))) else []
        for message in objs(body.get("messages")):
            blocks = objs(message.get("content"))
            results = [_text(b.get("content")) for b in blocks if b.get("type") == "tool_result"]
            turns += [Turn("tool", result) for result in results]
            if (text := _text(message.get("content"))) or not results:
                turns.append(Turn(role_of(message), text, _calls(blocks)))
        sampling = without(body, "system", "messages", "tools", *_NOT_SAMPLING)
        return Asked(turns, tools_by_name(objs(body.get("tools"))), sampling)

    def _events(self, body: bytes) -> Events:
        return server_sent(body)

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        if is_plain(body):
            return _said(obj(parsed(body)))
        events, sound, _ = self._events(body)
        message: Json = {}
        usage: Json = {}
        blocks: dict[Any, tuple[Json, list[Any]]] = {}
        for event in events:
            match event.get("type"):
                case "content_block_delta":
                    delta = event["delta"]
                    blocks[event["index"]][1].append(delta.get("text") or delta.get("partial_json"))
                case "content_block_start":
                    blocks[event["index"]] = (event["content_block"], [])
                case "message_start":
                    message = event["message"]
                    usage = without(obj(message.get("usage")), "output_tokens")  # not yet final
                case "message_delta":
                    usage |= without(obj(event.get("usage")))
        content = [_filled(block, joined(pieces)) for block, pieces in blocks.values()]
        stopped = any(event.get("type") == "message_stop" for event in reversed(events))
        return _said(message | {"content": content, "usage": usage})._replace(
            whole=sound and bool(message) and stopped,
            failed=any("error" in event for event in events),
        )


def _text(content: Any) -> str:
    """With that of search results and plain documents, which is how passages are given to cite."""
    if not isinstance(content, list):
        return text_of(content)

    def of(block: Json) -> Any:
        source = obj(block.get("source"))
        if source.get("type") == "text":
            return source.get("data")
        if block.get("type") == "search_result" or source.get("type") == "content":
            return text_of((source or block).get("content"))
        return block.get("text")

    return joined(map(of, objs(content)), "\n") or ""


def _filled(block: Json, streamed: str | None) -> Json:
    if block.get("type") == "text":
        return block | {"text": joined([block.get("text"), streamed])}
    return block | {"input": streamed or block.get("input")}


def _calls(blocks: list[Json]) -> list[Json]:
    return [tool_call(b.get("name"), b.get("input")) for b in blocks if b.get("type") == "tool_use"]


def _said(reply: Json) -> Said:
    blocks, usage = objs(reply.get("content")), obj(reply.get("usage"))
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    kept_for = obj(usage.get("cache_creation"))
    return Said(
        whole=isinstance(reply.get("content"), list),
        text=joined(block.get("text") for block in blocks if block.get("type") == "text"),
        tool_calls=_calls(blocks),
        model=string(reply.get("model")),
        tokens=tokens(
            plus(usage.get("input_tokens"), read, written),
            usage.get("output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_5m_tokens=kept_for.get("ephemeral_5m_input_tokens"),
            cache_write_1h_tokens=kept_for.get("ephemeral_1h_input_tokens"),
            output_reasoning_tokens=obj(usage.get("output_tokens_details")).get("thinking_tokens"),
            web_searches=obj(usage.get("server_tool_use")).get("web_search_requests"),
        ),
        cost=stated_cost(usage),
        failed=bool(reply.get("error")),
    )
