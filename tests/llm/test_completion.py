"""Tokens and reasoning, from a server's reply to the bill and the cache."""

import json
from dataclasses import replace

import pytest

from pytest_evalgate.llm.cache import Cache
from pytest_evalgate.llm.completion import read_completion
from tests.llm.asking import ask, spend
from tests.llm.loopback import completion, error

SENT = {"prompt_tokens": 400, "completion_tokens": 50}


def read(usage=None, **fields):
    return read_completion(completion("a", usage=usage, **fields).body, 0.0)


@pytest.mark.parametrize(
    ("usage", "got"),
    [
        (SENT | {"total_tokens": 1950}, 1550),
        (SENT | {"total_tokens": 450, "completion_tokens_details": {"reasoning_tokens": 40}}, 50),
        (SENT | {"total_tokens": 0}, 50),
        ({"prompt_tokens": 400, "total_tokens": 1950}, 1550),
        ({"completion_tokens": 50, "total_tokens": 1950}, 50),
        ({"prompt_tokens": 400, "total_tokens": 400}, None),
    ],
)
def test_thinking_is_counted_once(usage, got):
    assert read(usage).output_tokens == got


@pytest.mark.parametrize(
    ("fields", "cached"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 300, "audio_tokens": 0}}, 300),
        ({"prompt_cache_hit_tokens": 300}, 300),
        ({"prompt_tokens_details": {"cached_tokens": 401}}, None),
        ({"prompt_tokens_details": {"cached_tokens": "300"}}, None),
        ({"prompt_tokens_details": None}, None),
    ],
)
def test_cached_tokens(fields, cached):
    assert read(SENT | fields).token_details == ({"cache_read_tokens": cached} if cached else {})


def test_geminis_reason_for_a_filter_is_still_a_filter():
    assert read(finish="content_filter: PROHIBITED_CONTENT").finish_reason == "content_filter"


def test_cached_tokens_get_their_own_price_and_the_task_sees_the_same_call(server, start):
    usage = SENT | {"prompt_tokens_details": {"cached_tokens": 300}}
    server.then, services = completion("a", usage=usage), start()
    reply = services.chat("?", repeat=0, model="gpt-4o")
    (call,) = services.meter.calls
    assert call.cost == pytest.approx((100 * 2.5 + 300 * 1.25 + 50 * 10) / 1e6)
    assert replace(call, cost=None, reply="a") == reply.as_call("task", "gpt-4o")


def test_a_tool_loop_can_send_the_reasoning_back(server, start):
    tool = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}

    def thinking(request):
        if len(request["messages"]) == 1:
            return completion(None, tool_calls=[tool], reasoning_content="I should look.")
        kept = request["messages"][1].get("reasoning_content") == "I should look."
        return completion("Found.") if kept else error(400, "reasoning_content must be passed back")

    server.then = thinking
    for services in (start(), start()):
        messages = [{"role": "user", "content": "Where?"}]
        reply = services.chat(messages, repeat=0)
        said = {"tool_calls": reply.tool_calls, "reasoning_content": reply.reasoning_content}
        messages += [{"role": "assistant", **said}, {"role": "tool", "content": "here"}]
        assert services.chat(messages, repeat=0).text == "Found."
    assert len(server.requests) == 2


def test_a_reply_that_the_first_release_cached_is_still_used(server, start, monkeypatch):
    fields = "text refusal tool_calls finish_reason model input_tokens output_tokens seconds cached"
    put = Cache.put_many

    def as_it_was(cache, kind, entries):
        old = {key: {f: json.loads(v)[f] for f in fields.split()} for key, v in entries.items()}
        put(cache, kind, {key: json.dumps(value).encode() for key, value in old.items()})

    monkeypatch.setattr(Cache, "put_many", as_it_was)
    assert ask(start()) is ask(later := start()) is True
    assert (len(server.requests), spend(later).cached) == (1, 1)
