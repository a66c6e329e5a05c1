"""How each model API words a reply, for the server in `providers.py`."""

import base64
import json
import re
import secrets
import struct
import zlib
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

JSON, SSE, LINES = "application/json", "text/event-stream", "application/x-ndjson"
AWS = "application/vnd.amazon.eventstream"
DIMENSIONS = 64


class ToolCall(NamedTuple):
    name: str
    arguments: Any


class Answer(NamedTuple):
    text: str
    calls: list[ToolCall]

    @classmethod
    def of(cls, answer):
        if isinstance(answer, str):
            return cls(answer, [])
        return cls("", [answer] if isinstance(answer, ToolCall) else list(answer))

    @property
    def pieces(self):
        return re.findall(r"\s*\S+|\s+", self.text)

    @property
    def tokens(self):
        return len(self.pieces) + 5 * len(self.calls)


def encoded(value):
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def new_id(prefix):
    return prefix + secrets.token_hex(12)


def _halves(arguments):
    text = json.dumps(arguments)
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _data(events):
    return [b"data: %b\n\n" % encoded(event) for event in events]


def _named(events):
    return [
        b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encoded(event)) for event in events
    ]


def aws_frame(kind, payload, message_type="event"):
    fields = {f":{message_type}-type": kind, ":content-type": JSON, ":message-type": message_type}
    head = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode()
        for k, v in fields.items()
    )
    frame = struct.pack(">II", 16 + len(head) + len(body := encoded(payload)), len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def _openai(seen, said, model, kind, whole, pieces):
    usage = {"prompt_tokens": seen.words, "completion_tokens": said.tokens}
    usage["total_tokens"] = seen.words + said.tokens
    head = {"id": new_id("chatcmpl-"), "object": kind, "created": 1, "model": model}
    end = {"index": 0, "finish_reason": "tool_calls" if said.calls else "stop"}
    if not seen.json.get("stream"):
        return JSON, head | {"choices": [end | whole], "usage": usage}
    head["object"] = kind.replace("chat.completion", "chat.completion.chunk")
    choices = [{"index": 0, "finish_reason": None} | piece for piece in pieces]
    choices[-1] |= end
    events = [head | {"choices": [choice]} for choice in choices]
    if (seen.json.get("stream_options") or {}).get("include_usage"):
        events.append(head | {"choices": [], "usage": usage})
    return SSE, [*_data(events), b"data: [DONE]\n\n"]


def _chat(seen, said, model):
    message = {"role": "assistant", "content": None if said.calls else said.text}
    deltas = [message | {"content": None if said.calls else ""}]
    deltas += [{"content": piece} for piece in said.pieces]
    for index, (name, arguments) in enumerate(said.calls):
        call = {"id": new_id("call_"), "type": "function"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        message.setdefault("tool_calls", []).append(call | {"function": function})
        parts = [call | {"function": function | {"arguments": ""}}]
        parts += [{"function": {"arguments": half}} for half in _halves(arguments)]
        deltas += [{"tool_calls": [part | {"index": index}]} for part in parts]
    pieces = [{"delta": delta} for delta in [*deltas, {}]]
    return _openai(seen, said, model, "chat.completion", {"message": message}, pieces)


def _completions(seen, said, model):
    pieces = [{"text": piece} for piece in [*said.pieces, ""]]
    return _openai(seen, said, model, "text_completion", {"text": said.text}, pieces)


def _responses(seen, said, model):
    part = {"type": "output_text", "text": said.text, "annotations": []}
    items = [
        {"type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_"), "name": name}
        | {"arguments": json.dumps(arguments)}
        for name, arguments in said.calls
    ] or [{"type": "message", "id": new_id("msg_"), "role": "assistant", "content": [part]}]
    items = [item | {"status": "completed"} for item in items]
    usage = {"input_tokens": seen.words, "input_tokens_details": {"cached_tokens": 0}}
    usage |= {"output_tokens": said.tokens, "output_tokens_details": {"reasoning_tokens": 0}}
    usage["total_tokens"] = seen.words + said.tokens
    begun = {"id": new_id("resp_"), "object": "response", "created_at": 1, "model": model}
    begun |= {"status": "in_progress", "output": [], "error": None, "usage": None}
    begun |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    reply = begun | {"status": "completed", "output": items, "usage": usage}
    if not seen.json.get("stream"):
        return JSON, reply
    events = [("created", {"response": begun})]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"arguments": ""} if said.calls else {"content": []}
        events.append(("output_item.added", at | {"item": item | empty}))
        if said.calls:
            halves = _halves(said.calls[index].arguments)
            events += [("function_call_arguments.delta", at | {"delta": h}) for h in halves]
            events.append(("function_call_arguments.done", at | {"arguments": item["arguments"]}))
        else:
            at |= {"content_index": 0, "logprobs": []}
            events.append(("content_part.added", at | {"part": part | {"text": ""}}))
            events += [("output_text.delta", at | {"delta": piece}) for piece in said.pieces]
            events.append(("output_text.done", at | {"text": said.text}))
            events.append(("content_part.done", at | {"part": part}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": reply}))
    return SSE, _named(
        {"type": f"response.{kind}", "sequence_number": n} | rest
        for n, (kind, rest) in enumerate(events)
    )


def _anthropic(seen, said, model):
    """The whole message, and the events of its stream."""
    blocks = [
        {"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": arguments}
        for name, arguments in said.calls
    ] or [{"type": "text", "text": said.text}]
    end = {"stop_reason": "tool_use" if said.calls else "end_turn", "stop_sequence": None}
    begun = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model}
    begun |= {"content": [], "usage": {"input_tokens": seen.words, "output_tokens": 1}}
    events = [{"type": "message_start", "message": begun | dict.fromkeys(end)}]
    for index, block in enumerate(blocks):
        empty, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in said.pieces]
        if said.calls:
            halves, empty = _halves(block["input"]), {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | empty}
        )
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    used = {"output_tokens": said.tokens}
    events += [{"type": "message_delta", "delta": end, "usage": used}, {"type": "message_stop"}]
    return begun | end | {"content": blocks, "usage": begun["usage"] | used}, events


def _messages(seen, said, model):
    reply, events = _anthropic(seen, said, model)
    return (SSE, _named(events)) if seen.json.get("stream") else (JSON, reply)


def _gemini(seen, said, model):
    head = {"modelVersion": model, "responseId": new_id("")}

    def chunk(parts, last):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage = {"promptTokenCount": seen.words, "totalTokenCount": seen.words}
        if last:
            candidate["finishReason"] = "STOP"
            usage |= {
                "candidatesTokenCount": said.tokens,
                "totalTokenCount": seen.words + said.tokens,
            }
        return head | {"candidates": [candidate], "usageMetadata": usage}

    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in said.calls]
    if "streamGenerateContent" not in seen.path:
        return JSON, chunk(calls or [{"text": said.text}], True)
    *parts, last = calls or [{"text": piece} for piece in said.pieces or [""]]
    events = [*(chunk([part], False) for part in parts), chunk([last], True)]
    if "alt=sse" in seen.path:
        return SSE, [b"data: %b\r\n\r\n" % encoded(event) for event in events]
    return JSON, [*((b",\r\n" if n else b"[") + encoded(e) for n, e in enumerate(events)), b"]"]


def _converse(seen, said, model):
    uses = [{"toolUseId": new_id("tooluse_"), "name": n, "input": a} for n, a in said.calls]
    end = {"stopReason": "tool_use" if uses else "end_turn"}
    usage = {"inputTokens": seen.words, "outputTokens": said.tokens}
    meta = {"usage": usage | {"totalTokens": sum(usage.values())}, "metrics": {"latencyMs": 1}}
    blocks = [{"toolUse": use} for use in uses] or [{"text": said.text}]
    if not seen.path.endswith("-stream"):
        return JSON, {"output": {"message": {"role": "assistant", "content": blocks}}} | end | meta
    events = [("messageStart", {"role": "assistant"})]
    for index in range(len(blocks)):
        at, deltas = {"contentBlockIndex": index}, [{"text": piece} for piece in said.pieces]
        if uses:
            deltas = [{"toolUse": {"input": half}} for half in _halves(uses[index].pop("input"))]
            events.append(("contentBlockStart", at | {"start": {"toolUse": uses[index]}}))
        events += [("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
        events.append(("contentBlockStop", at))
    return AWS, [aws_frame(*event) for event in [*events, ("messageStop", end), ("metadata", meta)]]


def _invoke(seen, said, model):
    if seen.inputs:
        reply, events = {"embedding": _vectors(seen)[0], "inputTextTokenCount": seen.words}, []
    elif "anthropic_version" in seen.json:
        reply, events = _anthropic(seen, said, model)
    else:  # as Llama does
        reply = {"generation": said.text, "stop_reason": "stop"}
        events = [*({"generation": piece} for piece in said.pieces), reply | {"generation": ""}]
    counts = {"input": seen.words, "output": said.tokens}
    if not seen.path.endswith("-stream"):
        return JSON, reply, {f"x-amzn-bedrock-{k}-token-count": str(n) for k, n in counts.items()}
    events[-1]["amazon-bedrock-invocationMetrics"] = {
        f"{k}TokenCount": n for k, n in counts.items()
    }
    return AWS, [
        aws_frame("chunk", {"bytes": base64.b64encode(encoded(e)).decode()}) for e in events
    ]


def _ollama(seen, said, model):
    def line(text, calls=()):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [{"function": call._asdict()} for call in calls]
        content = {"message": message} if seen.path.endswith("/chat") else {"response": text}
        return {"model": model, "created_at": "2025-01-01T00:00:00Z", "done": False} | content

    end = {"done": True, "done_reason": "stop"}
    end |= {"prompt_eval_count": seen.words, "eval_count": said.tokens}
    if seen.json.get("stream") is False:
        return JSON, line(said.text, said.calls) | end
    lines = [*map(line, said.pieces), *(line("", [call]) for call in said.calls), line("") | end]
    return LINES, [encoded(event) + b"\n" for event in lines]


def words_of(text):
    return re.findall(r"\w+", text.lower()) if isinstance(text, str) else list(map(str, text))


def vector(text, dimensions=DIMENSIONS):
    """A bag of words, or of token ids, of length 1. Each number is exact as a float32."""
    counts = [0] * dimensions
    for word in words_of(text):
        counts[zlib.crc32(word.encode()) % dimensions] += 1
    length = sum(n * n for n in counts) ** 0.5 or 1
    shape = f"<{dimensions}f"
    return list(struct.unpack(shape, struct.pack(shape, *(n / length for n in counts))))


def _vectors(seen):
    return [vector(text, seen.json.get("dimensions") or DIMENSIONS) for text in seen.inputs]


def _embeddings(seen, said, model):
    rows = _vectors(seen)
    if seen.json.get("encoding_format") == "base64":
        rows = [base64.b64encode(struct.pack(f"<{len(row)}f", *row)).decode() for row in rows]
    data = [{"object": "embedding", "index": i, "embedding": row} for i, row in enumerate(rows)]
    usage = {"prompt_tokens": seen.words, "total_tokens": seen.words}
    return JSON, {"object": "list", "data": data, "model": model, "usage": usage}


def _other_embeddings(seen, said, model):
    rows = _vectors(seen)
    counted = [{"token_count": len(words_of(text)), "truncated": False} for text in seen.inputs]
    predicted = [{"values": v, "statistics": n} for v, n in zip(rows, counted, strict=True)]
    return JSON, {
        "embed": {"model": model, "embeddings": rows, "prompt_eval_count": seen.words},
        "embeddings": {"embedding": rows[0]},
        "embedContent": {"embedding": {"values": rows[0]}},
        "batchEmbedContents": {"embeddings": [{"values": row} for row in rows]},
        "predict": {"predictions": [{"embeddings": row} for row in predicted]},
    }[re.split("[/:]", unquote(urlsplit(seen.path).path))[-1]]


ROUTES = [
    (r"/api/embed(dings)?$|:(embedContent|batchEmbedContents|predict)$", _other_embeddings),
    (r"/api/(chat|generate)$", _ollama),
    (r"/chat/completions$", _chat),
    (r"/completions$", _completions),
    (r"/responses$", _responses),
    (r"/embeddings$", _embeddings),
    (r"/messages$|:(rawPredict|streamRawPredict)$", _messages),
    (r":(generateContent|streamGenerateContent)$", _gemini),
    (r"/converse(-stream)?$", _converse),
    (r"/invoke(-with-response-stream)?$", _invoke),
]
