# ruff: noqa: F811
"""To each real SDK, a fabricated reply is as good as the server's."""

import asyncio
import inspect
import json
import struct
import zlib

import pytest

from pytest_evalgate.watch.wire import Response
from tests.watch.tapped import JSON, SSE, server, tap  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Inheritance class")]
WORDS = ["Hel", "lo"]
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def whole(data):
    return JSON, [json.dumps(data).encode()]


def events(datas, kind=""):
    return SSE, [f"{kind}data: {json.dumps(data)}\n\n".encode() for data in datas]


def each(result, streams):
    """The parts of a reply, sync or async, whole or streamed."""

    async def gather():
        reply = await result
        return [part async for part in reply] if streams else [reply]

    if inspect.iscoroutine(result):
        return asyncio.run(gather())
    return result if streams else [result]


def openai_reply(streams):
    if streams:
        return events({"choices": [{"delta": {"content": word}}]} for word in WORDS)
    return whole({"choices": [{"message": {"content": "Hello"}}]})


def openai_app(url, streams, way):
    import openai

    client = (openai.AsyncOpenAI if way else openai.OpenAI)(base_url=url, api_key="dummy")
    for part in each(client.chat.completions.create(**CHAT, stream=streams), streams):
        yield (part.choices[0].delta if streams else part.choices[0].message).content


def anthropic_reply(streams):
    kind = "content_block_delta"
    if streams:
        deltas = ({"type": kind, "delta": {"type": "text_delta", "text": word}} for word in WORDS)
        return events(deltas, f"event: {kind}\n")
    return whole({"type": "message", "content": [{"type": "text", "text": "Hello"}]})


def anthropic_app(url, streams, way):
    import anthropic

    kind = anthropic.AsyncAnthropic if way else anthropic.Anthropic
    messages = kind(base_url=url, api_key="dummy").messages
    for part in each(messages.create(**CHAT, max_tokens=9, stream=streams), streams):
        yield (part.delta if streams else part.content[0]).text


def gemini_reply(streams):
    def saying(text):
        return {"candidates": [{"content": {"parts": [{"text": text}]}}]}

    return events(map(saying, WORDS)) if streams else whole(saying("Hello"))


def gemini_app(url, streams, way):
    import httpx
    from google import genai

    options = {"base_url": url}
    if way == "httpx":
        options["async_client_args"] = {"transport": httpx.AsyncHTTPTransport()}
    client = genai.Client(vertexai=False, api_key="dummy", http_options=options)
    models = client.aio.models if way else client.models
    ask = models.generate_content_stream if streams else models.generate_content
    for part in each(ask(model="m", contents="Hi"), streams):
        yield part.text


def ollama_reply(streams):
    lines = [{"message": {"role": "assistant", "content": word}} for word in (*WORDS, "Hello")]
    ndjson = {"content-type": "application/x-ndjson"}
    return (
        (ndjson, [f"{json.dumps(x)}\n".encode() for x in lines[:2]]) if streams else whole(lines[2])
    )


def ollama_app(url, streams, way):
    import ollama

    client = (ollama.AsyncClient if way else ollama.Client)(host=url)
    for part in each(client.chat(**CHAT, stream=streams), streams):
        yield part.message.content


def bedrock_reply(streams):
    def frame(word):
        names = {b":message-type": b"event", b":event-type": b"contentBlockDelta"}
        head = b"".join(b"%c%b\7\0%c%b" % (len(k), k, len(v), v) for k, v in names.items())
        payload = json.dumps({"contentBlockIndex": 0, "delta": {"text": word}}).encode()
        data = struct.pack(">II", 16 + len(head) + len(payload), len(head))
        data += struct.pack(">I", zlib.crc32(data)) + head + payload
        return data + struct.pack(">I", zlib.crc32(data))

    if streams:
        return {"content-type": "application/vnd.amazon.eventstream"}, list(map(frame, WORDS))
    return whole({"output": {"message": {"role": "assistant", "content": [{"text": "Hello"}]}}})


def bedrock_app(url, streams, way):
    import boto3

    client = boto3.Session("dummy", "dummy", region_name="us-east-1").client(
        "bedrock-runtime", endpoint_url=url
    )
    asked = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    if streams:
        for event in client.converse_stream(**asked)["stream"]:
            yield event["contentBlockDelta"]["delta"]["text"]
    else:
        yield client.converse(**asked)["output"]["message"]["content"][0]["text"]


SDKS = {
    "openai": (openai_app, openai_reply, ["async"]),
    "anthropic": (anthropic_app, anthropic_reply, ["async"]),
    "gemini": (gemini_app, gemini_reply, ["aiohttp", "httpx"]),
    "ollama": (ollama_app, ollama_reply, ["async"]),
    "bedrock": (bedrock_app, bedrock_reply, []),
}


@pytest.fixture(autouse=True)
def no_metadata_service(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(("sdk", "way"), [(s, w) for s in SDKS for w in ("", *SDKS[s][2])])
def test_watched_then_replayed(server, tap, sdk, way, streams):
    app, reply, _ = SDKS[sdk]
    headers, parts = reply(streams)
    server.reply = headers, b"".join(parts)
    assert "".join(app(server.url, streams, way)) == "Hello"
    assert (tap.flight.request.body, tap.flight.heard) == (server.seen[0].body, b"".join(parts))
    assert tap.flight.request.url == server.origin + server.seen[0].line.split()[1]
    assert tap.flight.ending == "complete"
    tap.orders = {"answer": Response(200, headers, tap.flight.heard)}
    assert "".join(app(server.url, streams, way)) == "Hello"
    assert len(server.seen) == 1


@pytest.mark.parametrize("sdk", SDKS)
def test_only_an_app_that_wants_more_overruns(server, tap, sdk):
    app, reply, _ = SDKS[sdk]
    headers, parts = reply(True)
    overruns = []
    tap.orders = {"answer": Response(200, headers, parts[0], lambda: overruns.append(1))}
    words = app(server.url, True, "")
    assert (next(words), overruns) == (WORDS[0], [])
    assert (list(words), overruns) == ([], [1])


@pytest.mark.parametrize("sdk", SDKS)
def test_a_fabricated_error_is_raised_with_its_message(server, tap, sdk):
    error = {"error": {"message": "it changed"}, "message": "it changed"}
    tap.orders = {"replacement": Response(400, JSON, json.dumps(error).encode())}
    with pytest.raises(Exception, match="it changed"):
        list(SDKS[sdk][0](server.url, False, ""))
    assert tap.flight.intercepted.status == 200
