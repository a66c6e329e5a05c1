"""The simulated suites. A score is a function of a case's difficulty and a run's luck."""

import hashlib
import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, special

KINDS = {
    "0/1": lambda skill: (skill > -0.5).astype(float),  # 64% pass
    "skewed": lambda skill: special.expit(3 * skill - 5),  # median 0.007, mean 0.14
    "continuous": lambda skill: special.expit(skill + 0.5),
}
# The number of groups for n cases, and how fast their sizes fall with rank.
GROUPINGS = {"few": (lambda n: min(12, n // 2), 1.5), "many": (lambda n: max(5, n // 4), 0.8)}
SCORES_A_CELL = 20_000_000
FEWEST_RUNS, MOST_RUNS = 2_000, 20_000


def seeded(name):
    """Each cell has its own stream, so that adding a cell changes no other."""
    return np.random.default_rng(list(hashlib.sha256(name.encode()).digest()))


@dataclass(frozen=True)
class Cell:
    kind: str
    n: int
    metrics: int
    grouping: str | None = None
    shared: float = 0.0  # the share of a run's luck that a group's cases have in common
    dz: float = 0.0  # the true drop in the first metric
    test: str = "t"

    def __str__(self):
        words = f"{self.kind}, {self.n} cases, {self.metrics} metrics, {self.layout}"
        return words + f", dz {self.dz:g}" * bool(self.dz) + f", {self.test}" * (self.test != "t")

    @property
    def layout(self):
        return f"{self.grouping} groups sharing {self.shared:g}" if self.grouping else "no groups"

    @property
    def runs(self):
        most = MOST_RUNS if self.test == "t" else FEWEST_RUNS
        return max(FEWEST_RUNS, min(most, SCORES_A_CELL // (self.n * self.metrics)))

    @property
    def groups(self):
        """Each case's group, in rising order."""
        if self.grouping is None:
            return np.arange(self.n)
        how_many, steepness = GROUPINGS[self.grouping]
        weights = np.arange(1, how_many(self.n) + 1) ** -steepness
        ends = np.round(np.cumsum(weights) / weights.sum() * (self.n - len(weights)))
        return np.repeat(np.arange(len(weights)), 1 + np.diff(ends, prepend=0).astype(int))

    def draw(self, rng, runs):
        """Baseline and candidate, each as (run, metric, case)."""
        groups = self.groups
        difficulty = rng.standard_normal((runs, 1, self.n))
        sides = []
        for side in (1, -1):
            skill = rng.standard_normal((runs, self.metrics, self.n))
            if self.grouping:
                common = rng.standard_normal((runs, self.metrics, groups[-1] + 1))
                skill *= math.sqrt(1 - self.shared)
                skill += (math.sqrt(self.shared) * common)[..., groups]
            skill += difficulty
            skill[:, 0] += side * _shift(self.kind, self.dz)
            sides.append(KINDS[self.kind](skill))
        return sides


@cache
def _shift(kind, dz):
    """How far skill must move, up on one side and down on the other, to give this dz."""
    if not dz:
        return 0.0
    difficulty, first, second = seeded("shift").standard_normal((3, 500_000))

    def miss(shift):
        drop = KINDS[kind](difficulty + first + shift) - KINDS[kind](difficulty + second - shift)
        return drop.mean() / drop.std() - dz

    return optimize.brentq(miss, 0, 5, xtol=1e-4)


def unchanged_cells():
    layouts = [(None, 0.0), *itertools.product(GROUPINGS, (0.2, 0.8))]
    return [
        Cell(kind, n, metrics, grouping, shared)
        for grouping, shared in layouts
        for kind, n, metrics in itertools.product(
            KINDS, (5, 10, 20, 30, 100, 300, 1000), (1, 5, 20)
        )
        # Five groups are the fewest that the gate tests, and up to 20 cases "many" is no more.
        if grouping is None or n >= (10 if grouping == "few" else 30)
    ]


def bootstrap_cells():
    grid = itertools.product(KINDS, (5, 10, 30, 100, 300), (1, 5, 20), [(None, 0.0), ("few", 0.2)])
    return [
        Cell(kind, n, metrics, grouping, shared, test="bootstrap")
        for kind, n, metrics, (grouping, shared) in grid
        if grouping is None or n >= 10
    ]


def regressed_cells():
    """The small drops are where power is near one half, and a stricter last look costs most."""
    sizes = {20: (0.7,), 50: (0.3,), 100: (0.2, 0.3), 300: (0.12, 0.2), 1000: (0.1,)}
    return [
        Cell(kind, n, metrics, grouping, shared, dz)
        for metrics, grouping, shared in [(1, None, 0.0), (20, None, 0.0), (1, "many", 0.2)]
        for kind in KINDS
        for n, small in sizes.items()
        for dz in sorted([*small, 0.5, 1, 2])
        if n * metrics <= 6_000
    ]
