"""Finding the base: shallow clones, pull requests, and projects in subfolders."""
# ruff: noqa: F811

import shutil

import pytest

from pytest_evalgate import metrics
from tests.project import ECHO, ECHO_TEST, GATE_FILE, knows, questions, slow
from tests.repository import empty_repo, repo  # noqa: F401

pytestmark = pytest.mark.slow

WORSE = knows(wrong=range(15))
PULL_REQUEST = {"GITHUB_BASE_REF": "main"}
BROKEN = {"BROKEN": "1"}


def clone(repo, *options):
    """Go on in a clone that has the branch alone."""
    repo.commit()
    copy = repo.top.with_name("clone")
    repo.git("clone", "--single-branch", "--no-tags", *options, repo.top.as_uri(), str(copy))
    repo.top = repo.project.root = copy


@pytest.mark.parametrize(
    "ref",
    [
        "origin/main",
        "a hash",
        *map(slow, ["refs/remotes/origin/main", "main", "v1", "HEAD~1", "main~0"]),
    ],
)
def test_a_shallow_clone_gets_a_fetch_command_that_works(repo, project, ref):
    repo.git("tag", "v1")
    option = f"--evalgate-base={repo.git('rev-parse', 'main') if ref == 'a hash' else ref}"
    project.record(WORSE)
    clone(repo, "--depth=1")
    blind = project.run("--evalgate", option)
    assert (blind.status, blind.verdict) == (1, "invalid")
    repo.follow(blind, "git fetch")
    assert project.run("--evalgate", option).verdict == "regressed"


def test_the_fetch_command_leaves_a_whole_clone_whole(repo, project):
    repo.merge()
    clone(repo)
    repo.follow(project.run("--evalgate", "--evalgate-base=origin/main"), "git fetch")
    assert repo.git("rev-parse", "--is-shallow-repository") == "false"


def test_a_github_pull_request_is_compared_with_its_base_unasked(repo, project):
    project.record(WORSE)
    clone(repo, "--depth=1")
    repo.follow(project.run("--evalgate", env=PULL_REQUEST), "git fetch")
    red = project.run("--evalgate", env=PULL_REQUEST)
    assert red.found("regressed", "drop_against_base", "origin/main")
    assert repo.follow(red, "--evalgate ").verdict == "regressed"  # on a laptop too
    assert project.run("--evalgate", "--evalgate-base=", env=PULL_REQUEST).status == 0
    assert project.run("--evalgate", env={"GITHUB_BASE_REF": ""}).status == 0  # a push


@pytest.mark.parametrize("ref", ["mian", "--output=x"])
def test_a_ref_that_does_not_exist_is_invalid(repo, project, ref):
    ran = project.run("--evalgate", f"--evalgate-base={ref}")
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.found("invalid", "base_unreadable", ref, "clone")


def test_no_repository_is_invalid(empty_repo, project, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project.root.parent))
    project.record(knows(), cases=questions(20), metrics=[metrics.exact_match()])
    ran = empty_repo.check()
    assert (ran.verdict, ran.found("invalid", "base_unreadable", "main")) == ("invalid", True)
    assert not ran.says("git fetch")


def subproject(project, folder, settings=""):
    project.write(f"{folder}/pyproject.toml", f"[tool.evalgate]\n{settings}\n")
    project.write(
        f"{folder}/{GATE_FILE}",
        ECHO.replace('"wrong" if', '"wrong" if case.id > "q04" and'),
        ECHO_TEST,
    )
    assert project.run("--evalgate-update", cwd=folder).status == 0


@pytest.mark.parametrize("settings", ["", 'baseline_dir = "../kept"'], ids=["inside", "beside"])
@pytest.mark.parametrize("cwd", [".", slow("apps/my bøt"), slow("apps/my bøt/evals")])
def test_a_project_in_a_subfolder(empty_repo, project, cwd, settings):
    subproject(project, "apps/my bøt", settings)
    empty_repo.start()
    project.run("--evalgate-update", cwd=cwd, env=BROKEN)
    red = empty_repo.check(cwd=cwd, env=BROKEN)
    assert red.found("regressed", "drop_against_base", "main")
    empty_repo.follow(red, "accept", cwd=cwd, env=BROKEN)
    assert empty_repo.check(cwd=cwd, env=BROKEN).status == 0


def test_moving_the_whole_project_hides_nothing(empty_repo, project):
    subproject(project, "old")
    empty_repo.start()
    shutil.move(project.root / "old", project.root / "new")
    project.run("--evalgate-update", cwd="new", env=BROKEN)
    assert empty_repo.check(cwd="new", env=BROKEN).verdict == "regressed"


@pytest.mark.parametrize("folder", [".", "second"])
def test_another_project_with_the_same_gate_id_is_not_the_base(empty_repo, project, folder):
    subproject(project, "first")
    empty_repo.start()
    project.write(f"{folder}/pyproject.toml", "")
    project.write(f"{folder}/{GATE_FILE}", ECHO.replace("range(20)", "range(10)"), ECHO_TEST)
    project.run("--evalgate-update", GATE_FILE, cwd=folder)
    ran = empty_repo.check(GATE_FILE, cwd=folder)
    assert ran.status == 0
    assert ran.found("note", "new_on_branch")


def test_a_project_that_loses_its_last_gate_is_noticed_from_the_top(empty_repo, project):
    subproject(project, "first")
    subproject(project, "second")
    empty_repo.start()
    project.write(f"second/{GATE_FILE}", "def test_plain(): pass")
    project.write("pyproject.toml", '[tool.pytest.ini_options]\naddopts="--import-mode=importlib"')
    red = empty_repo.check()
    assert red.verdict == "invalid"
    empty_repo.follow(red, "prune")
    assert empty_repo.check().status == 0
    assert (project.root / "second/baselines/removed.json").exists()
