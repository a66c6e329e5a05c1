import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from pytest_evalgate.llm import options, outage
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.llm.outage import OutageBreaker
from pytest_evalgate.llm.reply import ModelError
from pytest_evalgate.llm.retry import retry_after
from pytest_evalgate.records.errors import RunStopped
from tests.llm.asking import NO, ask, spend
from tests.llm.loopback import DROP, HANG, TRICKLE, Raw, error


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, which are noted and skipped."""
    noted = []
    monkeypatch.setattr(
        OutageBreaker, "_sleep", lambda self, seconds: seconds and noted.append(seconds)
    )
    return noted


@pytest.mark.parametrize(
    "faults",
    [
        [error(429)] * 12,
        [error(500), error(503), Raw(502, "<html>Bad gateway</html>"), DROP, error(408)],
        [Raw(200, "<html>Sign in</html>")],
        [Raw(200, {"choices": []})],
        [Raw(200, {"error": {"message": "upstream"}})],
        [HANG],
        [TRICKLE],
    ],
)
def test_a_passing_fault_is_waited_out_and_costs_nothing(server, start, faults):
    server.script, server.then = list(faults), NO
    services = start(judge={"timeout": 1} if faults[0] in (HANG, TRICKLE) else None)
    assert ask(services) is False
    assert (len(server.requests), spend(services).calls) == (len(faults) + 1, 1)


def test_retry_after_is_obeyed(server, start, pauses):
    server.script = [error(429, headers={"Retry-After": "20"})]
    assert ask(start()) is True
    assert pauses == [20]


def test_each_form_of_retry_after():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert 900 < retry_after({"retry-after": formatdate(time.time() + 1000, usegmt=True)}) <= 1000
    assert retry_after({"retry-after": "nan"}) == retry_after({}) == 0


def test_requests_per_minute_spaces_the_calls(server, start, pauses):
    services = start(judge={"requests_per_minute": 0.01})
    for answer in "abc":
        ask(services, answer)
    assert pauses == pytest.approx([6000, 12000], rel=0.05)


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(401, "Incorrect API key provided: hunter2"), "key in OPENAI_API_KEY"),
        (error(400, "API key not valid."), "key in OPENAI_API_KEY"),
        (error(404, code="model_not_found"), "model's name, 'judge'"),
        (error(400, "Model Not Exist"), "model's name"),
        (error(429, code="insufficient_quota"), "quota is spent"),
        (error(402, "Insufficient Balance"), "quota is spent"),
        (error(429, headers={"Retry-After": "3600"}), "requests_per_minute"),
        (error(400, "Unsupported value", param="temperature"), '{"temperature": False}'),
        (error(400, "'top_p' is not supported; use seed"), '{"top_p": False}'),
        (error(400, "Unknown field top_k"), "extra_body"),
    ],
)
def test_a_wrong_set_up_stops_at_once_with_one_message(server, start, monkeypatch, reply, fix):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    server.then = reply
    services = start(judge={"temperature": 0, "top_p": 1, "seed": 1, "extra_body": {"top_k": 1}})
    for answer in "ab":
        with pytest.raises(RunStopped) as stopped:
            ask(services, answer)
        assert fix in str(stopped.value)
        assert "hunter2" not in str(stopped.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "The prompt was filtered", code="content_filter"),
        error(400, "This model's maximum context length is 4096 tokens; lower max_tokens"),
        error(413),
    ],
)
def test_a_fault_of_one_input_is_one_error(server, start, reply):
    server.script = [reply]
    services = start(judge={"max_tokens": 9})
    with pytest.raises(ModelError, match="HTTP 4"):
        ask(services)
    assert ask(services, "b") is True


@pytest.mark.parametrize("status", [400, 422])
def test_a_server_without_json_schema_gets_json_object_then_nothing(server, start, status):
    unavailable = error(status, "This response_format type is unavailable now", param=None)
    server.script, server.then = [unavailable, NO, unavailable], NO
    for services in (start(), start()):
        assert [ask(services, answer) for answer in "abc"] == [False] * 3
    formats = [request.get("response_format", {}).get("type") for request in server.requests]
    assert formats == ["json_schema", "json_object", "json_object", None, None]


def test_the_default_temperature_is_dropped_for_a_model_that_rejects_it(server, start):
    server.script = [error(400, "Only the default (1) is supported.", param="temperature")]
    services = start()
    assert ask(services) is ask(services, "b") is True
    assert [request.get("temperature") for request in server.requests] == [0, None, None]
    assert "does not take temperature 0" in repr(services.findings())


def test_a_closed_port_stops_the_run(server, start):
    server.stop()
    with pytest.raises(RunStopped, match=r"127\.0\.0\.1:\d+ is not answering.*base URL"):
        ask(start())


@pytest.mark.parametrize("reply", [error(500), DROP, Raw(200, "<html>")])
def test_one_lost_call_is_an_error_and_three_in_a_row_are_an_outage(server, start, reply):
    services = start()
    ask(services)
    server.then = reply
    for answer in "bc":
        with pytest.raises(ModelError, match="failed"):
            ask(services, answer)
    with pytest.raises(RunStopped, match="is not answering"):
        ask(services, "d")


@pytest.mark.parametrize("reply", [HANG, TRICKLE, error(429)])
def test_a_server_that_never_answers_is_given_up(server, start, monkeypatch, reply):
    monkeypatch.setattr(options, "PATIENCE", 0.2)
    monkeypatch.setattr(outage, "_RATE_PATIENCE", 0.2)
    server.then = reply
    with pytest.raises(RunStopped, match=r"no answer (for|in) 0\.2 seconds|keeps limiting"):
        ask(start(judge={"timeout": 0.2}))


def test_a_server_that_hangs_midway_is_given_up(server, start, monkeypatch):
    monkeypatch.setattr(options, "PATIENCE", 0.8)
    services = start(judge={"timeout": 0.8})
    ask(services)
    server.then = HANG
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(ask, services, answer) for answer in "bcde"]
    assert {type(call.exception()) for call in calls} == {RunStopped}


def test_a_budget_of_seconds_ends_a_hung_call(server, start):
    server.then = HANG
    with pytest.raises(BudgetSpent, match="seconds"):
        ask(start(budget={"seconds": 0.3}))
