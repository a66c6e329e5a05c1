"""How much a metric's scores differ between two runs, from whatever the file shows of it."""

import math
from dataclasses import replace
from itertools import chain
from statistics import median_low
from typing import Literal

import numpy as np

from pytest_evalgate.gate.sample import Sample
from pytest_evalgate.stats.paired import paired_mean
from pytest_evalgate.stats.power import Forecast, repeat_noise, spread_of

# Where the noise was taken from: a result's differences, a baseline's repeats, or an assumption.
Basis = Literal["differences", "repeats", "assumed"]
# A few cases break outright, or every case gets a little worse.
Shape = Literal["break", "slip"]


def repeats_of(sample: Sample) -> int:
    """Under repeats="auto", a run in doubt goes on to as many as were recorded."""
    runs = sample.repeats_before if sample.settings.auto else sample.repeats_after
    return median_low(map(len, runs))


def basis_of(sample: Sample, compared: bool) -> Basis:
    if compared:
        return "repeats" if sample.noise == "repeats" else "differences"
    return "repeats" if repeats_of(sample) > 1 else "assumed"


def variance_of(sample: Sample) -> float:
    """For a run paired with itself."""
    return _noise(sample, basis_of(sample, compared=False))[0]


def forecast(sample: Sample, basis: Basis, alpha: float) -> Forecast:
    variance, design_effect = _noise(sample, basis)
    # Without repeats, nothing tells chance from a lasting change. All is then taken for chance.
    measured = basis == "differences" and median_low(map(len, sample.repeats_after)) > 1
    chance = (
        min(variance, repeat_noise(sample.repeats_after, sample.clusters)[0])
        if measured
        else variance
    )
    return replace(sample.forecast(alpha, (variance, design_effect)), chance=chance)


def by_shape(sample: Sample, ahead: Forecast) -> dict[Shape, Forecast]:
    """`ahead` is for the shape that the gate's own figure is about, and this adds the other."""
    spec = sample.spec
    if ahead.break_size is None:
        if spec.worst is None or not 0 < ahead.room < math.inf:  # no score to break to
            return {"slip": ahead}
        size = float(np.mean((sample.before - spec.worst) ** 2)) / ahead.room
        return {"break": replace(ahead, break_size=size), "slip": ahead}
    if {*chain(*sample.repeats_before, *sample.repeats_after)} <= {spec.low, spec.high}:
        if not 0 < ahead.room < math.inf:
            return {"break": ahead}
        return {"break": ahead, "slip": replace(ahead, runs_apart=repeats_of(sample))}
    return {"break": ahead, "slip": replace(ahead, break_size=None)}


def _noise(sample: Sample, basis: Basis) -> tuple[float, float]:
    """The variance of a case's difference, and the design effect of the groups."""
    if basis == "differences":
        return spread_of(sample.estimate)
    if basis == "repeats":
        variance, design_effect = sample.rerun_noise
    else:  # if half of the scores' variance is chance, a difference has as much as they do
        variance, design_effect = spread_of(paired_mean(sample.after, sample.clusters))
    return variance, max(1.0, design_effect)
