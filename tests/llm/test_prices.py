import subprocess
import sys
import warnings

import pytest

from pytest_evalgate.llm import prices
from pytest_evalgate.llm.prices import listed_price, provider_at
from pytest_evalgate.records.cost import ModelCall

HAIKU = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
MINI = 1000 * 0.15 + 100 * 0.6  # rates are in dollars for a million tokens


def call(model, provider=None, **fields):
    fields = {"input_tokens": 1000, "output_tokens": 100} | fields
    return ModelCall(model=model, provider=provider, **fields)


@pytest.mark.parametrize(
    ("priced", "millionths"),
    [
        (call("gpt-4o-mini", "openai"), MINI),
        (call("gpt-4o-mini-2024-07-18"), MINI),
        (call("openai/gpt-4o-mini"), MINI),
        (call("team/gpt-4o-mini"), MINI),
        (call("fast", served_as="gpt-4o-mini"), MINI),
        (call("gpt-4o-mini", served_as="gpt-4o"), MINI),
        (call("gpt-4o", "azure", served_as="gpt-4o-mini"), MINI),
        (call("gpt-4o-mini", token_details={"cache_read_tokens": 400}), MINI - 400 * 0.075),
        (call("gpt-4o-mini", token_details={"output_reasoning_tokens": 60}), MINI),
        (call("text-embedding-3-small", output_tokens=0), 1000 * 0.02),
        (call("models/gemini-2.5-flash", "google"), 1000 * 0.3 + 100 * 2.5),
        (call(HAIKU, "aws"), 1000 * 1.1 + 100 * 5.5),
        (call(f"bedrock/{HAIKU}"), 1000 * 1.1 + 100 * 5.5),
        (call("amazon.titan-embed-text-v2:0", "aws", output_tokens=0), 1000 * 0.02),
        (call("claude-haiku-4-5@20251001", "google"), 1000 * 1 + 100 * 5),
        (
            call(
                "claude-haiku-4-5",
                token_details={
                    "cache_read_tokens": 500,
                    "cache_write_tokens": 300,
                    "cache_write_1h_tokens": 100,
                },
            ),
            200 * 1 + 500 * 0.1 + 200 * 1.25 + 100 * 2 + 100 * 5,
        ),
    ],
)
def test_price_is_the_one_worked_out_from_the_table(priced, millionths):
    assert listed_price(priced) == pytest.approx(millionths / 1e6)


@pytest.mark.parametrize(
    "unknown",
    [
        call(None),
        call("our-own-model"),
        call("our-own-model", "openai"),
        call("gpt-4o-mini", "no-such-provider"),
        call("gpt-4o-mini", "ollama"),
        call("deepseek-r1:8b"),
        call("gpt-4o-mini", "azure", served_as="our-own-model"),
        call("gpt-4o-mini", input_tokens=None),
        call("gpt-4o-mini", output_tokens=None),
        call("gpt-4o-mini", input_tokens=-1),
        call("gpt-4o-mini", token_details={"cache_read_tokens": 5000}),
        call("whisper-1"),  # priced by the second
    ],
)
def test_what_is_unknown_has_no_price(unknown):
    assert listed_price(unknown) is None


def test_a_strange_kind_of_token_causes_no_warning():
    with warnings.catch_warnings(action="error"):
        price = listed_price(call("gpt-4o-mini", token_details={"strange_tokens": 5}))
    assert price == pytest.approx(MINI / 1e6)


def test_a_table_that_the_app_updated_is_not_used(monkeypatch):
    from genai_prices import data_snapshot

    empty = data_snapshot.DataSnapshot(providers=[], from_auto_update=True)
    monkeypatch.setattr(data_snapshot, "_custom_snapshot", empty)
    prices._table.cache_clear()
    prices._rates.cache_clear()
    assert listed_price(call("gpt-4o-mini")) == pytest.approx(MINI / 1e6)


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://api.groq.com/openai/v1/chat/completions", "groq"),
        ("https://ours.openai.azure.com/openai/v1/responses", "azure"),
        ("https://gateway.example/v1/chat/completions", None),
        ("http://127.0.0.1/v1/chat/completions", None),
    ],
)
def test_the_address_tells_the_provider(url, provider):
    assert provider_at(url) == provider


@pytest.mark.slow
def test_the_table_is_not_loaded_on_import():
    code = "import sys, pytest_evalgate.watch.apis; print('genai_prices' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
