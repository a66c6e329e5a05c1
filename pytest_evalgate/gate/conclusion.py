"""A gate's verdict against its baseline, and then against the base branch's and the anchor."""

from dataclasses import replace

from pytest_evalgate.gate.base_branch import (
    SECOND_TEST,
    anchor_findings,
    base_findings,
    drops,
    is_resampled,
)
from pytest_evalgate.gate.early_stop import LAST_LOOK, last_share, stop_finding
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.gate.verdict import decide, with_findings
from pytest_evalgate.records.result import Finding, GateResult
from pytest_evalgate.records.runs import ArmRun, Base
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count, listing

# What a new baseline would hide, besides a drop.
_DOUBTS = ("Margin", "Unscored")


def conclude(gate_id: str, evidence: Evidence, settings: Settings) -> GateResult:
    """The figures are against the first reference that shows a drop, or else the baseline."""
    share = last_share(evidence.looks)
    result = decide(gate_id, evidence, settings, share)
    more = [*base_findings(evidence, settings), *anchor_findings(evidence)]
    if evidence.not_run:
        return with_findings(_unfinished(result, evidence), more)
    base, own, anchor = evidence.base, evidence.baseline, evidence.anchor
    slight = share * SECOND_TEST

    if base and base.run and own and base.accepted is None:
        # The base keeps the whole alpha, so that recording again never makes a gate easier.
        if result.verdict == "regressed" and is_resampled(base.run, own, settings):
            result = _against(gate_id, own, evidence, settings, slight)
        if result.verdict != "regressed":
            other = _against(gate_id, base.run, evidence, settings, share)
            if other.verdict == "regressed":
                advice = f"This branch has a new baseline, so the figures are against {base.ref}'s."
                result = _named(other, Finding("regressed", "Base", f"against {base.ref}", advice))
            else:
                more += _doubts(other, result, base)

    if result.verdict == "regressed":  # the run is low too, so the file is not what is wrong
        more = [finding for finding in more if finding.topic != "Lowered"]
    if anchor and (fallen := drops(anchor, evidence.candidate, settings, slight)):
        if result.verdict == "regressed":  # so that one command mends both
            what = f"against the anchor too, {listing(fallen)}"
            more.append(Finding("regressed", "Anchor", what, mended_by_recording=True))
        elif (
            other := _against(gate_id, anchor, evidence, settings, slight)
        ).verdict == "regressed":
            advice = "No drop shows against the baseline, which has come down since the anchor."
            result = _named(other, Finding("regressed", "Anchor", "against the anchor", advice))
    return with_findings(result, more)


def _against(
    gate_id: str, reference: ArmRun, evidence: Evidence, settings: Settings, share: float
) -> GateResult:
    result = decide(gate_id, replace(evidence, baseline=reference), settings, share)
    findings = [
        _reworded(f) if f.topic == "Close" and share < LAST_LOOK else f for f in result.findings
    ]
    return with_findings(replace(result, findings=()), findings)


def _reworded(near_miss: Finding) -> Finding:
    fall = near_miss.what.partition(", and only")[0]
    advice = "That is too little to fail a second comparison. Look at the worst cases."
    return replace(near_miss, what=fall, advice=advice)


def _named(result: GateResult, reference: Finding) -> GateResult:
    """Advice on changed cases and metrics would be about a file that recording leaves alone."""
    kept = [
        f for f in result.findings if not (f.topic in ("Cases", "Metric") and f.mended_by_recording)
    ]
    result = replace(result, headline=f"{reference.what}, {result.headline}", findings=kept)
    return with_findings(result, [replace(reference, mended_by_recording=True)])


def _doubts(against_base: GateResult, own: GateResult, base: Base) -> list[Finding]:
    said = {f.topic for f in own.findings if f.level == "invalid"}
    return [
        Finding("invalid", "Base", f"against {base.ref}, {f.what}", f.advice, True)
        for f in against_base.findings
        if f.level == "invalid" and f.topic in _DOUBTS and f.topic not in said
    ]


def _unfinished(result: GateResult, evidence: Evidence) -> GateResult:
    """A pass rests on every case, and only a planned stop can call a regression on fewer."""
    if evidence.stopped_early and result.verdict != "pass":
        return with_findings(result, [stop_finding(evidence)])
    kept = [replace(f, level="warning") if f.level == "regressed" else f for f in result.findings]
    done, left = len(evidence.candidate.cases), len(evidence.not_run)
    what = f"only {done:,} of {count(done + left, 'case')} were scored"
    unfinished = Finding("invalid", "Cases", what, "The figures are for those alone.")
    return with_findings(replace(result, findings=kept), [unfinished])
