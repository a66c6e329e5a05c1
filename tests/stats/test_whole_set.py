"""The swap test against every swap, and the two figures against scikit-learn and numpy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from pytest_evalgate.stats.whole_set import Confusions, Quantiles, f1_scores, swap_p, tail_scores


@pytest.mark.parametrize("seed", range(8))
def test_the_swap_test_agrees_with_counting_every_swap(seed):
    gains = np.random.default_rng(seed).normal(0.6, 1, 13)
    exact = stats.permutation_test(
        (gains,), np.sum, permutation_type="samples", alternative="greater", vectorized=True
    )
    assert swap_p(gains) == pytest.approx(min(1, 2 * exact.pvalue), rel=0.06)


@pytest.mark.parametrize(("up", "down"), [(6, 0), (9, 3), (64, 37), (330, 270), (5100, 4900)])
def test_on_equal_sizes_it_is_the_sign_test(up, down):
    expected = stats.binomtest(up, up + down).pvalue
    assert swap_p(np.array([0.3] * up + [-0.3] * down + [0])) == pytest.approx(expected, rel=0.05)


def test_one_huge_loss_hides_no_other():
    assert swap_p(np.array([1e6] + [1.0] * 300)) < 1e-20


@pytest.mark.parametrize("seed", range(8))
def test_macro_f1_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    expected = rng.choice(list("aaabbcde"), 40).tolist()
    runs = [[due, *rng.choice([due, *"abcxy"], rng.integers(3)).tolist()][::-1] for due in expected]
    rows = [
        (due, got, 1 / len(own)) for due, own in zip(expected, runs, strict=True) for got in own
    ]
    truth, said, weights = zip(*rows, strict=True)
    oracle = f1_score(truth, said, labels=sorted({*truth}), average="macro", sample_weight=weights)
    assert Confusions(expected, runs).macro_f1 == pytest.approx(oracle)


def test_the_scores_of_runs_add_up_to_a_small_change_in_macro_f1():
    expected = list("a" * 200 + "b" * 50 + "c" * 20)
    after = ["b", *expected[1:-2], "a", None]
    scores = f1_scores(expected, list(zip(expected, after, strict=True)))
    change = Confusions(expected, [[got] for got in after]).macro_f1 - 1
    assert np.mean([now - then for then, now in scores]) == pytest.approx(change, rel=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (40, 3)])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95, 0.999])
def test_quantiles_agree_with_numpy(shape, share):
    runs = np.random.default_rng(0).lognormal(size=shape).round(1)
    assert Quantiles(runs.tolist())(share) == pytest.approx(np.quantile(runs, share))


def test_a_case_that_ran_once_weighs_as_much_as_one_that_ran_twice():
    assert Quantiles([[1, 2], [9], [3, 4]])(0.75) == np.quantile([1, 2, 9, 9, 3, 4], 0.75)


@pytest.mark.parametrize("share", [0.1, 0.95])
def test_no_swap_changes_a_runs_tail_score(share):
    pooled = np.random.default_rng(1).integers(20, size=(30, 5)).astype(float)
    scores = np.array(tail_scores(pooled.tolist(), share))
    assert np.array_equal(np.fliplr(scores), tail_scores(np.fliplr(pooled).tolist(), share))
    assert (np.diff(scores.ravel()[pooled.ravel().argsort()]) >= 0).all()
