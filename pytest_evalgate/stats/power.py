"""What a test of this size can see."""

import math
from bisect import bisect_left

from scipy import special

from pytest_evalgate.stats.paired import PairedMean, t_critical

POWER = 0.8
_Z_POWER = float(special.ndtri(POWER))


def detectable_change(estimate: PairedMean, alpha: float, min_effect_size: float) -> float:
    """The true change that clears both the t test and the dz bar with 80% power."""
    critical = t_critical(estimate.df, alpha)
    shift = float(special.nctdtrinc(estimate.df, 1 - POWER, critical))
    if not math.isfinite(shift):  # scipy's search gives up far out in a heavy tail
        shift = critical + float(special.stdtrit(estimate.df, POWER))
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
