"""A gate from start to end: load, run, decide, explain, record."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pytest_evalgate.baseline.recording import old_baseline, record
from pytest_evalgate.baseline.references import References, load_references
from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.diagnose.review import review
from pytest_evalgate.evaluate.arms import Schedule, run_arms
from pytest_evalgate.evaluate.arms.variants import planned_cells
from pytest_evalgate.evaluate.resuming import open_journal
from pytest_evalgate.evaluate.setup import Job, listed_metrics, marked_advisory, with_shared_alpha
from pytest_evalgate.files.cases import load_cases
from pytest_evalgate.files.git import commit_of
from pytest_evalgate.files.project import in_repository
from pytest_evalgate.gate.conclusion import conclude
from pytest_evalgate.gate.errors import is_outage
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.gate.verdict import refused_result
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.protocol.outcome import with_study
from pytest_evalgate.protocol.study import (
    against_reference,
    as_journalled,
    begin_use,
    finish_use,
    under_protocol,
)
from pytest_evalgate.records.case import CaseSet, case_hash
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import Finding, GateResult, Shard
from pytest_evalgate.runner.arm import CANDIDATE
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.harness import Harness
from pytest_evalgate.runner.measure import bind_metric
from pytest_evalgate.runner.refusals import Refusals
from pytest_evalgate.runner.score import Scoring
from pytest_evalgate.runner.task import Task
from pytest_evalgate.shards import shard_result
from pytest_evalgate.smoke import smoke_result
from pytest_evalgate.text.sanitize import Redact, redactor
from pytest_evalgate.text.words import count


def evaluate(job: Job) -> Steps[GateResult]:
    redact = redactor(os.environ, job.settings.every_config())
    try:
        return (yield from _evaluate(replace(job, settings=with_shared_alpha(job)), redact))
    except (InputError, RunStopped) as error:
        refused = refused_result(job.id, redact(str(error)))
        return replace(refused, place=job.place, recording=job.mode.recording)


def _evaluate(job: Job, redact: Redact) -> Steps[GateResult]:
    settings, mode = job.settings, job.mode
    metrics, task, cells = listed_metrics(settings), Task(job.task), planned_cells(settings, redact)
    case_set = load_cases(
        settings.cases, root=job.root, columns=settings.columns, split=settings.split
    )
    job, case_set, study = under_protocol(job, case_set, metrics)
    settings = job.settings  # within the protocol's budget
    references = References() if mode.confirm else load_references(job)
    if mode.recording:
        old_baseline(job.baseline_path)  # if it may not be replaced, say so before paying
    hashes = {case.id: case_hash(case) for case in case_set.cases}  # before the task touches them
    plan = digest([list(hashes.items()), settings.every_config(), settings.repeats, settings.seed])
    plan = digest([plan, study.sha256]) if study else plan
    journal, resumed = open_journal(as_journalled(job), plan, redact)
    clients = ModelClients(
        root=job.root, settings=settings, metrics=metrics, use_cache=mode.use_cache
    )
    harness = Harness(task, settings, clients, journal, len(hashes))
    schedule = Schedule(case_set.cases, job)

    with closing(clients), closing(journal):
        refusals = Refusals(harness)
        if settings.attribution == "judge":
            clients.judge  # noqa: B018 (a missing judge is an error now, not after the run)
        metrics = [bind_metric(metric, clients) for metric in metrics]
        judged_rag = any(metric.wants_answers for metric in metrics)
        with harness.charging(CANDIDATE):
            calling = yield from refusals.calling_for_answer(case_set.cases, judged_rag)
        scoring = Scoring(
            metrics=metrics,
            answer_rate=marked_advisory(refusals.rate_spec, settings) if calling else None,
            refusals=refusals,
            harness=harness,
            hashes=hashes,
            lines=case_set.lines,
            calls_for_answer=calling,
            redact=redact,
        )
        study = begin_use(job, study, plan, resumed)
        evidence = yield from run_arms(job, schedule, cells, scoring, references)
        evidence = against_reference(job, study, evidence)
        findings = [*_run_findings(harness), *evidence.findings, *resumed]
        result = _result(job, replace(evidence, findings=findings), case_set, plan, harness)
    result = with_study(result, study, settings)
    finish_use(job, result.study)
    unfinished = result.verdict == "invalid" and not result.partial
    if not (harness.budget_spent or unfinished or is_outage(evidence.candidate, settings)):
        journal.discard()
    if mode.recording and not mode.shard:
        return record(result, job.baseline_path, settings, accept=mode.accept, anchor=mode.anchor)
    return result


def _run_findings(harness: Harness) -> Iterator[Finding]:
    if harness.budget_spent:
        what, _, advice = str(harness.budget_spent).partition(". ")
        advice += " With no file edited, --evalgate-resume goes on from here on a fresh budget."
        yield Finding("invalid", "Budget", what[0].lower() + what[1:].rstrip("."), advice.strip())
    elif {"calls", "money"} & set(harness.settings.budget) and not harness.counted_calls():
        advice = "Return Output(usage=...) from the task, or call the model with arm.chat()."
        yield Finding("warning", "Budget", "the budget saw no model call to count", advice)
    if recalled := harness.journal.recalled:
        yield Finding("note", "Resumed", f"{count(recalled, 'output')} came from the earlier run")
    yield from harness.clients.findings()


def _result(
    job: Job, evidence: Evidence, case_set: CaseSet, plan: str, harness: Harness
) -> GateResult:
    settings, mode = job.settings, job.mode
    if mode.shard:
        result = shard_result(job.id, evidence, _shard(job, evidence, case_set, plan), settings)
    elif mode.smoke:
        decided = replace(conclude(job.id, evidence, settings), costs=harness.costs())
        result = smoke_result(decided, len(case_set.cases))
    else:
        result = conclude(job.id, evidence, settings)
    place = replace(
        job.place,
        cases_file=case_set.path and in_repository(Path(case_set.path), job.root),
        baseline_file=in_repository(job.baseline_path, job.root),
    )
    result = replace(result, place=place, recording=mode.recording)
    if not (mode.shard or mode.smoke):
        result = diagnose(result, settings)
        if settings.attribution == "judge":
            with harness.charging("review"):
                result = review(result, harness.clients)
    return replace(result, costs=harness.costs())


def _shard(job: Job, evidence: Evidence, case_set: CaseSet, plan: str) -> Shard:
    index, total = job.mode.shard or (1, 1)
    fingerprints = [s.fingerprint for s in evidence.candidate.metrics if s.name != ANSWER_RATE]
    controls = [control.spec for control in job.settings.controls]
    mode = [job.mode.recording, job.mode.ablate, job.mode.base, job.stops]
    commit = commit_of("HEAD", job.root)
    return Shard(
        index=index,
        count=total,
        plan=digest([plan, fingerprints, controls, job.settings.rules(), mode, commit]),
        cases=[case.id for case in case_set.cases],
        stops=job.stops,
        findings=evidence.findings,
    )
