"""Workers give the same result as one process."""

import pytest

from tests.project import ECHO, ECHO_TEST, GATE_FILE, GATE_ID

pytestmark = pytest.mark.slow

MODELS = ["big", "Big", "org/model", "org-model", "模型", "x" * 300]
PARAMETRIZED = f"""
@gate
@pytest.mark.parametrize("model", {MODELS})
def test_bot(evalgate, model):
    task = answer if model == "Big" else lambda case: case.expected
    evalgate.run(task, controls=[controls.swap_answers()], config={{"model": model}})
"""


def in_workers(project, *args, **options):
    return project.run(*args, "-n2", plugins=["xdist"], process=True, **options)


def figures(ran):
    keys = ("id", "verdict", "reasons", "warnings", "metrics", "controls", "worst")
    return [[gate[key] for key in keys] for gate in ran.result["gates"]]


def test_parametrized_gates_give_the_same_files_and_result(project):
    project.write(GATE_FILE, ECHO, PARAMETRIZED)
    assert in_workers(project, "--evalgate-update").status == 0
    assert len({path.name.lower() for path in project.baselines}) == len(MODELS)
    recorded = [path.read_bytes() for path in project.baselines]
    project.record()
    assert [path.read_bytes() for path in project.baselines] == recorded

    alone = project.run("--evalgate", env={"BROKEN": "1"})
    shared = in_workers(project, "--evalgate", env={"BROKEN": "1"})
    assert (shared.status, shared.verdict) == (1, "regressed")
    assert figures(shared) == figures(alone)


def test_loadgroup_does_not_rename_a_gate(project):
    project.write(GATE_FILE, ECHO, "@pytest.mark.xdist_group('gpu')", ECHO_TEST)
    project.record()
    ran = in_workers(project, "--evalgate", "--dist=loadgroup")
    assert (ran.status, ran.gate["id"]) == (0, GATE_ID)


def crash(project, *options):
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    project.record()
    project.write(GATE_FILE, ECHO, "def answer(case): os._exit(1)", ECHO_TEST)
    return in_workers(project, "--evalgate", *options)


def test_a_crashed_worker_is_invalid(project):
    ran = crash(project)
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.says("crashed")


def test_a_crashed_worker_is_invalid_under_reruns_too(project):
    ran = crash(project, "--reruns=1", "-prerunfailures")
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.says("crashed")


def test_workers_that_find_no_gate_are_invalid(project):
    project.write("test_plain.py", "def test_plain(): pass")
    ran = in_workers(project, "--evalgate")
    assert (ran.status, ran.verdict) == (1, "invalid")


def test_a_module_of_gates_that_workers_skip_is_invalid(project):
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    project.record()
    project.write("test_other.py", ECHO, "pytest.importorskip('absent_module')", ECHO_TEST)
    ran = in_workers(project, "--evalgate")
    assert (ran.status, ran.verdict) == (1, "invalid")
