"""Scored runs made from numbers, for testing the gate's rules with no task and no pytest."""

import numpy as np

from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.runs import ArmRun, CaseRun, GateRuns, Trial
from pytest_evalgate.records.settings import Settings


def run_of(scores, groups=None, **spec):
    """`scores` is one metric's values or a dict of them. A list in place of a value is repeats."""
    columns = scores if isinstance(scores, dict) else {"score": scores}
    rows = zip(
        *(np.asarray(column, dtype=float).tolist() for column in columns.values()), strict=True
    )
    cases = []
    for index, row in enumerate(rows):
        repeats = zip(*row, strict=True) if isinstance(row[0], list) else [row]
        trials = [Trial(scores=dict(zip(columns, values, strict=True))) for values in repeats]
        group = None if groups is None else str(groups[index])
        cases.append(CaseRun(id=f"c{index:05}", trials=trials, group=group))
    return ArmRun(metrics=[MetricSpec(name=name, **spec) for name in columns], cases=cases)


def gate(before, after, groups=None, spec=None, **settings):
    baseline, candidate = (run_of(side, groups, **(spec or {})) for side in (before, after))
    return decide("gate", GateRuns(candidate=candidate, baseline=baseline), Settings(**settings))


def with_summary(n, before_mean, after_mean, dz):
    """Scores from 0 to 1 on both sides that have exactly these means and this dz."""
    delta = after_mean - before_mean
    half = np.where(np.arange(n) % 2, 1.0, -1.0)
    for outliers in range(n // 2, 0, -1):  # a more lopsided shape, until the scores fit the range
        for side in (1, -1):
            shape = np.where(np.arange(n) < outliers, side, 0.0) if outliers < n // 2 else half
            change = delta + (shape - shape.mean()) / shape.std(ddof=1) * delta / dz
            lowest, highest = np.maximum(0, -change), np.minimum(1, 1 - change)
            share = (before_mean - lowest.mean()) / (highest - lowest).mean()
            if (lowest <= highest).all() and 0 <= share <= 1:
                before = lowest + share * (highest - lowest)
                return before, before + change
    raise AssertionError("no scores have this summary")
