"""Rules that need no statistics: floors, cases that must pass, and broken cases."""

from collections.abc import Iterator, Sequence

from pytest_evalgate.gate.pairing import Pairing
from pytest_evalgate.gate.sample import Sample
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import (
    CaseRun,
    FollowUp,
    GateRuns,
    applies,
    mean,
    overall_mean,
    trial_values,
)
from pytest_evalgate.records.settings import Settings, for_metric
from pytest_evalgate.text.words import count, listing, number

_ROUNDING = 1e-9


def floor_findings(
    specs: Sequence[MetricSpec], pairing: Pairing, settings: Settings, outage: bool
) -> Iterator[Finding]:
    for spec in specs:
        floor = settings.floors.get(spec.name)
        if floor is None:
            continue
        cases = [case for case in pairing.scored_now(spec.name) if not (outage and case.errored)]
        reached = overall_mean(cases, spec)
        if reached is None and not outage:
            what = f"{spec.name} has a floor but no scores"
            yield Finding.of(
                "invalid",
                Kind.FLOOR,
                what,
                "Mend the metric or cases, or drop the floor.",
                metrics=[spec.name],
            )
        elif reached is not None and (floor - reached) * spec.sign > _ROUNDING:
            side = "under its floor" if spec.direction == "higher" else "over its limit"
            yield Finding.of(
                "warning" if spec.advisory else "regressed",
                Kind.FLOOR,
                f"{spec.name} is {number(reached)}, {side} of {floor:g}",
                f"That is its mean over all {count(len(cases), 'case')}. "
                "A new baseline does not move `floors`.",
                metrics=[spec.name],
            )


def _required(spec: MetricSpec, settings: Settings) -> float | None:
    threshold = settings.must_pass_threshold
    if spec.advisory or (spec.reads == "cost" and isinstance(threshold, int | float | None)):
        return None
    chosen = for_metric(threshold, spec.name)
    return spec.best if chosen is None else chosen


def _shortfalls(case: CaseRun, specs: Sequence[MetricSpec], settings: Settings) -> list[str]:
    """Each metric on which a must_pass case misses its mark, in words."""
    missed = []
    for spec in specs:
        required, values = _required(spec, settings), trial_values(case, spec)
        if required is None or not values or not applies(spec.name, case):
            continue
        if (required - mean(values)) * spec.sign > _ROUNDING:
            missed.append(f"{spec.name} {number(mean(values))}, needs {required:g}")
    return missed


def _is_checked(case: CaseRun, specs: Sequence[MetricSpec], settings: Settings) -> bool:
    """Whether a must_pass case has a score to be held to, from every metric that applies."""
    held = [
        bool(trial_values(case, spec))
        for spec in specs
        if spec.name != ANSWER_RATE
        and _required(spec, settings) is not None
        and applies(spec.name, case)
    ]
    return bool(held) and all(held)


def second_try(runs: GateRuns, settings: Settings) -> FollowUp | None:
    """A must_pass case fails only if it misses twice."""
    specs = runs.candidate.metrics
    calls = [
        (case.id, repeat)
        for case in runs.candidate.cases
        if case.must_pass
        and (_shortfalls(case, specs, settings) or not _is_checked(case, specs, settings))
        for repeat in range(len(case.trials))
    ]
    return FollowUp("second_tries", calls) if calls else None


def must_pass_findings(
    specs: Sequence[MetricSpec], runs: GateRuns, settings: Settings, outage: bool
) -> tuple[list[Finding], list[str]]:
    """The findings, and the ids of the cases that failed."""
    failed: dict[str, str] = {}
    flaky, unchecked = [], []
    for first in runs.candidate.cases:
        last = runs.second_tries.get(first.id, first)
        if not first.must_pass or (outage and last.errored):
            continue
        if missed := _shortfalls(last, specs, settings):
            failed[first.id] = missed[0]
        elif not _is_checked(last, specs, settings):
            unchecked.append(first.id)
        elif _shortfalls(first, specs, settings):
            flaky.append(first.id)
    findings = []
    if failed:
        cases = listing([f"{case} ({missed})" for case, missed in failed.items()], 10)
        twice = " Each was run twice." if runs.second_tries else ""
        what = f"{count(len(failed), 'must_pass case')} failed"
        findings.append(Finding.of("regressed", Kind.MUST_PASS, what, f"{cases}.{twice}"))
    if unchecked:
        what = f"{count(len(unchecked), 'must_pass case')} could not be scored"
        advice = f"{listing(unchecked)}. Mend the metric, or give the case the fields it reads."
        findings.append(Finding.of("invalid", Kind.MUST_PASS, what, advice))
    if flaky:
        what = f"{count(len(flaky), 'must_pass case')} passed only on the second try"
        findings.append(Finding.of("warning", Kind.MUST_PASS, what, f"{listing(flaky)}."))
    return findings, list(failed)


def broken_cases(samples: Sequence[Sample], outage: bool) -> list[str]:
    """Cases that went from best to worst on a gated metric that the user listed."""
    broken = set()
    for sample in samples:
        spec = sample.spec
        if spec.advisory or spec.name == ANSWER_RATE or spec.best is None or spec.worst is None:
            continue
        for index in ((sample.before == spec.best) & (sample.after == spec.worst)).nonzero()[0]:
            case = sample.pairs[index][1]
            if not (outage and case.errored):
                broken.add(case.id)
    return sorted(broken)


def broken_findings(broken: Sequence[str], settings: Settings) -> Iterator[Finding]:
    if not broken:
        return
    what = f"{count(len(broken), 'case')} went from best to worst"
    names = f"{listing(broken, 12)}."
    if settings.max_broken is not None and len(broken) > settings.max_broken:
        advice = f"max_broken is {settings.max_broken}: {names}"
        yield Finding.of("regressed", Kind.BROKEN_CASES, what, advice, mended_by_recording=True)
    else:
        yield Finding.of("warning", Kind.BROKEN_CASES, f"{what}: {names[:-1]}")
