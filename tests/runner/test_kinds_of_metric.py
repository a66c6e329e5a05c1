"""Functions that return a dict or take `before`, and tasks that return data."""

import json
from dataclasses import replace

import pydantic
import pytest
from openai.types.chat import ChatCompletionMessage

from pytest_evalgate import cli, controls, metric, metrics
from tests.project import knows, number, questions, slow
from tests.repository import empty_repo  # noqa: F401
from tests.watch.bot import audited

CASES = questions(20)


def fields(case, output):
    return {"right": output.text == case.expected, "short": len(output.text) < 8}


@pytest.mark.parametrize("stores", ["text", slow("full")])
def test_a_dict_gives_several_metrics_from_one_call(project, stores):
    calls = []

    def counted(case, output):
        calls.append(case.id)
        return fields(case, output)

    settings = {"advisory": ["counted.short"], "floors": {"counted.right": 0.5}}
    project.record(knows([0]), cases=CASES, metrics=[counted], store_outputs=stores, **settings)
    assert len(calls) == 20
    ran = audited(project, project.check(knows(range(12))))
    assert {m["name"]: m["gated"] for m in ran.gate["metrics"]} == {
        "counted.right": True,
        "counted.short": False,
        "answer_rate": True,
    }
    assert ran.found("regressed", "drop", metrics=["counted.right"])
    assert ran.found("regressed", "floor")
    assert calls[20:40] == calls[:20]  # any more are the probe of a constant key


def test_a_dict_may_come_only_after_cases_that_it_does_not_apply_to(project):
    def late(case, output):
        return fields(case, output) if number(case) > 7 else None

    ran = project.record(
        knows([10]), cases=CASES, metrics=[late], controls=[controls.swap_answers()]
    )
    assert (ran.metric("late.right")["n"], ran.metric("late.right")["errors"]) == (12, 0)
    assert audited(project, ran).control["outcome"] == "detected"


@pytest.mark.parametrize("odd", [{"right": 1}, {"right": 1, "short": 1, "more": 1}, 1.0])
def test_keys_that_vary_are_one_error(project, odd):
    def varying(case, output):
        return odd if case.id == "q09" else fields(case, output)

    project.gate(knows(), cases=CASES, metrics=[varying])
    ran = project.run("--evalgate-update")
    assert (len(ran.gate["reasons"]), project.baselines) == (1, [])
    assert ran.found("invalid", "set_up", "varying", "q09", "short")


@pytest.mark.parametrize("name", ["fields.rihgt", "fields"])
def test_a_floor_on_no_key_is_refused(project, name):
    project.gate(knows([0]), cases=CASES, metrics=[fields], floors={name: 0.5})
    assert project.run("--evalgate-update").found("invalid", "set_up", name)


def longer(case, output, before):
    return (
        0.5 + (len(output.text) > len(before.text)) / 2 - (len(output.text) < len(before.text)) / 2
    )


def saying(words):
    return lambda case: f"{case.id} {'word ' * words}"


def test_before_is_the_baselines_output(project):
    project.record(saying(3), cases=CASES, metrics=[longer])
    assert audited(project, project.check()).verdict == "pass"
    assert project.check(saying(4)).metric("longer")["current_mean"] == 1
    ran = audited(project, project.check(saying(2)))
    assert (ran.verdict, ran.metric("longer")["baseline_mean"]) == ("regressed", 0.5)


@pytest.mark.parametrize("reference", ["base", slow("anchor")])
def test_recording_again_hides_nothing(empty_repo, reference):  # noqa: F811
    project = empty_repo.project
    project.gate(saying(3), cases=CASES, metrics=[longer])
    project.run("--evalgate-anchor" if reference == "anchor" else "--evalgate-update")
    empty_repo.start()
    project.record(saying(2))
    ran = audited(project, empty_repo.check() if reference == "base" else project.check())
    assert ran.found("regressed", f"drop_against_{reference}")


def test_losing_every_comparison_with_the_base_is_no_dead_metric(empty_repo):  # noqa: F811
    project, quality = empty_repo.project, replace(metric(longer), quality=True)
    project.record(saying(5), cases=CASES, metrics=[quality])
    empty_repo.start()
    project.record(saying(2))
    project.gate(lambda case: saying(1 + number(case) % 3)(case))
    assert audited(project, empty_repo.check()).found("regressed", "drop_against_base")


def test_a_result_is_recorded_with_its_scores_against_itself(project, monkeypatch):
    project.record(saying(3), cases=CASES, metrics=[longer])
    project.check(saying(2))
    monkeypatch.chdir(project.root)
    assert cli.main(["record", str(project.result_file)]) == 0
    assert project.check().metric("longer")["baseline_mean"] == 0.5


def test_a_function_that_always_ties_is_blind_once_outputs_differ(project):
    project.record(saying(3), cases=CASES, metrics=[metric(name="tie")(lambda c, o, before: 0.5)])
    assert project.check(saying(1)).verdict == "invalid"


def test_before_needs_stored_outputs(project):
    project.record(knows([0]), cases=CASES, metrics=[metrics.exact_match()], store_outputs="none")
    assert project.check(metrics=[longer]).found("invalid", "set_up", "longer", "store_outputs")
    assert project.check(store_outputs="text").found("invalid", "set_up", "--evalgate-update")


def test_before_with_a_default_is_the_users_own():
    assert not metric(lambda case, output, before=3: 1).spec.relative


class Invoice(pydantic.BaseModel):
    total: int
    payee: str


@pytest.mark.parametrize("make", [dict, Invoice])
def test_a_task_may_return_data(project, make):
    def total(case, output):
        return json.loads(output.text) == {"total": 3, "payee": "Zoë"}

    ran = project.record(lambda c: make(total=number(c), payee="Zoë"), cases=CASES, metrics=[total])
    assert ran.metric("total")["current_mean"] == 0.05


def test_an_sdks_message_is_no_answer(project):
    message = ChatCompletionMessage(role="assistant", content="answer1")
    project.gate(lambda case: message, cases=CASES, metrics=[metrics.contains()])
    assert project.run("--evalgate-update").found("invalid", "task_errors", "ChatCompletionMessage")
