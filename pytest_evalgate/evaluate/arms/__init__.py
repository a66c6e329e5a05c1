"""Runs every arm of a gate, and gathers the evidence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from pytest_evalgate.baseline.references import References
from pytest_evalgate.evaluate.arms.candidate import Candidate, run_candidate, second_tries
from pytest_evalgate.evaluate.arms.controls import run_control
from pytest_evalgate.evaluate.arms.probing import responding_metrics
from pytest_evalgate.evaluate.arms.rescoring import rescored
from pytest_evalgate.evaluate.arms.stages import Stages
from pytest_evalgate.evaluate.arms.variants import VariantSpec, ablation_cells, run_variants
from pytest_evalgate.evaluate.setup import Job
from pytest_evalgate.gate import order
from pytest_evalgate.gate.early_stop import clearly_detected, clearly_regressed
from pytest_evalgate.gate.errors import task_errors
from pytest_evalgate.gate.evidence import Evidence
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.runs import ArmRun, ControlRun
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.score import Scoring


class Schedule:
    """Which cases this process runs, and in what order."""

    def __init__(self, cases: Sequence[Case], job: Job) -> None:
        self._all, self._job = cases, job
        self.cases = cases
        if job.mode.smoke:
            self.cases = self._all = self._drawn(job.mode.smoke)
        elif job.mode.shard:
            own = order.shard_cases(self._groups(cases), *job.mode.shard)
            self.cases = [case for case in cases if case.id in own]

    def _groups(self, cases: Sequence[Case]) -> order.Groups:
        return order.seeded_groups(cases, self._job.settings.seed)

    def _drawn(self, count: int) -> list[Case]:
        """From across the groups, so that their cost is typical."""
        singles = self._groups([replace(case, group=None) for case in self._all])
        drawn = {case for (case,) in singles[:count]}
        return [case for case in self._all if case.id in drawn]

    @cached_property
    def groups(self) -> order.Groups:
        return self._groups(self._all)

    def stages(self, may_stop: bool) -> Stages:
        """Under a budget too, so that whole cases are scored before it runs out."""
        if not may_stop and not self._job.settings.budget:
            return [self.cases]
        own = {case.id: case for case in self.cases}
        return [[own[i] for i in stage if i in own] for stage in order.stages(self.groups)]


def run_arms(
    job: Job,
    schedule: Schedule,
    cells: Sequence[VariantSpec],
    scoring: Scoring,
    against: References,
) -> Steps[Evidence]:
    harness, settings = scoring.harness, scoring.harness.settings
    findings, baseline = list(against.findings), None
    if against.stored:
        baseline, more = yield from rescored(against.stored, schedule.cases, scoring)
        findings += more
    # A shard runs all its cases, and `evalgate merge` works out where one process would stop.
    look = None
    if baseline and job.stops == "all" and not job.mode.shard:
        look = partial(clearly_regressed, baseline=baseline, settings=settings)
    stages = schedule.stages(job.stops == "all")
    candidate = yield from run_candidate(schedule.cases, stages, scoring, look)
    run = candidate.run
    done = {case.id for case in run.cases}
    evidence = Evidence(
        candidate=run,
        quality=[metric.name for metric in scoring.metrics if metric.quality],
        not_run=[case.id for case in schedule.cases if case.id not in done],
        looks=candidate.looks,
        stopped_early=candidate.stopped,
    )
    # In an outage the other arms would cost time and show nothing.
    if len(task_errors(run)) <= harness.allowed_errors and not harness.budget_spent:
        evidence = replace(evidence, second_tries=(yield from second_tries(candidate)))
        if job.mode.ablate and baseline:
            between, more = ablation_cells(baseline.config, settings.config, scoring.redact)
            cells, findings = [*cells, *between], findings + more
        if not candidate.stopped:
            controls = yield from _controls(candidate, schedule, baseline, job)
            variants = yield from run_variants(cells, candidate)
            evidence = replace(evidence, controls=controls, variants=variants)
    arms = [control.run for control in evidence.controls]
    responded = yield from responding_metrics(candidate, arms, baseline)
    run = replace(run, models=harness.clients.served_models())
    return replace(
        evidence,
        candidate=run,
        baseline=run if job.mode.recording else baseline,
        base=against.base,
        anchor=against.anchor,
        responded=responded,
        recording=job.mode.recording,
        findings=findings,
    )


def _controls(
    candidate: Candidate, schedule: Schedule, baseline: ArmRun | None, job: Job
) -> Steps[list[ControlRun]]:
    if not job.settings.controls:  # the stages cost a hash for each group
        return []
    stages = schedule.stages(job.stops != "none")
    may_stop = job.stops != "none" and not job.mode.shard
    harness = candidate.scoring.harness
    settings, arms = harness.settings, []
    look = partial(clearly_detected, candidate=candidate.run, baseline=baseline, settings=settings)
    for control in settings.controls:
        needs_partner = control.rewrite or any(
            hook.needs_partner for hook in control.hooks.values()
        )
        partners = order.partners(schedule.groups) if needs_partner else {}
        arm = yield from run_control(
            control, candidate, stages, partners, look if may_stop else None
        )
        if harness.budget_spent:  # half a control says nothing
            break
        arms.append(arm)
    return arms
