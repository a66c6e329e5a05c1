"""Amazon Bedrock: Converse, and Invoke, whose bodies are in the format of the model's maker."""

import re
from binascii import a2b_base64
from collections.abc import Mapping
from typing import Any

from pytest_evalgate.watch.apis.anthropic import Messages
from pytest_evalgate.watch.apis.loose import (
    as_text,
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
from pytest_evalgate.watch.apis.request import (
    ApiRequest,
    EmbeddingRequest,
    has_messages,
    in_last_user_message,
    in_prompt,
)
from pytest_evalgate.watch.apis.responses import role_of
from pytest_evalgate.watch.apis.shapes import Asked, Json, Said, Turn
from pytest_evalgate.watch.apis.streams import Events, aws_events, each_parsed, is_plain

PATHS = ("/converse", "/converse-stream", "/invoke", "/invoke-with-response-stream")
_ACTION = re.compile(r"/model/(.+)/(converse|invoke)(-stream|-with-response-stream)?$")
_MODEL_ID = re.compile(r"arn:|[a-z][\w-]*\.[a-z]")  # such as meta.llama3-8b-instruct-v1:0
_PROMPTS = ("prompt", "inputText", "message")
_SETTINGS = ("inferenceConfig", "additionalModelRequestFields", "textGenerationConfig")
_NOT_SAMPLING = ("system", "messages", "toolConfig", "requestMetadata", "texts", "stream", "model")


def recognise(path: str, body: Json) -> ApiRequest | None:
    if not (found := _ACTION.search(path)):
        return None
    model, action, streams = found.groups()
    kind: type[ApiRequest]
    if action == "converse" and (has_messages(body) or "promptVariables" in body):
        kind = Converse
    elif action == "invoke" and "anthropic_version" in body and has_messages(body):
        kind = InvokeAnthropic
    elif action == "invoke" and "titan-embed" in model and string(body.get("inputText")):
        kind = TitanEmbed
    elif action == "invoke" and _MODEL_ID.match(model):
        kind = Invoke
    else:
        return None
    return kind(body, model, bool(streams), vendor="aws")


class Converse(ApiRequest):
    api = "bedrock.converse"

    @staticmethod
    def asked(body: Mapping[str, Any]) -> Asked:
        turns = [Turn("system", text)] if (text := text_of(body.get("system"))) else []
        for message in objs(body.get("messages")):
            blocks = objs(message.get("content"))
            results = [obj(block["toolResult"]) for block in blocks if "toolResult" in block]
            turns += [Turn("tool", _result(result)) for result in results]
            if (text := text_of(message.get("content"))) or not results:
                turns.append(Turn(role_of(message), text, _calls(blocks)))
        turns += [Turn("user", body[field]) for field in _PROMPTS if string(body.get(field))]
        config = obj(body.get("toolConfig"))
        specs = [obj(tool["toolSpec"]) for tool in objs(config.get("tools")) if "toolSpec" in tool]
        sampling = without(body, *_NOT_SAMPLING, *_PROMPTS, *_SETTINGS) | without(config, "tools")
        for field in _SETTINGS:
            sampling |= obj(body.get(field))
        return Asked(turns, {str(spec.get("name")): spec for spec in specs}, sampling)

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        if is_plain(body):
            reply = obj(parsed(body))
            blocks = obj(obj(reply.get("output")).get("message")).get("content")
            return _said(objs(blocks), reply)._replace(whole=isinstance(blocks, list))
        events, sound, _ = aws_events(body)
        texts: list[Any] = []
        uses: dict[Any, tuple[Any, list[Any]]] = {}
        others: Json = {}
        for event in events:
            if change := event.get("contentBlockDelta"):
                texts.append(change["delta"].get("text"))
                if use := change["delta"].get("toolUse"):
                    uses[change["contentBlockIndex"]][1].append(use.get("input"))
            elif (
                use := (start := event.get("contentBlockStart", {})).get("start", {}).get("toolUse")
            ):
                uses[start["contentBlockIndex"]] = (use.get("name"), [])
            else:
                others |= event
        blocks = [{"toolUse": {"name": name, "input": joined(p)}} for name, p in uses.values()]
        return _said([{"text": joined(texts)}, *blocks], obj(others.get("metadata")))._replace(
            whole=sound and others.keys() >= {"messageStop", "metadata"}, failed="error" in others
        )


class InvokeAnthropic(Messages):
    def _events(self, body: bytes) -> Events:
        return _chunks(body)


class Invoke(Converse):
    """Any other maker's body. Bedrock counts its tokens. Text is sought in the usual places."""

    api = "bedrock.invoke"

    def _with_text(self, start: str) -> Json | None:
        changes = (in_prompt(self.body, field, start) for field in _PROMPTS)
        return next(filter(None, changes), in_last_user_message(self.body, "messages", start))

    def _read(self, headers: Mapping[str, str], body: bytes) -> Said:
        if is_plain(body):
            whole = bool(events := objs(parsed(body)))
            stated = [
                headers.get(f"x-amzn-bedrock-{s}-token-count", "") for s in ("input", "output")
            ]
            sent, got = map(parsed, stated)
            got = 0 if "embed" in (self.model or "") else got
        else:
            events, sound, _ = _chunks(body)
            counts = obj(events[-1].get("amazon-bedrock-invocationMetrics")) if events else {}
            whole = sound and bool(counts)
            sent, got = counts.get("inputTokenCount"), counts.get("outputTokenCount")
        return Said(
            whole=whole,
            text=joined(map(_usual_text, events)),
            tokens=tokens(sent, got),
            failed=any(event.get("error") for event in events),
        )


class TitanEmbed(EmbeddingRequest):
    api = "bedrock.titan_embed"
    INPUTS = "inputText"

    def _input_tokens(self, reply: Json) -> Any:
        return reply.get("inputTextTokenCount")

    def _vectors(self, reply: Json) -> list[Any]:
        return [reply["embeddingsByType" if "embeddingTypes" in self.body else "embedding"]]

    def _reply_of(self, vectors: list[Any], input_tokens: int | None) -> Json:
        by_type = vectors[0] if isinstance(vectors[0], dict) else {"float": vectors[0]}
        return {
            "embedding": by_type.get("float"),
            "embeddingsByType": by_type if "-v2" in (self.model or "") else None,
            "inputTextTokenCount": input_tokens,
        }


def _chunks(body: bytes) -> Events:
    """The maker's own events, which Bedrock wraps in base64."""
    events, sound, _ = aws_events(body)
    inner = each_parsed([a2b_base64(e["chunk"]["bytes"]) for e in events if "chunk" in e])
    errors = [{"error": True} for event in events if "error" in event]
    return Events(inner.items + errors, sound and inner.sound)


def _usual_text(event: Json) -> Any:
    rows = objs(event.get("results") or event.get("outputs") or event.get("choices"))
    row = rows[0] if rows else obj(event.get("output") or event.get("contentBlockDelta")) or event
    row = obj(row.get("message") or row.get("delta")) or row
    found = (row.get(name) for name in ("generation", "outputText", "completion", "text"))
    return joined(found) or text_of(row.get("content"), "") or None


def _result(result: Json) -> str:
    blocks = objs(result.get("content"))
    return (
        joined((as_text(b["json"]) if "json" in b else b.get("text") for b in blocks), "\n") or ""
    )


def _calls(blocks: list[Json]) -> list[Json]:
    uses = [obj(block["toolUse"]) for block in blocks if "toolUse" in block]
    return [tool_call(use.get("name"), use.get("input")) for use in uses]


def _said(blocks: list[Json], reply: Json) -> Said:
    usage = obj(reply.get("usage"))
    read, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    kept_for = {row.get("ttl"): row.get("inputTokens") for row in objs(usage.get("cacheDetails"))}
    cited = (text_of(obj(b.get("citationsContent")).get("content"), "") or None for b in blocks)
    return Said(
        text=joined(b.get("text", text) for b, text in zip(blocks, cited, strict=True)),
        tool_calls=_calls(blocks),
        model=string(obj(obj(reply.get("trace")).get("promptRouter")).get("invokedModelId")),
        tokens=tokens(
            plus(usage.get("inputTokens"), read, written),
            usage.get("outputTokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_5m_tokens=kept_for.get("5m"),
            cache_write_1h_tokens=kept_for.get("1h"),
        ),
    )
