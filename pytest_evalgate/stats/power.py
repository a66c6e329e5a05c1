"""What a test of this size can see."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from pytest_evalgate.stats.paired import PairedMean, t_critical

POWER = 0.8
_Z_POWER = float(special.ndtri(POWER))


def detectable_change(estimate: PairedMean, alpha: float, min_effect_size: float) -> float:
    """The true change that clears both the t test and the dz bar with 80% power."""
    critical = t_critical(estimate.df, alpha)
    # Far out in a heavy tail, scipy's search gives up or never ends.
    shift = (
        float(special.nctdtrinc(estimate.df, 1 - POWER, critical)) if critical < 1e4 else math.nan
    )
    if not math.isfinite(shift):
        shift = critical * math.sqrt(special.chdtri(estimate.df, 1 - POWER) / estimate.df)
    return max(shift * estimate.se, min_effect_size * estimate.sd + _Z_POWER * estimate.se)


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

    def with_cases(self, n: int) -> Self:
        """More cases come in more groups, of the same sizes."""
        return replace(self, n=n, df=max(1.0, (self.df + 1) * n / self.n - 1))

    def with_repeats(self, times_as_many: float) -> Self:
        chance = self.chance / times_as_many
        return replace(self, chance=chance, variance=self.variance - self.chance + chance)

    def power(self, drop: float) -> float:
        if self.break_size is not None:
            return self._power_by_breaks(drop, self.break_size)
        se = math.sqrt(self.design_effect * self.variance / self.n)
        bar = max(self.min_effect_size * math.sqrt(self.variance), self.min_delta)
        if se == 0:
            return float(drop >= bar)
        critical = t_critical(self.df, self.alpha)
        missed = float(special.nctdtr(self.df, drop / se, critical))
        if math.isnan(missed):  # scipy gives up far out in a tail
            missed = float(special.stdtr(self.df, critical - drop / se))
        return min(1 - missed, float(special.ndtr((drop - bar) / se)))

    def _power_by_breaks(self, drop: float, size: float) -> float:
        """Breaks add spread of their own, so this sums over how many cases may break."""
        n, share = self.n, min(1.0, drop / size)
        reach = 6 * math.sqrt(n * share) + 6
        broken = np.arange(max(0, int(n * share - reach)), min(n, int(n * share + reach)) + 1)
        ways = (
            special.gammaln(n + 1) - special.gammaln(broken + 1) - special.gammaln(n - broken + 1)
        )
        chances = np.exp(ways + special.xlogy(broken, share) + special.xlog1py(n - broken, -share))
        fall = size * broken / n
        own, noise = fall * (size - fall), self.variance * max(0.0, 1 - drop / self.room)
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
        for _ in range(60):
            middle = (low + high) / 2
            low, high = (middle, high) if self.power(middle) < POWER else (low, middle)
        return high
