"""Runs a gate under its protocol: the checks first, and the record of each confirmation."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pytest_evalgate.baseline.recording import old_baseline
from pytest_evalgate.files.git import commit_of
from pytest_evalgate.files.project import in_repository
from pytest_evalgate.files.text import file_error, shown
from pytest_evalgate.pipeline import Collected, Scope, cases_of, collect, prepare, wrap_up
from pytest_evalgate.protocol.data import check_data, data_path, file_hash
from pytest_evalgate.protocol.file import Protocol, read_protocol, text_hash
from pytest_evalgate.protocol.lock import (
    Lock,
    LockEntry,
    append,
    check_locked,
    lock_path,
    now,
    read_lock,
)
from pytest_evalgate.protocol.outcome import with_study
from pytest_evalgate.records.case import Case, CaseSet
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Metric
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.study import SplitRule, Study
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import Job, RunContext, listed_metrics
from pytest_evalgate.text.words import count

HASH_PREFIX = "evalgate-confirmation:"


class _Confirmation(Scope):
    journal_suffix = "-confirmation"


def run_study(job: Job, scope: Scope) -> Steps[GateResult]:
    job, case_set, study = _under_protocol(job, cases_of(job))
    confirming = job.flags.confirm
    if confirming:  # with a journal of its own, which the record of its use does not spoil
        outputs = [*job.flags.outputs, lock_path(protocol_path(job))]
        job, scope = replace(job, flags=replace(job.flags, outputs=outputs)), _Confirmation()
    with closing((yield from prepare(job, case_set, scope, study.sha256))) as context:
        study = _begin_use(context, study) if confirming else study
        collected = yield from collect(context, scope)
        collected = _against_reference(job, study, collected) if confirming else collected
        result = with_study(scope.result(context, collected), study, job.settings)
        _finish_use(job, result.study)
        return wrap_up(context, collected, result)


def protocol_path(job: Job) -> Path:
    return job.root / (job.settings.protocol or "")


def _under_protocol(job: Job, case_set: CaseSet) -> tuple[Job, CaseSet, Study]:
    """The job within the protocol's budget, and the cases of the split that it may run."""
    if job.settings.protocol is None:
        raise InputError("the gate has no protocol= to confirm. Select only the study's gate.")
    path = protocol_path(job)
    protocol, lock = read_protocol(path), read_lock(path)
    check_locked(protocol, lock)
    check_data(protocol, job.root)
    _check_case_file(protocol, case_set, job.root)
    _check_gate(protocol, job, listed_metrics(job.settings))
    ordinary, held_out = _split(protocol, case_set.cases, job)
    study = Study(
        protocol_file=in_repository(path, job.root),
        text=protocol.text,
        sha256=protocol.sha256,
        terms=protocol.terms,
        lock_lines=len(lock.lines),
        lock_sha256=lock.sha256,
        split="confirmation" if job.flags.confirm else "exploration",
        confirmation_ids=sorted(case.id for case in held_out),
    )
    own = job.settings.budget
    budget = {**own, **{k: min(v, own.get(k, v)) for k, v in protocol.terms.budget.items()}}
    job = replace(job, settings=replace(job.settings, budget=budget))
    return job, replace(case_set, cases=held_out if job.flags.confirm else ordinary), study


def is_held_out(case: Case, rule: SplitRule) -> bool:
    if rule.share is None:
        return rule.tag in case.tags
    key = f"{HASH_PREFIX}{case.group or case.id}".encode("utf-8", "backslashreplace")
    return int(hashlib.sha256(key).hexdigest()[:8], 16) < rule.share * 2**32


def _split(protocol: Protocol, cases: Sequence[Case], job: Job) -> tuple[list[Case], list[Case]]:
    ordinary: list[Case] = []
    held_out: list[Case] = []
    for case in cases:
        (held_out if is_held_out(case, protocol.terms.confirmation) else ordinary).append(case)
    least = job.settings.min_paired_samples
    if len({(case.group is None, case.group or case.id) for case in held_out}) < least:
        problem = f"the confirmation split holds {count(len(held_out), 'case')} of {len(cases):,}"
        fix = f"It needs {least} that share no group: check the tag or share, or add cases."
    elif not ordinary and not job.flags.confirm:
        problem = "every case is in the confirmation split"
        fix = "Add others for ordinary runs, or use the split with --evalgate-confirm."
    elif shared := {c.group for c in ordinary if c.group} & {c.group for c in held_out if c.group}:
        problem = f"group {min(shared)!r} has cases on both sides of the confirmation split"
        fix = "Tag all of a group, or none of it."
    else:
        return ordinary, held_out
    raise file_error(protocol.path, None, f"{problem}. {fix}")


def _check_case_file(protocol: Protocol, case_set: CaseSet, root: Path) -> None:
    """Or else an edit to a tag or an id could move cases into the split."""
    if case_set.path is None:
        return
    path = Path(case_set.path)
    if path.resolve() not in {data_path(name, root).resolve() for name in protocol.terms.data}:
        name = path.relative_to(root).as_posix() if path.is_relative_to(root) else shown(path)
        fix = f"Add `{name}: {file_hash(path)}` under `data`, with an amendment, and lock it again."
        raise file_error(protocol.path, None, f"the case file is not pinned. {fix}")


def _check_gate(protocol: Protocol, job: Job, metrics: Sequence[Metric]) -> None:
    terms, settings = protocol.terms, job.settings
    for key, names, home, known in (
        ("primary_metric", [terms.primary_metric], "metrics", [m.name for m in metrics]),
        ("references", terms.references, "configs", list(settings.configs)),
    ):
        for name in (name for name in names if name not in known):
            hint = f" {suggest(name, known)}" if known else ""
            problem = f"{key} names {name!r}, which the gate lacks"
            raise file_error(protocol.path, None, f"{problem}. Add it to `{home}`.{hint}")
    given = as_text([settings.every_config(), settings.judge])
    for name, pin in terms.models.items():
        if pin not in given:
            problem = f"{name} is pinned to {pin}, which is nowhere in the gate's settings"
            fix = "Put it in `config`, `configs` or `judge`, and load the model by it."
            raise file_error(protocol.path, None, f"{problem}. {fix}")


def _begin_use(context: RunContext, study: Study) -> Study:
    """Before the first task call."""
    job = context.job
    path = protocol_path(job)
    use = LockEntry(
        event="use",
        time=now(),
        sha256=study.sha256,
        gate=job.id,
        ids_sha256=text_hash("".join(f"{case}\n" for case in study.confirmation_ids)),
        plan=context.run_hash,
        commit=commit_of("HEAD", job.root),
    )
    resuming = job.flags.resume and not context.journal.stale
    if resuming and (earlier := _unfinished(read_lock(path), use)):
        use = earlier
    else:
        append(path, use)
    lock = read_lock(path).up_to(use)
    return replace(
        study, use=len(lock.of("use")), lock_lines=len(lock.lines), lock_sha256=lock.sha256
    )


def _unfinished(lock: Lock, use: LockEntry) -> LockEntry | None:
    """The last use, if it never finished and differs from this one in its time alone."""
    uses = lock.of("use")
    finished = any(entry.use == len(uses) for entry in lock.of("finish"))
    return uses[-1] if uses and not finished and replace(uses[-1], time=use.time) == use else None


def _finish_use(job: Job, study: Study | None) -> None:
    """A run with no outcome stays open, so that it can be resumed."""
    if study and study.use and study.outcome:
        entry = LockEntry(
            event="finish", time=now(), sha256=study.sha256, use=study.use, outcome=study.outcome
        )
        append(protocol_path(job), entry)


def _against_reference(job: Job, study: Study, collected: Collected) -> Collected:
    """No baseline holds the confirmation cases, so the first reference stands in."""
    findings, recorded = list(collected.findings), old_baseline(job.baseline_path)
    if recorded and (seen := {c.id for c in recorded.cases} & set(study.confirmation_ids)):
        what = f"the gate's baseline holds {count(len(seen), 'case')} of the confirmation split"
        advice = "They were run before, so this is no test on fresh cases."
        findings.append(Finding.of("warning", Kind.CONFIRMATION_SPLIT, what, advice))
    reference = collected.runs.named_configs.get(study.terms.references[0])
    return collected._replace(runs=replace(collected.runs, baseline=reference), findings=findings)
