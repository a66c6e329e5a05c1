"""--evalgate-add, in a real git repository."""

import json
import shutil
import subprocess

import pytest

from pytest_evalgate import metrics
from tests.project import knows, questions, slow
from tests.repository import empty_repo  # noqa: F401
from tests.watch.bot import Bot, knowing, paid
from tests.watch.providers import Provider

GATE = {"cases": questions(20), "metrics": [metrics.exact_match()]}


def lines(project):
    found = (line.rstrip(",") for line in project.baseline.read_text().splitlines())
    return {json.loads(line)["id"]: line for line in found if line.startswith('{"id"')}


def add(project, *options, **settings):
    project.gate(**settings)
    return project.run("--evalgate-add", "--evalgate", *options)


def test_only_new_and_edited_cases_are_recorded(project):
    project.record(knows(), **GATE, repeats="auto")
    before, cases, ran_ids = lines(project), questions(22)[1:], []
    cases[4]["input"] = "another"
    project.gate(lambda case: ran_ids.append(case.id) or "wrong")
    ran = add(project, cases=cases)
    assert (ran.status, ran_ids) == (0, ["q05", "q20", "q21"] * 2)
    assert ran.found("warning", "lowered", "q05", "--evalgate-accept")
    assert [case for case, line in lines(project).items() if before.get(case) != line] == ran_ids[
        :3
    ]
    assert project.check().verdict == "regressed"  # adding hid nothing
    written = project.baseline.read_bytes()
    assert (add(project).status, project.baseline.read_bytes()) == (0, written)


@pytest.mark.parametrize(
    "change",
    [
        {"task": knows(raises=[20])},
        {"metrics": [metrics.token_f1()]},
        slow({"metrics": [metrics.exact_match(), lambda case, output: 1]}),
    ],
)
def test_an_error_or_another_metric_adds_nothing(project, change):
    project.record_once("adding", knows(), **GATE)
    before = project.baseline.read_bytes()
    assert (add(project, cases=questions(21), **change).status, project.baseline.read_bytes()) == (
        1,
        before,
    )


def merged(repo, ours, theirs, style="merge"):
    """Each is called on a branch of its own."""
    repo.start()
    theirs()
    repo.commit()
    repo.git("switch", "main")
    ours()
    repo.commit()
    command = ["git", "-c", f"merge.conflictStyle={style}", "merge", "change"]
    assert subprocess.run(command, cwd=repo.top, capture_output=True).returncode == 1
    shutil.rmtree(repo.top / ".evalgate_cache")


@pytest.mark.parametrize("style", ["merge", slow("diff3")])
def test_two_branches_that_add_cases_merge_with_no_model_call(empty_repo, style):  # noqa: F811
    project, every = empty_repo.project, questions(24)
    with Provider(knowing()) as server:
        project.record(Bot(server.url), **GATE, replay=True, repeats="auto")
        merged(
            empty_repo,
            lambda: add(project, "--evalgate-accept=ours", cases=every[:22]),
            lambda: add(project, "--evalgate-accept=theirs", cases=every[:20] + every[22:]),
            style,
        )
        assert project.check(cases=every).found("invalid", "set_up", "--evalgate-add")
        assert paid(server, lambda: add(project).status) == (0, 0)
        ran, calls = paid(server, project.check)
    assert (ran.verdict, ran.metric()["n"], calls) == ("pass", 24, 0)
    assert ran.findings("replies_damaged") == []
    assert json.loads(project.baseline.read_text())["accepted"]["reason"] == "ours; theirs"


def test_sides_that_differ_on_a_case_are_refused(empty_repo):  # noqa: F811
    project = empty_repo.project
    project.record(knows(), **GATE)
    merged(
        empty_repo,
        lambda: add(project, task=knows(), cases=questions(21)),
        lambda: add(project, task=knows(wrong=[20]), cases=questions(21)),
    )
    before = project.baseline.read_bytes()
    assert add(project).found("invalid", "set_up", "q20", "--evalgate-update")
    assert project.baseline.read_bytes() == before


def test_a_reason_does_not_cover_a_later_edit(empty_repo):  # noqa: F811
    project, cases = empty_repo.project, questions(20)
    project.record(knows(), **GATE)
    empty_repo.start()
    project.gate(cases=cases[1:])
    empty_repo.accept("a duplicate")
    add(project, cases=[*cases[1:19], {**cases[19], "expected": "easier"}])
    assert empty_repo.check().found("invalid", "needs_reason", "q19")
