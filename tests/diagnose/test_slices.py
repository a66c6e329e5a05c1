from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.records.runs import Trial
from pytest_evalgate.records.settings import Settings
from tests.diagnose.built import diagnosed, said, tagged
from tests.scored import run_of


def sliced(before, after, tags, groups=None, spec=None, **settings):
    baseline, candidate = (run_of(side, groups, **(spec or {})) for side in (before, after))
    gate = diagnosed(baseline, tagged(candidate, tags), **settings)
    return gate, {one.tag: one for one in gate.diagnosis.slices}


def hidden_collapse(**more):
    """Twelve cases break, and twelve others are mended."""
    before, after = [1] * 12 + [0] * 12 + [1] * 36, [0] * 12 + [1] * 48
    return sliced(before, after, [["zh"]] * 12 + [["en"]] * 48, **more)


def test_a_slice_has_its_own_paired_figures():
    rng = np.random.default_rng(0)
    before, after = rng.random(30), rng.random(30)
    _, found = sliced(before, after, [["odd", "odd"] if i % 2 else [] for i in range(30)])
    shift, test = found["odd"].shift, stats.ttest_rel(after[1::2], before[1::2])
    assert (shift.n, shift.worse) == (15, (after < before)[1::2].sum())
    assert (shift.ci_low, shift.ci_high) == pytest.approx(test.confidence_interval())


def test_a_collapse_under_a_flat_mean_warns_and_still_passes():
    gate, found = hidden_collapse()
    assert (gate.verdict, found["zh"].collapsed, found["en"].collapsed) == ("pass", True, False)
    (warning,) = [finding for finding in gate.findings if finding.kind == "collapsed_slice"]
    assert (warning.level, warning.metrics) == ("warning", ["score"])
    assert all(fact in warning.what for fact in ("1.000", "0.000", "12", "zh"))
    assert "evalgate explain" in said(gate)
    assert diagnose(gate, Settings(**gate.settings)) == gate


def test_worse_follows_the_direction():
    _, found = hidden_collapse(spec={"direction": "lower"})
    assert (found["zh"].collapsed, found["en"].collapsed) == (False, True)


def test_a_gated_slice_is_left_to_the_gate():
    _, found = hidden_collapse(gated_slices=["zh"])
    assert (found["zh"].gated, found["zh"].collapsed, found["en"].gated) == (True, False, False)


def test_one_group_is_one_piece_of_evidence():
    _, found = hidden_collapse(groups=[0] * 12 + list(range(1, 49)))
    assert (found["zh"].shift.status, found["zh"].collapsed) == ("too_few", False)


def test_a_few_cases_that_fall_alike_are_not_certain():
    tags = [[f"t{i // 5}"] for i in range(50)]
    _, found = sliced([1] * 5 + [0, 1] * 22 + [0], [0] * 5 + [1, 0] * 22 + [1], tags)
    assert (found["t0"].shift.p_value, found["t0"].collapsed) == (0, False)


def test_a_slight_fall_is_no_collapse():
    _, found = sliced([0.5] * 40, [0.48] * 20 + [0.52] * 20, [["a"]] * 20 + [["b"]] * 20)
    assert (found["a"].shift.status, found["a"].collapsed) == ("worse", False)


def test_a_regression_names_the_slice_that_carries_it():
    gate, found = sliced([1] * 40, [0] * 12 + [1] * 28, [["zh"]] * 12 + [["en"]] * 28)
    assert not found["zh"].collapsed
    assert "by -1.000 on the 12 cases tagged zh, and by 0.000 on the rest" in said(gate)


def test_errors_score_worst_and_cases_not_run_are_absent():
    run = tagged(run_of([1] * 6), [["a"]] * 6)
    run = replace(run, cases=[replace(run.cases[0], trials=[Trial(error="down")]), *run.cases[1:]])
    (one,) = diagnosed(run_of([1] * 7), run).diagnosis.slices
    assert (one.shift.n, one.shift.worse) == (6, 1)


def test_a_tag_on_every_case_does_not_bloat_the_result():
    gate, found = sliced([1] * 150, [1] * 150, [[f"user{i}", "all"] for i in range(150)])
    assert (len(found), gate.diagnosis.tags_left_out, found["all"].shift.n) == (100, 51, 150)


@pytest.mark.long
@pytest.mark.parametrize("scores", ["pass/fail", "continuous"])
@pytest.mark.parametrize(("count", "size"), [(2, 50), (10, 20)])
def test_an_unchanged_system_is_seldom_warned_of(scores, count, size):
    rng, runs, n = np.random.default_rng(0), 1000, count * size
    tags = [[f"t{i % count}"] for i in range(n)]
    warned = bare = 0
    for _ in range(runs):
        sides = rng.random((2, n)) < 0.5 if scores == "pass/fail" else rng.random((2, n))
        found = sliced(*sides, tags)[1].values()
        warned += any(one.collapsed for one in found)
        bare += any(one.shift.ci_high < 0 for one in found)
    print(f"{scores}, {count} slices of {size}: {warned / runs:.1%}; uncorrected {bare / runs:.1%}")
    assert warned / runs < 0.04
