"""What a real run hands to the rules. tests/gate has the tables of the rules themselves."""

import pytest
from scipy import stats

from pytest_evalgate import metrics
from tests.project import ECHO, GATE_FILE, knows, number, questions, slow
from tests.scored import varied


def quality(case, output):
    return float(output.text)


def test_a_gates_settings_and_groups_reach_the_rules(project):
    listed = [metrics.exact_match(), metrics.token_f1()]
    project.record(knows(), cases=questions(30), metrics=listed)
    ran = project.check(knows(wrong=range(5)), test="mcnemar", advisory=["token_f1"])
    assert (ran.status, ran.verdict, ran.metric("token_f1")["gated"]) == (0, "pass", False)
    assert ran.found("note", "slight_drop", "McNemar", metrics=["exact_match"])
    ran = project.check(floors={"exact_match": 0.9})
    assert (ran.status, ran.found("regressed", "floor", "floors")) == (1, True)
    cases = [case | {"group": f"g{i // 10}"} for i, case in enumerate(questions(30))]
    ran = project.check(cases=cases, floors={})
    assert (ran.status, ran.verdict, ran.metric()["groups"]) == (1, "invalid", 3)


@pytest.mark.slow
def test_broken_cases_are_listed_even_on_a_pass(project):
    project.record(knows(), cases=questions(60), metrics=[metrics.exact_match()])
    ran = project.check(knows(wrong=[7, 8, 9]))
    assert (ran.verdict, ran.gate["broken"]) == ("pass", ["q07", "q08", "q09"])
    assert ran.found("warning", "broken_cases", "q07", "q08", "q09")


@pytest.mark.parametrize(
    ("tries", "settings", "verdict", "level"),
    [
        slow(["1"], {}, "pass", None),
        (["0.9", "1"], {}, "pass", "warning"),
        (["0.9", "0.9"], {}, "regressed", "regressed"),
        slow(["0.9"], {"must_pass_threshold": 0.8}, "pass", None),
        ([KeyError(), KeyError()], {}, "regressed", "regressed"),
    ],
    ids=["passes", "misses once", "misses twice", "threshold", "raises"],
)
def test_a_must_pass_case_fails_only_if_it_misses_twice(project, tries, settings, verdict, level):
    left = tries[::-1]

    def task(case):
        if case.id != "vital":
            return str(varied(30)[number(case)])
        if isinstance(answer := left.pop(), Exception):
            raise answer
        return answer

    project.record(task, cases=questions(30), metrics=[quality])
    added = {"id": "vital", "input": "?", "must_pass": True}
    ran = project.check(cases=[*questions(30), added], **settings)
    assert (ran.verdict, left) == (verdict, [])
    assert ran.found(level, "must_pass", "vital") if level else not ran.findings("must_pass")
    assert ran.found("warning", "cases_changed", "vital")


def test_repeats_are_averaged_for_each_case_first(project):
    def task(case, arm):
        return knows(wrong=range(10) if arm.repeat == 0 else ())(case)

    project.record(knows(), cases=questions(20), metrics=[metrics.exact_match()], repeats=4)
    found = project.check(task).metric()
    oracle = stats.ttest_1samp([-0.25] * 10 + [0] * 10, 0)
    assert (found["n"], found["delta"]) == (20, -0.125)
    assert found["p_value"] == pytest.approx(oracle.pvalue)


@pytest.mark.slow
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
