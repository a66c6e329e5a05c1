import asyncio

import pytest

from pytest_evalgate import InputError
from pytest_evalgate.llm.reply import ModelError
from tests.llm.asking import SCHEMA, ask, spend

LOCAL = {"model": "m", "base_url": "http://127.0.0.1:1/v1"}


@pytest.mark.parametrize(
    ("judge", "fix"),
    [
        (None, "Set EVALGATE_JUDGE_MODEL"),
        ({"model": "m"}, "OPENAI_API_KEY is not set"),
        (LOCAL | {"api_key_env": "MY_JUDGE_KEY"}, "MY_JUDGE_KEY is not set"),
        (LOCAL | {"api_key": "sk-secret"}, "keep the key out"),
        (LOCAL | {"api_key_env": "sk-secret"}, "name of an environment variable"),
        (LOCAL | {"temprature": 0}, "Did you mean 'temperature'"),
        (LOCAL | {"concurrency": 0}, "from 1 to 256"),
        (LOCAL | {"base_url": "localhost:11434"}, "must be a URL"),
        ({"model": "m", "api_version": "2024-10-21"}, "AZURE_OPENAI_ENDPOINT"),
        (
            LOCAL
            | {"api_version": "2025-01-01", "base_url": "http://127.0.0.1:1/openai/deployments/m"},
            "must end before /openai/deployments",
        ),
    ],
)
def test_a_bad_setting_names_the_fix(start, judge, fix):
    with pytest.raises(InputError, match=fix) as raised:
        _ = start(judge=judge).judge
    assert "sk-secret" not in str(raised.value)


def test_what_is_sent(server, start, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret\n")
    ask(start(judge={"api_key_env": "MY_KEY", "temperature": False, "max_tokens": 99}))
    ((path, headers),), (request,) = server.envelopes, server.requests
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", "Bearer secret")
    assert request.keys() == {"model", "messages", "response_format", "max_tokens"}


def test_azure(server, start, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "secret")
    ask(start(judge={"model": "prod", "api_version": "2024-10-21"}))
    ((path, headers),) = server.envelopes
    assert path == "/openai/deployments/prod/chat/completions?api-version=2024-10-21"
    assert headers["api-key"] == "secret"


def test_only_the_model_and_sampling_join_a_fingerprint(server, start):
    def settings(**judge):
        return start(judge=judge).judge.settings

    assert settings() == settings(base_url=LOCAL["base_url"], timeout=5, concurrency=1)
    assert settings(model="other") != settings() != settings(temperature=1)


@pytest.mark.parametrize("reply", [{"ok": False}, '```json\n{"ok": false}\n```'])
def test_a_function_is_cached_across_runs_only_under_a_model_name(start, reply):
    def mine(messages, schema):
        assert ([m["role"] for m in messages], schema) == (["system", "user"], SCHEMA)
        return reply

    def paid(judge):
        services = start(judge=judge)
        assert ask(services) is ask(services) is False
        return spend(services).calls

    named = {"function": mine, "model": "mine-1"}
    assert [paid(mine), paid(mine), paid(named), paid(named)] == [1, 1, 1, 0]


def test_an_async_function_keeps_one_loop(start):
    loops = set()

    async def mine(messages, schema):
        loops.add(asyncio.get_running_loop())
        return {"ok": True}

    services = start(judge=mine)
    assert ask(services) is ask(services, "b") is True
    assert len(loops) == 1


@pytest.mark.parametrize(
    ("function", "cause"), [(lambda m, s: 1 / 0, "ZeroDivisionError"), (lambda m, s: 0.9, "schema")]
)
def test_a_function_that_fails_gives_an_error(start, function, cause):
    with pytest.raises(ModelError, match=cause):
        ask(start(judge=function))
