"""Where the gate is known to raise more false alarms than it promises: docs/calibration.md."""

from collections.abc import Iterator, Sequence

from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.records.result import Finding

# The bootstrap holds within these. Degrees of freedom count uneven groups for what they are worth.
FEWEST_DEGREES = 200
MOST_METRICS = 5


def caution_findings(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    tested = [c.sample for c in comparisons if c.gated and c.sample.enough]
    resampled = [sample for sample in tested if sample.test == "bootstrap"]
    if not resampled:
        return
    if any(sample.estimate.df < FEWEST_DEGREES for sample in resampled):
        where = "on so few cases or groups"
    elif len(resampled) > MOST_METRICS:
        where = "with so many metrics"
    else:
        return
    yield Finding(
        "warning",
        "Caution",
        f'test="bootstrap" raises too many false alarms {where}',
        "Use the default test. With bootstrap=True you still get the bootstrap interval.",
    )
