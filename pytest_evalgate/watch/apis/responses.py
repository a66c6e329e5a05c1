"""OpenAI's Responses API."""

from collections.abc import Mapping
from typing import Any, Literal

from pytest_evalgate.watch.apis.loose import (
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
    in_last_user_message,
    in_prompt,
    stated_cost,
)
from pytest_evalgate.watch.apis.shapes import Asked, Json, Said, Turn
from pytest_evalgate.watch.apis.streams import is_plain, server_sent

NOT_SAMPLING = (
    *("model", "tools", "stream", "stream_options", "store", "background", "usage"),
    *("user", "metadata", "safety_identifier", "session_id", "trace"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("previous_response_id", "conversation", "background_options", "storage_routing"),
)
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_CALLS = ("function_call", "custom_tool_call")


class Responses(ApiRequest):
    api = "openai.responses"

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        turns = [Turn("system", text)] if (text := text_of(body.get("instructions"))) else []
        given = body.get("input")
        for item in [{"role": "user", "content": given}] if string(given) else objs(given):
            if item.get("type") in _CALLS:
                turns.append(Turn("assistant", "", [_call(item)]))
            elif str(item.get("type")).endswith("_call_output"):
                turns.append(Turn("tool", text_of(item.get("output"))))
            elif "role" in item:
                turns.append(Turn(role_of(item), text_of(item.get("content"))))
        sampling = without(body, "input", "instructions", *NOT_SAMPLING)
        return Asked(turns, tools_by_name(objs(body.get("tools"))), sampling)

    def _item_ids(self) -> list[Any]:
        items = objs(self.body.get("input"))
        if self.body.get("store") is False:  # so whole items stand for themselves
            items = [i for i in items if i.get("type") == "item_reference" or i.keys() == {"id"}]
        return [item.get("id") for item in [*items, obj(self.body.get("prompt"))]]

    def _with_text(self, start: str) -> Json | None:
        body = self.body
        return in_prompt(body, "input", start) or in_last_user_message(body, "input", start)

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        if is_plain(body):
            return _said(obj(parsed(body)))
        events, sound, _ = server_sent(body)
        end = next((e for e in reversed(events) if e.get("type") in _ENDS), {})
        reply = obj((end or (events[0] if events else {})).get("response"))
        if not reply.get("output"):
            items = [e.get("item") for e in events if e.get("type") == "response.output_item.done"]
            reply = reply | {"output": items}
        said = _said(reply)
        deltas = (e.get("delta") for e in events if e.get("type") == "response.output_text.delta")
        return said._replace(
            whole=sound and bool(end),
            text=said.text if end and said.text is not None else joined(deltas),
            failed=said.failed
            or end.get("type") == "response.failed"
            or any(e.get("type") == "error" or e.get("error") for e in events),
        )


def role_of(message: Json) -> Literal["system", "user", "assistant", "tool"]:
    match message.get("role"):
        case "system" | "developer":
            return "system"
        case "assistant" | "model":
            return "assistant"
        case "tool" | "function":
            return "tool"
    return "user"


def tools_by_name(tools: list[Json]) -> dict[str, Json]:
    """A built-in tool has a type, and no name."""

    def name(tool: Json) -> str:
        named = obj(tool.get("function") or tool.get("custom")) or tool
        return str(named.get("name") or tool.get("server_label") or tool.get("type"))

    return {name(tool): tool for tool in tools}


def _call(item: Json) -> Json:
    return tool_call(item.get("name"), item.get("arguments", item.get("input")))


def _said(reply: Json) -> Said:
    items, usage = objs(reply.get("output")), obj(reply.get("usage"))
    parts = [p for i in items if i.get("type") == "message" for p in objs(i.get("content"))]
    read = obj(usage.get("input_tokens_details"))
    return Said(
        # A reply in the background is only queued. An incomplete one met a limit of the app's.
        whole=isinstance(reply.get("output"), list)
        and reply.get("status") in (None, "completed", "incomplete"),
        text=joined(part.get("text", part.get("refusal")) for part in parts),
        tool_calls=[_call(item) for item in items if item.get("type") in _CALLS],
        model=string(reply.get("model")),
        tokens=tokens(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            cache_read_tokens=read.get("cached_tokens"),
            cache_write_tokens=read.get("cache_write_tokens"),
            output_reasoning_tokens=obj(usage.get("output_tokens_details")).get("reasoning_tokens"),
        ),
        cost=stated_cost(usage),
        failed=bool(reply.get("error")) or reply.get("status") == "failed",
    )
