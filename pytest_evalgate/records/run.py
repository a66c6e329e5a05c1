"""One arm's scored outputs. A baseline is a stored run, and a score file is read as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_evalgate.records.case import Output
from pytest_evalgate.records.metric import MetricSpec


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One call of the task on one case."""

    # As the metrics returned them. None is "does not apply"; a metric that failed has no entry.
    scores: Mapping[str, float | None] = field(default_factory=dict)
    output: Output | None = None
    refused: bool = False
    error: str | None = None  # why the task gave no output
    metric_errors: Mapping[str, str] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)
    ruled: Sequence[str] = ()  # metrics whose score was set by a rule, not measured
    # From 1, for each relevant document in the ranking. A baseline keeps these, not the ranking.
    ranks: Mapping[str, int] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseRun:
    id: str
    trials: Sequence[Trial]  # one for each repeat
    hash: str | None = None  # None in a score file, where the id alone pairs cases
    group: str | None = None
    calls_for_answer: bool = False  # only then does a refusal count against the system
    must_pass: bool = False
    # A baseline leaves out the rest.
    question: str | None = None  # the input, as text
    expected: Sequence[str] = ()
    evidence: Sequence[str] = ()
    relevant: Mapping[str, int] = field(default_factory=dict)
    tags: Sequence[str] = ()  # the case's own, and "name=value" from each function in `slices`
    line: int | None = None  # in the case file

    @property
    def errored(self) -> bool:
        return any(trial.error is not None for trial in self.trials)


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordedEffect:
    """What a control did to one metric when the baseline was recorded. Positive is as expected."""

    effect: float
    at_least: float  # the near end of its interval
    room: float | None  # how far the metric could have moved


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    metrics: Sequence[MetricSpec]
    cases: Sequence[CaseRun]
    config: Mapping[str, Any] = field(default_factory=dict)
    # Control, then metric. Only a baseline has these.
    effects: Mapping[str, Mapping[str, RecordedEffect]] = field(default_factory=dict)
    # From each model that was asked for to the name that its API reported.
    models: Mapping[str, str] = field(default_factory=dict)
    # The first of each kind, under its metric's name, or under "" for the task.
    tracebacks: Mapping[str, str] = field(default_factory=dict)

    def spec(self, name: str) -> MetricSpec | None:
        return next((spec for spec in self.metrics if spec.name == name), None)
