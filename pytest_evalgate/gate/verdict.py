"""Applies every rule to a gate's runs, and gives the verdict and the report's first line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from pytest_evalgate.gate.base_branch import (
    SECOND_TEST,
    anchor_findings,
    base_findings,
    drops,
    is_resampled,
)
from pytest_evalgate.gate.controls import control_findings, judge_control
from pytest_evalgate.gate.early_stop import LAST_LOOK, last_share, stop_finding
from pytest_evalgate.gate.errors import (
    caused_by_errors_findings,
    is_outage,
    metric_error_findings,
    regressed_without_errors,
    task_errors,
    task_findings,
)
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
from pytest_evalgate.records.result import (
    CaseChange,
    ControlResult,
    Finding,
    GateResult,
    Kind,
    Level,
    Liveness,
    Verdict,
    overall_verdict,
)
from pytest_evalgate.records.runs import ArmRun, GateRuns, applies, overall_mean
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count, listing, number

RECORD_AGAIN = "Record a new baseline with --evalgate-update."
# What a new baseline would hide, besides a drop.
_DOUBTS = {Kind.MARGIN, Kind.LOST_SCORES}
_OF_THE_BASELINE_FILE = {
    Kind.CASES_CHANGED,
    Kind.METRIC_ADDED,
    Kind.METRIC_CHANGED,
    Kind.METRIC_REMOVED,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Assessment:
    """What the rules found against one reference: the baseline, the base's, or the anchor."""

    runs: GateRuns  # with that reference as the baseline
    share: float  # of alpha
    findings: Sequence[Finding]
    headline: str
    pairing: Pairing
    comparisons: Sequence[Comparison]  # each metric, and then each gated slice
    liveness: Mapping[str, Liveness]
    controls: Sequence[ControlResult]
    broken: Sequence[str]
    worst: Sequence[CaseChange]

    @property
    def verdict(self) -> Verdict:
        return overall_verdict(finding.level for finding in self.findings)


def decide(
    gate_id: str,
    runs: GateRuns,
    settings: Settings,
    *,
    findings: Sequence[Finding] = (),
    recording: bool = False,
) -> GateResult:
    """The figures are against the first reference that shows a drop, or else the baseline.

    `findings` are those of loading and running. When recording, the candidate stands in as its
    own baseline: could this gate pass at all?
    """

    def against(reference: ArmRun | None, share: float) -> Assessment:
        return compare_with(reference, runs, settings, share, findings, recording)

    share = last_share(runs.looks)
    found = against(runs.candidate if recording else runs.baseline, share)
    history = list(base_findings(runs, runs.base, settings)) if runs.base else []
    history += anchor_findings(runs, runs.anchor) if runs.anchor else []
    if runs.not_run:
        return _result(gate_id, found, [*_of_a_part(found), *history], settings, recording)
    base, own, anchor, slight = runs.base, runs.baseline, runs.anchor, share * SECOND_TEST
    if base and base.run and own and base.accepted is None:
        # The base keeps the whole alpha, so that recording again never makes a gate easier.
        if found.verdict == "regressed" and is_resampled(base.run, own, settings):
            found = against(own, slight)
        if found.verdict != "regressed":
            found, doubts = _held_to_base(found, against(base.run, share), base.ref)
            history += doubts
    if found.verdict == "regressed":  # the run is low too, so the file is not what is wrong
        history = [finding for finding in history if finding.kind is not Kind.LOWERED]
    if anchor and (fallen := drops(anchor, runs.candidate, settings, slight)):
        if found.verdict == "regressed":  # so that one command mends both
            what = f"against the anchor too, {listing(fallen)}"
            history.append(
                Finding.of("regressed", Kind.DROP_AGAINST_ANCHOR, what, mended_by_recording=True)
            )
        elif (other := against(anchor, slight)).verdict == "regressed":
            advice = "No drop shows against the baseline, which has come down since the anchor."
            found = _naming(other, Kind.DROP_AGAINST_ANCHOR, "against the anchor", advice)
    return _result(gate_id, found, [*found.findings, *history], settings, recording)


def compare_with(
    reference: ArmRun | None,
    runs: GateRuns,
    settings: Settings,
    share: float,
    known: Sequence[Finding],
    recording: bool,
) -> Assessment:
    """Every rule of the gate, in the order in which a report gives their findings."""
    runs, run = replace(runs, baseline=reference), runs.candidate
    pairing = pair_cases(reference, run, runs.not_run)
    outage = is_outage(run, settings)
    dead = dead_metrics(runs)
    meaningless = broken_metrics(runs, dead)
    controls = [judge_control(arm, runs, dead, settings) for arm in runs.controls]
    alive = classify(runs, dead, controls)

    recorded = [spec for spec in run.metrics if comparable(spec, reference)]
    tested = run_tests(pairing.pairs, recorded, settings, share)
    compared, slices = tested[: len(recorded)], tested[len(recorded) :]
    new = run_tests((), [spec for spec in run.metrics if spec not in recorded], settings)
    by_name = {comparison.name: comparison for comparison in (*new, *compared)}
    comparisons = [by_name[spec.name] for spec in run.metrics]
    trusted = [c for c in compared if c.name not in meaningless]
    with_slices = trusted + [c for c in slices if c.sample.spec.name not in meaningless]
    trusted_specs = [spec for spec in run.metrics if spec.name not in meaningless]
    able = [c for c in compared if could_fall(c, alive)]

    fallen, regressed = _drop_findings(with_slices, pairing, runs, settings, share)
    must_pass, failed = must_pass_findings(trusted_specs, runs, settings, outage)
    broken = broken_cases([c.sample for c in trusted], outage)
    findings = [
        *fallen,
        *floor_findings(() if runs.not_run else trusted_specs, pairing, settings, outage),
        *must_pass,
        *broken_findings(broken, settings),
        *known,
        *task_findings(run, settings),
        *metric_error_findings(
            run, pairing.pairs, [c.sample.spec for c in trusted], regressed, settings
        ),
        *_change_findings(pairing, runs),
        *liveness_findings(runs, alive, meaningless),
        *(() if runs.not_run else control_findings(runs.controls, controls, settings)),
        *refusal_findings(runs, recording),
        *caution_findings(with_slices),
    ]
    for comparison in trusted:
        findings += lost_score_findings(comparison, pairing)
    # Where the run is already invalid, its weakness is only a consequence.
    if not runs.not_run and all(finding.level != "invalid" for finding in findings):
        findings += blind_findings(compared, alive, recording)
        findings += slice_findings(slices, runs, settings)
        for comparison in trusted:
            findings += sensitivity_findings(comparison, recording)
        findings += unproven_findings(runs, regressed)
        findings += small_suite_findings(able if recording else (), run, settings)

    verdict = overall_verdict(finding.level for finding in findings)
    proven = any(control.outcome == "detected" for control in controls)
    if verdict == "pass":
        headline = _pass_headline(able, proven, recording) if able else ""
    else:
        headline = _failure_headline([f for f in findings if f.level == verdict])
    if pairing.pairs and verdict != "invalid":
        headline += f" ({_case_count(pairing, comparisons)})"
    first = failed or (() if regressed else broken)
    return Assessment(
        runs=runs,
        share=share,
        findings=findings,
        headline=headline,
        pairing=pairing,
        comparisons=comparisons + slices,
        liveness=alive,
        controls=controls,
        broken=broken,
        worst=worst_cases([c.sample for c in with_slices], regressed, first),
    )


def _drop_findings(
    comparisons: Sequence[Comparison],
    pairing: Pairing,
    runs: GateRuns,
    settings: Settings,
    share: float,
) -> tuple[list[Finding], set[str]]:
    """The findings, and the metrics that fail the gate. An outage alone fails none."""
    regressed = regressed_names(comparisons)
    vanished: set[str] = set()
    if regressed and task_errors(runs.candidate):
        specs = [c.sample.spec for c in comparisons if c.sample.tag is None]
        vanished = regressed - regressed_without_errors(pairing.pairs, specs, settings, share)
        if is_outage(runs.candidate, settings):
            regressed -= vanished
    findings = [drop_finding(c, c.name in vanished) for c in comparisons if c.name in regressed]
    if not all(case.errored for case in runs.candidate.cases):
        findings += caused_by_errors_findings(vanished)
    for comparison in comparisons:
        findings += near_miss_findings(comparison, second_test=share < LAST_LOOK)
    return findings, regressed


def _change_findings(pairing: Pairing, runs: GateRuns) -> list[Finding]:
    baseline, run = runs.baseline, runs.candidate
    if baseline is None:
        return []
    fix = "Give both files the same cases and metrics." if runs.from_score_files else RECORD_AGAIN
    return [
        *case_findings(pairing, len(runs.not_run), fix),
        *metric_findings(baseline, run, fix),
        *repeat_findings(pairing),
        *model_findings(baseline, run),
        *config_findings(baseline.config, run.config),
    ]


def _naming(found: Assessment, kind: Kind, what: str, advice: str) -> Assessment:
    """Advice on changed cases and metrics would be about a file that recording leaves alone."""
    kept = [
        f for f in found.findings if not (f.kind in _OF_THE_BASELINE_FILE and f.mended_by_recording)
    ]
    reference = Finding.of("regressed", kind, what, advice, mended_by_recording=True)
    return replace(found, headline=f"{what}, {found.headline}", findings=[*kept, reference])


def _held_to_base(own: Assessment, other: Assessment, ref: str) -> tuple[Assessment, list[Finding]]:
    """The one to report, and the doubts that only the base raises."""
    if other.verdict == "regressed":
        advice = f"This branch has a new baseline, so the figures are against {ref}'s."
        return _naming(other, Kind.DROP_AGAINST_BASE, f"against {ref}", advice), []
    unsaid = _DOUBTS - {finding.kind for finding in own.findings if finding.level == "invalid"}
    return own, [
        Finding.of(
            "invalid",
            Kind.DOUBT_AGAINST_BASE,
            f"against {ref}, {f.what}",
            f.advice,
            mended_by_recording=True,
            metrics=f.metrics,
        )
        for f in other.findings
        if f.level == "invalid" and f.kind in unsaid
    ]


def _of_a_part(found: Assessment) -> list[Finding]:
    """A pass rests on every case, and only a planned stop can call a regression on fewer."""
    runs = found.runs
    if runs.stopped_early and found.verdict != "pass":
        return [*found.findings, stop_finding(runs)]
    kept = [replace(f, level="warning") if f.level == "regressed" else f for f in found.findings]
    done = len(runs.candidate.cases)
    what = f"only {done:,} of {count(done + len(runs.not_run), 'case')} were scored"
    advice = "The figures are for those alone."
    return [*kept, Finding.of("invalid", Kind.CASES_NOT_RUN, what, advice)]


def _result(
    gate_id: str,
    found: Assessment,
    findings: Sequence[Finding],
    settings: Settings,
    recording: bool,
) -> GateResult:
    runs, run, pairing = found.runs, found.runs.candidate, found.pairing
    result = GateResult(
        id=gate_id,
        verdict=found.verdict,
        headline=found.headline,
        metrics=[
            metric_result(c, found.liveness[c.sample.spec.name], pairing, run)
            for c in found.comparisons
        ],
        controls=found.controls,
        worst=found.worst,
        cases=len(run.cases),
        errors=len(task_errors(run)),
        broken=found.broken,
        added=[case.id for case in pairing.added] if runs.baseline else [],
        removed=[case.id for case in pairing.removed],
        edited=[case.id for case in pairing.edited],
        tracebacks={
            source: text
            for arm in (*(control.run for control in runs.controls), run)
            for source, text in arm.tracebacks.items()
        },
        alpha=settings.alpha,
        test_alpha=settings.alpha * found.share,
        settings=settings.rules(),
        recording=recording,
        runs=replace(runs, baseline=None) if recording else runs,
    )
    return with_findings(result, findings)


def with_findings(result: GateResult, more: Sequence[Finding]) -> GateResult:
    """The result with these findings too. The headline changes only if the verdict does."""
    ordered = sorted([*result.findings, *more], key=lambda f: get_args(Level).index(f.level))
    verdict = overall_verdict(finding.level for finding in ordered)
    deciding = [finding for finding in ordered if finding.level == verdict]
    return replace(
        result,
        verdict=verdict,
        headline=result.headline if verdict == result.verdict else _failure_headline(deciding),
        reasons=[f.text for f in ordered if f.decides],
        warnings=[f.text for f in ordered if f.level == "warning"],
        findings=ordered,
    )


def from_findings(gate_id: str, findings: Sequence[Finding]) -> GateResult:
    return with_findings(GateResult(id=gate_id, verdict="pass", headline=""), findings)


def refused_result(gate_id: str, message: str) -> GateResult:
    """An invalid gate that has no figures, only this message."""
    return from_findings(gate_id, [Finding.of("invalid", Kind.SET_UP, message.removesuffix("."))])


def _failure_headline(findings: Sequence[Finding]) -> str:
    """From the findings that decide the verdict, all of one level."""
    of_a_control = (Kind.CONTROL, Kind.CONTROL_NOT_APPLIED)
    whats = [f"control {f.what}" if f.kind in of_a_control else f.what for f in findings]
    if findings[0].level == "regressed":
        return listing(whats, 2 if len(whats) > 3 else 3)
    return whats[0] + (f", and {count(len(whats) - 1, 'more problem')}" if whats[1:] else "")


def _pass_headline(able: Sequence[Comparison], proven: bool, recording: bool) -> str:
    """It names the least sensitive metric, so that the line never promises too much."""
    drops = [(c.sample.detectable_drop(c.corrected_alpha), c.sample) for c in able]
    drop, sample = max(drops, key=lambda found: found[0] / found[1].span)
    way = "drop" if sample.spec.direction == "higher" else "rise"
    seen = f"a {way} of {number(drop)} in {sample.spec.name} would show"
    start = "baseline recorded" if recording else "no drop detected"
    if not recording and any(c.margin is not None and c.fell for c in able):
        start = "no drop beyond the margin"
    return f"{start}{'' if proven else ', unproven'}; {seen}"


def _case_count(pairing: Pairing, comparisons: Sequence[Comparison]) -> str:
    whole = not (pairing.added or pairing.edited or pairing.removed)
    text = count(len(pairing.pairs), "case" if whole else "paired case")
    if not pairing.added:
        return text
    text += f"; {len(pairing.added):,} added"
    for spec in (c.sample.spec for c in comparisons if c.gated):
        added = [case for case in pairing.added if applies(spec.name, case)]
        if (average := overall_mean(added, spec)) is not None:
            return f"{text}, with {spec.name} {number(average)}"
    return text
