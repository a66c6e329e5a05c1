"""Everything that a verdict rests on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.runs import ArmRun, GateRuns


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence(GateRuns):
    recording: bool = False  # the candidate then stands in as the baseline
    findings: Sequence[Finding] = ()  # from loading and running

    @property
    def from_score_files(self) -> bool:
        return self.responded is None

    @property
    def runs(self) -> GateRuns:
        return GateRuns(**_records(self, None if self.recording else self.baseline))


def evidence_from(runs: GateRuns, *, recording: bool, findings: Sequence[Finding]) -> Evidence:
    baseline = runs.candidate if recording else runs.baseline
    return Evidence(**_records(runs, baseline), recording=recording, findings=findings)


def _records(runs: GateRuns, baseline: ArmRun | None) -> dict[str, Any]:
    return {field.name: getattr(runs, field.name) for field in fields(GateRuns)} | {
        "baseline": baseline
    }
