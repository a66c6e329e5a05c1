"""--evalgate-case, --evalgate-failed, --pdb, and what a case printed."""

import logging
import subprocess
import sys

import pytest

from pytest_evalgate import controls, metrics
from tests.project import GATE_FILE, knows, number, questions
from tests.watch.bot import Bot, knowing
from tests.watch.providers import Provider

GATE = {"cases": questions(20), "metrics": [metrics.exact_match()]}


def chatty(wrong=(), ran=None):
    def task(case):
        print(f"printed for {case.id}")
        logging.getLogger("app").warning("logged for %s", case.id)
        (ran if ran is not None else []).append(case.id)
        return knows(wrong)(case)

    return task


@pytest.fixture
def recorded(project):
    project.record_once("chosen", knows(wrong=[0]), **GATE, controls=[controls.swap_answers()])
    return project


@pytest.mark.parametrize(
    ("chosen", "ids", "status"),
    [
        (["q03"], ["q03"], 1),
        (["q00", "q04"], ["q00", "q04"], 0),  # one is as wrong as it was recorded
        (["q1[23]", "*9"], ["q09", "q12", "q13", "q19"], 0),
    ],
)
def test_only_the_chosen_run_and_the_status_suits_git_bisect(recorded, chosen, ids, status):
    before, ran_ids = recorded.baseline.read_bytes(), []
    recorded.gate(chatty(wrong=[0, 3], ran=ran_ids))
    ran = recorded.run("--evalgate", *(f"--evalgate-case={one}" for one in chosen))
    assert (ran.status, ran_ids) == (status, ids)
    assert (ran.verdict, ran.gate["partial"]) == ("invalid", "cases")
    assert ran.says(f"printed for {ids[0]}", f"logged for {ids[-1]}", "exact_match")
    assert recorded.baseline.read_bytes() == before


def test_an_unknown_case_names_the_nearest(recorded):
    ran = recorded.run("--evalgate-case=q003")
    assert (ran.status, ran.says("'q003'", "q03")) == (1, True)


def test_a_case_that_raises_is_worse(recorded):
    recorded.gate(knows(raises=[3]))
    ran = recorded.run("--evalgate-case=q03")
    assert (ran.status, ran.says("cannot handle q03")) == (1, True)


def test_failed_takes_the_last_whole_runs_cases_again_and_again(recorded):
    ran_ids = []
    recorded.check(knows(wrong=range(13)))
    for wrong, status in ((range(13), 1), ([], 0)):
        recorded.gate(chatty(wrong, ran_ids))
        assert recorded.run("--evalgate-failed").status == status
    assert ran_ids == [f"q{n:02}" for n in range(1, 13)] * 2


def test_a_chosen_case_shows_its_model_calls(project):
    with Provider(knowing()) as server:
        project.record(Bot(server.url), **GATE, replay=True)
        ran = project.run("--evalgate-case=q03")
    assert ran.says("gpt-4o-mini", "replayed", "Answer this: question 3", "careful clerk")


@pytest.mark.parametrize("concurrency", [1, 4])
def test_prints_and_logs_are_kept_for_the_cases_that_got_worse(recorded, concurrency):
    streams = sys.stdout, sys.stderr
    ran = recorded.check(chatty(wrong=range(10)), concurrency=concurrency)
    logs = {case["id"]: case.get("log") for case in ran.gate["runs"]["candidate"]["cases"]}
    assert {case: log for case, log in logs.items() if log} == {
        f"q0{n}": f"printed for q0{n}\nWARNING app: logged for q0{n}\n" for n in range(1, 10)
    }
    assert ran.says("printed for q01")
    assert (sys.stdout, sys.stderr) == streams
    assert "printed" not in recorded.record().output + recorded.baseline.read_text()


def test_a_log_holds_no_key_and_forges_no_command(recorded):
    key = "sk-" + "Ab1" * 12

    def task(case):
        print(f"::error::forged {key} " + "x" * (3960 + number(case)))
        print(f"::error::forged {key}")
        return "wrong"

    recorded.gate(task)
    ran = recorded.run("--evalgate", "--evalgate-case=q0*", env={"OPENAI_API_KEY": key})
    assert "Ab1Ab1" not in ran.output + recorded.result_file.read_text()
    assert not [line for line in ran.output.splitlines() if line.lstrip().startswith("::")]


RAISES = """
import time
import pytest
from pytest_evalgate import metrics

CASES = [{"id": f"q{i}", "input": i, "expected": "a"} for i in range(5)]

@pytest.mark.evalgate(cases=CASES, metrics=[metrics.exact_match()], timeout=0.01, concurrency=4)
def test_bot(evalgate):
    def answer(case):
        in_the_task = f"local of {case.id}"
        time.sleep(0.05)
        raise KeyError(case.id)

    evalgate.run(answer)
"""


@pytest.mark.slow
def test_pdb_stops_inside_the_task_and_no_timeout_ends_it(project):
    project.write(GATE_FILE, RAISES)
    command = [sys.executable, "-m", "pytest", "-pevalgate", "--evalgate-case=q3", "--pdb"]
    typed = "p in_the_task\nc\n"
    done = subprocess.run(command, cwd=project.root, input=typed, capture_output=True, text=True)
    assert (done.returncode, "'local of q3'" in done.stdout) == (1, True)
