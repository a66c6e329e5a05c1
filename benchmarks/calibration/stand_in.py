"""The regression rule on thousands of runs at once. `measure` holds it to the real gate.

The gate takes 2 to 200 ms a run, too long for millions. In every cell, the first few runs that this
copy blocks and the first few that it passes also go through the gate, with and without early
stopping, and the verdict and the stopping point must agree.
"""

import numpy as np
from scipy import special

from pytest_evalgate.gate.early_stop import EACH_LOOK, for_a_look, last_share
from pytest_evalgate.gate.sample import EVEN_ENOUGH, FEW_MOVED, FEW_TO_CAP, MIN_DELTA_OF_RANGE
from pytest_evalgate.stats.paired import ROUNDING, holm, paired_mean
from pytest_evalgate.stats.resample import RESAMPLES

_HALVINGS = 14  # t is flat at its peak, so a rough cap gives nearly the exact p


def outcomes(change, groups, looks, settings):
    """For each run: blocked in full, blocked when it may stop, and the cases run by then.

    `change` is (run, metric, case). `looks` holds the groups that each early look has seen.
    """
    least_p = _least_p(-change, np.bincount(groups), settings)
    cases = np.full(len(change), len(groups))
    for seen in reversed(looks):
        loss = -change[..., np.isin(groups, seen)]
        early_p = _least_p(loss, np.bincount(groups)[seen], for_a_look(settings))
        cases[early_p < settings.alpha * EACH_LOOK] = loss.shape[2]
    at_the_end = least_p < settings.alpha * last_share(len(looks))
    return np.column_stack([least_p < settings.alpha, at_the_end | (cases < len(groups)), cases])


def _least_p(loss, sizes, settings):
    """The smallest corrected p, capped or not, among the metrics that fell by enough to count."""
    sums, mean = _by_group(loss, sizes), loss.mean(axis=2)
    p = _bootstrap_p(sums, sizes, settings) if settings.test == "bootstrap" else _t_p(sums, sizes)
    fell = mean >= MIN_DELTA_OF_RANGE * (1 - 1e-9)
    counts = fell & _is_large(loss, settings)
    plain = np.where(counts, _holm(p, loss.any(axis=2)), 1)

    capped_p, gained = p.copy(), (loss < 0).any(axis=2)
    cut, kept = _capped(sums, sizes)
    by_chance = _by_chance(sums[cut], sizes)
    capped_p[cut] = np.minimum(p[cut], np.maximum(_t_p(kept, sizes), by_chance))
    capped = np.ones_like(p)
    for run, metric in np.argwhere(fell & (capped_p < settings.alpha)) if p.shape[1] > 1 else ():
        rivals = np.delete(capped_p[run], metric)[np.delete(gained[run], metric)]
        capped[run, metric] = holm([capped_p[run, metric], *rivals.tolist()])[0]
    capped = capped if p.shape[1] > 1 else np.where(fell, capped_p, 1)
    slight = (capped < settings.alpha) & ~counts
    cut, kept = _capped(losses := loss[slight], np.ones(loss.shape[2]))
    losses[cut] = kept
    capped[slight] = np.where(_is_large(losses, settings), capped[slight], 1)
    return np.minimum(plain, capped).min(axis=1)


def _by_group(loss, sizes):
    if len(sizes) == loss.shape[2]:
        return loss
    return np.add.reduceat(loss, np.cumsum(sizes) - sizes, axis=2)


def _is_large(loss, settings):
    return loss.mean(axis=-1) > settings.min_effect_size * loss.std(axis=-1, ddof=1)


def _holm(p, moved):
    order = np.argsort(p, axis=1)
    left = np.maximum(1, moved.sum(axis=1, keepdims=True) - np.arange(p.shape[1]))
    rising = np.maximum.accumulate(left * np.take_along_axis(p, order, axis=1), axis=1)
    return np.take_along_axis(rising, np.argsort(order, axis=1), axis=1)


def _capped(sums, sizes):
    """Where a cap helps, and there each group's loss under the best one, as `capped_losses`."""
    weights = 1 / (1 - sizes / sizes.sum())

    def goes_lower(target, kept, cap):
        gain = target * ((cap - kept) @ sizes)
        return gain > (kept * kept) @ (1 / weights) * (1 + 1e-9)

    def at(target):
        levels = weights * (sums - sizes * target[:, None])
        order = np.argsort(levels, axis=1)
        shares = 1 / weights[order]
        parts = np.take_along_axis(levels, order, axis=1) * shares
        above = np.cumsum(shares[:, ::-1], axis=1)[:, ::-1]
        cap = np.max((parts - np.cumsum(parts, axis=1)) / above, axis=1, keepdims=True)
        return np.minimum(levels, cap), cap

    mean = sums.sum(axis=-1) / sizes.sum()
    levels = weights * (sums - sizes * mean[..., None])
    cut = (mean > ROUNDING) & goes_lower(mean, levels, levels.max(axis=-1, keepdims=True))
    sums, high = sums[cut], mean[cut]
    low = np.zeros_like(high)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        lower = goes_lower(middle, *at(middle))
        low, high = np.where(lower, low, middle), np.where(lower, middle, high)
    target = np.maximum(high, (sums / sizes).min(axis=1))
    return cut, sizes * target[:, None] + at(target)[0] / weights


def _by_chance(sums, sizes):
    """The least that a capped p can be."""
    uneven = _degrees(sizes) < EVEN_ENOUGH * (len(sizes) - 1)
    won, lost = (sums < 0).sum(axis=1), (sums > 0).sum(axis=1)
    sign_test = np.where(lost > won, np.minimum(1, 2 * special.bdtr(won, won + lost, 0.5)), 1)
    few = (len(sizes) < FEW_TO_CAP) | uneven | (won + lost < FEW_MOVED)
    return np.where(few, sign_test * np.where(uneven & (won > 0), 2, 1), 0.5 ** (len(sizes) - 1))


def _degrees(sizes):
    return paired_mean(np.zeros(sizes.sum()), np.repeat(np.arange(len(sizes)), sizes)).df


def _t_p(sums, sizes):
    n = sizes.sum()
    mean = sums.sum(axis=-1) / n
    se = np.sqrt((sums - mean[..., None] * sizes) ** 2 @ (1 / (1 - sizes / n))) / n
    return 2 * special.stdtr(_degrees(sizes), -np.abs(mean) / np.maximum(se, 1e-100))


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
