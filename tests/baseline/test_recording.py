"""Baselines: stable, whole, free of keys, and written only on request."""

import json
import math
import os
import re
from datetime import date
from importlib.resources import files

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from pytest_evalgate import Output, controls, metrics
from tests.project import ECHO, ECHO_TEST, GATE_FILE, GATE_ID, knows, questions, strict_json

KEY = "not-a-real-key-0123456789"


@pytest.fixture
def gated(project):
    project.gate(knows(wrong=[1], refuses=[2], raises=[3]), cases=questions(20))
    project.gate(metrics=[metrics.exact_match()], controls=[controls.swap_answers()])
    return project


def test_no_baseline_is_invalid_and_names_the_command(gated):
    ran = gated.check()
    assert (ran.status, ran.verdict, gated.baselines) == (1, "invalid", [])
    assert ran.found("invalid", "no_baseline")
    assert ran.says(f"pytest --evalgate-update {GATE_ID}")


def test_the_file_has_one_case_a_line(gated):
    gated.record()
    assert re.fullmatch(r"[a-z0-9-]+-[0-9a-f]{8}\.json", gated.baseline.name)
    lines = [line for line in gated.baseline.read_text().splitlines() if '"id": "q' in line]
    assert [json.loads(line.rstrip(","))["id"] for line in lines] == [f"q{i:02}" for i in range(20)]


def test_both_files_fit_their_schemas(gated):
    gated.record()
    schemas = {
        f.name: json.loads(f.read_bytes()) for f in (files("pytest_evalgate") / "schemas").iterdir()
    }
    registry = Registry((name, Resource.from_contents(s)) for name, s in schemas.items())
    for kind, data in {
        "baseline": strict_json(gated.baseline),
        "result": gated.check().result,
    }.items():
        Draft202012Validator(schemas[f"{kind}.schema.json"], registry=registry).validate(data)


@pytest.mark.parametrize(
    "change",
    [{}, {"concurrency": 4}, {"cases": questions(20)[::-1]}],
    ids=["same", "threads", "order"],
)
def test_an_identical_run_rewrites_nothing(gated, change):
    gated.record()
    os.utime(gated.baseline, (0, 0))
    gated.record(**change)
    assert gated.baseline.stat().st_mtime == 0


def test_one_changed_answer_changes_one_line(gated):
    gated.record(controls=[])
    before = set(gated.baseline.read_text().splitlines())
    gated.record(knows(wrong=[1, 7], refuses=[2], raises=[3]))
    assert len(set(gated.baseline.read_text().splitlines()) - before) == 1


@pytest.mark.parametrize("task", [knows(), knows(wrong=range(15)), knows(raises=range(15))])
def test_a_gated_run_never_writes_the_baseline(gated, task):
    gated.record()
    before = gated.baseline.read_bytes()
    gated.check(task)
    assert gated.baseline.read_bytes() == before


def test_a_write_that_fails_leaves_the_old_file_whole(gated, monkeypatch):
    def disk_full(*args):
        raise OSError(28, "No space left on device")

    gated.record()
    before = gated.baseline.read_bytes()
    gated.gate(knows())
    monkeypatch.setattr(os, "replace", disk_full)
    ran = gated.run("--evalgate-update", json=False)
    assert (ran.status, [path.read_bytes() for path in gated.baseline.parent.iterdir()]) == (
        1,
        [before],
    )
    assert ran.says("No space left")


def test_a_task_that_changes_its_config_does_not_change_the_recorded_one(gated):
    def task(case, arm):
        arm.config["messages"].append(case.input)
        return case.expected

    gated.record(task, config={"messages": ["Be brief."]})
    assert strict_json(gated.baseline)["config"] == {"messages": ["Be brief."]}


def test_values_that_json_lacks_neither_crash_nor_unpair_the_cases(gated):
    def odd():
        return {"client": object(), "limit": math.inf, "day": date(2020, 1, 1), "set": {"a", "b"}}

    def task(case):
        return Output(f"{case.expected} \ud83d", meta=odd())

    gated.record(task, cases=questions(20, **odd()), config=odd(), store_outputs="full")
    ran = gated.check(cases=questions(20, **odd()), config=odd())
    assert (ran.verdict, ran.metric()["n"], strict_json(gated.baseline)["id"]) == (
        "pass",
        20,
        GATE_ID,
    )


def test_recording_over_a_drop_shows_it(gated):
    gated.record()
    gated.gate(knows(wrong=range(15)))
    assert gated.run("--evalgate-update").found("warning", "lowered", "exact_match", "0.600")


@pytest.mark.parametrize(
    ("store", "kept"), [("none", []), ("text", ["answer7"]), ("full", ["answer7", "a passage"])]
)
def test_store_outputs(gated, store, kept):
    gated.record(lambda case: Output(case.expected, contexts=["a passage"]), store_outputs=store)
    assert [text for text in ("answer7", "a passage") if text in gated.baseline.read_text()] == kept
    assert gated.check(knows(wrong=range(15))).verdict == "regressed"


def test_a_name_survives_a_rename_and_belongs_to_one_gate(project):
    named = "@pytest.mark.evalgate(name='support', baseline_dir='evals/kept')"
    project.write(GATE_FILE, ECHO, named, ECHO_TEST)
    project.record()
    project.write("test_moved.py", ECHO, named, ECHO_TEST)
    assert project.run("--evalgate", "test_moved.py").verdict == "pass"
    assert len(list(project.root.glob("evals/kept/support-*.json"))) == 1
    clash = project.run("--evalgate-update")
    assert (clash.status, clash.verdict) == (1, "invalid")
    assert clash.says("'support'", "test_moved.py")


@pytest.mark.parametrize("source", ["environment", "config"])
@pytest.mark.parametrize("leak", ["answer", "error", "metric"])
def test_no_api_key_reaches_a_file_or_the_log(gated, monkeypatch, source, leak):
    def task(case):
        if case.id == "q03" and leak == "error":
            raise PermissionError(f"bad key {KEY}")
        leaks = case.id == "q03" and leak == "answer"
        return Output(KEY, contexts=[KEY], meta={"seen": KEY}) if leaks else case.expected

    def judge(case, output):
        if case.id == "q03" and leak == "metric":
            raise PermissionError(f"bad key {KEY}")
        return output.text == case.expected

    if source == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    config = {"client": {"api_key": KEY}} if source == "config" else {}
    outputs = [gated.record(task, metrics=[judge], config=config, store_outputs="full").output]
    outputs += [gated.check().output, gated.result_file.read_text()]
    assert not any(KEY in text for text in outputs)
    assert not any(KEY.encode() in data for data in gated.files().values())


def test_no_api_key_reaches_the_log_when_a_task_prints_it(gated, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    gated.record()
    assert KEY not in gated.check(lambda case: print(KEY) or "wrong").output
