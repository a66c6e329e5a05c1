"""A branch can't loosen its own gate, or stretch a reason over later losses."""
# ruff: noqa: F811

import json

import pytest

from pytest_evalgate import controls, metric, metrics
from tests.project import knows, number, questions
from tests.repository import HARD, empty_repo, repo  # noqa: F401

SWAP = controls.swap_answers
SLIPS = metric(name="slips", direction="lower")(lambda case, output: output.text != case.expected)


def found(ran):
    return {(f["kind"], f["level"]) for gate in ran.result["gates"] for f in gate["findings"]}


def said(ran, kind):
    return " ".join(f["what"] for f in ran.gate["findings"] if f["kind"] == kind)


def tagged(members):
    return [c | {"tags": ["pay"] * (i in members)} for i, c in enumerate(questions(40))]


def grouped(size):
    return [case | {"group": f"g{i // size}"} for i, case in enumerate(questions(40))]


LOOSER = [  # the stricter settings, and the looser
    ({"alpha": 0.05}, {"alpha": 1e-3}),
    ({"share_alpha": False}, {"share_alpha": True}),
    ({"correction": "none"}, {"correction": "holm"}),
    ({"test": "t"}, {"test": "mcnemar"}),
    ({"min_delta": None}, {"min_delta": {"slips": 0.5}}),
    ({"margin": 0.3}, {"margin": 0.5}),
    ({"margin": 0.5, "alpha": 0.05}, {"alpha": 0.2}),
    ({"max_mde": 0.5}, {"max_mde": None}),
    ({"max_broken": 0}, {"max_broken": None}),
    ({"floors": {"exact_match": 0.8}}, {"floors": {"exact_match": 0.5}}),
    ({"floors": {"slips": 0.2}}, {"floors": {"slips": 0.5}}),
    ({"controls": [SWAP()]}, {"controls": []}),
    ({"controls": [SWAP(effect=0.5)]}, {"controls": [SWAP(effect=0.1)]}),
    (
        {"controls": [SWAP(targets=["exact_match", "slips"])]},
        {"controls": [SWAP(targets=["slips"])]},
    ),
    ({"cases": grouped(2)}, {"cases": grouped(4)}),
    ({"cases": tagged(range(10)), "gated_slices": ["pay"]}, {"gated_slices": []}),
]


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        pytest.param(*pair, id=next(iter(pair[1])), marks=[pytest.mark.slow] if place else [])
        for place, pair in enumerate(LOOSER)
    ],
)
def test_loosening_takes_a_reason_and_tightening_none(empty_repo, project, strict, loose):
    project.gate(knows(wrong=HARD), cases=questions(40), metrics=[metrics.exact_match(), SLIPS])
    project.record(**strict)
    empty_repo.start()
    assert ("gate_loosened", "warning") in found(project.check(**loose))
    assert ("needs_reason", "invalid") in found(empty_repo.check())
    project.record()
    assert ("needs_reason", "invalid") in found(empty_repo.check())
    empty_repo.accept("on purpose")
    assert empty_repo.check().status == 0
    empty_repo.merge()
    project.gate(**strict)
    tightened = empty_repo.check()
    assert tightened.status == 0
    assert ("gate_loosened", "warning") not in found(tightened)


def test_a_new_margin_excuses_drops_and_so_takes_a_reason(repo, project):
    project.gate(knows(wrong=range(10)), margin=0.6)
    assert "margin unset -> 0.6" in said(repo.check(), "needs_reason")
    repo.accept("a cheaper model")
    assert "exact_match fell" in said(repo.check(), "accepted")


def test_a_base_that_stores_no_settings_is_compared_without_them(repo, project):
    stored = json.loads(project.baseline.read_text())
    assert stored.pop("strictness") == {}
    project.baseline.write_text(json.dumps(stored))
    repo.merge()
    project.record(min_delta=0.5)
    assert repo.check().status == 0


@pytest.mark.parametrize("members", [range(20, 30), range(10, 40)], ids=["moved", "diluted"])
def test_changing_a_gated_slice_takes_a_reason(repo, project, members):
    project.record(cases=tagged(range(10, 20)), gated_slices=["pay"])
    repo.merge()
    project.record(knows(wrong=range(10, 17)), cases=tagged(members))
    assert ("needs_reason", "invalid") in found(repo.check())
    repo.accept("payments are retired")
    accepted = repo.check()
    assert accepted.status == 0
    assert "exact_match[pay] fell" in said(accepted, "accepted")


def test_a_slice_that_follows_the_answer_may_change_its_members(repo, project):
    def long(case, output):
        return output.text.endswith(" ")

    def padded(parity):
        return lambda case: knows(wrong=HARD)(case) + " " * (number(case) % 2 == parity)

    project.record(padded(0), slices=[long], gated_slices=["long=yes"])
    repo.merge()
    project.gate(padded(1))
    assert repo.check().status == 0


def test_a_reason_does_not_cover_later_losses_in_small_steps(repo, project):
    project.gate(cases=questions(39))
    repo.accept("removed a duplicate case")
    project.record(knows(wrong=range(6)))
    assert ("accepted", "warning") in found(repo.check())
    project.gate(knows(wrong=range(9)))
    assert ("drop_against_base", "regressed") in found(repo.check())
    assert ("lowered", "warning") in found(project.record())
    assert ("drop_against_base", "regressed") in found(repo.check())


def test_a_reason_outlives_noise(repo, project):
    project.gate(knows(wrong=range(15)))
    repo.accept("a cheaper model")
    for start in (2, 4, 1):
        project.record(knows(wrong=range(start, start + 15)))
        assert repo.check().status == 0
    repo.merge()
    assert ("accepted", "warning") not in found(repo.check())


def test_a_reason_does_not_cover_an_anchor_that_is_deleted_later(repo, project):
    project.run("--evalgate-anchor")
    repo.merge()
    project.gate(cases=questions(39))
    repo.accept("removed a duplicate case")
    next(project.root.glob("baselines/anchors/*.json")).unlink()
    assert ("needs_reason", "invalid") in found(repo.check())
    repo.accept("removed a duplicate case")
    assert repo.check().status == 0
