"""Applies every rule to the evidence, and gives the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from pytest_evalgate.gate.controls import control_findings, judge_control
from pytest_evalgate.gate.errors import (
    caused_by_errors_findings,
    is_outage,
    metric_error_findings,
    regressed_without_errors,
    task_errors,
    task_findings,
)
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.gate.headline import case_count, failure_headline, pass_headline
from pytest_evalgate.gate.limits import (
    broken_cases,
    broken_findings,
    floor_findings,
    must_pass_findings,
)
from pytest_evalgate.gate.liveness import broken_metrics, classify, dead_metrics, liveness_findings
from pytest_evalgate.gate.metric_result import (
    metric_result,
    refusal_findings,
    repeat_findings,
    worst_cases,
)
from pytest_evalgate.gate.pairing import (
    Pairing,
    case_findings,
    comparable,
    config_findings,
    metric_findings,
    model_findings,
    pair_cases,
)
from pytest_evalgate.gate.regression import (
    Comparison,
    drop_finding,
    near_miss_findings,
    regressed_names,
    run_tests,
)
from pytest_evalgate.gate.sensitivity import (
    blind_findings,
    caution_findings,
    could_fall,
    lost_score_findings,
    sensitivity_findings,
    slice_findings,
    small_suite_findings,
    unproven_findings,
)
from pytest_evalgate.records.result import Finding, GateResult, Level, overall_verdict
from pytest_evalgate.records.settings import Settings

RECORD_AGAIN = "Record a new baseline with --evalgate-update."


def decide(gate_id: str, evidence: Evidence, settings: Settings, share: float = 1.0) -> GateResult:
    """When recording, the candidate is also the baseline: could this gate pass at all?"""
    run, baseline = evidence.candidate, evidence.baseline
    pairing = pair_cases(baseline, run, evidence.not_run)
    outage = is_outage(run, settings)

    dead = dead_metrics(evidence)
    meaningless = broken_metrics(evidence, dead)
    controls = [judge_control(arm, evidence, dead, settings) for arm in evidence.controls]
    alive = classify(evidence, dead, controls)

    recorded = [spec for spec in run.metrics if comparable(spec, baseline)]
    tested = run_tests(pairing.pairs, recorded, settings, share)
    compared, slices = tested[: len(recorded)], tested[len(recorded) :]
    new = run_tests((), [spec for spec in run.metrics if spec not in recorded], settings)
    by_name = {comparison.name: comparison for comparison in (*new, *compared)}
    comparisons = [by_name[spec.name] for spec in run.metrics]
    trusted_slices = [c for c in slices if c.sample.spec.name not in meaningless]
    trusted = [c for c in compared if c.name not in meaningless]
    trusted_specs = [spec for spec in run.metrics if spec.name not in meaningless]
    able = [c for c in compared if could_fall(c, alive)]

    drops, regressed = _drop_findings(trusted + trusted_slices, pairing, evidence, settings, share)
    must_pass, failed = must_pass_findings(trusted_specs, evidence, settings, outage)
    broken = broken_cases([c.sample for c in trusted], outage)
    findings = [
        *drops,
        *floor_findings(() if evidence.not_run else trusted_specs, pairing, settings, outage),
        *must_pass,
        *broken_findings(broken, settings),
        *evidence.findings,
        *task_findings(run, settings),
        *metric_error_findings(
            run, pairing.pairs, [c.sample.spec for c in trusted], regressed, settings
        ),
        *_change_findings(pairing, evidence),
        *liveness_findings(evidence, alive, meaningless),
        *(() if evidence.not_run else control_findings(evidence.controls, controls, settings)),
        *refusal_findings(evidence),
        *caution_findings(trusted + trusted_slices),
    ]
    for comparison in trusted:
        findings += lost_score_findings(comparison, pairing)
    # Where the run is already invalid, its weakness is only a consequence.
    if not evidence.not_run and all(finding.level != "invalid" for finding in findings):
        findings += blind_findings(compared, alive, evidence)
        findings += slice_findings(slices, evidence, settings)
        for comparison in trusted:
            findings += sensitivity_findings(comparison, evidence.recording)
        findings += unproven_findings(evidence, regressed)
        findings += small_suite_findings(able if evidence.recording else (), run, settings)

    result = from_findings(gate_id, findings)
    proven = any(control.outcome == "detected" for control in controls)
    headline = result.headline or (pass_headline(able, proven, evidence.recording) if able else "")
    if pairing.pairs and result.verdict != "invalid":
        headline += f" ({case_count(pairing, comparisons)})"
    return replace(
        result,
        headline=headline,
        metrics=[
            metric_result(c, alive[c.sample.spec.name], pairing, run) for c in comparisons + slices
        ],
        controls=controls,
        worst=worst_cases(
            [c.sample for c in trusted + trusted_slices],
            regressed,
            failed or (() if regressed else broken),
        ),
        cases=len(run.cases),
        errors=len(task_errors(run)),
        broken=broken,
        added=[case.id for case in pairing.added] if baseline else [],
        removed=[case.id for case in pairing.removed],
        edited=[case.id for case in pairing.edited],
        tracebacks={
            source: text
            for arm in (*(control.run for control in evidence.controls), run)
            for source, text in arm.tracebacks.items()
        },
        alpha=settings.alpha,
        test_alpha=settings.alpha * share,
        settings=settings.rules(),
        runs=evidence.runs,
    )


def with_findings(result: GateResult, more: Sequence[Finding]) -> GateResult:
    """The result with these findings too. The headline changes only if the verdict does."""
    ordered = sorted([*result.findings, *more], key=lambda f: get_args(Level).index(f.level))
    verdict = overall_verdict(finding.level for finding in ordered)
    deciding = [finding for finding in ordered if finding.level == verdict]
    return replace(
        result,
        verdict=verdict,
        headline=result.headline if verdict == result.verdict else failure_headline(deciding),
        reasons=[f.text for f in ordered if f.level in ("regressed", "invalid")],
        warnings=[f.text for f in ordered if f.level == "warning"],
        findings=ordered,
    )


def from_findings(gate_id: str, findings: Sequence[Finding]) -> GateResult:
    return with_findings(GateResult(id=gate_id, verdict="pass", headline=""), findings)


def refused_result(gate_id: str, message: str) -> GateResult:
    """An invalid gate that has no figures, only this message."""
    return from_findings(gate_id, [Finding("invalid", "Set-up", message.removesuffix("."))])


def _drop_findings(
    comparisons: Sequence[Comparison],
    pairing: Pairing,
    evidence: Evidence,
    settings: Settings,
    share: float,
) -> tuple[list[Finding], set[str]]:
    """The findings, and the metrics that fail the gate. An outage alone fails none."""
    regressed = regressed_names(comparisons)
    vanished: set[str] = set()
    if regressed and task_errors(evidence.candidate):
        specs = [c.sample.spec for c in comparisons if c.sample.tag is None]
        vanished = regressed - regressed_without_errors(pairing.pairs, specs, settings, share)
        if is_outage(evidence.candidate, settings):
            regressed -= vanished
    findings = [drop_finding(c, c.name in vanished) for c in comparisons if c.name in regressed]
    if not all(case.errored for case in evidence.candidate.cases):
        findings += caused_by_errors_findings(vanished)
    for comparison in comparisons:
        findings += near_miss_findings(comparison)
    return findings, regressed


def _change_findings(pairing: Pairing, evidence: Evidence) -> list[Finding]:
    baseline, run = evidence.baseline, evidence.candidate
    if baseline is None:
        return []
    fix = (
        "Give both files the same cases and metrics." if evidence.from_score_files else RECORD_AGAIN
    )
    return [
        *case_findings(pairing, len(evidence.not_run), fix),
        *metric_findings(baseline, run, fix),
        *repeat_findings(pairing),
        *model_findings(baseline, run),
        *config_findings(baseline.config, run.config),
    ]
