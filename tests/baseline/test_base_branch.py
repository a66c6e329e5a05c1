"""A pull request can't get round a gate by recording its baseline again."""
# ruff: noqa: F811

import pytest

from pytest_evalgate import metric, metrics
from tests.project import knows, number, questions, slow
from tests.repository import HARD, empty_repo, repo  # noqa: F401

WORSE = knows(wrong=range(15))
EXACT = metrics.exact_match()


def graded(**declared):
    return metric(name="graded", **declared)(lambda case, output: output.text == case.expected)


def lower_by_hand(project):
    text = project.baseline.read_text()
    project.baseline.write_text(text.replace('"exact_match": 1.0', '"exact_match": 0.0', 12))


def test_an_untouched_or_better_baseline_needs_no_reason(repo, project):
    assert repo.check().status == 0
    assert not project.record(knows(), cases=questions(50)).findings("lowered")
    assert repo.check().status == 0


def test_a_drop_that_is_recorded_again_fails_until_it_has_a_reason(repo, project):
    assert project.record(WORSE).found("warning", "lowered", "exact_match", "0.300", "pull request")
    repo.commit()
    assert project.check().verdict == "pass"
    red = repo.check()
    assert (red.status, red.verdict) == (1, "regressed")
    assert red.metric()["baseline_mean"] == pytest.approx(37 / 40)
    assert red.found("regressed", "drop_against_base", "main")
    assert red.found("regressed", "drop", "0.300", metrics=["exact_match"])
    assert all(fact in red.gate["headline"] for fact in ("main", "exact_match", "0.300"))
    assert repo.follow(red, "--evalgate ").verdict == "regressed"

    assert repo.follow(red, "accept", why="a cheaper model").status == 0
    green = repo.check()
    assert (green.status, green.verdict) == (0, "pass")
    assert green.found("warning", "accepted", "exact_match", "0.300", "a cheaper model")


def test_the_update_itself_prints_the_command_that_accepts(repo, project):
    assert repo.follow(project.record(WORSE), "accept").status == 0
    assert repo.check().status == 0


def test_a_reason_outlives_a_harmless_update_and_lapses_with_the_next_drop(repo, project):
    project.gate(WORSE)
    repo.accept("a cheaper model")
    project.record(cases=questions(45))
    assert repo.check().status == 0
    project.gate(knows(wrong=range(30)))
    assert repo.check().verdict == "regressed"
    project.record()
    red = repo.check()
    assert red.verdict == "regressed"
    assert not red.says("a cheaper model")


@pytest.mark.parametrize("steps", [[30], slow([18, 21, 24, 27, 30])], ids=["at once", "in steps"])
def test_a_merged_reason_does_not_cover_the_next_branch(repo, project, steps):
    project.gate(WORSE)
    repo.accept("a cheaper model")
    repo.merge()
    assert not repo.check().says("a cheaper model")
    for wrong in steps:
        project.record(knows(wrong=range(wrong)))
    assert repo.check().verdict == "regressed"
    repo.accept("a cheaper model")  # the same words, given again
    assert repo.check().status == 0


def test_accepting_twice_rewrites_nothing(repo, project):
    project.gate(WORSE, metrics=[EXACT, metrics.latency()])
    repo.accept("a cheaper model")
    stored = project.baseline.read_text().partition('"metrics"')[0]
    repo.accept("a cheaper model")
    assert project.baseline.read_text().startswith(stored)


def test_a_baseline_lowered_by_hand_fails_and_is_mended_without_a_reason(repo, project):
    lower_by_hand(project)
    red = repo.check()
    assert (red.status, red.verdict) == (1, "regressed")
    assert red.found("regressed", "lowered", "exact_match", "0.300")
    project.record()
    assert repo.git("status", "--short") == ""
    lower_by_hand(project)
    project.gate(WORSE)
    assert repo.check().found("regressed", "drop_against_base", "main")


def test_deleting_the_baseline_is_no_way_round(repo, project):
    project.baseline.unlink()
    project.gate(WORSE)
    assert repo.follow(repo.check(), "--evalgate-update").status == 0
    assert repo.check().verdict == "regressed"


@pytest.mark.slow
def test_max_broken_holds_against_the_base(repo, project):
    assert project.record(knows(wrong=range(5)), max_broken=0).found(
        "warning", "lowered", "2 cases"
    )
    red = repo.check()
    assert (red.verdict, red.gate["broken"]) == ("regressed", ["q03", "q04"])
    repo.follow(red, "accept")
    assert repo.check().status == 0


@pytest.mark.slow
def test_a_gain_that_the_branch_recorded_is_guarded_too(repo, project):
    project.gate(knows(wrong=range(20)))
    repo.accept("a start")
    repo.merge()
    project.record(knows())
    project.gate(knows(wrong=range(5)))
    assert repo.check().verdict == "regressed"


def required(cases):
    return [case | {"must_pass": case["id"] == "q09"} for case in cases]


def unscored(case, output):
    return None if number(case) < 15 else output.text == case.expected


CASES = required(questions(40))
EASIER = [c | {"expected": f"mistake{i}"} if i in HARD else c for i, c in enumerate(CASES)]
UNSCORED = ("graded", "15")
LOSSES = {  # each with the facts that tell it from the others
    ("3 cases", "removed", "q00", "q01", "q02"): {"cases": CASES[3:]},
    ("20 cases", "removed"): {"cases": CASES[:20]},
    ("3 cases", "edited"): {"cases": EASIER},
    ("must_pass", "q09"): {"cases": questions(40)},
    ("graded", "removed"): {"metrics": [EXACT]},
    ("graded", "advisory"): {"advisory": ["graded"]},
    ("graded", "changed"): {"metrics": [EXACT, graded(version=2)]},
    ("answer_rate", "removed"): {"refusals": False},
    UNSCORED: {"metrics": [EXACT, metric(name="graded")(unscored)]},
}


@pytest.mark.slow
@pytest.mark.parametrize("recorded", [False, True], ids=["as it is", "recorded again"])
@pytest.mark.parametrize("loss", LOSSES, ids=" ".join)
def test_checking_less_takes_a_reason(empty_repo, project, loss, recorded):
    project.record(knows(wrong=HARD), cases=CASES, metrics=[EXACT, graded()])
    empty_repo.start()
    project.gate(**LOSSES[loss])
    if recorded or loss == UNSCORED:
        assert project.record().found("warning", "lowered", *loss)
    red = empty_repo.check()
    assert (red.status, red.verdict) == (1, "invalid")
    assert red.found("invalid", "doubt_against_base" if loss == UNSCORED else "needs_reason", *loss)
    assert empty_repo.follow(red, "accept", why="out of date").status == 0
    green = empty_repo.check()
    assert green.status == 0
    assert green.found("warning", "accepted", "out of date")


@pytest.mark.slow
def test_a_reason_does_not_cover_cases_removed_after_it(repo, project):
    project.gate(cases=questions(40)[1:])
    repo.accept("out of date")
    project.gate(cases=questions(40)[3:])
    assert repo.check().verdict == "invalid"
    project.record()
    ran = repo.check()
    assert (ran.verdict, ran.found("invalid", "needs_reason", "3 cases")) == ("invalid", True)


@pytest.mark.slow
def test_a_drop_and_a_loss_are_both_told(repo, project):
    project.record(WORSE, cases=questions(38), metrics=[EXACT, graded()])
    red = repo.check()
    assert red.found("regressed", "drop_against_base", "main")
    assert red.found("invalid", "needs_reason", "q38", "q39")
    assert not red.findings("metric_added")


@pytest.mark.parametrize("folder", ["evals/kept", slow("./baselines/new")])
def test_moving_the_baselines_hides_nothing(repo, project, folder):
    project.record(baseline_dir=folder)
    assert repo.check().status == 0
    project.baseline.unlink()
    assert repo.check().status == 0
    project.record(WORSE)
    assert repo.check().verdict == "regressed"


def test_a_damaged_baseline_on_the_base_can_be_mended(repo, project):
    project.baseline.write_text("<<<<<<< HEAD\n")
    repo.merge()
    project.record()
    ran = repo.check()
    assert ran.status == 0
    assert ran.found("warning", "base_unreadable")


def test_a_branch_that_is_behind_is_told_to_merge(repo, project):
    repo.git("switch", "main")
    project.record(cases=questions(45))
    repo.commit()
    repo.git("switch", "change")
    project.gate(cases=questions(40))
    assert repo.check().found("note", "behind_base", "main")


def test_a_judge_that_died_is_recorded_only_with_a_reason(repo, project):
    project.record(metrics=[EXACT, graded()])
    before = project.baseline.read_bytes()
    project.gate(metrics=[EXACT, metric(name="graded")(lambda case, output: 1.0)])
    refused = project.run("--evalgate-update")
    assert (refused.status, refused.verdict) == (1, "invalid")
    assert project.baseline.read_bytes() == before
    assert refused.found("invalid", "dead", metrics=["graded"])
    accepted = repo.follow(refused, "accept")
    # No second finding takes it for a guard that never fires.
    levels = [[dead["level"] for dead in ran.findings("dead")] for ran in (refused, accepted)]
    assert levels == [["invalid"], ["warning"]]
    assert (accepted.status, project.check().status) == (0, 0)
