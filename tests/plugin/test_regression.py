"""When a change counts as a regression, and the settings that move that line."""

import random

import pytest
from scipy import stats

from pytest_evalgate import metric, metrics
from tests.project import ECHO, GATE_FILE, knows, number, questions

pytestmark = pytest.mark.slow  # dozens of whole pytest runs


def quality(case, output):
    return float(output.text.split()[0])


def second(case, output):
    return float(output.text.split()[1])


def scoring(*columns):
    """A task whose answers are the scores that they get."""
    return lambda case: " ".join(str(column[number(case)]) for column in columns)


def shifted(scores, shifts):
    return [score + shifts[i % len(shifts)] for i, score in enumerate(scores)]


def spread(count):
    return [0.4 + i % 7 / 30 for i in range(count)]


def test_the_figures_are_those_of_a_paired_t_test(project):
    rng = random.Random(0)
    before = spread(30)
    after = [score + rng.gauss(-0.1, 0.08) for score in before]
    project.record(scoring(before), cases=questions(30), metrics=[quality])
    found = project.check(scoring(after), cases=questions(30)[::-1]).metric("quality")
    oracle = stats.ttest_rel(after, before)
    assert found["status"] == "regressed"
    assert [found[key] for key in ("ci_low", "ci_high", "p_value", "dz")] == pytest.approx(
        [*oracle.confidence_interval(), oracle.pvalue, oracle.statistic / 30**0.5], rel=1e-4
    )


@pytest.mark.parametrize(
    ("shifts", "settings", "status", "verdict"),
    [
        ([0], {}, "no_change", "pass"),
        ([-0.2, 0.15], {}, "no_change", "pass"),
        ([0.2, 0.1], {}, "improved", "pass"),
        ([-0.125], {}, "regressed", "regressed"),
        ([-0.0001], {}, "no_change", "pass"),
        ([-0.02], {"min_delta": 0.05}, "no_change", "pass"),
        ([-0.3, 0], {"min_effect_size": 1.5}, "no_change", "pass"),
        ([-0.3], {"min_paired_samples": 31}, "too_few", "invalid"),
    ],
    ids=["same", "noise", "better", "even", "tiny", "min_delta", "min_effect_size", "too few"],
)
def test_status(project, shifts, settings, status, verdict):
    project.record(scoring(spread(30)), cases=questions(30), metrics=[quality])
    ran = project.check(scoring(shifted(spread(30), shifts)), **settings)
    assert (ran.metric("quality")["status"], ran.verdict) == (status, verdict)
    assert ran.status == (verdict != "pass")
    assert status == "too_few" or ran.metric("quality")["mde"] > 0


@pytest.mark.parametrize(("correction", "verdict"), [("holm", "pass"), ("none", "regressed")])
def test_the_correction_alone_can_save_a_metric_and_says_so(project, correction, verdict):
    base = spread(30)
    project.record(scoring(base, base), cases=questions(30), metrics=[quality, second])
    task = scoring(shifted(base, [-0.142, 0.058]), shifted(base, [-0.1, 0.1]))
    ran = project.check(task, correction=correction)
    assert 0.025 < ran.metric("quality")["p_value"] < 0.05
    assert ran.verdict == verdict
    assert ran.says("correct") is (correction == "holm")


@pytest.mark.parametrize(("shift", "verdict"), [(0.2, "regressed"), (-0.2, "pass")])
def test_lower_can_be_better(project, shift, verdict):
    lower = metric(direction="lower")(quality)
    project.record(scoring(spread(30)), cases=questions(30), metrics=[lower])
    assert project.check(scoring(shifted(spread(30), [shift]))).verdict == verdict


@pytest.mark.parametrize(
    ("advisory", "verdict"), [(["second"], "pass"), (["quality", "second"], "invalid")]
)
def test_advisory_metrics_neither_fail_nor_pass_a_gate(project, advisory, verdict):
    base = spread(30)
    project.record(scoring(base, base), cases=questions(30), metrics=[quality, second])
    ran = project.check(scoring(base, shifted(base, [-0.3])), advisory=advisory)
    assert (ran.verdict, ran.metric("second")["status"]) == (verdict, "regressed")


@pytest.mark.parametrize(("test", "verdict"), [("t", "regressed"), ("mcnemar", "pass")])
def test_mcnemar_is_reported_and_can_gate(project, test, verdict):
    project.record(knows(), cases=questions(30), metrics=[metrics.exact_match()])
    ran = project.check(knows(wrong=range(5)), test=test, bootstrap=True)
    found = ran.metric()
    assert (ran.verdict, found["worse"], found["better"]) == (verdict, 5, 0)
    assert found["mcnemar_p"] == pytest.approx(2 / 2**5)
    assert found["bootstrap_low"] < found["delta"] < found["bootstrap_high"]


def test_a_pass_by_mcnemar_says_so(project):
    project.record(knows(), cases=questions(30), metrics=[metrics.exact_match()], test="mcnemar")
    assert "mcnemar" in project.check(knows(wrong=range(5))).report.lower()


@pytest.mark.parametrize(
    ("count", "wrong", "settings", "verdict"),
    [
        (10, 0, {"margin": 0.05}, "red"),
        (100, 0, {"margin": 0.05}, "pass"),
        (100, 3, {"margin": 0.05}, "red"),
        (10, 0, {"max_mde": 0.1}, "invalid"),
        (100, 0, {"max_mde": {"exact_match": 0.1}}, "pass"),
        (30, 3, {"floors": {"exact_match": 0.95}}, "regressed"),
        (30, 3, {"floors": {"exact_match": 0.9}}, "pass"),
        (30, 3, {"max_broken": 2}, "regressed"),
        (30, 3, {"max_broken": 3}, "pass"),
    ],
    ids=str,
)
def test_limits(project, count, wrong, settings, verdict):
    project.record(knows(), cases=questions(count), metrics=[metrics.exact_match()])
    ran = project.check(knows(wrong=range(wrong)), **settings)
    assert ran.verdict in ({"regressed", "invalid"} if verdict == "red" else {verdict})
    assert verdict == "pass" or ran.says(next(iter(settings)).removesuffix("s"))


def test_broken_cases_are_listed_even_on_a_pass(project):
    project.record(knows(), cases=questions(60), metrics=[metrics.exact_match()])
    ran = project.check(knows(wrong=[7, 8, 9]))
    assert (ran.verdict, ran.gate["broken"]) == ("pass", ["q07", "q08", "q09"])
    assert ran.says("q07", "q08", "q09")


@pytest.mark.parametrize(
    ("tries", "settings", "verdict"),
    [
        (["1"], {}, "pass"),
        (["0.9", "1"], {}, "pass"),
        (["0.9", "0.9"], {}, "regressed"),
        (["0.9"], {"must_pass_threshold": 0.8}, "pass"),
        ([KeyError(), KeyError()], {}, "regressed"),
    ],
    ids=["passes", "misses once", "misses twice", "threshold", "raises"],
)
def test_a_must_pass_case_fails_only_if_it_misses_twice(project, tries, settings, verdict):
    left = tries[::-1]

    def task(case):
        if case.id != "vital":
            return scoring(spread(30))(case)
        if isinstance(answer := left.pop(), Exception):
            raise answer
        return answer

    project.record(task, cases=questions(30), metrics=[quality])
    added = {"id": "vital", "input": "?", "must_pass": True}
    ran = project.check(cases=[*questions(30), added], **settings)
    assert (ran.verdict, left) == (verdict, [])
    assert ran.says("vital")


def test_repeats_are_averaged_for_each_case_first(project):
    def task(case, arm):
        return knows(wrong=range(10) if arm.repeat == 0 else ())(case)

    project.record(knows(), cases=questions(20), metrics=[metrics.exact_match()], repeats=4)
    found = project.check(task).metric()
    oracle = stats.ttest_1samp([-0.25] * 10 + [0] * 10, 0)
    assert (found["n"], found["delta"]) == (20, -0.125)
    assert found["p_value"] == pytest.approx(oracle.pvalue)


def test_with_unequal_repeats_a_drop_must_also_pass_a_permutation_test(project):
    def seldom_right(case, arm):
        return case.expected if arm.repeat == 0 and number(case) < 8 else "wrong"

    def sometimes_right(case, arm):
        return case.expected if number(case) == 29 else seldom_right(case, arm)

    listed = [metrics.exact_match()]
    project.record(sometimes_right, cases=questions(30), metrics=listed, repeats=5)
    ran = project.check(knows(wrong=range(29)), repeats=1)
    assert ran.metric()["p_value"] < 0.05 < ran.metric()["permutation_p"]
    assert ran.verdict == "pass"


@pytest.mark.parametrize(
    ("size", "verdict", "groups"), [(1, "regressed", 60), (10, "pass", 6), (15, "invalid", 4)]
)
def test_a_group_counts_once(project, size, verdict, groups):
    project.record(knows(), cases=questions(60), metrics=[metrics.exact_match()])
    cases = [case | {"group": f"g{i // size}"} for i, case in enumerate(questions(60))]
    ran = project.check(knows(wrong=range(10)), cases=cases)
    assert (ran.verdict, ran.metric()["groups"] or 60) == (verdict, groups)


@pytest.mark.parametrize(("share", "alpha"), [("true", 0.0125), ("false", 0.05)])
def test_share_alpha_counts_baselines_not_selected_gates(project, share, alpha):
    four = "@gate\n@pytest.mark.parametrize('i', range(4))\n"
    project.write(GATE_FILE, ECHO, four, "def test_bot(evalgate, i): evalgate.run(answer)")
    project.write("pyproject.toml", f"[tool.evalgate]\nshare_alpha = {share}")
    project.record()
    whole = project.check()
    assert {gate["alpha"] for gate in whole.result["gates"]} == {alpha}
    assert whole.says("10%", "share_alpha") is (share == "false")
    assert project.run("--evalgate", f"{GATE_FILE}::test_bot[2]").gate["alpha"] == alpha
