"""--evalgate-case and --evalgate-failed: a few cases, shown in full. They give no verdict."""

from collections.abc import Iterator, Sequence, Set
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_evalgate.files.results import last_result_path, read_result
from pytest_evalgate.files.text import shown
from pytest_evalgate.gate.pairing import comparable, pair_cases
from pytest_evalgate.gate.verdict import from_findings
from pytest_evalgate.pipeline import Policy, Scope, cases_of, collect, prepare
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import CaseChange, Finding, GateResult, Kind
from pytest_evalgate.records.runs import CaseRun, GateRuns, applies, got_worse, mean, trial_values
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import Job
from pytest_evalgate.text.words import clip, count, listing, number
from pytest_evalgate.watch.reading import call_facts

MOST_SHOWN = 20
_LONGEST_TEXT = 2000
# These end the run. Whatever else would make a whole gate invalid is only worth knowing here.
_OF_THE_RUN = {Kind.BUDGET, Kind.NEEDS_KEY}


class Chosen(Scope):
    journal_suffix = "-chosen"
    stops_early = False

    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = set(ids)

    def cases(self, cases: Sequence[Case], seed: int) -> tuple[Sequence[Case], Sequence[Case]]:
        own = [case for case in cases if case.id in self._ids]
        return own, own

    def follow_ups(self, job: Job) -> Sequence[Policy]:
        return ()


def candidate_alone(job: Job) -> Job:
    """The other arms need the whole set to show anything."""
    settings = replace(job.settings, controls=(), configs={}, factors={})
    settings = replace(settings, reference=None, random_factors=(), max_error_rate=1)
    return replace(job, settings=settings, flags=replace(job.flags, base=None, ablate=False))


def run_chosen(job: Job, _: Scope) -> Steps[GateResult]:
    if job.settings.protocol:
        raise InputError("a study's cases are run only by its protocol. Select another gate.")
    case_set, flags = cases_of(job), job.flags
    known = dict.fromkeys(case.id for case in case_set.cases).keys()
    matches = {wanted: _matching(wanted, known) for wanted in flags.cases}
    ids = {case for found in matches.values() for case in found}
    ids |= _worse_last_time(job) & set(known) if flags.failed else set()
    unknown = [
        Finding.of(
            "warning", Kind.SOME_CASES, f"there is no case {wanted!r}", suggest(wanted, known)
        )
        for wanted, found in matches.items()
        if not found
    ]
    if not ids:
        none = Finding.of("invalid", Kind.SOME_CASES, "the last run found no case worse")
        said = replace(unknown[0], level="invalid") if unknown else none
        return replace(from_findings(job.id, [said]), partial="cases", place=job.place)
    job, scope = (
        candidate_alone(replace(job, flags=replace(flags, recording=False))),
        Chosen([*ids]),
    )
    with closing((yield from prepare(job, case_set, scope))) as context:
        runs, findings, _spent = yield from collect(context, scope)
        context.journal.discard()
        costs = context.meter.costs()
    if ended := [f for f in findings if f.level == "invalid" and f.kind in _OF_THE_RUN]:
        return replace(from_findings(job.id, ended), place=job.place, costs=costs)
    kept = [replace(f, level="warning") if f.decides else f for f in (*unknown, *findings)]
    return replace(_shown(job, runs, kept, len(known)), costs=costs)


def _matching(wanted: str, known: Set[str]) -> list[str]:
    """A test's id has brackets, which a glob would read as a set of letters."""
    if wanted in known:
        return [wanted]
    literal = wanted.replace("[", "[[]")
    return [case for case in known if fnmatchcase(case, wanted) or fnmatchcase(case, literal)]


def _worse_last_time(job: Job) -> set[str]:
    if not (path := last_result_path(Path.cwd())).exists():
        raise InputError(f"there is no last run in {shown(path)}. Run pytest --evalgate first.")
    found = set[str]()
    for gate in read_result(path).gates:
        if gate.id == job.id and gate.runs:
            run = gate.runs.candidate
            pairing = pair_cases(gate.runs.baseline, run)
            found |= {new.id for old, new in pairing.pairs if got_worse(old, new, run.metrics)}
            found |= {*gate.broken, *(case.id for case in gate.worst)}
            found |= {case.id for case in run.cases if _fell_on(None, case, gate.runs)}
    return found


def _fell_on(before: CaseRun | None, after: CaseRun, runs: GateRuns) -> list[str]:
    """The gated measures of quality on which it is below its lowest recorded run, or has failed."""
    fallen = ["the task"] * (after.errored and not (before and before.errored))
    for spec in runs.candidate.metrics:
        if spec.advisory or spec.reads == "cost" or not applies(spec.name, before, after):
            continue
        recorded = trial_values(before, spec) if before and comparable(spec, runs.baseline) else []
        if not recorded and runs.of_tests and spec.name == "passed":
            recorded = [1.0]  # a new test is meant to pass
        now = trial_values(after, spec)
        lowest = min((spec.sign * value for value in recorded), default=None)
        if lowest is not None and (not now or spec.sign * mean(now) < lowest - 1e-9):
            fallen.append(spec.name)
    return fallen


def _shown(job: Job, runs: GateRuns, findings: Sequence[Finding], total: int) -> GateResult:
    run = runs.candidate
    recorded = {new.id: old for old, new in pair_cases(runs.baseline, run).pairs}
    worse = [case.id for case in run.cases if _fell_on(recorded.get(case.id), case, runs)]
    ran = f"ran {len(run.cases):,} of {count(total, 'case')}"
    how = "none is below its lowest recorded run" if recorded else "the baseline has none of them"
    said = [Finding.of("invalid", Kind.SOME_CASES, "no verdict")]
    if worse:
        how = f"{listing(worse, 3)} {'are' if worse[1:] else 'is'} below every recorded run"
        said.append(Finding.of("invalid", Kind.WORSE_THAN_RECORDED, how))
    first = sorted(run.cases, key=lambda case: case.id not in worse)[:MOST_SHOWN]
    if len(run.cases) > MOST_SHOWN:
        said.append(Finding.of("note", Kind.SOME_CASES, f"only {MOST_SHOWN} are shown"))
    return replace(
        from_findings(job.id, [*said, *findings]),
        headline=f"no verdict; {ran}; {how}",
        partial="cases",
        cases=len(run.cases),
        worst=[_change(recorded.get(case.id), case, run.metrics) for case in first],
        tracebacks=run.tracebacks,
        settings=job.settings.rules(),
        place=job.place,
        runs=runs,
    )


def _change(before: CaseRun | None, after: CaseRun, specs: Sequence[MetricSpec]) -> CaseChange:
    old, new = (trial_values(side, specs[0]) if side else [] for side in (before, after))
    return CaseChange(
        id=after.id,
        metric=specs[0].name,
        before=mean(old) if old else None,
        after=mean(new) if new else None,
        line=after.line,
        log=after.log,
        facts=[[label, clip(text, _LONGEST_TEXT)] for label, text in _facts(before, after, specs)],
    )


def _facts(
    before: CaseRun | None, after: CaseRun, specs: Sequence[MetricSpec]
) -> Iterator[tuple[str, str]]:
    yield from [("Asked", after.question)] if after.question else ()
    yield from (("Expected", answer) for answer in after.expected)
    said = (trial.output.text for trial in (before.trials if before else ()) if trial.output)
    yield from (("Before", text) for text in dict.fromkeys(said) if text)
    trial = after.trials[0]
    yield from [("Failed", trial.error)] if trial.error else ()
    if output := trial.output:
        yield from [("Now", output.text)] if output.text else ()
        if "contexts" not in output.from_calls:
            yield from (("Context", context) for context in output.contexts)
        yield from call_facts(output.calls)
    for spec in specs:
        now, then = (
            ", ".join(map(number, trial_values(side, spec))) if side else ""
            for side in (after, before)
        )
        why = trial.metric_errors.get(spec.name) or trial.reasons.get(spec.name)
        if now or then or why:
            line = f"{spec.name} {now or 'none'}; recorded {then or 'none'}"
            yield "Score", f"{line}. {why}" if why else line
