"""Probes the metrics that gave one value throughout."""

import math
from collections.abc import Sequence

from pytest_evalgate.evaluate.arms.candidate import Candidate
from pytest_evalgate.gate.liveness import needs_probe
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.runs import ArmRun, constant_value, own_values
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.measure import Item
from pytest_evalgate.runner.probe import probe


def responding_metrics(
    candidate: Candidate, controls: Sequence[ArmRun], baseline: ArmRun | None
) -> Steps[list[str]]:
    harness, arms = candidate.scoring.harness, [candidate.run, *controls]
    responded = []
    for metric in candidate.scoring.metrics:
        constant = constant_value(arms, metric.name)
        if constant is None or not needs_probe(metric.spec, arms):
            continue
        measured = {case.id for case in candidate.run.cases if own_values(case, metric.name)}
        scored = [
            Item(item.case, item.output)
            for item in candidate.outputs
            if item.output and item.case.id in measured
        ]
        remembered = _scored_otherwise(baseline, metric.name, constant)
        with harness.charging("probe"):
            moved = yield from probe(metric, constant, scored, remembered, harness)
        if moved or harness.budget_spent:  # a probe that was not paid for shows no metric dead
            responded.append(metric.name)
    return responded


def _scored_otherwise(baseline: ArmRun | None, name: str, constant: float) -> dict[str, Output]:
    """These tell a system that now fails every case from a metric that does."""
    return {
        case.id: trial.output
        for case in (baseline.cases if baseline else ())
        for trial in case.trials
        if trial.output and (value := trial.scores.get(name)) is not None
        if not math.isclose(value, constant)
    }
