"""Applies every rule to a gate's runs, and gives the verdict and the report's first line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from pytest_evalgate.gate.base_branch import (
    SECOND_TEST,
    anchor_findings,
    base_findings,
    drops,
    held_to,
    is_resampled,
)
from pytest_evalgate.gate.controls import control_findings, judge_control
from pytest_evalgate.gate.early_stop import LAST_LOOK, last_share, stop_finding
from pytest_evalgate.gate.errors import (
    caused_by_errors_findings,
    is_outage,
    lost_scores,
    metric_error_findings,
    regressed_without_errors,
    task_errors,
    task_findings,
    with_lost_as_worst,
)
from pytest_evalgate.gate.limits import (
    CaseStates,
    case_states,
    floor_findings,
    must_pass_findings,
)
from pytest_evalgate.gate.liveness import (
    broken_metrics,
    classify,
    dead_metrics,
    fooled_findings,
    liveness_findings,
)
from pytest_evalgate.gate.metric_result import (
    case_count,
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
    corrected_findings,
    metric_findings,
    model_findings,
    pair_cases,
)
from pytest_evalgate.gate.regression import (
    Comparison,
    capped_findings,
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
    pass_headline,
    sensitivity_findings,
    slice_findings,
    small_suite_findings,
    unproven_findings,
    unused_metric_findings,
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
from pytest_evalgate.records.runs import ArmRun, GateRuns, scored_against
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count, listing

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
    cases: CaseStates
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

    def against(name: str, share: float) -> Assessment:
        held = held_to(runs, name)
        return compare_with(held.baseline, held, settings, share, findings, recording)

    share = last_share(runs.looks)
    found = against("self" if recording else "baseline", share)
    history = list(base_findings(runs, runs.base, settings))
    history += anchor_findings(runs, runs.anchor) if runs.anchor else []
    if runs.not_run:
        return _result(gate_id, found, [*_of_a_part(found), *history], settings, recording)
    base, own, anchor, slight = runs.base, runs.baseline, runs.anchor, share * SECOND_TEST
    if base and base.run and own and base.accepted is None:
        # The base keeps the whole alpha, so that recording again never makes a gate easier.
        if found.verdict == "regressed" and is_resampled(base.run, own, settings):
            found = against("baseline", slight)
        if found.verdict != "regressed":
            found, doubts = _held_to_base(found, against("base", share), base.ref)
            history += doubts
    if found.verdict == "regressed":  # the run is low too, so the file is not what is wrong
        history = [finding for finding in history if finding.kind is not Kind.LOWERED]
    now = scored_against(runs.candidate, "anchor")
    if anchor and (fallen := drops(anchor, now, settings, slight, stored=False)):
        if found.verdict == "regressed":  # so that one command fixes both
            what = f"against the anchor too, {listing(fallen)}"
            history.append(
                Finding.of("regressed", Kind.DROP_AGAINST_ANCHOR, what, mended_by_recording=True)
            )
        elif (other := against("anchor", slight)).verdict == "regressed":
            advice = "No drop shows against the baseline, which has come down since the anchor."
            found = _naming(other, Kind.DROP_AGAINST_ANCHOR, "against the anchor", advice)
    result = _result(gate_id, found, [*found.findings, *history], settings, recording)
    return _with_new_tests(result, settings) if recording or found.runs.baseline is own else result


def _with_new_tests(result: GateResult, settings: Settings) -> GateResult:
    if not (result.runs and result.runs.of_tests):
        return result
    from pytest_evalgate.gate.suites import with_new_tests

    return with_findings(*with_new_tests(result, result.runs, settings))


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
    controls = [judge_control(arm, runs, settings) for arm in runs.controls]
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
    # Score files can't be probed, so there one value throughout may well be a sound metric's.
    unable = {s.name for s in run.metrics if s.relative} if runs.from_score_files else dead
    able = [c for c in compared if could_fall(c, unable)]

    fallen, regressed = _drop_findings(with_slices, pairing, runs, settings, share)
    must_pass, failed = must_pass_findings(trusted_specs, runs, settings, outage)
    cases = case_states(
        [c.sample for c in trusted], pairing, runs, settings, red=bool(regressed or failed)
    )
    findings = [
        *fallen,
        *floor_findings(() if runs.not_run else trusted_specs, pairing, settings, outage),
        *must_pass,
        *cases.findings,
        *known,
        *task_findings(run, settings),
        *metric_error_findings(run, settings),
        *_change_findings(pairing, runs, settings),
        *liveness_findings(runs, alive, meaningless),
        *fooled_findings(runs),
        *control_findings(runs, controls, settings),
        *refusal_findings(runs, recording),
        *caution_findings(with_slices),
    ]
    findings += _class_findings(trusted, findings)
    findings += corrected_findings(reference, run, findings)
    if settings.auto:
        from pytest_evalgate.gate.tallies import round_findings

        findings += round_findings(runs, able, recording)
    for comparison in trusted:
        findings += lost_score_findings(comparison, pairing)
    if not (recording or runs.not_run) and not any(finding.decides for finding in findings):
        findings += _hidden_by_lost_scores(runs, settings, share)
    # Where the run is already invalid, its weakness is only a consequence.
    if not runs.not_run and all(finding.level != "invalid" for finding in findings):
        findings += blind_findings(compared, unable, runs, recording)
        findings += unused_metric_findings(compared, runs) if able else ()
        findings += slice_findings(slices, runs, settings)
        for comparison in trusted:
            findings += sensitivity_findings(comparison, recording)
        findings += unproven_findings(runs, regressed)
        findings += small_suite_findings(able if recording else (), settings)

    proven = any(control.outcome == "detected" for control in controls)
    passing = pass_headline(able, runs, settings, proven, recording)
    first = failed or (() if regressed else cases.broken)
    return Assessment(
        runs=runs,
        share=share,
        findings=findings,
        headline=_first_line(findings, passing, comparisons, pairing, settings),
        pairing=pairing,
        comparisons=comparisons + slices,
        liveness=alive,
        controls=controls,
        cases=cases,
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
        findings += capped_findings(comparison)
        findings += near_miss_findings(comparison, second_test=share < LAST_LOOK)
    return findings, regressed


def _class_findings(comparisons: Sequence[Comparison], so_far: Sequence[Finding]) -> list[Finding]:
    if not any(c.sample.spec.statistic for c in comparisons):
        return []
    from pytest_evalgate.gate.whole_set import MacroF1

    red = {name.partition("[")[0] for f in so_far if f.level == "regressed" for name in f.metrics}
    classifiers = [c.sample for c in comparisons if isinstance(c.sample, MacroF1) and c.sample.n]
    return [f for sample in classifiers for f in sample.class_findings(sample.name in red)]


def _change_findings(pairing: Pairing, runs: GateRuns, settings: Settings) -> list[Finding]:
    baseline, run = runs.baseline, runs.candidate
    if baseline is None:
        return []
    fix = "Give both files the same cases and metrics." if runs.from_score_files else RECORD_AGAIN
    listed = replace(pairing, added=()) if runs.of_tests else pairing  # new tests have a rule
    return [
        *case_findings(listed, len(runs.not_run), fix),
        *metric_findings(baseline, run, fix),
        *(() if settings.auto else repeat_findings(pairing)),
        *model_findings(baseline, run),
        *config_findings(baseline.config, run.config),
    ]


def _hidden_by_lost_scores(runs: GateRuns, settings: Settings, share: float) -> Iterator[Finding]:
    """A score that is gone may have been any score, so a pass must hold were it the worst."""
    if runs.baseline is None or not (lost := lost_scores(runs)):
        return
    filled = replace(with_lost_as_worst(runs, lost), controls=())
    at_worst = compare_with(filled.baseline, filled, settings, share, (), False)
    found = at_worst.findings
    weak = (f for c in at_worst.comparisons for f in sensitivity_findings(c, recording=False))
    alarms = [f for f in found if f.level == "regressed"] + [
        f for f in weak if f.kind is Kind.MARGIN
    ]
    ids = sorted({case for cases in lost.values() for case in cases})
    what = f"{listing(list(lost), 3)} lost a score on {count(len(ids), 'case')}"
    if alarms:
        advice = (
            f"Were those scores the worst, the gate would fail: {alarms[0].what}. "
            f"Give a bad output the worst score, or fix what failed on {listing(ids)}."
        )
        yield Finding.of("invalid", Kind.LOST_SCORES, what, advice, metrics=lost)
    elif doubts := [f for f in found if f.kind is Kind.LARGE_LOSSES and f.metrics[0] in lost]:
        advice = f"Were those scores the worst, {doubts[0].what}. Look at {listing(ids)}."
        yield Finding.of("warning", Kind.LARGE_LOSSES, what, advice, metrics=lost)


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
        broken=found.cases.broken,
        flaky=[tally.id for tally in found.cases.tallies if tally.state == "flaky"],
        fixed=found.cases.fixed,
        tallies=found.cases.tallies,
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


def _first_line(
    findings: Sequence[Finding],
    passing: str,
    comparisons: Sequence[Comparison],
    pairing: Pairing,
    settings: Settings,
) -> str:
    verdict = overall_verdict(finding.level for finding in findings)
    if verdict == "pass":
        parts = [passing] if passing else []
    else:
        parts = [_failure_headline([finding for finding in findings if finding.level == verdict])]
    if verdict == "invalid":
        return parts[0]
    # A flip is as often chance as not, so only confirmed breaks are named here.
    named = {Kind.BROKEN_CASES} if settings.auto else set()
    named |= {Kind.SMALL_SLICE, Kind.CLASSES_MOVED} if verdict == "pass" else set()
    parts += [f.what for f in findings if f.kind in named and f.level == "warning" and f.metrics]
    parts += [f.what for f in findings if f.kind is Kind.REPLIES_OF_BRANCH]
    return "; ".join(parts) + (f" ({case_count(pairing, comparisons)})" if pairing.pairs else "")


def _failure_headline(findings: Sequence[Finding]) -> str:
    """From the findings that decide the verdict, all of one level."""
    of_a_control = (Kind.CONTROL, Kind.CONTROL_NOT_APPLIED)
    whats = [f"control {f.what}" if f.kind in of_a_control else f.what for f in findings]
    if findings[0].level == "regressed":
        return listing(whats, 2 if len(whats) > 3 else 3)
    return whats[0] + (f", and {count(len(whats) - 1, 'more problem')}" if whats[1:] else "")
