"""`arm.chat`: the task on the gate's own cached, metered client."""

import pytest

from pytest_evalgate import Output, metrics
from tests.llm.conftest import no_real_judge, server  # noqa: F401
from tests.llm.loopback import Raw, completion, error
from tests.project import questions
from tests.runner.test_cost import cost


def spent(ran):
    task = cost(ran)["task"]
    return task["calls"], task["input_tokens"] + task["output_tokens"], task["money"]


def answers(request):
    return completion(request["messages"][-1]["content"].replace("question ", "answer"))


def asks(case, arm):
    return arm.chat(case.input, model="small")


async def asks_async(case, arm):
    return (await arm.achat(case.input, model="small")).text


def catches(case, arm):
    try:
        return asks(case, arm)
    except Exception:
        return "Something went wrong."


@pytest.fixture
def model(project, server):  # noqa: F811
    server.then = answers
    listed = [metrics.exact_match(), metrics.tokens(), metrics.cost()]
    prices = {"small": {"input": 1000, "output": 10_000}}
    project.gate(asks, cases=questions(8), metrics=listed, prices=prices)
    return server


@pytest.mark.parametrize("task", [asks, asks_async])
def test_an_unchanged_request_is_paid_for_once(project, model, task):
    first = project.record(task, concurrency=4)
    assert spent(first) == (8, 880, pytest.approx(1.6))
    again = project.check()
    assert (again.verdict, len(model.requests)) == ("pass", 8)
    assert (cost(again)["task"]["cached"], cost(again)["task"]["money"]) == (8, None)
    assert again.metric("cost")["current_mean"] == pytest.approx(0.2)


def test_each_repeat_is_a_call_of_its_own(project, model):
    project.record(repeats=3)
    assert len(model.requests) == 24


def test_no_cache_exposes_a_providers_drift(project, model):
    project.record()
    model.then = Raw(200, completion("mistake").body | {"model": "judge-2026"})
    assert project.check().verdict == "pass"
    ran = project.run("--evalgate", "--evalgate-no-cache")
    assert ran.verdict == "regressed"
    assert ran.found("warning", "model_moved", "small", "judge-2026", "judge-2025")


def test_messages_are_an_input_that_a_task_may_append_to(project, model):
    def chats(case, arm):
        case.input.append({"role": "user", "content": case.input[0]["content"]})
        return asks(case, arm)

    cases = [c | {"input": [{"role": "user", "content": c["input"]}]} for c in questions(8)]
    project.record(chats, cases=cases, repeats=2)
    assert {len(request["messages"]) for request in model.requests} == {2}
    assert project.check().metric()["current_mean"] == 1


@pytest.mark.parametrize("task", [asks, catches])
def test_the_budget_holds_even_if_the_task_catches_its_error(project, model, task):
    project.record(task)
    project.gate(budget={"calls": 2})
    ran = project.run("--evalgate", "--evalgate-no-cache")
    assert (ran.verdict, ran.metric()["n"], len(model.requests)) == ("invalid", 2, 8 + 2)


@pytest.mark.parametrize("task", [asks, catches])
def test_a_wrong_key_records_nothing(project, model, task):
    model.then = error(401)
    project.gate(task)
    ran = project.run("--evalgate-update")
    assert (ran.verdict, ran.says("OPENAI_API_KEY"), project.baselines) == ("invalid", True, [])


def test_the_tasks_own_calls_count_beside_those_of_the_arm(project, model):
    def also_embeds(case, arm):
        reply = asks(case, arm)
        own = {"input_tokens": 5, "output_tokens": 0, "cost": 0.05}
        return Output(reply.text, usage=[reply.usage, own])

    ran = project.record(also_embeds)
    assert ran.metric("tokens")["current_mean"] == 115
    assert spent(ran) == (16, 920, pytest.approx(2))


def test_a_retried_task_is_no_dearer_in_the_cost_metrics(project, model, monkeypatch):
    monkeypatch.setattr("pytest_evalgate.llm.retry.FIRST_WAIT", 0)
    tried = set()

    def drops_once(case, arm):
        reply = asks(case, arm)
        if case.id not in tried:
            tried.add(case.id)
            raise ConnectionError
        return reply

    assert project.record(drops_once).metric("tokens")["current_mean"] == 110
