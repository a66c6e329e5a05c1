"""Seeded resampling: the paired bootstrap, and a permutation test within cases."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from pytest_evalgate.stats.paired import ROUNDING, Clusters, Floats

RESAMPLES = 2000
_DRAWS_AT_ONCE = 2_000_000
# A sum over this many independent cases is normal enough, and far quicker to work out.
_NORMAL_FROM = 500


@dataclass(frozen=True, slots=True)
class Bootstrap:
    low: float
    high: float
    p_value: float


def bootstrap(change: Floats, clusters: Clusters, alpha: float, seed: int) -> Bootstrap:
    """The percentile interval of the mean, resampling whole clusters."""
    rng = np.random.default_rng(seed)
    sums, sizes = np.bincount(clusters, change), np.bincount(clusters)
    step = max(1, _DRAWS_AT_ONCE // len(sums))
    chunks = []
    for start in range(0, RESAMPLES, step):
        drawn = rng.integers(len(sums), size=(min(step, RESAMPLES - start), len(sums)))
        chunks.append(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1))
    means = np.concatenate(chunks)
    means[np.abs(means) <= ROUNDING * np.abs(change).max()] = 0
    low, high = np.quantile(means, [alpha / 2, 1 - alpha / 2])
    tail = min(float(np.mean(means <= 0)), float(np.mean(means >= 0)))
    return Bootstrap(float(low), float(high), min(1.0, 2 * tail))


def permutation_p(
    baseline: Sequence[Sequence[float]], current: Sequence[Sequence[float]], seed: int
) -> float:
    """Two-sided p of the mean change, when each case's repeats are dealt anew to the two sides."""
    rng = np.random.default_rng(seed)
    observed = 0.0
    pools: Counter[tuple[tuple[float, ...], int]] = Counter()
    for before, after in zip(baseline, current, strict=True):
        pool = tuple(sorted([*before, *after]))
        if pool[0] != pool[-1]:
            observed += sum(after) / len(after) - sum(before) / len(before)
            pools[pool, len(after)] += 1
    if pools.total() >= _NORMAL_FROM:
        variance = sum(
            count * float(np.var(pool, ddof=1)) * (1 / dealt + 1 / (len(pool) - dealt))
            for (pool, dealt), count in pools.items()
        )
        return float(2 * special.ndtr(-abs(observed) / math.sqrt(variance)))
    totals = np.zeros(RESAMPLES)
    for pool, dealt in pools.elements():
        shuffled = rng.permuted(np.tile(pool, (RESAMPLES, 1)), axis=1)
        totals += shuffled[:, :dealt].mean(axis=1) - shuffled[:, dealt:].mean(axis=1)
    as_extreme = np.sum(totals * math.copysign(1, observed) >= abs(observed) * (1 - 1e-9))
    return min(1.0, 2 * (1 + int(as_extreme)) / (1 + RESAMPLES))
