"""Where the gate is known to raise more false alarms than it promises: docs/calibration.md."""

from collections.abc import Iterator, Sequence

from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.records.result import Finding

# In degrees of freedom, which count uneven groups for what they are worth.
BOOTSTRAP_HOLDS_FROM = 200


def caution_findings(comparisons: Sequence[Comparison], looks: int) -> Iterator[Finding]:
    samples = [c.sample for c in comparisons if c.gated and c.sample.enough]
    resampled = [sample for sample in samples if sample.test == "bootstrap"]
    if resampled and (looks or any(s.estimate.df < BOOTSTRAP_HOLDS_FROM for s in resampled)):
        where = "with early stopping" if looks else "on so few cases or groups"
        yield Finding(
            "warning",
            "Caution",
            f'test="bootstrap" raises too many false alarms {where}',
            "Use the default test. With bootstrap=True you still get the bootstrap interval.",
        )
