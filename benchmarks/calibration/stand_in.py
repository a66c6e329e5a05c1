"""The regression rule on thousands of runs at once. `measure` holds it to the real gate."""

import numpy as np
from scipy import special

from pytest_evalgate.gate.early_stop import EACH_LOOK, for_a_look, last_share
from pytest_evalgate.gate.sample import MIN_DELTA_OF_RANGE
from pytest_evalgate.stats.paired import paired_mean
from pytest_evalgate.stats.resample import RESAMPLES


def outcomes(change, groups, looks, settings):
    """For each run: blocked in full, blocked when it may stop, and the cases run by then.

    `change` is (run, metric, case). `looks` holds the groups that each early look has seen.
    """
    sizes = np.bincount(groups)
    sums, squares = change, change**2
    if len(sizes) < len(groups):
        starts = np.cumsum(sizes) - sizes
        sums, squares = (np.add.reduceat(part, starts, axis=2) for part in (sums, squares))
    least_p = _least_p(sums, squares, sizes, settings)
    cases = np.full(len(change), len(groups))
    for seen in reversed(looks):
        early_p = _least_p(sums[..., seen], squares[..., seen], sizes[seen], for_a_look(settings))
        cases[early_p < settings.alpha * EACH_LOOK] = sizes[seen].sum()
    at_the_end = least_p < settings.alpha * last_share(len(looks))
    return np.column_stack([least_p < settings.alpha, at_the_end | (cases < len(groups)), cases])


def _least_p(sums, squares, sizes, settings):
    """The smallest corrected p among the metrics that fell by enough to count."""
    n = sizes.sum()
    mean, total_square = sums.sum(axis=2) / n, squares.sum(axis=2)
    sd = np.sqrt(np.maximum(total_square - n * mean**2, 0) / (n - 1))
    p = _bootstrap_p(sums, sizes, settings) if settings.test == "bootstrap" else _t_p(sums, sizes)
    counts = (-mean > settings.min_effect_size * sd) & (-mean >= MIN_DELTA_OF_RANGE * (1 - 1e-9))
    order = np.argsort(p, axis=1)
    left = np.maximum(1, (total_square > 0).sum(axis=1, keepdims=True) - np.arange(p.shape[1]))
    holm = np.maximum.accumulate(left * np.take_along_axis(p, order, axis=1), axis=1)
    return np.where(np.take_along_axis(counts, order, axis=1), holm, 1).min(axis=1)


def _t_p(sums, sizes):
    n = sizes.sum()
    mean = sums.sum(axis=2) / n
    se = np.sqrt((sums - mean[..., None] * sizes) ** 2 @ (1 / (1 - sizes / n))) / n
    df = paired_mean(np.zeros(n), np.repeat(np.arange(len(sizes)), sizes)).df
    return 2 * special.stdtr(df, -np.abs(mean) / np.maximum(se, 1e-100))


def _bootstrap_p(sums, sizes, settings):
    groups = len(sizes)
    drawn = np.random.default_rng(settings.seed).integers(groups, size=(RESAMPLES, groups))
    times = np.zeros((RESAMPLES, groups))
    np.add.at(times, (np.arange(RESAMPLES)[:, None], drawn), 1)
    tails = []
    for metric in sums.transpose(1, 0, 2):
        totals = metric @ times.T
        tails.append(np.minimum((totals <= 0).mean(axis=1), (totals >= 0).mean(axis=1)))
    return np.minimum(1, 2 * np.column_stack(tails))
