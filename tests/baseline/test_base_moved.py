"""On GitHub, in shallow clones of a real repository whose main branch has moved on."""

import json

import pytest

from pytest_evalgate import metrics
from tests.project import knows, questions, slow
from tests.repository import empty_repo  # noqa: F401


@pytest.fixture
def moved(empty_repo, tmp_path):  # noqa: F811
    """Checks out the merge of a branch with main as it was, and gives GitHub's variables."""
    repo, project = empty_repo, empty_repo.project

    def check_out(wrong):
        project.record(knows(range(8)), cases=questions(32), metrics=[metrics.exact_match()])
        repo.start()
        project.record(knows(range(wrong)))
        repo.commit()
        repo.git("switch", "--detach", "main")
        base = repo.git("rev-parse", "HEAD")
        repo.git("merge", "--no-ff", "-m", "Merge", "change")
        repo.git("update-ref", "refs/pull/1/merge", merge := repo.git("rev-parse", "HEAD"))
        repo.git("switch", "main")
        project.record(knows())
        repo.commit()
        origin, repo.top = repo.top, tmp_path / "clone"
        project.root = repo.top
        repo.top.mkdir()
        repo.git("init")
        repo.git("remote", "add", "origin", origin.as_uri())
        repo.git(
            "fetch", "--depth=1", "origin", "refs/pull/1/merge", "main:refs/remotes/origin/main"
        )
        repo.git("switch", "--detach", merge)
        project.gate(knows(range(wrong)))
        (event := tmp_path / "event.json").write_text(
            json.dumps({"merge_group": {"base_ref": "refs/heads/main", "base_sha": base}})
        )
        return {"GITHUB_SHA": merge, "GITHUB_EVENT_PATH": str(event)}

    return check_out


EVENTS = [
    {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_BASE_REF": "main"},
    slow({"GITHUB_EVENT_NAME": "merge_group"}),
]


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize(("wrong", "verdict"), [(8, "pass"), slow(20, "regressed")])
def test_a_rerun_is_held_to_the_commit_that_it_was_merged_with(
    project, moved, event, wrong, verdict
):
    assert project.run("--evalgate", env=moved(wrong) | event).verdict == verdict


def test_a_merge_that_is_not_githubs_own_does_not_choose_the_base(project, moved):
    variables = moved(8) | EVENTS[0] | {"GITHUB_SHA": "0" * 40}
    assert project.run("--evalgate", env=variables).found("regressed", "drop_against_base")
