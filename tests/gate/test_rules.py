"""The regression rule and its settings, on scores alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from tests.scored import gate, with_summary

VARIED = np.linspace(0.3, 0.9, 30)


def kinds(result):
    return {(finding.level, finding.kind): finding for finding in result.findings}


def flips(n, lost, gained=0):
    before = np.r_[np.ones(lost), np.zeros(gained), np.ones(n - lost - gained - 1), 0]
    return before, np.r_[np.zeros(lost), np.ones(gained), before[lost + gained :]]


def test_every_case_lower_by_the_same_amount_is_a_regression():
    found = gate(VARIED, VARIED - 0.05).metric("score")
    assert (found.status, found.dz, found.p_value) == ("regressed", None, 0)
    assert (found.ci_low, found.ci_high) == approx((-0.05, -0.05))


def test_rounding_is_no_change():
    found = gate(VARIED, np.nextafter(VARIED, 0)).metric("score")
    assert (found.status, found.delta, found.dz, found.worse) == ("no_change", 0, 0, 0)


def test_min_delta_is_a_thousandth_of_the_range_unless_set():
    assert gate(VARIED, VARIED - 0.0005).verdict == "pass"
    assert gate(VARIED, VARIED - 0.002).verdict == "regressed"
    assert gate(VARIED + 1, VARIED + 0.998, spec={"low": 1, "high": 5}).verdict == "pass"
    assert gate(VARIED, VARIED - 0.05, min_delta={"score": 0.06}).verdict == "pass"


def test_a_cost_must_rise_by_a_tenth():
    cost = {"low": 0, "high": None, "direction": "lower", "reads": "cost"}
    assert gate(VARIED, VARIED * 1.08, spec=cost).verdict == "pass"
    result = gate(VARIED, VARIED * 1.12, spec=cost)
    assert (result.verdict, result.metric("score").delta) == ("regressed", approx(0.072))
    assert all(fact in result.headline for fact in ("score", "rose", "0.072", "30"))


def test_a_significant_drop_under_the_dz_bar_passes_and_is_explained():
    result = gate(*with_summary(3000, 0.6, 0.59, -0.08))
    assert (result.verdict, result.metric("score").p_value < 1e-4) == ("pass", True)
    assert "min_effect_size" in kinds(result)["note", "slight_drop"].text
    assert gate(*with_summary(3000, 0.6, 0.59, -0.08), min_effect_size=0.05).verdict == "regressed"


def test_the_report_says_when_only_the_correction_saves_a_metric():
    pairs = {"a": with_summary(30, 0.7, 0.6, -0.4), "b": with_summary(30, 0.5, 0.51, 0.05)}
    before, after = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    corrected = gate(before, after)
    assert corrected.verdict == "pass"
    assert kinds(corrected)["warning", "near_miss"].metrics == ["a"]
    assert "2 metrics" in corrected.warnings[0]
    assert gate(before, after, correction="none").verdict == "regressed"


def test_unchanged_metrics_take_no_share_of_alpha():
    before, after = with_summary(30, 0.7, 0.6, -0.4)
    found = gate({"a": before, "b": VARIED}, {"a": after, "b": VARIED}).metric("a")
    assert (found.status, found.p_adjusted) == ("regressed", found.p_value)


@pytest.mark.parametrize("n", [10, 100, 1000])
def test_three_flips_pass_but_are_listed(n):
    result = gate(*flips(n, 3))
    assert (result.verdict, result.broken) == ("pass", ["c00000", "c00001", "c00002"])
    assert gate(*flips(n, 3), max_broken=2).verdict == "regressed"


def test_pass_fail_scores_report_discordant_counts():
    found = gate(*flips(100, 9, 2)).metric("score")
    assert (found.worse, found.better, found.mcnemar_p) == (9, 2, approx(0.0654, abs=1e-4))
    assert gate(VARIED, VARIED).metric("score").mcnemar_p is None


def test_the_gating_test_can_be_chosen():
    assert gate(*flips(100, 9, 2)).verdict == "regressed"
    assert gate(*flips(100, 9, 2), test="mcnemar").verdict == "pass"
    resampled = gate(*flips(100, 12, 2), test="bootstrap").metric("score")
    assert (resampled.status, resampled.ci_high) == ("regressed", resampled.bootstrap_high)
    assert ("note", "test_replaced") in kinds(gate(VARIED, VARIED, test="mcnemar"))


def test_one_bad_group_is_one_observation():
    groups = np.repeat(np.arange(10), 20)
    before = np.tile(np.linspace(0.5, 1, 20), 10)
    after = before - 0.4 * (groups == 0)
    assert gate(before, after).verdict == "regressed"
    result = gate(before, after, groups)
    assert (result.verdict, result.metric("score").groups) == ("pass", 10)


def test_min_paired_samples_counts_groups():
    result = gate(VARIED, VARIED - 0.2, np.arange(30) % 4)
    assert (result.verdict, result.metric("score").status) == ("invalid", "too_few")
    assert result.headline == kinds(result)["invalid", "too_few"].what
    assert (result.metric("score").groups, "4 groups" in result.headline) == (4, True)


def test_repeats_are_averaged_for_each_case():
    before, after = np.random.default_rng(0).uniform(size=(2, 12, 3))
    repeated = gate(before, after).metric("score")
    averaged = gate(before.mean(axis=1), after.mean(axis=1)).metric("score")
    assert (repeated.n, repeated.p_value) == (12, approx(averaged.p_value))
    assert repeated.permutation_p is None


def test_unequal_repeats_must_also_pass_a_permutation_test():
    before = [[1, 0, 0, 0, 0]] * 10 + [[0] * 5] * 20
    result = gate(before, [[0]] * 30)
    assert (result.verdict, result.metric("score").p_value < 0.001) == ("pass", True)
    assert gate([[1] * 5] * 10 + [[0] * 5] * 20, [[0]] * 30).verdict == "regressed"


def test_a_margin_is_not_met_by_a_few_unchanged_cases():
    assert gate(*flips(20, 0), margin=0.05).verdict == "invalid"
    assert gate(*flips(100, 0), margin=0.05).verdict == "pass"
    assert gate(VARIED, VARIED, margin=0.05).verdict == "invalid"
    assert gate(VARIED, VARIED, margin=0.15).verdict == "pass"


def test_a_margin_allows_a_real_drop_inside_it():
    inside = gate(*with_summary(100, 0.7, 0.68, -0.5), margin=0.05)
    assert (inside.verdict, ("note", "slight_drop") in kinds(inside)) == ("pass", True)
    assert "margin" in inside.headline
    assert gate(*with_summary(100, 0.7, 0.62, -0.5), margin=0.05).verdict == "regressed"


def test_max_mde_makes_a_weak_gate_invalid():
    scores = with_summary(30, 0.6, 0.61, 0.05)
    assert gate(*scores).metric("score").mde == approx(0.106, abs=0.001)
    assert gate(*scores, max_mde=0.1).verdict == "invalid"
    assert gate(*scores, max_mde=0.11).verdict == "pass"


def test_a_baseline_at_its_worst_could_not_have_fallen():
    result = gate(np.zeros(30), VARIED)
    assert (result.verdict, result.headline) == ("invalid", kinds(result)["invalid", "blind"].what)


@given(st.integers(0, 2**32))
def test_lower_is_better_mirrors_higher_is_better(seed):
    rng = np.random.default_rng(seed)
    before, after = rng.uniform(0.2, 1, 15), rng.uniform(0, 0.9, 15)
    higher = gate(before, after).metric("score")
    lower = gate(1 - before, 1 - after, spec={"direction": "lower"}).metric("score")
    assert (lower.status, lower.worse, lower.mde) == (
        higher.status,
        higher.worse,
        approx(higher.mde),
    )
