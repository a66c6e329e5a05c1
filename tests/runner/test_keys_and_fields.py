"""No key reaches a file, wherever it is nested, and an output's fields are checked on arrival."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest

from pytest_evalgate import Output, metrics
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.cost import reported_calls
from pytest_evalgate.records.errors import WiringError
from pytest_evalgate.text.sanitize import redactor
from pytest_evalgate.text.words import clip
from tests.project import knows, number, questions

KEY = "q7Zp0vLm3XcT9aRb5NdE2sWy"
GATE = {"cases": questions(10), "metrics": [metrics.exact_match()]}


@dataclass(slots=True)
class Model:
    api_key: str


@pytest.mark.parametrize(
    "config",
    [
        {"llms": [{"api_key": KEY}]},
        {"api_keys": [KEY]},
        {"api_keys": {"first": KEY}},
        {"apiToken": KEY},
        {"clientSecret": KEY},
        {"openrouter_key": KEY},
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"database": f"postgresql://app:{KEY}@db/app"},
        {"model": (Model(KEY),)},
    ],
)
def test_a_key_is_hidden_in_the_config_and_in_any_text(config):
    redact = redactor({}, config)
    assert KEY not in str([redact(to_jsonable(config)), redact({KEY: [f"it said {KEY}."]})])


def test_a_short_password_is_hidden_only_where_it_is_one():
    config = {"password": "hunter2", "url": "redis://:letmein@cache"}
    redact = redactor({}, config)
    assert redact(config) == {"password": "[hidden]", "url": "redis://:[hidden]@cache"}
    assert redact("hunter2, letmein") == "hunter2, letmein"


@pytest.mark.parametrize(
    "config",
    [
        {"sort_key": "published_date"},
        {"textKey": "pageContent.body"},
        {"cache_key": "support-articles-v2"},
        {"max_tokens": "four thousand or so"},
        {"stop_tokens": ["<|end_of_turn|>"]},
        {"url": "https://example.org:8443/a@b"},
    ],
)
def test_an_ordinary_setting_is_left_alone(config):
    assert redactor({}, config)(config) == config


@pytest.mark.parametrize("room", range(18, 36))
def test_a_key_that_was_clipped_is_hidden_too(room):
    said = redactor({"HF_TOKEN": KEY})(f"it returned {clip(f'the key {KEY} and more', room)}.")
    assert KEY[:5] not in said


def test_a_key_in_a_tag_or_as_a_name_reaches_no_report(project):
    project.record(knows([0]), **GATE | {"cases": questions(10, tags=[f"by {KEY}"])})
    project.gate(lambda case: Output("wrong", meta={KEY: 1}), store_outputs="full")
    reports = ["--evalgate-html=a.html", "--evalgate-csv=a.csv"]
    for option in ("--evalgate", "--evalgate-update"):
        ran = project.run(option, *reports, env={"HF_TOKEN": KEY})
        written = [*project.files().values(), project.result_file.read_bytes(), ran.output.encode()]
        assert KEY.encode() not in b"".join(written)


@pytest.mark.parametrize("latency", [Decimal("0.25"), timedelta(milliseconds=250)])
def test_a_latency_is_seconds(latency):
    assert (Output(latency=latency).latency, type(Output(latency=latency).latency)) == (0.25, float)


@pytest.mark.parametrize("fields", [{"latency": "soon"}, {"meta": "text"}, {"meta": 3}])
def test_a_field_of_the_wrong_kind_is_named(fields):
    with pytest.raises(WiringError, match=next(iter(fields))):
        Output(**fields)


def test_an_output_that_cannot_be_stored_costs_its_case_alone(project):
    def task(case):
        meta = {}
        meta["itself"] = meta if number(case) == 7 else None
        usage = {"cost": Decimal("0.5")}
        return Output(knows([0])(case), meta=meta, latency=Decimal("0.1"), usage=usage)

    scorers = [*GATE["metrics"], metrics.cost()]
    ran = project.record(task, **GATE | {"metrics": scorers}, store_outputs="full")
    assert (ran.gate["errors"], ran.metric("cost")["current_mean"]) == (1, 0.5)
    assert ran.found("warning", "task_errors", "q07", "Output.meta")


@pytest.mark.parametrize(
    ("usage", "sent", "got", "details"),
    [
        (
            {"input_tokens": 9, "output_tokens": 5, "cache_creation_input_tokens": 20_000},
            20_009,
            5,
            {"cache_write_tokens": 20_000},
        ),
        # LiteLLM gives Anthropic's names beside a total that has them already.
        (
            {"prompt_tokens": 109, "completion_tokens": 5, "cache_read_input_tokens": 100},
            109,
            5,
            {"cache_read_tokens": 100},
        ),
        ({"prompt_tokens": 400, "completion_tokens": 50, "total_tokens": 1950}, 400, 1550, {}),
        (
            {"input_tokens": 90, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 64}},
            90,
            5,
            {"cache_read_tokens": 64},
        ),
    ],
)
def test_cached_and_thinking_tokens_are_counted(usage, sent, got, details):
    (call,) = reported_calls(usage)
    assert (call.input_tokens, call.output_tokens, call.token_details) == (sent, got, details)
    assert reported_calls(call.usage) == [call]
