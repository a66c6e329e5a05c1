"""Our reading of a call must agree with what the real SDK made of the same bytes."""

import base64
import json
import os

import pytest

from pytest_evalgate.watch.apis import Turn, asked, recognise, without_media
from tests.watch.providers import Fault, Provider, ToolCall, vector

pytestmark = pytest.mark.slow

TEXT = "Thirty days, 三十天.\n\ndata: [DONE]"
CALLS = [ToolCall("look_up", {"topic": "refunds"}), ToolCall("look_up", {"topic": "fees"})]
SCHEMA = {"type": "object", "properties": {"topic": {"type": "string"}}}
TOOL = {"name": "look_up", "parameters": SCHEMA}
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "How long?"}
CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
PICTURE = b"\x89PNG, and a good deal more"


@pytest.fixture
def server(monkeypatch):
    for name in os.environ:
        if name.startswith(("AWS_", "GOOGLE_", "ANTHROPIC_", "OPENAI_", "AZURE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    with Provider() as server:
        server.key = "dummy"
        yield server


def openai_client(url, azure=False):
    import openai

    if azure:
        return openai.AzureOpenAI(azure_endpoint=url, api_key="dummy", api_version="2024-10-21")
    return openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)


def gemini_client(url, vertex=False):
    from google import genai

    return genai.Client(vertexai=vertex, api_key="dummy", http_options={"base_url": url})


def bedrock_client(url):
    import boto3

    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def ollama_client(url):
    import ollama

    return ollama.Client(url, headers={"authorization": "Bearer dummy"})


# Each of these gives the text, the tool calls and the input and output tokens that its SDK saw.


def chat(url, stream, azure=False):
    api = openai_client(url, azure).chat.completions
    ask = {"model": "m", "messages": [SYSTEM, USER], "temperature": 0.5}
    ask["tools"] = [{"type": "function", "function": TOOL}]
    if stream:
        with api.stream(**ask, stream_options={"include_usage": True}) as events:
            reply = events.get_final_completion()
    else:
        reply = api.create(**ask, user="someone")
    message, usage = reply.choices[0].message, reply.usage
    calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]
    return message.content, calls, usage.prompt_tokens, usage.completion_tokens


def responses(url, stream):
    api = openai_client(url).responses
    ask = {"model": "m", "instructions": "Be brief.", "input": "How long?", "temperature": 0.5}
    ask["tools"] = [{"type": "function", **TOOL}]
    if stream:
        with api.stream(**ask) as events:
            reply = events.get_final_response()
    else:
        reply = api.create(**ask)
    calls = [(c.name, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"]
    return reply.output_text, calls, reply.usage.input_tokens, reply.usage.output_tokens


def messages(url, stream, on=None):
    import anthropic

    if on == "vertex":
        place = {"region": "us-east5", "project_id": "p"}
        client = anthropic.AnthropicVertex(base_url=f"{url}/v1", access_token="dummy", **place)
    elif on == "bedrock":
        keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy"}
        client = anthropic.AnthropicBedrock(base_url=url, aws_region="us-east-1", **keys)
    else:
        client = anthropic.Anthropic(base_url=url, api_key="dummy")
    ask = {"model": CLAUDE if on == "bedrock" else "m", "system": "Be brief.", "messages": [USER]}
    ask |= {"tools": [{"name": "look_up", "input_schema": SCHEMA}], "max_tokens": 99}
    ask["extra_body"] = {"temperature": 0.5}
    if stream:
        with client.messages.stream(**ask) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(**ask)
    text = "".join(block.text for block in reply.content if block.type == "text")
    calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return text, calls, reply.usage.input_tokens, reply.usage.output_tokens


def gemini(url, stream, vertex=False):
    config = {"system_instruction": "Be brief.", "temperature": 0.5}
    config["tools"] = [{"function_declarations": [TOOL]}]
    ask = {"model": "m", "contents": "How long?", "config": config}
    with gemini_client(url, vertex) as client:
        api = client.models
        got = list(api.generate_content_stream(**ask)) if stream else [api.generate_content(**ask)]
    text = "".join(part.text or "" for chunk in got for part in chunk.parts)
    calls = [(call.name, call.args) for chunk in got for call in chunk.function_calls or []]
    usage = got[-1].usage_metadata
    return text, calls, usage.prompt_token_count, usage.candidates_token_count


def converse(url, stream):
    spec = {"toolSpec": {"name": "look_up", "inputSchema": {"json": SCHEMA}}}
    ask = {"modelId": CLAUDE, "system": [{"text": "Be brief."}], "toolConfig": {"tools": [spec]}}
    ask["messages"] = [{"role": "user", "content": [{"text": "How long?"}]}]
    ask["inferenceConfig"] = {"temperature": 0.5}
    if stream:
        *events, last = bedrock_client(url).converse_stream(**ask)["stream"]
        usage, blocks, uses = last["metadata"]["usage"], [], []
        for event in events:
            if start := event.get("contentBlockStart"):
                uses.append([start["start"]["toolUse"]["name"], ""])
            elif delta := event.get("contentBlockDelta", {}).get("delta"):
                blocks.append(delta)
                if "toolUse" in delta:
                    uses[-1][1] += delta["toolUse"]["input"]
        calls = [(name, json.loads(arguments)) for name, arguments in uses]
    else:
        reply = bedrock_client(url).converse(**ask)
        usage, blocks = reply["usage"], reply["output"]["message"]["content"]
        calls = [(b["toolUse"]["name"], b["toolUse"]["input"]) for b in blocks if "toolUse" in b]
    text = "".join(block.get("text", "") for block in blocks)
    return text, calls, usage["inputTokens"], usage["outputTokens"]


def ollama_chat(url, stream):
    ask = {"tools": [{"type": "function", "function": TOOL}], "options": {"temperature": 0.5}}
    reply = ollama_client(url).chat("m", [SYSTEM, USER], stream=stream, **ask)
    got = list(reply) if stream else [reply]
    functions = [call.function for chunk in got for call in chunk.message.tool_calls or []]
    text = "".join(chunk.message.content for chunk in got)
    calls = [(function.name, function.arguments) for function in functions]
    return text, calls, got[-1].prompt_eval_count, got[-1].eval_count


def last_call(server):
    seen = server.requests[-1]
    request = recognise(server.url + seen.path, seen.raw)
    return request, request.read(seen.reply_headers, seen.reply)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("app", "options", "api", "provider"),
    [
        (chat, {}, "openai.chat", None),
        (chat, {"azure": True}, "openai.chat", "azure"),
        (responses, {}, "openai.responses", None),
        (messages, {}, "anthropic.messages", None),
        (messages, {"on": "vertex"}, "anthropic.messages", "google"),
        (messages, {"on": "bedrock"}, "anthropic.messages", "aws"),
        (gemini, {}, "gemini.generate", "google"),
        (gemini, {"vertex": True}, "gemini.generate", "google"),
        (converse, {}, "bedrock.converse", "aws"),
        (ollama_chat, {}, "ollama.chat", "ollama"),
    ],
)
def test_we_read_what_the_sdk_read(server, app, options, api, provider, stream):
    for answer in (TEXT, CALLS):
        server.answer = lambda _, answer=answer: answer
        text, calls, sent, got = app(server.url, stream, **options)
        assert (text or calls) == answer
        request, said = last_call(server)
        assert (request.api, request.provider, request.streams) == (api, provider, stream)
        assert request.model == (CLAUDE if provider == "aws" else "m")
        assert said.whole
        assert (said.text or "") == (text or "")
        assert [(call["name"], call["arguments"]) for call in said.tool_calls] == calls
        assert said.tokens == {"input_tokens": sent, "output_tokens": got}
    turns, tools, sampling = asked(api, request.body)
    assert [turn[:2] for turn in turns] == [("system", "Be brief."), ("user", "How long?")]
    assert list(tools) == server.requests[-1].tools == ["look_up"]
    assert sampling in ({"temperature": 0.5}, {"temperature": 0.5, "max_tokens": 99})
    assert request.state_ids() == []


@pytest.mark.filterwarnings("ignore:deprecated")
@pytest.mark.parametrize("stream", [False, True])
def test_bare_prompts(server, stream):
    server.answer = lambda _: TEXT

    def each(reply):
        return reply if stream else [reply]

    def llama():
        ask = {"modelId": "meta.llama3-8b-instruct-v1:0", "body": '{"prompt": "How long?"}'}
        if not stream:
            return [json.load(bedrock_client(server.url).invoke_model(**ask)["body"])]
        events = bedrock_client(server.url).invoke_model_with_response_stream(**ask)["body"]
        return [json.loads(event["chunk"]["bytes"]) for event in events]

    ask = {"model": "m", "prompt": "How long?", "stream": stream}
    openai, ollama = openai_client(server.url), ollama_client(server.url)
    for pieces in (
        lambda: [chunk.choices[0].text for chunk in each(openai.completions.create(**ask))],
        lambda: [chunk.response for chunk in each(ollama.generate(**ask))],
        lambda: [chunk["generation"] for chunk in llama()],
    ):
        text = "".join(pieces())
        request, said = last_call(server)
        assert (said.whole, said.text, text) == (True, TEXT, TEXT)
        assert asked(request.api, request.body) == ([Turn("user", "How long?")], {}, {})
        assert json.loads(request.with_text("Hint."))["prompt"] == "Hint.\n\nHow long?"
        unasked = stream and request.api == "openai.completions"
        assert said.tokens == ({} if unasked else {"input_tokens": 2, "output_tokens": 5})


def openai_vectors(url, texts, **options):
    reply = openai_client(url).embeddings.create(model="m", input=texts, **options)
    return [row.embedding for row in reply.data]


def gemini_vectors(url, texts, model="gemini-embedding-001", vertex=False):
    with gemini_client(url, vertex) as client:
        return [
            e.values for e in client.models.embed_content(model=model, contents=texts).embeddings
        ]


def titan_vectors(url, texts):
    ask = {"modelId": "amazon.titan-embed-text-v2:0", "body": json.dumps({"inputText": texts[0]})}
    return [json.load(bedrock_client(url).invoke_model(**ask)["body"])["embedding"]]


@pytest.mark.parametrize(
    ("embed", "inputs"),
    [
        (openai_vectors, 3),
        (lambda url, texts: openai_vectors(url, texts, encoding_format="float"), 3),
        (gemini_vectors, 3),
        (lambda url, texts: gemini_vectors(url, texts, "text-embedding-005", vertex=True), 3),
        (lambda url, texts: gemini_vectors(url, texts, vertex=True), 3),
        (lambda url, texts: gemini_vectors(url, texts, vertex=True), 1),
        (titan_vectors, 1),
        (lambda url, texts: ollama_client(url).embed("m", texts).embeddings, 3),
        (lambda url, texts: [ollama_client(url).embeddings("m", texts[0]).embedding], 1),
    ],
)
def test_the_sdk_accepts_embeddings_that_we_put_together(server, embed, inputs):
    texts = ["red fox", "blue whale", "green frog"][:inputs]
    expected = [vector(text) for text in texts]
    assert embed(server.url, texts) == expected
    request, said = last_call(server)
    assert (request.embeds, said.whole, len(request.inputs())) == (True, True, inputs)
    assert said.tokens in ({}, {"input_tokens": 2 * inputs, "output_tokens": 0})
    vectors = request.vectors(server.requests[-1].reply)
    for tokens in (7, None):
        server.raw_reply = request.reply_of(vectors[::-1], tokens)
        assert embed(server.url, texts) == expected[::-1]


def test_pictures_that_the_sdks_send_are_hashed(server):
    with gemini_client(server.url) as client:
        part = {"inline_data": {"mime_type": "image/png", "data": PICTURE}}
        client.models.generate_content(model="m", contents={"role": "user", "parts": [part]})
    image = {"image": {"format": "png", "source": {"bytes": PICTURE}}}
    turns = [{"role": "user", "content": [image]}]
    bedrock_client(server.url).converse(modelId=CLAUDE, messages=turns)
    ollama_client(server.url).chat("m", [USER | {"images": [PICTURE]}])
    ollama_client(server.url).generate("m", "What is it?", images=[PICTURE])
    start = base64.b64encode(PICTURE[:12]).decode()
    assert [start in seen.raw.decode() for seen in server.requests] == [True] * 4
    assert start not in json.dumps([without_media(seen.json) for seen in server.requests])


def test_the_servers_faults_reach_the_sdk(server):
    import openai

    server.gzip = True
    assert [chat(server.url, stream)[0] for stream in (False, True)] == ["You said: How long?"] * 2
    for fault, error in [
        (Fault(429), openai.RateLimitError),
        (Fault(cut=True), openai.APIConnectionError),
    ]:
        server.answer = lambda _, fault=fault: fault
        with pytest.raises(error):
            chat(server.url, False)
    server.key = "another"
    with pytest.raises(openai.AuthenticationError):
        chat(server.url, False)
