"""From repeated pass/fail runs, the chance that any or all of k runs pass."""

from collections import Counter
from collections.abc import Sequence
from math import comb

PassCount = tuple[int, int]  # one case's passes and runs


def pass_at(k: int, cases: Sequence[PassCount]) -> float:
    """Without bias, as in Chen et al. (2021)."""
    return 1 - pass_hat(k, [(runs - passes, runs) for passes, runs in cases])


def pass_hat(k: int, cases: Sequence[PassCount]) -> float:
    """Without bias, as in Yao et al. (2024)."""
    alike = sorted(Counter(cases).items())
    return sum(n * comb(passes, k) / comb(runs, k) for (passes, runs), n in alike) / len(cases)
