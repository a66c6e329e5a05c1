"""A gate's verdict against its baseline, and then against the base branch's and the anchor."""

from collections.abc import Iterator
from dataclasses import replace

from pytest_evalgate.gate import history
from pytest_evalgate.gate.early_stop import LAST_LOOK, stop_finding
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.gate.verdict import decide, with_findings
from pytest_evalgate.records.result import Finding, GateResult
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.records.words import count

_WHY_THE_ANCHOR = "Each baseline since was close to the one before it, and the steps have added up."


def conclude(gate_id: str, evidence: Evidence, settings: Settings) -> GateResult:
    """The figures are against the first reference that shows a drop, or else the baseline."""
    share = LAST_LOOK if evidence.looks else 1.0
    result = decide(gate_id, evidence, settings, share)
    for reference, own_share, finding in _other_references(evidence):
        if result.verdict == "regressed":
            break
        if not history.drops(reference, evidence.candidate, settings, share * own_share):
            continue
        instead = replace(evidence, baseline=reference, base=None, anchor=None)
        other = decide(gate_id, instead, settings, share * own_share)
        if other.verdict == "regressed":
            headline = f"{finding.what}, {other.headline}"
            return with_findings(replace(other, headline=headline), [finding])
    if evidence.not_run:
        result = _unfinished(result, evidence)
    more = [*history.base_findings(evidence, settings), *history.anchor_findings(evidence)]
    return with_findings(result, more)


def _other_references(evidence: Evidence) -> Iterator[tuple[Run, float, Finding]]:
    if evidence.not_run:
        return
    base = evidence.base
    if base and base.run and base.accepted is None:
        advice = f"This branch has a new baseline, so the figures are against {base.ref}'s."
        yield base.run, 1.0, Finding("regressed", "Base", f"against {base.ref}", advice, True)
    if evidence.anchor:
        finding = Finding("regressed", "Anchor", "against the anchor", _WHY_THE_ANCHOR, True)
        yield evidence.anchor, history.SECOND_TEST, finding


def _unfinished(result: GateResult, evidence: Evidence) -> GateResult:
    """A pass rests on every case, and only a planned stop can call a regression on fewer."""
    if evidence.stopped_early and result.verdict != "pass":
        return with_findings(result, [stop_finding(evidence)])
    kept = [replace(f, level="warning") if f.level == "regressed" else f for f in result.findings]
    done, left = len(evidence.candidate.cases), len(evidence.not_run)
    what = f"only {done:,} of {count(done + left, 'case')} were scored"
    unfinished = Finding("invalid", "Cases", what, "The figures are for those alone.")
    return with_findings(replace(result, findings=kept), [unfinished])
