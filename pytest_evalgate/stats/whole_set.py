"""Macro-F1 and percentiles, and the test that swaps the two sides within each case.

Each run of a case gets a score that says how it bears on the figure. The scores come from both
sides pooled, so no swap changes them, and a swap only turns the sign of a case's difference. The
test can then count every swap, and need not draw some.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import special

from pytest_evalgate.stats.paired import ROUNDING, Floats

Repeats = Sequence[Sequence[float]]  # for each case
Predictions = Sequence[Sequence[str | None]]  # for each case's repeats

COUNTED = 100  # the largest differences. The sum of the others is normal enough.
STEPS = 64  # in the mean of those, to which all are rounded
FEWEST_IN_TAIL = 10  # of both sides' cases. With fewer, no rise at all could be significant.


def swap_p(gains: Floats) -> float:
    """The two-sided p of a positive sum, when each term is as likely to have the other sign."""
    gains = gains[np.abs(gains) > 1e3 * ROUNDING * np.abs(gains).max(initial=0)]
    if not len(gains):
        return 1.0
    step = float(np.sort(np.abs(gains))[-COUNTED:].mean()) / STEPS
    sizes = np.maximum(1, np.floor(np.abs(gains) / step + 0.501)).astype(int)
    against, ordered = int(sizes[gains < 0].sum()), np.sort(sizes)
    chances = np.zeros(int(ordered[-COUNTED:].sum()) + 1)  # of each sum of the terms against
    chances[0] = 1
    for size in ordered[-COUNTED:].tolist():
        chances[size:] += chances[:-size].copy()
        chances /= 2
    left, rest = against - np.arange(len(chances)), ordered[:-COUNTED].astype(float)
    fits = (left >= 0).astype(float)
    if len(rest):
        fits = special.ndtr((2 * left + rest.min() - rest.sum()) / math.sqrt(rest @ rest))
    return min(1.0, 2 * float(chances @ fits))


class Confusions:
    """Expected against predicted labels. A case counts once, however often it ran."""

    def __init__(self, expected: Sequence[str], predicted: Predictions) -> None:
        self.support = Counter(expected)
        self.cells: defaultdict[tuple[str, str | None], float] = defaultdict(float)
        self.said: defaultdict[str | None, float] = defaultdict(float)
        for due, runs in zip(expected, predicted, strict=True):
            for got in runs:
                self.cells[due, got if got in self.support else None] += 1 / len(runs)
                self.said[got] += 1 / len(runs)

    def hits(self, label: str) -> float:
        return self.cells.get((label, label), 0.0)

    def f1(self, label: str) -> float:
        return min(1.0, 2 * self.hits(label) / (self.support[label] + self.said[label]))

    @property
    def macro_f1(self) -> float:
        return math.fsum(map(self.f1, self.support)) / len(self.support)


def f1_scores(expected: Sequence[str], pooled: Predictions) -> Repeats:
    """The first-order part of macro-F1: a change in their mean is about the change in it."""
    table = Confusions(expected, pooled)
    scale = len(expected) / len(table.support)
    slope = {label: scale / (size + table.said[label]) for label, size in table.support.items()}
    cost: dict[str | None, float] = {label: slope[label] * table.f1(label) for label in slope}
    return [
        [2 * slope[due] * (got == due) - cost.get(got, 0.0) for got in runs]
        for due, runs in zip(expected, pooled, strict=True)
    ]


def _flat(repeats: Repeats) -> tuple[Floats, Floats]:
    """Every value, and its share of its case."""
    times = np.array([len(runs) for runs in repeats])
    return np.fromiter(chain.from_iterable(repeats), float), np.repeat(1 / times, times)


class Quantiles:
    """As `numpy.quantile` of all runs, but a case that ran less often weighs as much."""

    def __init__(self, repeats: Repeats) -> None:
        values, shares = _flat(repeats)
        order = np.argsort(values)
        self.values, self.ends = values[order], np.cumsum(shares[order] / shares.min())

    def __call__(self, share: float) -> float:
        place = (round(self.ends[-1]) - 1) * min(1.0, max(0.0, share))
        whole = math.floor(place)
        rows = np.searchsorted(self.ends, [whole + 1e-6, whole + 1 + 1e-6])
        low, high = self.values[np.minimum(rows, len(self.values) - 1)].tolist()
        return float(low + (high - low) * (place - whole))


def tail_size(cases: int, share: float) -> float:
    """How many of both sides' cases the test looks at."""
    return max(2 * cases * min(share, 1 - share), min(FEWEST_IN_TAIL, cases))


def tail_scores(pooled: Repeats, share: float) -> Repeats:
    """Whether a run lies beyond both sides' quantile, as in Mood's median test, with a soft edge.

    Swapping the quantiles themselves sees little: when a tenth of the cases turn slow, most swaps
    leave one side with a slow p95 too.
    """
    way, size = 1 if share >= 0.5 else -1, tail_size(len(pooled), share)
    values, shares = _flat(pooled)
    _, rank = np.unique(-way * values, return_inverse=True)
    tied = 2 * np.bincount(rank, shares)
    depth = np.minimum(np.cumsum([0, *tied]), 1.5 * size)
    area = depth - np.maximum(0, depth - size / 2) ** 2 / (2 * size)
    scores = iter((way * np.round(np.diff(area) / tied, 9))[rank].tolist())
    return [[next(scores) for _ in runs] for runs in pooled]


def quantile_influence(repeats: Repeats, quantiles: Quantiles, share: float) -> Floats:
    """What each case adds to the quantile's error, with Siddiqui's (1960) estimate of its slope."""
    reach = 2 * math.sqrt(share * (1 - share) / len(repeats))
    low, high, at = max(0.0, share - reach), min(1.0, share + reach), quantiles(share)
    above = [
        sum((value > at) + (value == at) / 2 for value in runs) / len(runs) for runs in repeats
    ]
    return np.multiply(above, (quantiles(high) - quantiles(low)) / (high - low), dtype=np.float64)
