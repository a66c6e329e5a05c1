"""What repeated runs of one system say about false alarms. The fields are the JSON's."""

from collections.abc import Sequence
from dataclasses import dataclass

THRESHOLD = 0.02  # of a metric's range: the plain rule that the gate is set beside


@dataclass(frozen=True, slots=True, kw_only=True)
class Alarms:
    """How often one rule blocked the unchanged system."""

    rate: float  # over the reshuffles
    low: float  # the 95% interval of `rate`, for the chance in reshuffling
    high: float
    as_run: int  # of the pairs of whole runs


@dataclass(frozen=True, slots=True, kw_only=True)
class NoisyCase:
    id: str
    metric: str
    scores: Sequence[float]  # one for each run


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    cases: int
    runs: int
    metrics: Sequence[str]
    reshuffles: int
    pairs: int  # of whole runs, each way round
    promised: float
    gate: Alarms
    threshold: Alarms
    any_broken: Alarms
    quiet_threshold: float  # the share of the range at which a threshold keeps to `promised`
    drift: Sequence[str]  # metrics on which whole runs differ by more than chance
    varying: int  # cases whose scores were not the same in every run
    noisiest: Sequence[NoisyCase]
    notes: Sequence[str]
