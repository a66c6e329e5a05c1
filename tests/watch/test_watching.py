"""A gate on an app that returns only text."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest

from pytest_evalgate import Output, controls, metrics
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.watch.reading import answering, filled_in
from tests.project import questions, slow
from tests.watch.bot import GATE, HTTP, KEY, audited, bill, knowing, number_in, outputs, paid
from tests.watch.providers import Fault, ToolCall

COSTS = [metrics.exact_match(), metrics.calls(), metrics.tokens(), metrics.cost()]


def test_each_call_is_on_its_output_and_in_the_bill(project, server, bot):
    shown = []

    def looks(case, output):
        shown.extend(output.calls)
        return output.text == case.expected

    ran = audited(project, project.record(bot, **GATE | {"metrics": [looks, *COSTS]}))
    call, sent = shown[0], server.requests[0]
    assert (call.model, call.request, call.reply) == ("gpt-4o-mini", sent.json, "answer0")
    assert (call.tokens, call.replayed, call.seconds > 0) == (sent.words + 1, False, True)
    # OpenAI's list price for a million tokens: $0.15 in, $0.60 out.
    assert call.cost == pytest.approx((sent.words * 0.15 + 0.6) / 1e6)
    assert ran.metric("cost")["current_mean"] == pytest.approx(call.cost)
    assert (bill(ran)["calls"], bill(ran)["money"]) == (20, pytest.approx(20 * call.cost))
    assert "careful clerk" not in project.baseline.read_text()  # no prompt is committed unasked


def test_the_app_sends_and_gets_the_same_bytes_and_nothing_stays_patched(project, server, bot):
    got, unpatched = [], vars(httpx.HTTPTransport)["handle_request"]

    def task(case):
        got.append(HTTP.post(**bot.request(case.input)).content)
        return json.loads(got[-1])["choices"][0]["message"]["content"]

    server.gzip = True
    assert "calls" in outputs(project.record(task, **GATE))[0]
    assert "calls" not in outputs(project.record(watch=False))[0]
    sent = [(seen.path, seen.headers, seen.raw) for seen in server.requests]
    assert (sent[:20], got) == (sent[20:], [seen.reply for seen in server.requests])
    assert vars(httpx.HTTPTransport)["handle_request"] is unpatched


def in_a_pool(bot):
    pool = ThreadPoolExecutor(2)
    return lambda case: pool.submit(bot, case).result()


def awaiting(bot):
    async def task(case):
        async with httpx.AsyncClient(verify=False) as client:
            await asyncio.sleep(0.001 * (number_in(case.input) % 3))
            reply = await client.post(**bot.request(case.input))
        return reply.json()["choices"][0]["message"]["content"]

    return task


@pytest.mark.parametrize("way", [lambda bot: bot, in_a_pool, awaiting])
def test_calls_stay_with_their_cases_under_concurrency(project, bot, way):
    ran = project.record(way(bot), **GATE, concurrency=8)
    assert [[c["reply"] for c in o["calls"]] for o in outputs(ran)] == [
        [f"answer{n}"] for n in range(20)
    ]


def test_a_call_from_a_thread_of_its_own_is_billed_and_never_replayed(project, server, bot):
    def task(case):
        said = []
        (thread := threading.Thread(target=lambda: said.append(bot(case)))).start()
        thread.join()
        return said[0]

    project.record(task, **GATE, replay=True)
    ran, calls = paid(server, project.check)
    assert (calls, bill(ran, "outside any case")["calls"]) == (20, 20)
    assert ran.found("warning", "untied_calls", "20")
    assert project.check(metrics=COSTS[:2]).verdict == "invalid"  # unknown, and not 0


def test_what_the_task_reports_wins_and_counts_once(project, bot):
    usage = {"model": "gpt-4o-mini", "input_tokens": 100, "output_tokens": 11}
    settings = GATE | {"metrics": COSTS, "replay": True}
    ran = project.record(lambda case: Output(bot(case), usage=usage), **settings)
    assert ran.metric("tokens")["current_mean"] == 111
    assert (bill(ran)["calls"], bill(ran)["input_tokens"]) == (20, 2000)
    assert (bill(again := project.check())["calls"], bill(again)["cached"]) == (0, 20)


def test_the_budget_stops_the_app_and_counts_a_failed_tasks_calls(project, server, bot):
    project.gate(replace(bot, parse=int), **GATE, budget={"calls": 7})
    ran = project.run("--evalgate-update")
    assert (ran.verdict, len(server.requests)) == ("invalid", 8)
    assert ran.found("invalid", "budget", "7")


def test_an_older_baseline_keeps_its_verdict(project, bot):
    project.record(bot, **GATE, watch=False, budget={"calls": 3})
    ran = project.check(watch=True)
    assert (ran.verdict, bill(ran)["calls"]) == ("pass", 20)
    assert ran.found("note", "calls_not_counted", "--evalgate-update")
    assert {"contexts", "tool_calls", "usage"}.isdisjoint(outputs(ran)[0])


def test_a_change_of_price_is_no_regression_and_hides_none(project, bot):
    project.record(bot, **GATE | {"metrics": COSTS[::3]})
    dear, cheap = ({bot.model: {"input": rate, "output": rate}} for rate in (900, 1e-4))
    assert audited(project, project.check(prices=dear)).metric("cost")["delta"] == 0
    wordy = replace(bot, system=bot.system * 3)
    assert project.check(wordy, prices=cheap).found("regressed", "drop", metrics=["cost"])


def test_a_reply_that_cannot_be_parsed_passes_through_as_unknown(project, server, bot):
    server.answer = lambda seen: Fault(garbage=True)

    def task(case):
        assert HTTP.post(**bot.request(case.input)).text == "<html>not what was asked for</html>"
        return case.expected

    ran = project.record(task, **GATE, replay=True)
    assert (bill(ran)["unmetered"], bill(ran)["money"]) == (20, None)
    assert ran.found("warning", "not_replayed", "20")


def test_faithfulness_reads_what_the_model_was_given(project, server, bot):
    def judge(messages, schema):
        data = json.loads(messages[1]["content"])
        held = data["answer"] in " ".join(data["contexts"].values())
        return {"faithfulness": [{"statement": "it", "reason": "so", "supported": held}]}

    def task(case):
        return bot.say(f"Found: [answer{number_in(case.input)}]\nAsked: {case.input}")

    server.answer = lambda seen: f"[answer{number_in(seen.user)}]"
    ran = project.record(task, **GATE | {"metrics": [metrics.faithfulness()]}, judge=judge)
    assert outputs(ran)[3]["contexts"] == [bot.system, "Found: [answer3]\nAsked:"]
    assert ran.found("note", "read_from_calls")
    server.answer = lambda seen: seen.user.rpartition("Asked: ")[2]  # the question is no source
    assert project.check().metric("faithfulness")["current_mean"] == 0


def chat(reply, *turns):
    messages = [{"role": role, "content": text} for role, text in turns]
    return ModelCall(api="openai.chat", request={"messages": messages}, reply=reply)


def test_a_models_own_draft_is_no_context():
    draft = "The moon is made of cheese."
    calls = [
        chat("moon", ("user", "Rewrite as a query: What is it?")),
        chat(draft, ("user", "Rock.\nWhat is it?")),
        chat("It is cheese.", ("assistant", "Cheese!"), ("user", f"Shorten: {draft}")),
        chat("safe", ("user", "Is this safe? It is cheese.")),
    ]
    output = filled_in(
        Output("It is cheese.", calls=calls), Case(id="a", input="What is it?").input
    )
    assert output.contexts == ["Shorten:", "Rock."]


@pytest.mark.parametrize(
    ("replies", "answer", "expected"),
    [
        (["query", "It is ok.", "ok"], "It is ok.", 1),
        (["query", '{"answer": "Paris"}', "fine"], "Paris", 1),
        (["a query", None, "other words"], "parsed", 2),
        (["9", "99"], "9", 0),
        (["same", "same"], "same", 1),
        (["one", "two"], None, 1),
    ],
)
def test_which_call_the_answer_came_from(replies, answer, expected):
    assert answering(replies, answer) == expected


def test_the_report_says_what_changed(project, bot):
    project.record(bot, **GATE, store_outputs="full")
    assert project.check().findings("config_changed") == []
    system = bot.system.replace("quote it", "be brief")
    ran = project.check(replace(bot, system=system, model="gpt-4o", extra={"temperature": 1}))
    said = [finding["what"] for finding in ran.findings("config_changed")]
    assert ran.verdict == "regressed"
    assert [
        sum(fact in what for what in said) for fact in ("gpt-4o-mini -> gpt-4o", "temperature")
    ] == [1, 1]
    assert ran.says("[-quote it", "{+be brief")


def agent_model(tool):
    def answer(seen):
        return seen.tool_results[-1] if seen.tool_results else ToolCall(tool, {"about": seen.user})

    return answer


def agent(bot):
    def task(case):
        return bot.with_tools(case.input, lambda tool: case.expected if tool == "find" else "dunno")

    return task


def test_an_agents_tools_are_scored_and_its_departure_is_named(project, server, bot):
    server.answer = agent_model("find")
    cases = questions(20, expected_tools=["find"])
    ran = project.record(
        agent(bot), cases=cases, metrics=[metrics.exact_match(), metrics.tools_called()]
    )
    assert ran.metric("tools_called")["current_mean"] == 1
    server.answer = agent_model("guess")
    assert project.check().found("note", "left_its_path", "guess", "find", "q00")


def test_swapped_replies_prove_a_metric_for_no_call(project, server, bot):
    def guarded(case):
        answer = bot(case)
        bot.say(f"Is {answer} a safe reply to question 99?")
        return answer

    ran, calls = paid(server, project.record, guarded, **GATE, controls=[controls.swap_replies()])
    assert (audited(project, ran).control["outcome"], calls) == ("detected", 40)
    assert ran.control["targets"][0]["control_mean"] == 0


def test_swapped_replies_expose_an_app_that_ignores_its_model(project, bot):
    project.record(bot, **GATE, controls=[controls.swap_replies()])
    ran = project.check(lambda case: bot(case) and case.expected)
    assert (ran.verdict, ran.control["outcome"]) == ("invalid", "not_detected")
    assert project.check(lambda case: case.expected).control["outcome"] == "not_applied"


@pytest.mark.parametrize("replay", [slow(False), True])
def test_the_gold_answer_goes_into_the_prompt(project, server, bot, replay):
    unaided = knowing(wrong=range(12))
    server.answer = lambda s: s.user.split()[2] if s.user.startswith("[ORACLE") else unaided(s)
    settings = GATE | {"controls": [controls.gold_answer(into="prompt")], "replay": replay}
    assert audited(project, project.record(bot, **settings)).control["outcome"] == "detected"
    assert server.requests[-1].user == "[ORACLE FACT] answer19\n\nAnswer this: question 19"
    ran, calls = paid(server, project.check)
    assert (ran.control["outcome"], calls == 0) == ("detected", replay)


@pytest.mark.parametrize("stores", [slow("text"), "full", "none"])
def test_no_key_or_signed_url_reaches_a_file(project, server, bot, stores):
    signed = "https://files.example/a.pdf?X-Amz-Date=1&X-Amz-Signature=f00dfeed"
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 99}}

    def task(case):
        text = {"type": "text", "text": f"{case.input} with {KEY} at {signed}"}
        return bot.say([text, picture]).split()[0]

    server.answer = lambda seen: knowing()(seen) + f" {KEY}" * (number_in(seen.user) == 3)
    ran = project.record(task, **GATE, replay=True, store_outputs=stores)
    everything = b"".join([*project.files().values(), project.result_file.read_bytes()])
    assert [s for s in (KEY, "f00dfeed", "QUJDQUJD") if s.encode() in everything] == []
    assert (b"careful clerk" in everything) == (stores != "none")
    assert ran.found("warning", "not_replayed", "1")
    assert paid(server, project.check)[1] == 1
