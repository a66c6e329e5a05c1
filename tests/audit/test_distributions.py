"""The audit's own distributions, against scipy and statsmodels."""

import math

import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from pytest_evalgate import audit

DEGREES = [1, 1.37, 2, 4, 9.5, 29, 299, 99_999]


@pytest.mark.parametrize("df", DEGREES)
def test_the_t_distribution(df):
    for t in (0, 1e-9, 0.01, 0.7, -1, 1.96, 3, 8, 25):
        assert audit.t_p(t, df) == pytest.approx(2 * stats.t.sf(abs(t), df), rel=1e-8, abs=0)
    for alpha in (0.9, 0.05, 0.001, 1e-6):
        assert audit.t_critical(df, alpha) == pytest.approx(stats.t.isf(alpha / 2, df), rel=1e-8)


@pytest.mark.parametrize("df", DEGREES)
def test_the_shift_that_has_80_percent_power(df):
    for alpha in (0.05, 0.005):
        power = stats.nct.sf(stats.t.isf(alpha / 2, df), df, audit.t_shift(df, alpha))
        assert power == pytest.approx(0.8, abs=1e-7)


@pytest.mark.parametrize(("better", "worse"), [(0, 1), (3, 3), (21, 1), (0, 60), (4900, 5100)])
def test_mcnemar(better, worse):
    exact = stats.binomtest(better, better + worse).pvalue
    assert audit.mcnemar(better, worse) == pytest.approx(exact, rel=1e-9, abs=0)


def test_holm():
    p_values = [0.04, 0.001, 0.04, 0.9, 0.012, 0.3]
    assert audit.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("chance", [0.02, 0.5])
def test_the_bound_on_a_resampled_p_is_above_the_exact_one(chance):
    n, mean = 100, 100 * chance
    bounds = {k: audit.most_p(k - mean, mean * (1 - chance), 1) for k in range(math.ceil(mean), n)}
    assert all(bounds[k] >= min(1, 2 * stats.binom.sf(k - 1, n, chance)) for k in bounds)
    assert bounds[n - 1] < 0.003
