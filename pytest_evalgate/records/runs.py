"""The per-case records behind a verdict. Every figure of a gate can be recomputed from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_evalgate.records.control import ControlSpec
from pytest_evalgate.records.metric import Reads
from pytest_evalgate.records.run import CaseRun, Run


@dataclass(frozen=True, slots=True, kw_only=True)
class ControlRun:
    control: ControlSpec
    run: Run  # the cases that the control reached
    moves: Sequence[Reads] = ()  # the kinds of metric that it should have moved
    why_not_applied: str = ""
    stopped_early: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    """An arm that differs from the candidate in its config alone. It never gates."""

    name: str
    # An entry of `configs`, a cell of `factors`, or a cell between the baseline and the candidate.
    kind: Literal["config", "factor", "ablation"]
    levels: Mapping[str, Any]  # the settings that it overrides
    run: Run


@dataclass(frozen=True, slots=True, kw_only=True)
class Base:
    """The baseline as it is committed on the branch that a pull request targets."""

    ref: str
    run: Run | None = None  # None where it is the same as this branch's
    accepted: str | None = None  # the reason that this branch gives for being worse


@dataclass(frozen=True, slots=True, kw_only=True)
class Runs:
    candidate: Run
    baseline: Run | None = None
    base: Base | None = None
    anchor: Run | None = None
    controls: Sequence[ControlRun] = ()
    variants: Sequence[Variant] = ()
    # The constant metrics that moved under the probe. None for score files, which have no probe.
    responded: Sequence[str] | None = None
    quality: Sequence[str] = ()  # the built-in measures of quality
    second_tries: Mapping[str, CaseRun] = field(default_factory=dict)  # of must_pass cases
    not_run: Sequence[str] = ()  # ids of the cases that the candidate did not get to
    looks: int = 0  # how often the candidate was tested before its last case
    stopped_early: bool = False  # because it had plainly regressed
