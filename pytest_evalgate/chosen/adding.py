"""--evalgate-add: records the cases that a baseline lacks, and mends a merge conflict in it."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pytest_evalgate.baseline.file import (
    Acceptance,
    Baseline,
    dataset_hash,
    make_baseline,
    parse_baseline,
    read_baseline,
    write_baseline,
)
from pytest_evalgate.baseline.recording import NOTHING_RECORDED
from pytest_evalgate.chosen.running import Chosen, candidate_alone
from pytest_evalgate.files.text import file_error, parse_json, shown
from pytest_evalgate.gate.pairing import comparable
from pytest_evalgate.gate.verdict import from_findings
from pytest_evalgate.pipeline import Policy, Scope, cases_of, collect, prepare, run_gate
from pytest_evalgate.records.case import case_hash
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import ArmRun, FollowUp, GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import Job
from pytest_evalgate.text.words import count, listing

_RECORD_ALL = "Record the whole gate again with --evalgate-update."
# With git's diff3 style, the common ancestor's lines stand between the two sides.
_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\n(.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)


class _Added(Chosen):
    journal_suffix = "-added"

    def __init__(self, ids: Sequence[str], rounds: int) -> None:
        super().__init__(ids)
        self._rounds = rounds

    def follow_ups(self, job: Job) -> Sequence[Policy]:
        return [self._recorded_rounds] * job.settings.auto

    def _recorded_rounds(self, runs: GateRuns, _: Settings) -> FollowUp | None:
        done = runs.candidate.whole_rounds
        calls = [(case.id, done) for case in runs.candidate.cases if done < self._rounds]
        return FollowUp("candidate", calls, f"round {done + 1}") if calls else None


def run_added(job: Job, scope: Scope) -> Steps[GateResult]:
    path = job.baseline_path
    if job.settings.protocol:
        raise InputError(f"a study's cases are run only by its protocol. {_RECORD_ALL}")
    if not path.exists():
        return (yield from run_gate(job, scope))
    case_set = cases_of(job)
    hashes = {case.id: case_hash(case) for case in case_set.cases}
    old, mended = _read(path, set(hashes))
    recorded = {case.id: case.hash for case in old.cases}
    wanted = [
        case
        for case, now in hashes.items()
        if recorded.get(case, "") not in (now, case_set.earlier_hashes.get(case))
    ]
    job, scope = candidate_alone(job), _Added(wanted, old.run.rounds)
    with closing((yield from prepare(job, case_set, scope))) as context:
        _check_metrics(old.run, [m.spec for m in context.metrics if m.builtin], whole=False)
        context.watcher.held_to(old.run)
        runs, findings, _ = yield from collect(context, scope)
        if faults := [*(f for f in findings if f.decides), *_faults(runs)]:
            refused = from_findings(job.id, [*faults, NOTHING_RECORDED])
            return replace(
                refused, place=job.place, recording=True, tracebacks=runs.candidate.tracebacks
            )
        run = runs.candidate
        if run.cases:
            _check_metrics(old.run, run.metrics, whole=True)
        context.journal.discard()
        new = _with_cases(old, run, job)
        said = [Finding.of("invalid", Kind.SOME_CASES, "no verdict"), *findings]
        if mended or run.cases:
            write_baseline(path, new)
            said.append(Finding.of("note", Kind.RECORDED, f"wrote {shown(path)}", "Commit it."))
        if (
            edited := [case.id for case in run.cases if case.id in recorded]
        ) and not job.flags.accept:
            what = f"{listing(edited)} had been recorded before an edit"
            advice = 'A pull request needs a reason for that: --evalgate-accept="why".'
            said.append(Finding.of("warning", Kind.LOWERED, what, advice))
        done = f"recorded {count(len(run.cases), 'case')}" if run.cases else "no case was lacking"
        result = replace(
            from_findings(job.id, said),
            headline=f"no verdict; {done}{', and resolved the conflict' * mended}",
            partial="added",
            recording=True,
            recorded=True,
            cases=len(run.cases),
            costs=context.meter.costs(),
            settings=job.settings.rules() | {"store_outputs": old.outputs},
            place=job.place,
            runs=runs,
        )
        if job.settings.replay:
            result = context.watcher.wrapped_up(result)
        return replace(result, runs=None)


def _faults(runs: GateRuns) -> list[Finding]:
    """Among so few cases, an error is no accident."""
    errors = {
        case.id: error
        for case in runs.candidate.cases
        for trial in case.trials
        for error in (trial.error, *trial.metric_errors.values())
        if error
    }
    what = f"{listing(list(errors), 3)} could not be scored"
    return [
        Finding.of("invalid", Kind.TASK_ERRORS, what, error) for error in [*errors.values()][:1]
    ]


def _check_metrics(old: ArmRun, specs: Sequence[MetricSpec], whole: bool) -> None:
    differing = [
        spec.name for spec in specs if not comparable(spec, old) and spec.name != ANSWER_RATE
    ]
    now = {spec.name for spec in specs}
    differing += [
        s.name for s in old.metrics if whole and s.name not in now and s.name != ANSWER_RATE
    ]
    if differing:
        raise InputError(f"{listing(differing)} is not as in the baseline. {_RECORD_ALL}")


def _with_cases(old: Baseline, run: ArmRun, job: Job) -> Baseline:
    known = {pair[0] for c in old.cases for t in c.trials for pair in t.labels.values()}
    run = replace(run, strictness=old.run.strictness)
    added = {case.id: case for case in make_baseline(old.id, run, old.outputs, known).cases}
    edits = any(case.id in added for case in old.cases)
    cases = sorted(({case.id: case for case in old.cases} | added).values(), key=lambda c: c.id)
    new = replace(old, cases=cases, dataset_hash=dataset_hash(cases))
    if job.flags.accept:
        return replace(
            new, accepted=Acceptance(reason=job.flags.accept, stamp=new.stamp, anchor="")
        )
    return replace(new, accepted=None) if edits else new  # a reason covers no later loss


def _read(path: Path, ids: set[str]) -> tuple[Baseline, bool]:
    """And whether that took both sides of a conflict."""
    try:
        return read_baseline(path), False
    except InputError:
        text = path.read_text("utf-8-sig", "replace")
        if not (conflict := _CONFLICT.search(text)):
            raise
    ours, theirs = (
        parse_baseline(parse_json(side, path), side, path)
        for side in (_CONFLICT.sub(r"\1", text), _CONFLICT.sub(r"\2", text))
    )
    one, other = ({case.id: case for case in side.cases} for side in (ours, theirs))
    differing = [f"case {case}" for case in one if other.get(case, one[case]) != one[case]]
    differing += [
        words
        for name, words in (
            ("metrics", "a metric"),
            ("strictness", "a setting"),
            ("outputs", "store_outputs"),
        )
        if getattr(ours, name) != getattr(theirs, name)
    ]
    if differing:
        line = text.count("\n", 0, conflict.start()) + 1
        problem = f"the two sides of the conflict differ on {listing(differing, 3)}"
        raise file_error(path, line, f"{problem}. {_RECORD_ALL}")
    # One that a side lacks, and the case file too, was removed there.
    kept = {
        case: run
        for case, run in (one | other).items()
        if case in ids or (case in one and case in other)
    }
    accepted = _both(ours.accepted, theirs.accepted)
    return replace(ours, cases=[kept[case] for case in sorted(kept)], accepted=accepted), True


def _both(ours: Acceptance | None, theirs: Acceptance | None) -> Acceptance | None:
    if not (ours and theirs) or ours == theirs:
        return ours or theirs
    reasons = "; ".join(dict.fromkeys([ours.reason, theirs.reason]))
    return replace(ours, reason=reasons, stamp=digest([ours.stamp, theirs.stamp]))
