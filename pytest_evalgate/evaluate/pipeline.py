"""A gate from start to end: load, run, score, probe, decide, record."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_evalgate.diagnose import diagnose
from pytest_evalgate.evaluate.control_arms import run_control
from pytest_evalgate.evaluate.recording import load_baseline, record
from pytest_evalgate.evaluate.setup import Job, listed_metrics, marked_advisory, with_shared_alpha
from pytest_evalgate.files.cases import load_cases
from pytest_evalgate.files.project import in_repository
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.gate.faults import is_outage
from pytest_evalgate.gate.limits import is_checked, shortfalls
from pytest_evalgate.gate.liveness import needs_probe
from pytest_evalgate.gate.verdict import decide, refused_result
from pytest_evalgate.records.case import Case, Output, case_hash
from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.records.plain import plain
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.run import CaseRun, Run
from pytest_evalgate.records.runs import ControlRun
from pytest_evalgate.records.secrets import redactor
from pytest_evalgate.records.views import constant_value, own_values
from pytest_evalgate.runner.arm import ArmPlan
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.probe import probe
from pytest_evalgate.runner.produce import Production, Task, produce
from pytest_evalgate.runner.refusals import answer_rate_spec, calling_for_answer
from pytest_evalgate.runner.score import Scoring, score


def evaluate(job: Job) -> Steps[GateResult]:
    try:
        return (yield from _evaluate(job))
    except (InputError, RunStopped) as error:
        message = redactor(os.environ, job.settings.config)(str(error))
        return replace(refused_result(job.id, message), place=job.place, recording=job.recording)


def _evaluate(job: Job) -> Steps[GateResult]:
    settings = with_shared_alpha(job)
    metrics = listed_metrics(settings)
    task = Task(job.task)
    case_set = load_cases(
        settings.cases, root=job.root, columns=settings.columns, split=settings.split
    )
    cases = case_set.cases
    stored, findings = load_baseline(job)
    baseline = stored.run if stored else None
    redact = redactor(os.environ, settings.config)
    hashes = {case.id: case_hash(case) for case in cases}  # before the task can touch them

    plan = ArmPlan(config=settings.config)
    made = yield from produce(task, plan, cases, settings)
    calls_for_answer = yield from calling_for_answer(cases, settings)
    wordless = all(item.output.text is None for item in made.items if item.output)
    has_rate = calls_for_answer and not (wordless and any(item.output for item in made.items))
    scoring = Scoring(
        metrics=metrics,
        answer_rate=marked_advisory(answer_rate_spec(settings), settings) if has_rate else None,
        settings=settings,
        hashes=hashes,
        lines=case_set.lines,
        calls_for_answer=calls_for_answer,
        redact=redact,
    )
    run = replace((yield from score(made, scoring)), config=redact(plain(settings.config)))

    second_tries: dict[str, CaseRun] = {}
    controls: list[ControlRun] = []
    if not is_outage(run, settings):  # in an outage these would cost time and show nothing
        second_tries = yield from _second_tries(task, plan, cases, run, scoring)
        for control in settings.controls:
            controls.append((yield from run_control(control, task, made, scoring)))
    responded = yield from _probe_constants(
        made, [run, *(c.run for c in controls)], baseline, scoring
    )

    evidence = Evidence(
        candidate=run,
        baseline=run if job.recording else baseline,
        controls=controls,
        responded=sorted(responded),
        quality=[metric.name for metric in metrics if metric.quality],
        second_tries=second_tries,
        recording=job.recording,
        findings=findings,
    )
    place = replace(
        job.place,
        cases_file=case_set.path and in_repository(Path(case_set.path), job.root),
        baseline_file=in_repository(job.baseline_path, job.root),
    )
    result = replace(decide(job.id, evidence, settings), place=place, recording=job.recording)
    result = diagnose(result, settings)
    return record(job, result, run, stored) if job.recording else result


def _second_tries(
    task: Task, plan: ArmPlan, cases: Sequence[Case], run: Run, scoring: Scoring
) -> Steps[dict[str, CaseRun]]:
    """A must_pass case fails only if it misses twice. The statistics keep its first scores."""
    settings = scoring.settings
    missed = [
        case
        for case, scored in zip(cases, run.cases, strict=True)
        if case.must_pass
        and (
            shortfalls(scored, run.metrics, settings)
            or not is_checked(scored, run.metrics, settings)
        )
    ]
    if not missed:
        return {}
    again = yield from score((yield from produce(task, plan, missed, settings)), scoring)
    return {case.id: case for case in again.cases}


def _probe_constants(
    made: Production, arms: Sequence[Run], baseline: Run | None, scoring: Scoring
) -> Steps[set[str]]:
    responded = set()
    for metric in scoring.metrics:
        constant = constant_value(arms, metric.name)
        if constant is None or not needs_probe(metric.spec, arms):
            continue
        measured = {case.id for case in arms[0].cases if own_values(case, metric.name)}
        scored = [(i.case, i.output) for i in made.items if i.output and i.case.id in measured]
        remembered = _scored_otherwise(baseline, metric.name, constant)
        if (yield from probe(metric, constant, scored, remembered, scoring.settings)):
            responded.add(metric.name)
    return responded


def _scored_otherwise(baseline: Run | None, name: str, constant: float) -> dict[str, Output]:
    """These tell a system that now fails every case from a metric that does."""
    return {
        case.id: trial.output
        for case in (baseline.cases if baseline else ())
        for trial in case.trials
        if trial.output and (value := trial.scores.get(name)) is not None
        if not math.isclose(value, constant)
    }
