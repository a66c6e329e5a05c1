"""Our closed forms against scipy.stats, statsmodels and textbook matrix algebra."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import linalg, optimize, stats
from statsmodels.api import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.proportion import proportion_confint

from pytest_evalgate.stats import paired, power, resample
from tests.scored import gate

seeds = st.integers(0, 2**32)


def alone(n):
    return np.arange(n)


@given(seeds, st.integers(5, 200), st.sampled_from([0.01, 0.05, 0.2]))
def test_the_gate_is_the_paired_t_test(seed, n, alpha):
    before, after = np.random.default_rng(seed).beta(0.5, 2, size=(2, n))
    ours = gate(before, after, alpha=alpha).metric("score")
    theirs = stats.ttest_rel(after, before)
    assert ours.p_value == approx(theirs.pvalue, rel=1e-9)
    assert (ours.ci_low, ours.ci_high) == approx(tuple(theirs.confidence_interval(1 - alpha)))
    assert ours.dz == approx(theirs.statistic / np.sqrt(n))


@pytest.mark.slow
@given(seeds, st.integers(2, 12))
def test_the_gate_corrects_as_holm_does(seed, metrics):
    rng = np.random.default_rng(seed)
    before = {f"m{i}": rng.uniform(0.3, 1, 20) for i in range(metrics)}
    after = {name: rng.uniform(0.2, 0.9, 20) for name in before}
    ours = gate(before, after).metrics
    rejected, adjusted, *_ = multipletests([m.p_value for m in ours], method="holm")
    assert [m.p_adjusted for m in ours] == approx(list(adjusted))
    assert [m.status != "no_change" and m.p_capped is None for m in ours] == list(rejected)


@given(st.integers(0, 300), st.integers(0, 300))
def test_mcnemar(gained, lost):
    assert paired.mcnemar_p(gained, lost) == approx(mcnemar([[0, gained], [lost, 0]]).pvalue)


@given(seeds, st.lists(st.integers(1, 15), min_size=2, max_size=10))
def test_cr2_against_its_matrix_definition(seed, sizes):
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    n = len(clusters)
    change = np.random.default_rng(seed).normal(size=n)
    annihilator = np.eye(n) - 1 / n
    columns = []
    for cluster in range(len(sizes)):
        own = clusters == cluster
        adjustment = linalg.fractional_matrix_power(annihilator[np.ix_(own, own)], -0.5).real
        columns.append(annihilator[:, own] @ adjustment @ np.ones(own.sum()) / n)
    g = np.column_stack(columns)
    eigenvalues = np.linalg.eigvalsh(g.T @ g)
    ours = paired.paired_mean(change, clusters)
    assert ours.se == approx(np.linalg.norm(g.T @ change))
    assert ours.df == approx(eigenvalues.sum() ** 2 / np.sum(eigenvalues**2))


@given(seeds, st.integers(3, 12), st.integers(2, 8))
def test_equal_groups_agree_with_statsmodels(seed, groups, size):
    clusters = np.repeat(np.arange(groups), size)
    change = np.random.default_rng(seed).normal(size=len(clusters))
    fit = OLS(change, np.ones(len(change))).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    ours = paired.paired_mean(change, clusters)
    assert (ours.se, ours.df, ours.p_value) == approx((fit.bse[0], groups - 1, fit.pvalues[0]))


def smallest_slip(estimate, alpha, min_effect_size):
    variance, design_effect = power.spread_of(estimate)
    return power.Forecast(
        n=estimate.n,
        df=estimate.df,
        variance=variance,
        chance=variance,
        design_effect=design_effect,
        room=math.inf,
        break_size=None,
        alpha=alpha,
        min_effect_size=min_effect_size,
        min_delta=0,
    ).smallest_drop()


@pytest.mark.parametrize(("n", "alpha"), [(8, 0.05), (30, 0.05), (30, 0.01), (200, 0.05)])
def test_the_smallest_visible_drop_has_80_percent_power(n, alpha):
    estimate = paired.paired_mean(np.random.default_rng(n).normal(size=n), alone(n))
    size = smallest_slip(estimate, alpha, 0.1) / estimate.sd
    assert TTestPower().power(size, n, alpha / 2, alternative="larger") == approx(0.8, abs=1e-4)


def test_in_a_large_set_the_dz_bar_sets_the_smallest_visible_drop():
    rng, n = np.random.default_rng(0), 3000
    drop = smallest_slip(paired.paired_mean(rng.normal(size=n), alone(n)), 0.05, 0.1)
    runs = rng.normal(drop, 1, size=(1000, n))
    assert np.mean(runs.mean(axis=1) / runs.std(axis=1, ddof=1) > 0.1) == approx(0.8, abs=0.05)


@pytest.mark.parametrize("n", [10, 30, 100, 1000])
@pytest.mark.parametrize("test", ["t", "mcnemar"])
def test_with_no_noise_it_is_the_chance_of_breaking_that_is_caught_4_times_in_5(n, test):
    before = np.ones(n)

    def blocked(broken):
        after = np.r_[np.zeros(broken), np.ones(n - broken)]
        return gate(before, after, test=test).verdict == "regressed"

    needed = next(filter(blocked, range(1, n + 1)))
    chance = gate(before, before, test=test).metric("score").mde
    assert 0.7 < stats.binom.sf(needed - 1, n, chance) < (0.9 if n > 10 else 0.95)


@pytest.mark.parametrize("size", [0.2, 0.5, 1.0])
def test_cases_needed(size):
    estimate = paired.paired_mean(np.random.default_rng(1).normal(size=20), alone(20))
    theirs = TTestPower().solve_power(size, alpha=0.05, power=0.8)
    assert power.cases_needed(estimate, size * estimate.sd, 0.05) == approx(theirs, abs=1.5)


@pytest.mark.parametrize(("gained", "lost", "n"), [(0, 0, 30), (3, 7, 50), (21, 1, 100), (0, 4, 9)])
def test_tango_against_a_numerical_score_test(gained, lost, n):
    change = paired.tango_lower_bound(gained, lost, n, 0.05)

    def misfit(loss_rate):
        shares = [loss_rate + change, loss_rate, 1 - 2 * loss_rate - change]
        return -stats.multinomial.logpmf([gained, lost, n - gained - lost], n, shares)

    bounds = (max(0, -change) + 1e-12, (1 - change) / 2)
    best = optimize.minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-12}).x
    z = (gained - lost - n * change) / np.sqrt(n * (2 * best + change * (1 - change)))
    assert z == approx(stats.norm.ppf(0.975), abs=1e-4)


def test_unseen_share_is_clopper_pearson():
    assert paired.unseen_share(40, 0.05) == approx(proportion_confint(0, 40, method="beta")[1])


def test_bootstrap_agrees_with_scipy_and_is_seeded():
    change = np.random.default_rng(2).exponential(size=80)
    ours = resample.bootstrap(change, alone(80), 0.05, seed=0)
    theirs = stats.bootstrap((change,), np.mean, method="percentile", random_state=1)
    assert (ours.low, ours.high) == approx(tuple(theirs.confidence_interval), abs=0.02)
    assert ours == resample.bootstrap(change, alone(80), 0.05, seed=0)
    assert ours != resample.bootstrap(change, alone(80), 0.05, seed=1)


def test_bootstrap_draws_whole_groups():
    per_group = np.random.default_rng(3).normal(size=12)
    grouped = resample.bootstrap(np.repeat(per_group, 9), np.repeat(alone(12), 9), 0.05, seed=0)
    single = resample.bootstrap(per_group, alone(12), 0.05, seed=0)
    assert (grouped.low, grouped.high) == approx((single.low, single.high))


def test_permutation_p_against_full_enumeration():
    before = [[1, 1, 0], [1, 0, 0], [1, 1, 1], [0.5, 1, 1], [1, 1, 0], [0, 0, 0]]
    after = [[0], [0], [0], [0.5], [1], [0]]

    def total(picks):
        pools = [b + a for b, a in zip(before, after, strict=True)]
        return sum(p[i] - (sum(p) - p[i]) / 3 for p, i in zip(pools, picks, strict=True))

    totals = np.array([total(picks) for picks in itertools.product(range(4), repeat=6)])
    exact = 2 * np.mean(totals <= total([3] * 6) + 1e-12)
    assert resample.permutation_p(before, after, seed=0) == approx(exact, abs=0.025)


def test_permutation_p_for_many_cases_is_the_hypergeometric_tail():
    # Each pool has one pass in four, so the passes dealt to the current side are binomial.
    before, after = [[1, 0, 0]] * 775 + [[0, 0, 0]] * 225, [[0]] * 775 + [[1]] * 225
    exact = stats.binom.cdf(225, 1000, 0.25) + stats.binom.cdf(224, 1000, 0.25)
    assert resample.permutation_p(before, after, seed=0) == approx(exact, abs=0.003)


@pytest.mark.parametrize("alpha", [1e-4, 1e-6])
def test_two_groups_at_a_tiny_alpha_still_have_a_detectable_change(alpha):
    estimate = paired.paired_mean(np.array([0.0, 2.0]), np.array([0, 1]))
    change = smallest_slip(estimate, alpha, 0)
    rng = np.random.default_rng(0)
    t = rng.normal(change / estimate.se, 1, 20_000) / np.abs(rng.normal(size=20_000))
    assert np.mean(t > stats.t.isf(alpha / 2, 1)) == approx(0.8, abs=0.01)
