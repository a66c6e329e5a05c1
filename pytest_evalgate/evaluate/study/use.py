"""A run on the confirmation split: its record in the lock file, and what it is compared with."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_evalgate.diagnose.configs import named_configs
from pytest_evalgate.evaluate.baselines.recording import old_baseline
from pytest_evalgate.evaluate.setup import Job
from pytest_evalgate.evaluate.study import protocol_path
from pytest_evalgate.files.git import commit_of
from pytest_evalgate.files.protocol import text_hash
from pytest_evalgate.files.protocol.lock import Entry, Lock, append, lock_path, now, read_lock
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.study import Study
from pytest_evalgate.records.words import count


def as_journalled(job: Job) -> Job:
    """A confirmation has a journal of its own, which the record of its use does not spoil."""
    if not job.mode.confirm:
        return job
    mode = replace(job.mode, outputs=[*job.mode.outputs, lock_path(protocol_path(job))])
    return replace(job, id=f"{job.id} confirmation", mode=mode)


def begin_use(job: Job, study: Study | None, plan: str, resumed: Sequence[Finding]) -> Study | None:
    """Call it before the first task call. `resumed` is what opening the journal had to say."""
    if study is None or not job.mode.confirm:
        return study
    path = protocol_path(job)
    use = Entry(
        event="use",
        time=now(),
        sha256=study.sha256,
        gate=job.id,
        ids_sha256=text_hash("".join(f"{case}\n" for case in study.confirmation_ids)),
        plan=plan,
        commit=commit_of("HEAD", job.root),
    )
    resuming = job.mode.resume and all(finding.level != "warning" for finding in resumed)
    if resuming and (earlier := _unfinished(read_lock(path), use)):
        use = earlier
    else:
        append(path, use)
    lock = read_lock(path).up_to(use)
    return replace(
        study, use=len(lock.of("use")), lock_lines=len(lock.lines), lock_sha256=lock.sha256
    )


def _unfinished(lock: Lock, use: Entry) -> Entry | None:
    """The last use, if it never finished and differs from this one in its time alone."""
    uses = lock.of("use")
    finished = any(entry.use == len(uses) for entry in lock.of("finish"))
    return uses[-1] if uses and not finished and replace(uses[-1], time=use.time) == use else None


def finish_use(job: Job, study: Study | None) -> None:
    """A run with no outcome stays open, so that it can be resumed."""
    if study and study.use and study.outcome:
        entry = Entry(
            event="finish", time=now(), sha256=study.sha256, use=study.use, outcome=study.outcome
        )
        append(protocol_path(job), entry)


def against_reference(job: Job, study: Study | None, evidence: Evidence) -> Evidence:
    """No baseline holds the confirmation cases, so the first reference stands in."""
    if study is None or not job.mode.confirm:
        return evidence
    findings, recorded = list(evidence.findings), old_baseline(job.baseline_path)
    if recorded and (seen := {c.id for c in recorded.cases} & set(study.confirmation_ids)):
        what = f"the gate's baseline holds {count(len(seen), 'case')} of the confirmation split"
        advice = "They were run before, so this is no test on fresh cases."
        findings.append(Finding("warning", "Protocol", what, advice))
    reference = named_configs(evidence).get(study.terms.references[0])
    return replace(evidence, baseline=reference, findings=findings)
