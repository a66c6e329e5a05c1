"""Errors in the shapes that providers document, or that their users have logged."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_evalgate.llm import outage
from pytest_evalgate.llm.rejections import PROMPTS_TO_BLAME_SET_UP
from pytest_evalgate.llm.reply import ModelError
from pytest_evalgate.records.errors import RunStopped
from tests.llm.asking import NO, YES, ask, spend
from tests.llm.loopback import HANG, Raw, completion, data_of, error
from tests.project import slow


def gemini(status, message, **fields):
    return Raw(status, [{"error": {"code": status, "message": message, **fields}}])


def routed(status, raw):
    return error(status, "Provider returned error", code=status, metadata={"raw": raw})


def as_success(reply):
    return Raw(200, reply.body)


def broken_off(**fields):
    choice = {"message": {"content": '{"ok": true}'}, "finish_reason": "error", **fields}
    return Raw(200, {"choices": [choice]})


TOO_LARGE = error(
    429,
    "Request too large for m on tokens per min (TPM): Limit 30000, Requested 30601.",
    code="rate_limit_exceeded",
)
NOT_JSON = error(400, "Failed to validate JSON. jsonschema: no seed", code="json_validate_failed")
FLAGGED = error(403, "No.", code=403, metadata={"reasons": ["hate"], "flagged_input": "a"})
ABOUT_ONE_PROMPT = [
    TOO_LARGE,
    NOT_JSON,
    FLAGGED,
    as_success(FLAGGED),
    error(403, "Request blocked: prompt injection patterns detected"),
    error(402, metadata={"reason": "weight_exceeds_budget"}),
    gemini(400, "The input token count (34000) exceeds the maximum number of tokens allowed"),
    routed(400, json.dumps({"error": {"message": "prompt is too long: 34000 tokens"}})),
    error(400, "input length and `max_tokens` exceed context limit"),
    error(400, "Content Exists Risk"),
    error(400, "words that no rule knows"),
]


class Clock:
    """The breaker's. Its pauses are noted and skipped."""

    def __init__(self):
        self.now, self.pauses, self.reads = 0.0, [], threading.Semaphore(0)

    def monotonic(self):
        self.reads.release()
        return self.now

    def sleep(self, seconds):
        self.pauses += [seconds] * (seconds > 0)
        self.now += seconds

    def after(self, seconds, reply):
        """A reply that comes only once the breaker has seen the time pass."""

        def slowly(request):
            self.now += seconds
            self.reads = threading.Semaphore(0)
            for _ in range(6):
                self.reads.acquire(timeout=0.5)
            return reply

        return slowly


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(outage, "time", clock)
    monkeypatch.setattr(outage, "_TICK", 0.002)
    monkeypatch.setattr(outage.OutageBreaker, "_sleep", clock.sleep)
    return clock


@pytest.mark.parametrize("timeout", [None, slow(30)])
@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        (error(429, headers={"Retry-After": "60"}), 60),
        (error(429, headers={"Retry-After": "120"}), 120),
        (error(503, headers={"Retry-After": "120"}), 120),
        (error(402, "Insufficient credit in flight", headers={"Retry-After": "20"}), 20),
        (gemini(429, "You exceeded your current quota", details=[{"retryDelay": "58s"}]), 58),
    ],
)
def test_a_long_wait_is_obeyed_before_the_first_answer(
    server, start, clock, limit, seconds, timeout
):
    server.script = [limit, clock.after(5, NO)]
    assert ask(start(judge={"timeout": timeout})) is False
    assert clock.pauses == [seconds]


@pytest.mark.parametrize(("seconds", "pauses"), [(60, [60] * 3), (121, [])])
def test_a_limit_that_does_not_lift_stops_the_gate(server, start, clock, seconds, pauses):
    server.then = error(429, headers={"Retry-After": seconds})
    with pytest.raises(RunStopped, match="keeps limiting"):
        ask(start())
    assert clock.pauses == pauses


@pytest.mark.parametrize("seconds", [50, 119])
def test_a_first_answer_may_take_as_long_as_the_timeout(server, start, clock, seconds):
    server.script = [clock.after(seconds, NO)]
    assert (ask(start()), len(server.requests)) == (False, 1)


def test_silence_beyond_the_timeout_stops_the_gate(server, start, clock):
    server.then = clock.after(121, HANG)
    with pytest.raises(RunStopped, match="no answer for 120 seconds"):
        ask(start())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "faults",
    [
        [as_success(error(429, code=429))] * 9,
        [as_success(error(502, code="502"))] * 3,
        [broken_off(error={"code": 429, "message": "later"})] * 9,
        [broken_off()] * 3,
        [error(429, "Wait, or use a smaller context window")],
    ],
)
def test_a_passing_error_is_read_wherever_it_stands(server, start, faults):
    server.script, server.then = list(faults), NO
    services = start()
    assert (ask(services), spend(services).calls) == (False, 1)


@pytest.mark.parametrize("wrap", [json.dumps, dict, lambda body: body["error"]["message"]])
def test_a_gateway_does_not_hide_what_the_provider_rejects(server, start, wrap):
    causes = ["response_format is unavailable", "Unsupported value: 'temperature'"]
    server.script = [routed(400, wrap({"error": {"message": cause}})) for cause in causes]
    assert ask(start()) is True
    sent = [(r["response_format"]["type"], "temperature" in r) for r in server.requests]
    assert sent == [("json_schema", True), ("json_object", True), ("json_object", False)]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (as_success(error(401, code=401)), "key in OPENAI_API_KEY"),
        (error(403, "Forbidden"), "key in OPENAI_API_KEY"),
        (gemini(400, "Please pass a valid API key"), r"\(Please pass a valid API key\). Check the"),
        (error(402, "Insufficient credits"), "quota is spent"),
        (error(403, "Budget limit exceeded"), "quota is spent"),
        (error(400, "You have reached your specified API usage limits."), "quota is spent"),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "quota is spent"),
        (routed(400, '{"error": {"message": "unknown model x"}}'), "unknown model x.*name"),
        (error(400, "Model m is enabled only for api versions 2024-12-01-preview"), '"v1"'),
    ],
)
def test_a_fault_of_the_account_or_the_set_up_stops_at_once(server, start, reply, words):
    server.then = reply
    with pytest.raises(RunStopped, match=words):
        ask(start())
    assert len(server.requests) == 1


@pytest.mark.parametrize("reply", ABOUT_ONE_PROMPT)
def test_a_bad_first_prompt_costs_only_itself(server, start, reply):
    server.then = lambda request: reply if data_of(request)["answer"] == "bad" else YES
    services = start(judge={"max_tokens": 9, "seed": 1})
    with pytest.raises(ModelError, match="HTTP 4"):
        ask(services, "bad")
    assert ask(services) is True
    assert len(server.requests) == (3 if reply is NOT_JSON else 2)
    assert {request["response_format"]["type"] for request in server.requests} == {"json_schema"}


def test_a_generation_that_the_server_threw_away_is_asked_for_again(server, start):
    server.script = [NOT_JSON, NO]
    assert ask(start()) is False
    assert server.requests[0] != server.requests[1]


def test_a_parameter_that_has_worked_is_not_blamed(server, start):
    server.script = [YES, error(400, "cannot read 'a seed of doubt'")]
    services = start(judge={"seed": 1})
    assert outcomes(services, "abc") == [True, ModelError, True]


def outcomes(services, answers):
    def outcome(answer):
        try:
            return ask(services, answer)
        except (ModelError, RunStopped) as failure:
            return ModelError if isinstance(failure, ModelError) else RunStopped

    return [outcome(answer) for answer in answers]


@pytest.mark.parametrize("reply", [slow(TOO_LARGE), slow(NOT_JSON), ABOUT_ONE_PROMPT[-1]])
def test_a_server_that_rejects_every_prompt_stops_the_gate_early(server, start, reply):
    server.then, services = reply, start()
    assert outcomes(services, range(60)) == [ModelError] * 19 + [RunStopped] * 41
    assert len({data_of(request)["answer"] for request in server.requests}) == 20
    with pytest.raises(RunStopped, match=reply.body["error"]["message"][:20]):
        ask(services)


@pytest.mark.slow
def test_rejections_that_outrun_an_answer_or_follow_a_cached_one_stop_nothing(server, start):
    many, asked, over = range(PROMPTS_TO_BLAME_SET_UP + 1), threading.Event(), threading.Event()

    def slowly(request):
        asked.set()
        over.wait(20)
        return YES

    server.script, server.then, services = [slowly], TOO_LARGE, start()
    with ThreadPoolExecutor(1) as pool:
        good = pool.submit(ask, services, "good")
        asked.wait(20)
        assert set(outcomes(services, many)) == {ModelError}
        over.set()
    assert good.result() is True
    assert set(outcomes(start(), ["good", *many])) == {True, ModelError}


def test_repeats_of_one_bad_prompt_are_one_prompt(server, start):
    server.then, services = TOO_LARGE, start()
    for repeat in range(PROMPTS_TO_BLAME_SET_UP + 1):
        with pytest.raises(ModelError):
            services.chat("long", repeat=repeat)


KEY = "Zq7" * 14


@pytest.mark.parametrize(
    ("reply", "room"),
    [
        (lambda text: error(400, text), 400),
        (lambda text: routed(400, text), 375),
        (lambda text: Raw(200, text), 400),
        (completion, 200),
        (lambda text: completion(None, refusal=text), 200),
        (lambda text: completion(json.dumps({"ok": text})), 200),
    ],
)
def test_a_key_is_hidden_before_its_message_is_clipped(server, start, monkeypatch, reply, room):
    monkeypatch.setenv("JUDGE_PASS", KEY)
    server.then = reply(f"{'x' * (room - 25)} {KEY}")
    with pytest.raises((ModelError, RunStopped), match=r"\[hidden\]") as raised:
        ask(start(judge={"api_key_env": "JUDGE_PASS"}))
    assert KEY[:6] not in str(raised.value)


def test_a_key_is_hidden_in_what_a_function_raises(start, monkeypatch):
    def mine(messages, schema):
        raise PermissionError(f"{KEY} is wrong")

    monkeypatch.setenv("MY_API_KEY", KEY)
    with pytest.raises(ModelError, match=r"PermissionError: \[hidden\] is wrong"):
        ask(start(judge=mine))
