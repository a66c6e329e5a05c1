"""The rules for a gate whose cases are tests: new tests, and suites too small for statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_evalgate.gate.errors import is_outage
from pytest_evalgate.gate.pairing import pair_cases
from pytest_evalgate.gate.regression import Comparison
from pytest_evalgate.gate.tallies import tally_of, tries_needed
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import CaseChange, Finding, GateResult, Kind, Level, Tally
from pytest_evalgate.records.runs import CaseRun, GateRuns, trial_values
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.words import count, listing

PASSED = "passed"


def _outcome(runs: GateRuns) -> MetricSpec | None:
    spec = runs.candidate.spec(PASSED)
    return None if spec is None or spec.advisory else spec


def _new(runs: GateRuns) -> Sequence[CaseRun]:
    return pair_cases(runs.baseline, runs.candidate).added if runs.baseline else ()


def new_tallies(runs: GateRuns, settings: Settings) -> list[Tally]:
    """The tests that the baseline lacks, and that have failed."""
    if not (spec := _outcome(runs)) or not runs.baseline:
        return []
    needed, found = tries_needed(len(runs.baseline.cases)) if settings.auto else 1, []
    for case in _new(runs):
        tries = filter(None, (case, runs.further_tries.get(case.id)))
        failed = [value == spec.worst for one in tries for value in trial_values(one, spec)]
        found += [tally_of(case.id, spec, 0, failed, needed)] * any(failed)
    return found


def with_new_tests(
    result: GateResult, runs: GateRuns, settings: Settings
) -> tuple[GateResult, list[Finding]]:
    """No baseline excuses a new test, so it is held to passing at least once."""
    if result.recording:
        return result, list(_recorded_as_failing(runs))
    tallies = [] if is_outage(runs.candidate, settings) else new_tallies(runs, settings)
    failing, open_, flaky = (
        [tally.id for tally in tallies if tally.state == state]
        for state in ("broken", "unconfirmed", "flaky")
    )
    new, findings = {case.id: case for case in _new(runs)}, []

    def say(level: Level, what: str, advice: str) -> None:
        findings.append(
            Finding.of(level, Kind.NEW_TESTS, what, advice, mended_by_recording=level != "note")
        )

    if failing:
        what = f"{count(len(failing), 'new test')} failed every try: {listing(failing, 3)}"
        say("regressed", what, "Fix that, or record the failure with --evalgate-update.")
    if open_:
        red = failing or result.verdict == "regressed"
        what = f"{count(len(open_), 'new test')} failed, with tries left: {listing(open_, 5)}"
        say("note" if red else "invalid", what, "" if red else "Run the tests again.")
    if rest := [name for name in new if name not in {*failing, *open_}]:
        advice = f"Flaky: {listing(flaky, 5)}. " if flaky else ""
        what = f"{count(len(rest), 'new test')}: {listing(rest, 10)}"
        say("note", what, f"{advice}Record with --evalgate-update, to compare from now on.")
    worst = [*(_as_change(new[name], runs) for name in failing), *result.worst]
    return replace(result, flaky=sorted([*result.flaky, *flaky]), worst=worst), findings


def _as_change(case: CaseRun, runs: GateRuns) -> CaseChange:
    spec, trial = _outcome(runs), case.trials[0]
    return CaseChange(
        id=case.id,
        metric=PASSED,
        before=None,
        after=spec.worst if spec else None,
        question=case.question,
        text_after=trial.output.text if trial.output else None,
        reason=trial.reasons.get(PASSED),
        error=trial.error,
        line=case.line,
    )


def _recorded_as_failing(runs: GateRuns) -> Iterator[Finding]:
    spec = _outcome(runs)
    if failing := [
        case.id
        for case in runs.candidate.cases
        if spec and set(trial_values(case, spec)) == {spec.worst}
    ]:
        what = f"{count(len(failing), 'test')} failed every try: {listing(failing, 10)}"
        yield Finding.of("warning", Kind.NEW_TESTS, what, "A recorded failure is never red.")


def small_suite(compared: Sequence[Comparison]) -> Comparison | None:
    """The tests' outcome, where they are too few for anything but `max_broken` to gate."""
    outcome = next((c for c in compared if c.name == PASSED and c.gated), None)
    return outcome if outcome and outcome.sample.n and not outcome.sample.enough else None


def unguarded_findings(outcome: Comparison) -> Iterator[Finding]:
    sample, most = outcome.sample, outcome.sample.settings.max_broken
    few = f"Among so few ({count(sample.n, 'test')}), only max_broken gates"
    steady = int((sample.before == sample.spec.best).sum())
    if most is None:
        advice = f"{few}. Set it to 0, or add tests."
        yield Finding.of("invalid", Kind.TOO_FEW, "too few tests", advice, metrics=[PASSED])
    elif steady <= most:
        advice = (
            f"{few}. It is {most}, and {count(steady, 'test')} passed every recorded run. "
            "Add tests, or fix those that fail."
        )
        yield Finding.of("invalid", Kind.BLIND, "no failure could turn this gate red", advice)
