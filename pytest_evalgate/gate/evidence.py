"""Everything that a verdict rests on."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from pytest_evalgate.records.control import Control
from pytest_evalgate.records.metric import Reads
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.run import CaseRun, Run


@dataclass(frozen=True, slots=True, kw_only=True)
class ControlRun:
    control: Control
    run: Run  # the cases that the control reached
    moves: Set[Reads] = frozenset()  # the kinds of metric that it should have moved
    why_not_applied: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    candidate: Run
    baseline: Run | None
    controls: Sequence[ControlRun] = ()
    # The constant metrics that moved under the probe. None for score files, which have no probe.
    responded: Set[str] | None = None
    quality: Set[str] = frozenset()  # built-in measures of quality
    second_tries: Mapping[str, CaseRun] = field(default_factory=dict)  # of must_pass cases
    recording: bool = False
    findings: Sequence[Finding] = ()  # from loading and running

    @property
    def from_score_files(self) -> bool:
        return self.responded is None
