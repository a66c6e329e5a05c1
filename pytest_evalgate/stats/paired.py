"""Tests of paired results: a mean whose error respects clusters, and exact ones for pass/fail."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Clusters = NDArray[np.intp]

# Scores that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-12


@dataclass(frozen=True, slots=True, kw_only=True)
class PairedMean:
    n: int
    clusters: int
    mean: float
    sd: float
    se: float
    df: float

    @property
    def dz(self) -> float | None:
        """Cohen's dz; None when every case moved by the same amount."""
        if self.sd == 0:
            return 0.0 if self.mean == 0 else None
        return self.mean / self.sd

    @property
    def p_value(self) -> float:
        if self.se == 0:
            return 1.0 if self.mean == 0 else 0.0
        return float(2 * special.stdtr(self.df, -abs(self.mean) / self.se))

    def interval(self, alpha: float) -> tuple[float, float]:
        half = t_critical(self.df, alpha) * self.se
        return self.mean - half, self.mean + half


def t_critical(df: float, alpha: float) -> float:
    return -float(special.stdtrit(df, alpha / 2))


def differences(current: Floats, baseline: Floats) -> Floats:
    change = current - baseline
    size = np.maximum(np.abs(current), np.abs(baseline))
    return np.where(np.abs(change) <= ROUNDING * size, 0.0, change)


def cluster_numbers(groups: Sequence[str | None]) -> Clusters:
    """Number the clusters from 0. A case with no group is a cluster of its own."""
    numbers: dict[str | int, int] = {}
    keys = (index if group is None else group for index, group in enumerate(groups))
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.intp)


def paired_mean(change: Floats, clusters: Clusters) -> PairedMean:
    """CR2 error with Bell-McCaffrey (2002) degrees of freedom. Needs two clusters or more.

    For a mean both have closed forms, and with one case a cluster they give the paired t test.
    """
    n = len(change)
    largest = float(np.abs(change).max())
    mean = math.fsum(change) / n
    mean = 0.0 if abs(mean) <= ROUNDING * largest else mean
    residuals = change - mean
    if np.abs(residuals).max() <= 1e3 * ROUNDING * largest:
        residuals = np.zeros(n)
    sizes = np.bincount(clusters).astype(float)
    inflation = 1 / (1 - sizes / n)
    variance = np.sum(inflation * np.bincount(clusters, residuals) ** 2) / n**2
    cross = inflation * sizes**2 / n
    off_diagonal = np.sum(cross * (cross.sum() - cross))
    return PairedMean(
        n=n,
        clusters=len(sizes),
        mean=mean,
        sd=math.sqrt(float(residuals @ residuals) / (n - 1)),
        se=math.sqrt(variance),
        df=float(n**2 / (np.sum(sizes**2) + off_diagonal)),
    )


def capped_losses(loss: Floats, clusters: Clusters) -> Floats | None:
    """The losses, with the largest cut back to where their mean is most significant.

    One huge loss widens the interval until a drop in every case is lost in it. Cutting a loss only
    flatters the candidate, so a drop that shows after the cut is a drop. This is the best of all
    such cuts, so no loss can grow and leave less to show. None where no cut helps.
    """
    sizes, sums = np.bincount(clusters).astype(float), np.bincount(clusters, loss)
    weights, mean = 1 / (1 - sizes / len(loss)), float(loss.mean())

    def residuals_at(target: float) -> tuple[Floats, bool]:
        """The least spread-out ones with this mean, and whether a lower mean would do better."""
        levels = weights * (sums - sizes * target)
        order = np.argsort(levels)
        shares = 1 / weights[order]
        parts = levels[order] * shares
        cap = np.max((parts - np.cumsum(parts)) / np.cumsum(shares[::-1])[::-1])
        kept = np.minimum(levels, cap)
        gain = target * float(sizes @ (cap - kept))
        return kept / weights, gain > float(kept @ (kept / weights)) * (1 + 1e-9)

    if mean <= ROUNDING * np.abs(loss).max() or not residuals_at(mean)[1]:
        return None
    low, high = math.log(mean) - 30, math.log(mean)
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if residuals_at(math.exp(middle))[1] else (middle, high)
    target = max(math.exp(low), float(np.min(sums / sizes)))
    left = sizes * target + residuals_at(target)[0]
    # Within a cluster, the cut falls on the cases that lost, in proportion.
    lost, gained = np.maximum(loss, 0), np.minimum(loss, 0)
    whole = np.bincount(clusters, lost)
    kept_share = np.divide(
        left - np.bincount(clusters, gained), whole, np.ones_like(whole), where=whole > 0
    )
    return np.asarray(gained + lost * np.minimum(kept_share, 1)[clusters])


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) step-down adjusted p-values, in the order given."""
    adjusted = [1.0] * len(p_values)
    running = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running = max(running, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = running
    return adjusted


def mcnemar_p(gained: int, lost: int) -> float:
    """The exact two-sided McNemar test on the discordant counts."""
    if gained + lost == 0:
        return 1.0
    return min(1.0, 2 * float(special.bdtr(min(gained, lost), gained + lost, 0.5)))


def tango_lower_bound(gained: int, lost: int, n: int, alpha: float) -> float:
    """The lower end of Tango's (1998) score interval for (gained - lost) / n."""
    z = -float(special.ndtri(alpha / 2))
    low, high = -1.0, (gained - lost) / n
    for _ in range(60):
        change = (low + high) / 2
        # The share of losses that is most likely if the true change is `change`.
        b = (2 * n - gained + lost) * change - gained - lost
        c = -lost * change * (1 - change)
        loss_rate = (math.sqrt(max(0.0, b * b - 8 * n * c)) - b) / (4 * n)
        spread = math.sqrt(max(0.0, n * (2 * loss_rate + change * (1 - change))))
        if gained - lost - n * change > z * spread:
            low = change
        else:
            high = change
    return low


def unseen_share(n: int, alpha: float) -> float:
    """The largest share of cases that could break while none of n did (Clopper-Pearson)."""
    return 1 - math.pow(alpha / 2, 1 / n)
