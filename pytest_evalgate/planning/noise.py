"""How much a metric's scores differ between two runs, from whatever the file shows of it."""

import math
from collections import defaultdict
from statistics import median_low
from typing import Literal

import numpy as np

from pytest_evalgate.gate.sample import Sample
from pytest_evalgate.records.runs import mean
from pytest_evalgate.stats.paired import PairedMean, paired_mean
from pytest_evalgate.stats.power import Forecast

# Where the noise was taken from: a result's differences, a baseline's repeats, or an assumption.
Basis = Literal["differences", "repeats", "assumed"]


def repeats_of(sample: Sample) -> int:
    return median_low(map(len, sample.repeats_after))


def basis_of(sample: Sample, compared: bool) -> Basis:
    return "differences" if compared else "repeats" if repeats_of(sample) > 1 else "assumed"


def variance_of(sample: Sample) -> float:
    """For a run paired with itself."""
    return _noise(sample, basis_of(sample, compared=False))[0]


def forecast(sample: Sample, basis: Basis, alpha: float) -> Forecast:
    variance, design_effect = _noise(sample, basis)
    # Without repeats, nothing tells chance from a lasting change. All is then taken for chance.
    measured = basis == "differences" and repeats_of(sample) > 1
    spec, size = sample.spec, sample.span
    room = math.inf
    if spec.worst is not None:
        above_worst = (sample.before - spec.worst) * spec.sign
        room = float(above_worst.mean())
        size = float(np.mean(above_worst**2)) / room if room else size
    ends = (spec.low, spec.high)
    sides = (*sample.repeats_before, *sample.repeats_after)
    pass_fail = all(value in ends for values in sides for value in values)
    return Forecast(
        n=sample.n,
        df=sample.estimate.df,
        variance=variance,
        chance=min(variance, _from_repeats(sample)[0]) if measured else variance,
        design_effect=design_effect,
        room=room,
        break_size=size if pass_fail or variance == 0 else None,
        alpha=alpha,
        min_effect_size=sample.settings.min_effect_size,
        min_delta=sample.min_delta,
    )


def _noise(sample: Sample, basis: Basis) -> tuple[float, float]:
    """The variance of a case's difference, and the design effect of the groups."""
    if basis == "differences":
        return _spread(sample.estimate)
    if basis == "repeats":
        variance, design_effect = _from_repeats(sample)
    else:  # if half of the scores' variance is chance, a difference has as much as they do
        variance, design_effect = _spread(paired_mean(sample.after, sample.clusters))
    return variance, max(1.0, design_effect)


def _spread(estimate: PairedMean) -> tuple[float, float]:
    variance = estimate.sd**2
    return variance, estimate.n * estimate.se**2 / variance if variance else 1.0


def _from_repeats(sample: Sample) -> tuple[float, float]:
    """Luck that a group's cases share in one repeat shows in the sum of their residuals."""
    squares, repeated = 0.0, 0
    together: dict[tuple[int, int], float] = defaultdict(float)
    for cluster, values in zip(sample.clusters.tolist(), sample.repeats_after, strict=True):
        if (times := len(values)) > 1:
            repeated += 1
            centre, scale = mean(values), math.sqrt(2 / (times * (times - 1)))
            for repeat, value in enumerate(values):
                residual = (value - centre) * scale
                squares += residual**2
                together[cluster, repeat] += residual
    if not squares:
        return 0.0, 1.0
    return squares / repeated, sum(total**2 for total in together.values()) / squares
