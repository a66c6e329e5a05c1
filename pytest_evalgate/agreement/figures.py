"""How well yes/no decisions, and the scores behind them, agree with labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pytest_evalgate.stats.paired import Floats
from pytest_evalgate.stats.resample import RESAMPLES

FIGURES = ("kappa", "balanced_accuracy", "auc", "precision", "recall")
FEWEST_GROUPS = 5  # for an interval
_ALPHA = 0.05

Whole = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure with its 95% interval. What the rows can't give is None."""

    value: float | None
    ci_low: float | None = None
    ci_high: float | None = None


def agreement(
    labels: Sequence[bool],
    decisions: Sequence[bool],
    scores: Sequence[float],
    groups: Sequence[str],
    seed: int,
) -> dict[str, Estimate]:
    """Each of `FIGURES`, with a percentile interval from resampling whole groups.

    A higher score leans to yes. Precision and recall are those of yes.
    """
    truth, said = np.array(labels, bool), np.array(decisions, bool)
    ranks = np.unique(scores, return_inverse=True)[1]
    names, clusters = np.unique(groups, return_inverse=True)
    values = _figures(truth, said, ranks, np.ones_like(ranks))
    estimates = {
        name: Estimate(None if np.isnan(value) else float(value))
        for name, value in zip(FIGURES, values, strict=True)
    }
    count = len(names)
    if count < FEWEST_GROUPS:
        return estimates
    rng = np.random.default_rng(seed)
    times = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    resampled = np.array([_figures(truth, said, ranks, drawn[clusters]) for drawn in times])
    tried = {"precision": len(set(clusters[said])), "recall": len(set(clusters[truth]))}
    return {
        name: _with_interval(estimates[name].value, column, tried.get(name))
        for name, column in zip(FIGURES, resampled.T, strict=True)
    }


def _with_interval(value: float | None, resampled: Floats, groups_tried: int | None) -> Estimate:
    if value is None:
        return Estimate(None)
    low, high = map(float, np.nanquantile(resampled, [_ALPHA / 2, 1 - _ALPHA / 2]))
    if high - low > 1e-12:
        return Estimate(value, low, high)
    # With no mistake to draw, a bootstrap claims certainty. A share has an exact bound.
    if groups_tried and value in (0, 1):
        bound = (_ALPHA / 2) ** (1 / groups_tried)
        return Estimate(value, bound, 1.0) if value else Estimate(value, 0.0, 1 - bound)
    return Estimate(value)


def _figures(
    truth: NDArray[np.bool_], said: NDArray[np.bool_], ranks: Whole, weights: Whole
) -> list[float]:
    """In the order of `FIGURES`; NaN where a class is absent."""
    right_no, wrong_yes, wrong_no, right_yes = np.bincount(2 * truth + said, weights, minlength=4)
    yes, no = right_yes + wrong_no, right_no + wrong_yes
    said_yes, said_no = right_yes + wrong_yes, right_no + wrong_no
    yes_by_rank = np.bincount(ranks, weights * truth)
    no_by_rank = np.bincount(ranks, weights * ~truth)
    outranked = np.cumsum(no_by_rank) - no_by_rank / 2  # a tie counts as half
    with np.errstate(invalid="ignore"):
        return [
            2 * (right_yes * right_no - wrong_yes * wrong_no) / (said_yes * no + said_no * yes),
            (right_yes / yes + right_no / no) / 2,
            yes_by_rank @ outranked / (yes * no),
            right_yes / said_yes,
            right_yes / yes,
        ]
