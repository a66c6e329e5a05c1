"""What a test of this size can see."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from pytest_evalgate.stats.paired import Clusters, PairedMean, t_critical

POWER = 0.8
_Z_POWER = float(special.ndtri(POWER))


def breaks_needed(n: int, df: float, alpha: float, min_effect_size: float) -> int:
    """How many of n otherwise unchanged cases must break before the t rule sees it."""
    bar = max(t_critical(df, alpha), min_effect_size * math.sqrt(n))

    def seen(broken: int) -> bool:
        return math.sqrt(broken * (n - 1) / (n - broken)) > bar

    return bisect_left(range(n), True, key=seen)


def cases_needed(estimate: PairedMean, effect: float, alpha: float) -> int:
    """About how many such cases would show `effect` with 80% power."""
    z = -float(special.ndtri(alpha / 2))
    # The last term is Guenther's (1981) allowance for an estimated spread.
    return math.ceil(estimate.n * ((z + _Z_POWER) * estimate.se / effect) ** 2 + z * z / 2)


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    """How likely the gate is to catch a drop in one metric, at this size or another."""

    n: int
    df: float
    variance: float  # of one case's difference between two runs
    chance: float  # the part of `variance` that repeats average away
    design_effect: float  # by how much groups widen the variance of the mean
    room: float  # how far the mean can fall
    # What a case loses when it breaks. None where a drop moves every case a little instead.
    break_size: float | None
    alpha: float
    min_effect_size: float
    min_delta: float
    # Set where passes are lost one at a time, and not a case's all at once: the runs of a case.
    runs_apart: float | None = None

    def with_cases(self, n: int) -> Self:
        """More cases come in more groups, of the same sizes."""
        return replace(self, n=n, df=max(1.0, (self.df + 1) * n / self.n - 1))

    def with_repeats(self, times_as_many: float) -> Self:
        chance = self.chance / times_as_many
        gone, size = self.chance - chance, self.break_size
        if size is not None and 0 < self.room < math.inf:  # luck had made good cases look better
            size = max(min(size, self.room), size - gone / 2 / self.room)
        return replace(
            self,
            chance=chance,
            variance=self.variance - gone,
            break_size=size,
            runs_apart=self.runs_apart and self.runs_apart * times_as_many,
        )

    def power(self, drop: float) -> float:
        if self.break_size is not None:
            lost = min(1.0, drop / self.room) if self.room else 1.0
            if self.runs_apart:
                return self._power_by_lost_passes(drop, lost, self.break_size, self.runs_apart)
            return self._power_by_breaks(drop, self.break_size, self.variance * (1 - lost))
        se = math.sqrt(self.design_effect * self.variance / self.n)
        bar = max(self.min_effect_size * math.sqrt(self.variance), self.min_delta)
        if se == 0:
            return float(drop >= bar)
        critical = t_critical(self.df, self.alpha)
        missed = float(special.nctdtr(self.df, drop / se, critical))
        if math.isnan(missed):  # scipy gives up far out in a tail
            missed = float(special.stdtr(self.df, critical - drop / se))
        return min(1 - missed, float(special.ndtr((drop - bar) / se)))

    def _power_by_lost_passes(self, drop: float, lost: float, size: float, runs: float) -> float:
        """As for smaller breaks that add as much spread. `lost` is the share of passes that go."""
        square = max(self.room**2, size * self.room - self.chance / 2)  # of a case's true rate
        added = lost * (1 - lost) * square / runs + lost**2 * (square - self.room**2)
        noise = self.variance - self.chance * lost / 2
        return self._power_by_breaks(drop, drop + added / drop, noise)

    def _power_by_breaks(self, drop: float, size: float, noise: float) -> float:
        """Breaks add spread of their own, so this sums over how many cases may break."""
        n, share = self.n, min(1.0, drop / size)
        reach = 6 * math.sqrt(n * share) + 6
        broken = np.arange(max(0, int(n * share - reach)), min(n, int(n * share + reach)) + 1)
        ways = (
            special.gammaln(n + 1) - special.gammaln(broken + 1) - special.gammaln(n - broken + 1)
        )
        chances = np.exp(ways + special.xlogy(broken, share) + special.xlog1py(n - broken, -share))
        fall = size * broken / n
        own = fall * (size - fall)
        sd = np.sqrt(np.maximum(own + noise, 0) * n / (n - 1))
        se = np.sqrt(np.maximum(own + self.design_effect * noise, 0) / (n - 1))
        bar = np.maximum(t_critical(self.df, self.alpha) * se, self.min_effect_size * sd)
        excess = fall - np.maximum(bar, self.min_delta * (1 - 1e-9))
        wobble = math.sqrt(self.design_effect * noise / n)
        return float(chances @ (special.ndtr(excess / wobble) if wobble else excess > 0))

    def smallest_drop(self) -> float | None:
        """None if even the largest possible drop would be missed too often."""
        far = 1e6 * (math.sqrt(self.variance) + self.min_delta + (self.break_size or 0))
        low, high = 0.0, min(self.room, far)
        if high <= 0 or self.power(high) < POWER:
            return None
        if self.break_size is None and self.variance:
            return min(high, self._smallest_slip())
        while high - low > 1e-6 * high:
            middle = (low + high) / 2
            low, high = (middle, high) if self.power(middle) < POWER else (low, middle)
        return high

    def _smallest_slip(self) -> float:
        se = math.sqrt(self.design_effect * self.variance / self.n)
        critical = t_critical(self.df, self.alpha)
        # Far out in a heavy tail, scipy's search gives up or never ends.
        shift = (
            float(special.nctdtrinc(self.df, 1 - POWER, critical)) if critical < 1e4 else math.nan
        )
        if not math.isfinite(shift):
            shift = critical * math.sqrt(special.chdtri(self.df, 1 - POWER) / self.df)
        bar = max(self.min_effect_size * math.sqrt(self.variance), self.min_delta)
        return max(shift * se, bar + _Z_POWER * se)


def spread_of(estimate: PairedMean) -> tuple[float, float]:
    """The variance of a case's difference, and the design effect of the groups."""
    variance = estimate.sd**2
    return variance, estimate.n * estimate.se**2 / variance if variance else 1.0


def repeat_noise(repeats: Sequence[Sequence[float]], clusters: Clusters) -> tuple[float, float]:
    """As `spread_of`, between two runs that each repeat their cases this often.

    Luck that a group's cases share in one repeat shows in the sum of their residuals.
    """
    squares, repeated = 0.0, 0
    together: dict[tuple[int, int], float] = defaultdict(float)
    for cluster, values in zip(clusters.tolist(), repeats, strict=True):
        repeated += (times := len(values)) > 1
        if times > 1 and min(values) < max(values):
            centre, scale = math.fsum(values) / times, math.sqrt(2 / (times * (times - 1)))
            for repeat, value in enumerate(values):
                residual = (value - centre) * scale
                squares += residual**2
                together[cluster, repeat] += residual
    if not squares:
        return 0.0, 1.0
    return squares / repeated, sum(total**2 for total in together.values()) / squares
