"""Could this gate have seen a drop? Too few pairs, lost scores, `max_mde` and `margin`."""

from collections.abc import Iterator, Sequence, Set

from pytest_evalgate.gate.pairing import LEAST_KEPT, Pairing
from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.records.errors import suggest
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import Finding, Kind, Level
from pytest_evalgate.records.runs import GateRuns, applies
from pytest_evalgate.records.settings import Settings, for_metric
from pytest_evalgate.text.words import count, listing, number

# Recording warns when more than this share of the cases could break in a passing run.
SMALL_SUITE_SHARE = 0.05
WEAK_SLICE = 0.5  # of the range


def could_fall(comparison: Comparison, dead: Set[str]) -> bool:
    """Whether a pass may rest on this metric."""
    sample = comparison.sample
    return (
        comparison.gated
        and comparison.name != ANSWER_RATE
        and sample.enough
        and comparison.name not in dead
        and not sample.at_worst
    )


def blind_findings(
    comparisons: Sequence[Comparison], dead: Set[str], runs: GateRuns, recording: bool
) -> Iterator[Finding]:
    if runs.of_tests:
        from pytest_evalgate.gate.suites import small_suite, unguarded_findings

        if outcome := small_suite(comparisons):
            yield from unguarded_findings(outcome)
            return
    listed = [c for c in comparisons if c.gated and c.name != ANSWER_RATE]
    if any(could_fall(c, dead) for c in listed):
        for comparison in comparisons:
            if comparison.gated and not comparison.sample.enough:
                yield _too_few(comparison, "warning")
    elif listed and not any(c.sample.enough for c in listed):
        yield _too_few(max(listed, key=lambda c: c.sample.n), "invalid")
    else:
        causes = " ".join(_why_it_cannot_fall(c, dead, recording) for c in listed)
        advice = causes or "List at least one metric that is recorded and not advisory."
        yield Finding.of("invalid", Kind.BLIND, "no gated metric could have fallen", advice)


def slice_findings(
    slices: Sequence[Comparison], runs: GateRuns, settings: Settings
) -> Iterator[Finding]:
    """A gated slice that can't be tested would guard nothing, in silence."""
    known = {tag for case in runs.candidate.cases for tag in case.tags}
    for tag in settings.gated_slices:
        own = [comparison for comparison in slices if comparison.sample.tag == tag]
        if tag not in known:
            hint = suggest(tag, known) if known else "Give the cases `tags`."
            yield Finding.of(
                "invalid", Kind.EMPTY_SLICE, f"no case is in the gated slice {tag!r}", hint
            )
        elif own and not any(comparison.sample.enough for comparison in own):
            yield _too_few(own[0], "invalid")
        elif own and all(map(_is_weak, own)):
            what = f"the slice {tag} is too small to guard"
            advice = (
                f"Its {count(own[0].sample.n, 'case')} may not show a loss of half the range. Add "
                "cases to it, or mark them must_pass."
            )
            yield Finding.of(
                "warning", Kind.SMALL_SLICE, what, advice, metrics=[c.name for c in own]
            )


def _is_weak(comparison: Comparison) -> bool:
    return not comparison.sample.enough or comparison.mde > WEAK_SLICE * comparison.sample.span


def _too_few(comparison: Comparison, level: Level) -> Finding:
    sample = comparison.sample
    setting = " (min_paired_samples)" * (sample.fewest == sample.settings.min_paired_samples)
    have = count(sample.independent, "group" if sample.grouped else "scored case")
    fix = (
        "Add cases, or split the groups."
        if sample.grouped
        else "Add cases, and check that they have the fields that the metric reads."
        if sample.n
        else "Check that the cases have the fields that it reads, and that it returns its score."
    )
    return Finding.of(
        level,
        Kind.TOO_FEW,
        f"too few pairs: {comparison.name} has {have}",
        f"The test needs {sample.fewest}{setting}. {fix}",
        metrics=[comparison.name],
    )


def _why_it_cannot_fall(comparison: Comparison, dead: Set[str], recording: bool) -> str:
    name, sample = comparison.name, comparison.sample
    if not sample.enough:
        return f"{name} has too few pairs: add cases."
    if name in dead and sample.spec.relative:
        return f"{name} must tell a new output from the recorded one, and nothing shows it does."
    if name in dead:
        return f"{name} gives one value whatever the output: add a metric that varies."
    if any(t.refused and case.calls_for_answer for case, _ in sample.pairs for t in case.trials):
        return (
            f"{name} is at its worst on every case, as refusals score worst. If refusing is "
            "right here, mark the cases `answerable: false`, or set refusals=False."
        )
    where = "" if recording else " of the baseline"
    if sample.spec.statistic:
        return f"{name}{where} is at its worst: fix the system, or gate another figure."
    return f"{name} is at its worst on every case{where}: fix it or the system, then record."


def lost_score_findings(comparison: Comparison, pairing: Pairing) -> Iterator[Finding]:
    """A metric that stops applying to the hard cases would raise its own mean."""
    name = comparison.name
    if not comparison.gated or comparison.sample.n == len(pairing.pairs):
        return
    compared = {after.id for _, after in comparison.sample.pairs}
    had_one = [
        after
        for before, after in pairing.pairs
        if any(trial.scores.get(name) is not None for trial in before.trials)
    ]
    if lost := [case.id for case in had_one if case.id not in compared and not applies(name, case)]:
        yield Finding.of(
            "invalid" if len(had_one) - len(lost) < LEAST_KEPT * len(had_one) else "warning",
            Kind.LOST_SCORES,
            f"{name} has no score now for {len(lost):,} of the "
            f"{count(len(had_one), 'case')} that had one",
            f"Left out of the comparison: {listing(lost)}. "
            "Give a bad output the worst score, not an empty one.",
            metrics=[name],
        )


def unused_metric_findings(compared: Sequence[Comparison], runs: GateRuns) -> Iterator[Finding]:
    """A built-in measure that scores no case would leave the others to pass alone."""
    cases = runs.candidate.cases
    for spec in (c.sample.spec for c in compared if c.gated and not c.sample.n):
        if spec.name in runs.quality and not any(
            applies(spec.name, c) for c in cases if not c.errored
        ):
            lacking = {"ranking": "`relevant`", "tools": "the calls to expect"}.get(
                spec.reads, "`expected`"
            )
            advice = (
                f"It needs {lacking} on a case. Add that, name its column with columns=, or drop "
                "the metric."
            )
            what = f"{spec.name} scores no case"
            yield Finding.of("invalid", Kind.METRIC_UNUSED, what, advice, metrics=[spec.name])


def sensitivity_findings(comparison: Comparison, recording: bool) -> Iterator[Finding]:
    """A recording has no second run to measure noise by, so there these only warn."""
    sample, name = comparison.sample, comparison.name
    if not comparison.gated or not sample.enough or comparison.status == "regressed":
        return
    level: Level = "warning" if recording else "invalid"
    limit = for_metric(sample.settings.max_mde, name)
    if limit is not None and (mde := comparison.mde) > limit:
        yield Finding.of(
            level,
            Kind.MAX_MDE,
            f"{name} can only show a drop of {number(mde)} or more, and max_mde is {limit:g}",
            "Add cases or repeats, or raise max_mde.",
            metrics=[name],
        )
    if comparison.margin is not None and sample.largest_drop > comparison.margin:
        yield Finding.of(
            level,
            Kind.MARGIN,
            f"{name} may be worse by up to {number(sample.largest_drop)}, "
            f"beyond the margin of {comparison.margin:g}",
            f"{count(sample.n, 'case')} can't rule that out. Add cases, or widen the margin.",
            metrics=[name],
        )
    if sample.test == "t" != sample.settings.test:
        what = f"{name} is gated by the t test"
        yield Finding.of(
            "note",
            Kind.TEST_REPLACED,
            what,
            "McNemar's needs 0/1 scores and no groups.",
            metrics=[name],
        )


def unproven_findings(runs: GateRuns, regressed: Set[str]) -> Iterator[Finding]:
    """A gate that has controls hears from each of them instead."""
    if not (runs.controls or runs.from_score_files or runs.of_tests or regressed):
        advice = "Add controls=[controls.swap_answers()], which costs no task call."
        yield Finding.of(
            "note", Kind.UNPROVEN, "no control shows that the gate can see a change", advice
        )


def small_suite_findings(able: Sequence[Comparison], settings: Settings) -> Iterator[Finding]:
    able = [c for c in able if not c.sample.spec.relative]  # a lost comparison is no broken case
    if not able or settings.max_broken is not None:
        return
    widest = max(able, key=lambda c: c.sample.n)
    unnoticed = widest.sample.breaks_needed(widest.corrected_alpha) - 1
    unnoticed = (
        max(unnoticed, widest.sample.fewest - 1) if widest.sample.spec.statistic else unnoticed
    )
    if unnoticed > SMALL_SUITE_SHARE * widest.sample.n:
        yield Finding.of(
            "warning",
            Kind.SMALL_SUITE,
            f"up to {unnoticed:,} of {count(widest.sample.n, 'case')} can break "
            f"{'in a run that passes' if settings.auto else 'unnoticed'}; "
            f"set max_broken=0{'' if settings.auto else ' if the system is deterministic'}",
        )


# The bootstrap holds within these. Degrees of freedom count uneven groups for what they are worth.
FEWEST_DEGREES = 200
MOST_METRICS = 5


def caution_findings(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    tested = [c.sample for c in comparisons if c.gated and c.sample.enough]
    resampled = [sample for sample in tested if sample.test == "bootstrap"]
    if not resampled:
        return
    if any(sample.estimate.df < FEWEST_DEGREES for sample in resampled):
        where = "on so few cases or groups"
    elif len(resampled) > MOST_METRICS:
        where = "with so many metrics"
    else:
        return
    yield Finding.of(
        "warning",
        Kind.EAGER_TEST,
        f'test="bootstrap" raises too many false alarms {where}',
        "Use the default test. With bootstrap=True you still get the bootstrap interval.",
    )


def least_sensitive(able: Sequence[Comparison]) -> Comparison:
    """Among the measures of quality, if there are any. A count of tokens or steps has no range."""

    def rank(comparison: Comparison) -> tuple[bool, bool, float]:
        spec = comparison.sample.spec
        bounded = spec.low is not None and spec.high is not None
        return spec.reads != "cost", bounded, comparison.mde / comparison.sample.span

    return max(able, key=rank)


def pass_headline(
    able: Sequence[Comparison], runs: GateRuns, settings: Settings, proven: bool, recording: bool
) -> str:
    """It names the least sensitive metric, so that the line never promises too much."""
    start = "baseline recorded" if recording else "no drop detected"
    if not recording and any(c.margin is not None and c.fell for c in able):
        start = "no drop beyond the margin"
    start += "" if proven or runs.of_tests else ", unproven"  # a test takes no control
    if not able:
        return f"{start}; among so few tests, only max_broken gates" if runs.of_tests else ""
    weakest = least_sensitive(able)
    sample = weakest.sample
    way = "drop" if sample.spec.direction == "higher" else "rise"
    if weakest.smallest_drop is None:
        seen = f"too few cases to be sure of any {way} in {sample.spec.name}"
    else:
        even = "an even" if (sample.spec.statistic or "").startswith("p") else "a"
        seen = f"{even} {way} of {number(weakest.mde)} in {sample.spec.name} would show"
        seen += " if the system is deterministic" * (sample.noise == "none")
    return f"{start}; {seen}" + "; one broken test is red" * (
        runs.of_tests and settings.max_broken == 0
    )
