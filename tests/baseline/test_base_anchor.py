"""The anchor catches a decline that is too slow for any one pull request to show."""
# ruff: noqa: F811

import pytest

from tests.project import knows, slow
from tests.repository import empty_repo, repo  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def anchor(repo, project):
    assert project.run("--evalgate-anchor").status == 0
    repo.merge()
    return project.baseline.parent / "anchors" / project.baseline.name


def ten_small_steps(repo, project):
    """Each breaks two more cases, and is merged if it passes. Returns the last check."""
    for step in range(1, 11):
        project.record(knows(wrong=range(3 + 2 * step)))
        if (ran := repo.check()).status:
            break
        repo.merge()
    return ran


def test_without_an_anchor_ten_small_steps_pass(repo, project):
    assert ten_small_steps(repo, project).status == 0


def test_the_anchor_catches_them_until_it_is_moved_with_a_reason(repo, project, anchor):
    before = anchor.read_bytes()
    red = ten_small_steps(repo, project)
    assert red.found("regressed", "drop_against_anchor")
    assert red.found("regressed", "drop", metrics=["exact_match"])
    assert red.metric()["baseline_mean"] == pytest.approx(37 / 40)
    assert project.check().verdict == "regressed"
    assert repo.accept("slowly").found("warning", "drop_against_anchor")
    assert (repo.check().verdict, anchor.read_bytes()) == ("regressed", before)
    assert repo.follow(red, "accept", why="slowly").status == 0
    green = repo.check()
    assert green.status == 0
    assert green.found("warning", "accepted", "slowly")
    assert green.found("warning", "accepted", "anchor", "main", "lowered")


def test_one_command_accepts_a_drop_below_both_baseline_and_anchor(repo, project, anchor):
    project.gate(knows(wrong=range(20)))
    repo.follow(repo.check(), "accept")
    assert repo.check().status == 0


@pytest.mark.parametrize(
    ("change", "wrong", "verdict"),
    [
        ("lowered", 5, "invalid"),
        slow("lowered", 20, "regressed"),
        slow("deleted", 5, "invalid"),
        ("deleted", 20, "regressed"),
    ],
)
def test_weakening_the_anchor_takes_a_reason(repo, project, anchor, change, wrong, verdict):
    project.gate(knows(wrong=range(wrong)))
    project.run("--evalgate-anchor")
    if change == "deleted":
        anchor.unlink()
    red = repo.check()
    assert red.verdict == verdict
    assert red.found("invalid", "needs_reason", "anchor", "main", change)
    repo.follow(red, "accept")
    assert repo.check().status == 0


def test_raising_the_anchor_takes_none(repo, project, anchor):
    project.gate(knows())
    project.run("--evalgate-anchor")
    assert repo.check().status == 0


def test_an_anchor_left_behind_by_a_move_is_missed(repo, project, anchor):
    project.record(baseline_dir="kept")
    ran = repo.check()
    assert (ran.verdict, ran.found("invalid", "needs_reason", "anchor", "deleted")) == (
        "invalid",
        True,
    )
