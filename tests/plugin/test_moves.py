"""A gate keeps its history when its project's root or its parameters move."""
# ruff: noqa: F811

import pytest

from tests.baseline.test_strictness import found
from tests.project import ECHO, ECHO_TEST, GATE_FILE
from tests.repository import empty_repo  # noqa: F401

pytestmark = pytest.mark.slow

HALF = ECHO.replace('"wrong" if', '"wrong" if case.id > "q09" and')
BROKEN = {"BROKEN": "1"}
SECRET = "hunter2-hunter2-hunter2"
MOVED = ("parameters_moved", "warning")


@pytest.mark.parametrize("name", ["", 'name="bot", '], ids=["by path", "named"])
def test_a_new_root_hides_nothing(empty_repo, project, name):
    project.write(GATE_FILE, HALF.replace("cases=CASES", f"{name}cases=CASES"), ECHO_TEST)
    project.record()
    empty_repo.start()
    project.write("evals/pytest.ini", "[pytest]\n")
    project.record()
    assert empty_repo.check().status == 0
    project.run("--evalgate-update", env=BROKEN)
    assert ("drop_against_base", "regressed") in found(empty_repo.check(env=BROKEN))


def test_a_gate_that_is_renamed_under_a_new_root_takes_a_reason(empty_repo, project):
    project.write(GATE_FILE, HALF, ECHO_TEST)
    project.record()
    empty_repo.start()
    project.write("evals/pytest.ini", "[pytest]\n")
    project.write(GATE_FILE, HALF, ECHO_TEST.replace("test_bot", "test_other"))
    project.record()
    red = empty_repo.check()
    assert red.verdict == "invalid"
    empty_repo.follow(red, "prune")
    assert empty_repo.check().status == 0


def test_settings_that_a_nearer_root_hides_are_pointed_out(project):
    project.write("pyproject.toml", "[tool.evalgate]\nmax_broken = 0\n")
    project.write("evals/pytest.ini", "[pytest]\n")
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    assert ("settings_not_read", "warning") in found(project.record())
    project.write("evals/pyproject.toml", "[tool.evalgate]\n")
    assert ("settings_not_read", "warning") not in found(project.check())


@pytest.mark.parametrize("paths", [(), ("a", "b")], ids=["from the top", "by path"])
def test_two_projects_may_have_the_same_gate_id(project, paths):
    (project.root / "pyproject.toml").unlink()
    for folder, source in {"a": ECHO.replace("BROKEN", "NEVER"), "b": HALF}.items():
        project.write(f"{folder}/pytest.ini", "[pytest]\n")
        project.write(f"{folder}/{GATE_FILE}", source, ECHO_TEST)
    options = ("--import-mode=importlib", *paths)
    assert project.run("--evalgate-update", *options).status == 0
    ran = project.run("--evalgate", *options, env=BROKEN)
    assert [gate["verdict"] for gate in ran.result["gates"]] == ["pass", "regressed"]


def parametrize(project, *wrong, ids=None):
    sets = [{"wrong": n, "api_key": SECRET} for n in wrong]
    test = f"""
        @gate
        @pytest.mark.parametrize("cfg", {sets}, ids={ids})
        def test_bot(evalgate, cfg):
            wrong = cfg.pop("wrong")
            evalgate.run(lambda case: "no idea" if int(case.id[1:]) < wrong else answer(case))
    """
    project.write(GATE_FILE, ECHO.replace('"wrong" if', '"wrong" if case.id > "q12" and'), test)


@pytest.fixture
def two(empty_repo, project):
    parametrize(project, 1, 10)
    project.record()
    empty_repo.start()
    return empty_repo


def test_reordered_parameters_keep_their_baselines(two, project):
    parametrize(project, 10, 1)
    for ran in (two.check(), two.check(f"{GATE_FILE}::test_bot[cfg0]")):
        assert ran.status == 0
        assert MOVED in found(ran)
    assert ("lowered", "warning") not in found(project.record())
    ran = two.check()
    assert (ran.status, MOVED in found(ran)) == (0, False)
    assert not any(
        SECRET.encode() in f.read_bytes() for f in (*project.baselines, project.result_file)
    )


@pytest.mark.parametrize(
    ("wrong", "env"), [((10, 1), BROKEN), ((10, 10), {}), ((10, 9), {}), ((9, 10), {})], ids=str
)
def test_a_real_drop_is_not_taken_for_a_reorder(two, project, wrong, env):
    parametrize(project, *wrong)
    assert project.run("--evalgate", env=env).verdict == "regressed"
    project.run("--evalgate-update", env=env)
    assert two.check(env=env).verdict == "regressed"


def test_a_set_that_is_put_first_is_new(two, project):
    parametrize(project, 12, 1, 10)
    assert [gate["verdict"] for gate in two.check().result["gates"]] == ["invalid", "pass", "pass"]
    project.record()
    assert two.check().status == 0


def test_values_swapped_between_named_sets_are_a_real_change(project):
    parametrize(project, 1, 10, ids=["large", "small"])
    project.record()
    parametrize(project, 10, 1, ids=["large", "small"])
    assert project.check().verdict == "regressed"
