"""Forgeries of real pytest results. Each is tried as it is, and with the hash made again."""

import pytest

from pytest_evalgate import Output, controls, metric, metrics
from tests.audit.forging import audit_in, claim_a_pass_throughout, forged
from tests.project import knows, number, questions

CASES = [case | {"tags": ["even"] * (i % 2 == 0)} for i, case in enumerate(questions(20))]


def assert_rejected(project, result, edit, *phrases):
    for rehashed in (False, True):
        audited = audit_in(project.root, forged(result, edit, rehashed))
        assert audited.status == 1, audited.output
        assert all(phrase in audited.output for phrase in phrases), audited.output


def truthful(project, ran, verdict):
    audited = audit_in(project.root, ran.result)
    assert (ran.verdict, audited.status) == (verdict, 0), audited.output
    return ran.result


@metric
def brevity(case, output):
    return 1 / len(output.text)


@pytest.fixture
def recorded(project):
    listed = [metrics.exact_match(), brevity]
    project.record_once(__name__, knows(wrong=[0]), cases=CASES, metrics=listed)
    return project


def arms(gate):
    return gate["runs"]["candidate"], gate["runs"]["baseline"]


def change_a_difference(gate):
    gate["metrics"][0]["delta"] = -0.05


def forge_a_slice_count(gate):
    gate["diagnosis"]["slices"][0]["shift"]["worse"] = 1


def raise_a_score(gate):
    gate["runs"]["candidate"]["cases"][3]["trials"][0]["scores"]["exact_match"] = 1.0


def strip_the_records(gate):
    claim_a_pass_throughout(gate)
    gate["runs"] = None


def strip_the_bad_cases(gate):
    claim_a_pass_throughout(gate)
    del gate["runs"]["candidate"]["cases"][:12]


def drop_a_metric(gate):
    claim_a_pass_throughout(gate)
    del gate["metrics"][0]


def drop_a_metric_everywhere(gate):
    for holder in (gate, *arms(gate)):
        del holder["metrics"][0]


def repeat_a_case(gate):
    gate["runs"]["candidate"]["cases"].append(gate["runs"]["candidate"]["cases"][-1])


FORGERIES = {
    change_a_difference: "metrics[exact_match].delta: claimed -0.05, recomputed -0.55",
    forge_a_slice_count: "slices[even].shift.worse: claimed 1, recomputed 5",
    raise_a_score: "metrics[exact_match].worse: claimed 11, recomputed 10",
    claim_a_pass_throughout: 'claimed "pass", recomputed "regressed": brevity got worse; exact',
    strip_the_records: 'verdict: claimed "pass", recomputed "invalid"',
    strip_the_bad_cases: "too few of the baseline's cases could be paired",
    drop_a_metric: 'metrics: claimed ["brevity", "answer_rate"], recomputed ["exact_match"',
    drop_a_metric_everywhere: "exact_match has scores, but is not among the metrics",
    repeat_a_case: "a case is there twice",
    lambda gate: gate.update(partial="smoke"): 'partial: claimed "smoke"',
    lambda gate: gate.update(test_alpha=1e-9): "test_alpha: claimed 1e-09, recomputed 0.05",
    lambda gate: gate.update(diagnosis=None): "diagnosis.slices: claimed []",
}


def test_forgeries_of_a_regression(recorded):
    result = truthful(recorded, recorded.check(knows(wrong=range(12))), "regressed")
    for edit, said in FORGERIES.items():
        assert_rejected(recorded, result, edit, said)
    audited = audit_in(recorded.root, result | {"verdict": "pass"})
    assert audited.status == 1
    assert 'FALSE  verdict: claimed "pass", recomputed "regressed"' in audited.output


def test_the_hash_catches_an_edit_that_no_figure_depends_on(recorded):
    result = truthful(recorded, recorded.check(), "pass")

    def reword(gate):
        gate["runs"]["candidate"]["cases"][0]["trials"][0]["output"]["text"] = "a better answer"

    for edit in (reword, lambda gate: gate["settings"].update(seed=7)):
        audited = audit_in(recorded.root, forged(result, edit, rehashed=False))
        assert (audited.status, audited.output.count("FALSE  ")) == (1, 1)
        assert "records_hash: claimed" in audited.output


def test_a_changed_class(project):
    def rank(case):
        order = ["a", "b", "c"] if number(case) in best else ["b", "c", "a"]
        return Output(ranking=order, candidates=order)

    best = range(10)
    project.record(rank, cases=questions(10, relevant={"a": 1}), metrics=[metrics.ndcg(10)])
    best = range(1, 10)
    result = truthful(project, project.check(), "pass")

    def reclass(gate):
        ledger = gate["diagnosis"]["ledger"]
        ledger["classes"]["q00"] = "tied"
        ledger["counts"] |= {"worse": 0, "tied": 10}

    assert_rejected(project, result, reclass, 'classes.q00: claimed "tied", recomputed "worse"')


def failing(case, output):
    raise RuntimeError("the judge is down")


def constant(case, output):
    return 1.0


def in_place_of_brevity(function, version=1):
    return {"metrics": [metrics.exact_match(), metric(name="brevity", version=version)(function)]}


RED = {
    "there is no baseline": {"name": "another"},
    "there are too few pairs": {"min_paired_samples": 30},
    "the task failed too often": {"task": knows(raises=range(12))},
    "brevity failed too often": in_place_of_brevity(failing),
    "brevity is dead": in_place_of_brevity(constant),
    "brevity has changed, or is missing": in_place_of_brevity(brevity.function, version=2),
    "control gold_answer is not_applied": {"controls": [controls.gold_answer()]},
    "control idle is not_detected": {
        "controls": [controls.custom("idle", expect="down", config={"unused": 1})],
        "task": lambda case, arm: (arm.config.get("unused"), knows(wrong=[0])(case))[1],
    },
    "no control was detected": {"require_control": True},
    "exact_match misses its floor": {"floors": {"exact_match": 0.99}},
    "must_pass case q00 failed": {"cases": [CASES[0] | {"must_pass": True}, *CASES[1:]]},
    "more cases broke than max_broken": {"task": knows(wrong=[0, 1]), "max_broken": 0},
    "exact_match may be worse by more than its margin": {"margin": 0.01},
    "exact_match is weaker than max_mde": {"max_mde": 0.01},
    "some cases were not run": {
        "task": lambda case: Output(case.expected, usage={"input_tokens": 1, "output_tokens": 1}),
        "budget": {"calls": 12},
    },
}


@pytest.mark.parametrize("why", RED)
def test_a_red_verdict_that_is_flipped_with_all_that_is_said_about_it(recorded, why):
    ran = recorded.check(**RED[why])
    assert ran.verdict != "pass"
    result = truthful(recorded, ran, ran.verdict)
    # With no baseline and no word of it, a result reads as a smoke run.
    said = [why] * (why != "there is no baseline")
    assert_rejected(recorded, result, claim_a_pass_throughout, 'verdict: claimed "pass"', *said)


def test_a_pass_that_is_called_a_regression(recorded):
    def blame(gate):
        finding = {"level": "regressed", "topic": "Drop", "what": "it fell", "advice": ""}
        gate.update(verdict="regressed", findings=[finding], reasons=["it fell."])

    assert_rejected(recorded, recorded.check().result, blame, "nothing is against it")


def test_a_rewritten_baseline_shows_only_against_the_file(recorded, tmp_path):
    """A result against a worse baseline is what a perfect forgery would look like."""
    honest, committed = recorded.check().result, recorded.baseline.read_bytes()
    assert "Its baseline matches" in audit_in(recorded.root, honest, "--same-commit").output
    recorded.record(knows(wrong=range(12)))
    rewritten = recorded.check().result
    since = audit_in(recorded.root, honest)
    assert (since.status, "DIFFERS" in since.output) == (0, True)
    recorded.baseline.write_bytes(committed)
    assert audit_in(recorded.root, rewritten, "--same-commit").status == 1
    elsewhere = audit_in(tmp_path, rewritten)
    assert (elsewhere.status, "UNCONFIRMED" in elsewhere.output) == (0, True)
    assert audit_in(tmp_path, rewritten, "--same-commit").status == 1
