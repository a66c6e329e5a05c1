import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from pytest_evalgate.agreement.figures import FIGURES, Estimate, agreement


def rows(n, seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(n) < 0.35
    scores = (labels + rng.normal(size=n)).round(1)  # rounded, so that scores tie
    return labels, scores >= 0.5, scores


@pytest.mark.parametrize("seed", range(5))
def test_figures_match_scikit_learn(seed):
    labels, said, scores = rows(60, seed)
    found = agreement(labels, said, scores, ["one"] * 60, 0)
    assert {name: estimate.value for name, estimate in found.items()} == pytest.approx(
        {
            "kappa": oracle.cohen_kappa_score(labels, said),
            "balanced_accuracy": oracle.balanced_accuracy_score(labels, said),
            "auc": oracle.roc_auc_score(labels, scores),
            "precision": oracle.precision_score(labels, said),
            "recall": oracle.recall_score(labels, said),
        }
    )
    assert all(estimate.ci_low is None for estimate in found.values())


def test_intervals_match_large_sample_theory():
    from statsmodels.stats.inter_rater import cohens_kappa

    labels, said, scores = rows(1000, 0)
    found = agreement(labels, said, scores, list(map(str, range(1000))), 0)
    kappa = cohens_kappa(oracle.confusion_matrix(labels, said))
    recall = stats.binomtest(sum(labels & said), sum(labels)).proportion_ci(method="wilson")
    for name, ends in {"kappa": (kappa.kappa_low, kappa.kappa_upp), "recall": recall}.items():
        assert (found[name].ci_low, found[name].ci_high) == pytest.approx(tuple(ends), abs=0.008)


def test_copies_within_a_group_add_no_certainty():
    columns = [*rows(40, 1), np.arange(40).astype(str)]
    once = agreement(*columns, 0)
    copied = agreement(*(np.repeat(column, 8) for column in columns), 0)
    for name in FIGURES:
        assert copied[name].ci_low == pytest.approx(once[name].ci_low)
    assert once == agreement(*columns, 0) != agreement(*columns, 1)


def test_no_mistake_is_not_certainty():
    labels = [True] * 12 + [False] * 8
    found = agreement(labels, labels, labels, list(map(str, range(20))), 0)
    assert found["recall"].ci_low == pytest.approx(stats.binomtest(12, 12).proportion_ci().low)
    assert found["kappa"] == Estimate(1.0)


@pytest.mark.filterwarnings("error")
def test_what_is_undefined_is_none():
    found = agreement([True, False] * 5, [False] * 10, [0.0] * 10, list("abcdefghij"), 0)
    assert [found[name].value for name in FIGURES] == [0, 0.5, 0.5, None, 0]
    assert set(agreement([], [], [], [], 0).values()) == {Estimate(None)}
