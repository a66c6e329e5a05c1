"""Exact and score methods for paired pass/fail results."""

import math

from scipy import special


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
