"""Rules that need no statistics: floors, cases that must pass, and broken cases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_evalgate.gate.errors import is_outage
from pytest_evalgate.gate.pairing import Pairing, comparable, pair_cases
from pytest_evalgate.gate.sample import Sample, overall, paired_sample
from pytest_evalgate.records.errors import suggest
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, Kind, Tally
from pytest_evalgate.records.runs import (
    ArmRun,
    CaseRun,
    FollowUp,
    GateRuns,
    applies,
    mean,
    span_of,
    trial_values,
)
from pytest_evalgate.records.settings import Settings, for_metric
from pytest_evalgate.text.words import count, listing, number

_ROUNDING = 1e-9


def floors_of(spec: MetricSpec, settings: Settings) -> dict[str, str | None]:
    """The names in `floors` that are this metric's, each with its slice's tag."""
    start = f"{spec.name}["
    return {
        name: name[len(start) : -1] if name != spec.name else None
        for name in settings.floors
        if name == spec.name or (name.startswith(start) and name.endswith("]"))
    }


def floor_findings(
    specs: Sequence[MetricSpec], pairing: Pairing, settings: Settings, outage: bool
) -> Iterator[Finding]:
    for spec, name, tag in ((s, *one) for s in specs for one in floors_of(s, settings).items()):
        floor, scored = settings.floors[name], pairing.scored_now(spec.name)
        cases = [c for c in scored if tag in (None, *c.tags) and not (outage and c.errored)]
        reached = overall(cases, spec)
        if reached is None and not outage:
            advice = "Fix the metric or cases, or drop the floor."
            if tag is not None and scored and not cases:
                tags = {known for case in scored for known in case.tags}
                hint = suggest(tag, tags) if tags else "Give the cases `tags`."
                advice = f"No scored case has the tag {tag!r}. {hint}"
            what = f"{name} has a floor but no scores"
            yield Finding.of("invalid", Kind.FLOOR, what, advice, metrics=[name])
        elif reached is not None and (floor - reached) * spec.sign > _ROUNDING:
            side = "under its floor" if spec.direction == "higher" else "over its limit"
            yield Finding.of(
                "warning" if spec.advisory else "regressed",
                Kind.FLOOR,
                f"{name} is {number(reached)}, {side} of {floor:g}",
                f"That is its {'value' if spec.statistic else 'mean'} over all "
                f"{count(len(cases), 'case')}. A new baseline does not move `floors`.",
                metrics=[name],
            )


def _required(spec: MetricSpec, settings: Settings) -> float | None:
    threshold = settings.must_pass_threshold
    if spec.relative and not spec.advisory:  # its best would ask a case to beat itself
        return threshold.get(spec.name) if isinstance(threshold, Mapping) else None
    if spec.advisory or (spec.reads == "cost" and isinstance(threshold, int | float | None)):
        return None
    chosen = for_metric(threshold, spec.name)
    return spec.best if chosen is None else chosen


def low_bars(
    reference: ArmRun, spec: MetricSpec, or_halfway_to_worst: bool = False
) -> dict[str, float]:
    """By case id, the score that is half the range below its lowest recorded run."""
    recorded = {case.id: values for case in reference.cases if (values := trial_values(case, spec))}
    half = span_of(spec, [value for values in recorded.values() for value in values]) / 2
    sign, worst = spec.sign, spec.worst if or_halfway_to_worst else None

    def bar(values: Sequence[float]) -> float:
        lowest = min(sign * value for value in values)
        fall = half if worst is None else min(half, (lowest - sign * worst) / 2)
        return sign * (lowest - fall)

    return {case: bar(values) for case, values in recorded.items()}


def _shortfalls(
    runs: GateRuns, specs: Sequence[MetricSpec], settings: Settings
) -> Callable[[CaseRun], list[str]]:
    """Gives each metric on which a must_pass case misses its mark, in words."""
    reference = runs.baseline if any(case.must_pass for case in runs.candidate.cases) else None
    # With no best score to reach, it must at least not fall far.
    bars = {
        spec.name: low_bars(reference, spec, or_halfway_to_worst=True)
        for spec in specs
        if reference and spec.best is None and not spec.advisory and spec.reads != "cost"
        if comparable(spec, reference) and not spec.relative
    }

    def of(case: CaseRun) -> list[str]:
        missed = []
        for spec in specs:
            required, values = _required(spec, settings), trial_values(case, spec)
            required = bars.get(spec.name, {}).get(case.id) if required is None else required
            if required is None or not values or not applies(spec.name, case):
                continue
            if (required - mean(values)) * spec.sign > _ROUNDING:
                missed.append(f"{spec.name} {number(mean(values))}, needs {required:g}")
        return missed

    return of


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
    shortfalls = _shortfalls(runs, specs, settings)
    calls = [
        (case.id, repeat)
        for case in runs.candidate.cases
        if case.must_pass and case.id not in runs.second_tries
        if shortfalls(case) or not _is_checked(case, specs, settings)
        for repeat in range(1 if settings.auto else len(case.trials))
    ]
    return FollowUp("second_tries", calls, "must_pass cases again") if calls else None


def must_pass_findings(
    specs: Sequence[MetricSpec], runs: GateRuns, settings: Settings, outage: bool
) -> tuple[list[Finding], list[str]]:
    """The findings, and the ids of the cases that failed."""
    failed: dict[str, str] = {}
    flaky, unchecked, shortfalls = [], [], _shortfalls(runs, specs, settings)
    for first in runs.candidate.cases:
        last = runs.second_tries.get(first.id, first)
        if not first.must_pass or (outage and last.errored):
            continue
        if missed := shortfalls(last):
            failed[first.id] = missed[0]
        elif not _is_checked(last, specs, settings):
            unchecked.append(first.id)
        elif shortfalls(first):
            flaky.append(first.id)
    findings = []
    if failed:
        cases = listing([f"{case} ({missed})" for case, missed in failed.items()], 10)
        twice = " Each was run twice." if runs.second_tries else ""
        what = f"{count(len(failed), 'must_pass case')} failed"
        findings.append(Finding.of("regressed", Kind.MUST_PASS, what, f"{cases}.{twice}"))
    if unchecked:
        what = f"{count(len(unchecked), 'must_pass case')} could not be scored"
        advice = f"{listing(unchecked)}. Fix the metric, or give the case the fields it reads."
        if all(spec.best is None or spec.relative for spec in specs if spec.name != ANSWER_RATE):
            advice = f"{listing(unchecked)}. No metric has a best score: set must_pass_threshold."
        findings.append(Finding.of("invalid", Kind.MUST_PASS, what, advice))
    if flaky:
        what = f"{count(len(flaky), 'must_pass case')} passed only on the second try"
        findings.append(Finding.of("warning", Kind.MUST_PASS, what, f"{listing(flaky)}."))
    return findings, list(failed)


def broken_cases(samples: Sequence[Sample], outage: bool) -> list[str]:
    """Cases that went from best to worst on a gated metric that the user listed."""
    flipped = _flips(samples, -1)
    return sorted(name for name, case in flipped.items() if not (outage and case.errored))


def fixed_cases(samples: Sequence[Sample]) -> list[str]:
    return sorted(_flips(samples, +1))


def _flips(samples: Sequence[Sample], way: int, scored_once: bool = False) -> dict[str, CaseRun]:
    flipped = {}
    for sample in samples:
        spec = sample.spec
        if spec.advisory or spec.name == ANSWER_RATE or spec.best is None or spec.worst is None:
            continue
        was, now = (spec.worst, spec.best)[::way]
        for index in ((sample.before == was) & (sample.after == now)).nonzero()[0]:
            if not scored_once or len(sample.repeats_before[index]) == 1:
                flipped[sample.pairs[index][1].id] = sample.pairs[index][1]
    return flipped


def failing_on_an_open_range(pairing: Pairing, specs: Sequence[MetricSpec]) -> list[str]:
    """There a failure has no worst score to take, yet the case is as broken as any."""
    unbounded = [s for s in specs if s.worst is None and not s.advisory and s.reads != "cost"]
    return [
        after.id
        for before, after in (pairing.pairs if unbounded else ())
        if not before.errored and all(trial.error is not None for trial in after.trials)
        if any(trial_values(before, spec) for spec in unbounded)
    ]


def broken_findings(
    broken: Sequence[str], settings: Settings, noisy: bool = False
) -> Iterator[Finding]:
    if not broken:
        return
    what = f"{count(len(broken), 'case')} went from best to worst"
    names = listing(broken, 12)
    if settings.max_broken is not None and len(broken) > settings.max_broken:
        advice = f"max_broken is {settings.max_broken}: {names}."
        yield Finding.of("regressed", Kind.BROKEN_CASES, what, advice, mended_by_recording=True)
    elif noisy:
        how = "Recording again" if settings.auto else 'Recording with repeats="auto"'
        advice = f"Other cases moved both ways, so this may be chance. {how} tells which are real."
        yield Finding.of("note", Kind.FLIPPED_CASES, f"{what}: {names}", advice)
    else:
        yield Finding.of("warning", Kind.BROKEN_CASES, f"{what}: {names}")


class CaseStates(NamedTuple):
    broken: Sequence[str]
    fixed: Sequence[str]
    tallies: Sequence[Tally]
    findings: Sequence[Finding]


def case_states(
    samples: Sequence[Sample], pairing: Pairing, runs: GateRuns, settings: Settings, *, red: bool
) -> CaseStates:
    """Which cases broke and which were fixed: by tallies where a second look can tell."""
    specs, outage = [sample.spec for sample in samples], is_outage(runs.candidate, settings)
    if runs.of_tests and pairing.edited:
        pairing = pair_cases(runs.baseline, runs.candidate, by_id=True)
        samples = [paired_sample(pairing.pairs, spec, settings) for spec in specs]
    failing = [] if outage else failing_on_an_open_range(pairing, specs)
    flips, fixed = sorted({*broken_cases(samples, outage), *failing}), fixed_cases(samples)
    noisy = bool(fixed) or any(
        min(values) < max(values)
        for sample in samples
        if flips and sample.spec.reads != "cost"
        for values in (*sample.repeats_before, *sample.repeats_after)
    )
    if not settings.auto or outage:
        return CaseStates(flips, fixed, (), list(broken_findings(flips, settings, noisy)))
    from pytest_evalgate.gate.tallies import tallies_of, tally_findings

    tallies, risen = tallies_of(runs, specs)
    once = {before.id for before, _ in pairing.pairs if len(before.trials) == 1}
    # One recorded score confirms nothing, however many runs there were.
    alone = {*_flips(samples, -1, scored_once=True), *once}
    flips, fixed = [case for case in flips if case in alone], sorted({*risen, *once & {*fixed}})
    findings = [
        *tally_findings(tallies, flips, len(fixed), settings, red),
        *broken_findings(flips, settings, noisy),
    ]
    broken = sorted([*flips, *(tally.id for tally in tallies if tally.state == "broken")])
    return CaseStates(broken, fixed, tallies, findings)
