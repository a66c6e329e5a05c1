"""A gate from start to end. This is the one place that knows the order.

`collect` makes the calls and returns the runs. `finish` takes runs from anywhere (a task, shards,
a saved result, score files) and returns the result.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pytest_evalgate.baseline.file import FILE_PATTERN, REPLIES_SUFFIX
from pytest_evalgate.baseline.recording import (
    old_baseline,
    record,
)
from pytest_evalgate.baseline.references import References, load_references
from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.files.cases import load_cases
from pytest_evalgate.files.git import tree_state
from pytest_evalgate.files.project import CACHE_FOLDER, in_repository
from pytest_evalgate.files.table import folded
from pytest_evalgate.gate.early_stop import clearly_detected, clearly_regressed
from pytest_evalgate.gate.errors import is_outage, task_errors
from pytest_evalgate.gate.limits import second_try
from pytest_evalgate.gate.liveness import needs_probe
from pytest_evalgate.gate.sample import samples_between
from pytest_evalgate.gate.verdict import decide, from_findings, refused_result
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.metrics.refusal import unread_language
from pytest_evalgate.records.case import Case, CaseSet, case_hash
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.control import WATCHED_HOOKS, Control
from pytest_evalgate.records.cost import CANDIDATE, reported_calls
from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.records.result import Finding, GateResult, Kind, Place
from pytest_evalgate.records.runs import (
    ArmRun,
    FollowUp,
    GateRuns,
    applies,
)
from pytest_evalgate.records.settings import Settings, check_metric_names
from pytest_evalgate.runner.arms import has_scored, run_candidate, run_follow_up, with_logs
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.context import Job, RunContext, listed_metrics
from pytest_evalgate.runner.controls import run_control
from pytest_evalgate.runner.journal import Journal
from pytest_evalgate.runner.measure import bind_metric
from pytest_evalgate.runner.probe import probe, swap_check
from pytest_evalgate.runner.refusals import answer_rate_spec, calling_for_answer, own_detector
from pytest_evalgate.runner.rescoring import as_of_now, outputs_of, rescored
from pytest_evalgate.runner.score import Scored, is_priced
from pytest_evalgate.runner.task import Task
from pytest_evalgate.runner.variants import ablation_cells, planned_cells, run_variants
from pytest_evalgate.text.sanitize import Redact, redactor
from pytest_evalgate.text.words import listing

# Looks at the runs so far, and may ask for further calls of the candidate. It is asked until it
# wants no more.
Policy = Callable[[GateRuns, Settings], FollowUp | None]


class Collected(NamedTuple):
    runs: GateRuns
    findings: Sequence[Finding] = ()  # from loading and running
    spent: BudgetSpent | None = None  # if the budget cut the run short


class Scope:
    """How much of a gate this process runs, and what it makes of that. This one runs it all."""

    journal_suffix = ""
    stops_early = True  # where the settings allow it

    def cases(self, cases: Sequence[Case], seed: int) -> tuple[Sequence[Case], Sequence[Case]]:
        """Those to run here, and those that the seeded order is drawn over."""
        return cases, cases

    def follow_ups(self, job: Job) -> Sequence[Policy]:
        if not job.settings.auto:
            return [second_try]
        from pytest_evalgate.gate import second_look

        if not job.flags.compares:
            return [second_look.rounds_to_record, second_try]
        return [second_look.rounds_in_doubt, second_try, second_look.further_tries]

    def result(self, context: RunContext, collected: Collected) -> GateResult:
        job, (runs, findings, _) = context.job, collected
        return finish(
            job.id,
            runs,
            job.settings,
            findings=findings,
            recording=job.flags.recording,
            place=job.place,
        )


def run_gate(job: Job, scope: Scope) -> Steps[GateResult]:
    with closing((yield from prepare(job, cases_of(job), scope))) as context:
        collected = yield from collect(context, scope)
        return wrap_up(context, collected, scope.result(context, collected))


def guarded(
    run: Callable[[Job, Scope], Steps[GateResult]], job: Job, scope: Scope
) -> Steps[GateResult]:
    """A gate that can't be run is invalid, with one message and no traceback."""
    try:
        return (yield from run(job.as_it_runs(), scope))
    except BudgetSpent as spent:
        refused = from_findings(job.id, [_budget_finding(spent)])
    except (InputError, RunStopped) as error:
        refused = refused_result(
            job.id, redactor(os.environ, job.settings.every_config())(str(error))
        )
    return replace(refused, place=job.place, recording=job.flags.recording)


def cases_of(job: Job) -> CaseSet:
    settings = job.settings
    if settings.cases is None:
        raise InputError('the gate has no cases. Add cases="cases.jsonl" to its marker.')
    return load_cases(settings.cases, root=job.root, columns=settings.columns, split=settings.split)


def prepare(job: Job, case_set: CaseSet, scope: Scope, terms_hash: str = "") -> Steps[RunContext]:
    """Raises what it can before any task call. `terms_hash` covers what else binds the run."""
    settings, flags = job.settings, job.flags
    metrics, task = listed_metrics(settings), Task(job.task)
    redact = redactor(os.environ, settings.every_config())
    if settings.factors:
        planned_cells(settings, redact)
    if flags.recording:
        old_baseline(job.baseline_path)  # it may be one that must not be replaced
    hashes = {case.id: case_hash(case) for case in case_set.cases}
    run_hash = digest(
        [list(hashes.items()), settings.every_config(), settings.repeats, settings.seed]
    )
    run_hash = digest([run_hash, terms_hash]) if terms_hash else run_hash
    place = replace(
        job.place,
        cases_file=case_set.path and in_repository(Path(case_set.path), job.root),
        baseline_file=in_repository(job.baseline_path, job.root),
    )
    cases, ordered = scope.cases(case_set.cases, settings.seed)
    with ExitStack() as on_error:
        clients = ModelClients(
            root=job.root, settings=settings, metrics=metrics, use_cache=flags.use_cache
        )
        on_error.callback(clients.close)
        on_error.callback(job.watcher.close)
        context = RunContext(
            job=replace(job, place=place),
            task=task,
            case_set=case_set,
            cases=cases,
            ordered=ordered,
            hashes=hashes,
            run_hash=run_hash,
            refusal_detector=None,
            metrics=metrics,
            clients=clients,
            journal=_journal(job, scope, run_hash, redact),
            redact=redact,
        )
        context = job.watcher.attach(context)
        if settings.attribution == "judge":
            clients.judge  # noqa: B018 (a missing judge is an error now, not after the run)
        context = replace(
            context,
            refusal_detector=own_detector(settings, clients),
            metrics=[bind_metric(metric, clients) for metric in context.metrics],
        )
        with clients.meter.timing(CANDIDATE):
            calling = yield from calling_for_answer(context)
        on_error.pop_all()
    if not job.of_tests:  # there pytest captures each test's own
        context.transcript.start()
    rate = settings.with_advisory(answer_rate_spec(context.refusal_detector))
    return replace(context, calls_for_answer=calling, answer_rate=rate if calling else None)


def _journal(job: Job, scope: Scope, run_hash: str, redact: Redact) -> Journal:
    written = [Path(os.path.relpath(path, job.root)).as_posix() for path in job.flags.outputs]

    def is_baseline(file: Path) -> bool:
        ours = file.match(FILE_PATTERN) or file.name.endswith(REPLIES_SUFFIX)
        return ours and file.is_relative_to(job.baseline_path.parent)

    tree = {
        name: state
        for name, state in tree_state(job.root).items()
        if name not in written and not is_baseline(job.root / name)
    }
    path = job.root / CACHE_FOLDER / f"outputs-{job.baseline_path.stem}{scope.journal_suffix}.jsonl"
    journal = Journal(path, tree | {"the gate's cases or config": run_hash}, redact)
    if job.flags.resume:
        journal.resume(job.root)
    return journal


def collect(context: RunContext, scope: Scope) -> Steps[Collected]:
    """Runs the candidate, and then the other arms while they can still show something."""
    job, settings = context.job, context.settings
    stored, base, anchor, findings = (
        load_references(job.baseline_path, job.root, job.flags.base, settings, job.place)
        if job.flags.compares
        else References()
    )
    baseline, spent = None, None
    if stored:
        context.watcher.held_to(stored.run)
        baseline = yield from _as_of_now(context, stored.run)
        anchor = anchor and (yield from _as_of_now(context, anchor))
        if base and base.run:
            base = replace(base, run=(yield from _as_of_now(context, base.run)))
        if stored.outputs == "full":
            baseline, said, spent = yield from rescored(context, baseline)
            findings = [*findings, *said]
        context = _with_befores(
            context, baseline=baseline, base=base.run if base else None, anchor=anchor
        )
    can_stop = None
    if baseline and job.stops == "all" and scope.stops_early:
        can_stop = partial(clearly_regressed, baseline=baseline, settings=settings)
    candidate = yield from run_candidate(context, can_stop, partial(_is_lost, context, baseline))
    context = _as_candidate_showed(context, candidate)
    done = {case.id for case in candidate.run.cases}
    runs = GateRuns(
        candidate=candidate.run,
        baseline=baseline,
        base=base,
        anchor=anchor,
        quality=[metric.name for metric in context.metrics if metric.quality],
        not_run=[case.id for case in context.cases if case.id not in done],
        looks=candidate.looks,
        stopped_early=candidate.stopped_early,
        of_tests=job.of_tests,
    )
    so_far = Collected(runs, findings, spent or candidate.spent)
    # In an outage the other arms would cost time and show nothing.
    if len(task_errors(candidate.run)) <= context.allowed_errors:
        so_far = yield from _follow_ups(context, so_far, scope)
        others = context if stored else _with_befores(context, baseline=so_far.runs.candidate)
        so_far = yield from _controls(others, so_far, candidate, scope)
        so_far = yield from _variants(others, so_far)
        so_far = yield from _swap_checks(context, so_far, candidate)
    runs, findings, spent = yield from _probes(context, so_far, candidate)
    runs = with_logs(context, runs) if context.transcript.said else runs
    models = {name: name for name in _reported_models(candidate)} | context.clients.served_models()
    runs = replace(
        runs, candidate=replace(runs.candidate, models=models, strictness=job.strictness)
    )
    runs, watched = context.watcher.summed_up(runs)
    findings = [
        *_run_findings(context, spent),
        *watched,
        *findings,
        *_language_findings(context, runs),
    ]
    return Collected(runs, [*findings, *_column_findings(context, runs)], spent)


def _as_of_now(context: RunContext, run: ArmRun) -> Steps[ArmRun]:
    revisions = {spec.name: spec.revision for spec in run.metrics}
    specs = [*(metric.spec for metric in context.metrics), *filter(None, [context.answer_rate])]
    corrected = any(revisions.get(spec.name, spec.revision) < spec.revision for spec in specs)
    if corrected or context.case_set.earlier_hashes or any(map(is_priced, context.metrics)):
        return (yield from as_of_now(context, run))
    return run


def _with_befores(context: RunContext, **references: ArmRun | None) -> RunContext:
    if not (relative := [metric.name for metric in context.metrics if metric.spec.relative]):
        return context
    befores = {name: outputs_of(context, run) for name, run in references.items() if run}
    own = references["baseline"]
    if own and own.cases and not any(t.output for case in own.cases for t in case.trials):
        raise InputError(
            f"{relative[0]} compares with the baseline's outputs, and the baseline holds none. "
            'Record it again with --evalgate-update. store_outputs="full" keeps more than text.'
        )
    return replace(context, befores=befores)


def _as_candidate_showed(context: RunContext, candidate: Scored) -> RunContext:
    """With the metrics that its functions turned out to give, and without the cases it left out."""
    functions = [m.name for m in context.metrics if m.name in context.settings.advisory]
    unscored = [m.name for m in candidate.metrics if not has_scored(candidate, m.name)]
    names = [*(m.name for m in candidate.metrics), *functions, ANSWER_RATE]
    check_metric_names(context.settings, names, unscored)
    absent = set(candidate.left_out)
    return replace(
        context,
        metrics=candidate.metrics,
        answer_rate=candidate.run.spec(ANSWER_RATE),
        cases=[case for case in context.cases if case.id not in absent]
        if absent
        else context.cases,
    )


def _is_lost(context: RunContext, baseline: ArmRun | None, first: Scored) -> bool:
    """Whether the first few cases show a fault in the wiring that no later case can mend."""
    settings, calls = context.settings, len(first.calls)
    if first.miswired:
        return settings.allowed_errors(calls) < calls
    if not any(_needs_arm(context, control) for control in settings.controls):
        return False
    # The gate can't pass. A drop would still be worth naming, so go on if one has begun.
    specs = [spec for spec in first.run.metrics if not spec.advisory and spec.reads != "cost"]
    return not (
        baseline and any(s.worse for s in samples_between(baseline, first.run, specs, settings))
    )


def _needs_arm(context: RunContext, control: Control) -> bool:
    """And will not get it."""
    watched = any(hook in WATCHED_HOOKS for hook in control.hooks)
    return not (control.rewrite or watched) and context.task.ignores_arm


def _follow_ups(context: RunContext, so_far: Collected, scope: Scope) -> Steps[Collected]:
    runs, findings, spent = so_far
    for policy in (context.watcher.follow_up, *scope.follow_ups(context.job)):
        while not spent and (request := policy(runs, context.settings)):
            runs, spent = yield from run_follow_up(context, runs, request)
    return Collected(runs, findings, spent)


def _controls(
    context: RunContext, so_far: Collected, candidate: Scored, scope: Scope
) -> Steps[Collected]:
    runs, findings, spent = so_far
    settings, can_stop = context.settings, None
    if context.job.stops != "none" and scope.stops_early:
        can_stop = partial(
            clearly_detected, candidate=runs.candidate, baseline=runs.baseline, settings=settings
        )
    for control in () if spent or runs.stopped_early else settings.controls:
        if runs.not_run and not _needs_arm(context, control):
            continue
        arm, spent = yield from run_control(context, control, candidate, can_stop)
        if spent:  # half a control says nothing
            break
        runs = replace(runs, controls=[*runs.controls, arm])
    return Collected(runs, findings, spent)


def _variants(context: RunContext, so_far: Collected) -> Steps[Collected]:
    runs, findings, spent = so_far
    settings, ablates = context.settings, context.job.flags.ablate
    if spent or runs.not_run or not (settings.configs or settings.factors or ablates):
        return so_far
    cells = planned_cells(settings, context.redact)
    if ablates and runs.baseline:
        between, said = ablation_cells(runs.baseline.config, settings.config, context.redact)
        cells, findings = [*cells, *between], [*findings, *said]
    variants, spent = yield from run_variants(context, cells, runs.candidate)
    return Collected(replace(runs, variants=variants), findings, spent)


def _swap_checks(context: RunContext, so_far: Collected, candidate: Scored) -> Steps[Collected]:
    """A rubric may rightly ignore whose answer it reads, so only the judged RAG metrics take it."""
    runs, findings, spent = so_far
    for metric in context.metrics:
        if metric.wants_answers and not (spent or runs.not_run):
            scores, spent = yield from swap_check(context, metric, candidate)
            runs = replace(runs, swapped={**runs.swapped, metric.name: scores}) if scores else runs
    return Collected(runs, findings, spent)


def _probes(context: RunContext, so_far: Collected, candidate: Scored) -> Steps[Collected]:
    runs, findings, spent = so_far
    responded = []
    for metric in (metric for metric in context.metrics if needs_probe(metric.spec, runs.arms)):
        moved = context.job.of_tests  # a test that passes could fail
        if not spent and not context.job.of_tests:
            moved, spent = yield from probe(
                context, metric, replace(candidate, run=runs.candidate), runs.baseline
            )
        if moved or spent:  # a probe that was not paid for shows no metric dead
            responded.append(metric.name)
    return Collected(replace(runs, responded=responded), findings, spent)


def _run_findings(context: RunContext, spent: BudgetSpent | None) -> Iterator[Finding]:
    # A resumed run's calls were counted then.
    counted = context.meter.calls or context.journal.recalled
    if spent:
        yield _budget_finding(spent)
    elif {"calls", "money"} & set(context.settings.budget) and not counted:
        advice = "None was watched. Return Output(usage=...) from the task, or use arm.chat()."
        yield Finding.of("warning", Kind.BUDGET, "the budget saw no model call to count", advice)
    yield from context.journal.findings()
    yield from context.clients.findings()


def _language_findings(context: RunContext, runs: GateRuns) -> Iterator[Finding]:
    if context.settings.refusals is not True or context.answer_rate is None:
        return
    outputs = (case.trials[0].output for case in runs.candidate.cases)
    if language := unread_language([output.text for output in outputs if output and output.text]):
        what = f"most answers are in {language}, in which a refusal is not noticed"
        advice = "Set refusals=metrics.judged_refusal(), a function of your own, or False."
        yield Finding.of("warning", Kind.OTHER_LANGUAGE, what, advice)


def _reported_models(candidate: Scored) -> list[str]:
    usages = (call.output.usage for call in candidate.calls if call.output and call.output.usage)
    return sorted({made.model for usage in usages for made in reported_calls(usage) if made.model})


def _column_findings(context: RunContext, runs: GateRuns) -> Iterator[Finding]:
    """When recording: what became `expected`, or, if nothing did, what could have."""
    case_set = context.case_set
    if context.job.flags.recording:
        yield from (Finding.of("note", Kind.COLUMN_READ, r.rstrip(".")) for r in case_set.remarks)
    if not context.job.flags.recording or context.settings.columns:
        return
    for column in (name for name, field in case_set.columns.items() if field == "expected"):
        if folded(column) in ("answer", "answers"):
            what = f"the column {column!r} was read as `expected`, the right answer"
            advice = (
                "If it holds what a system once said, correct it first, or every fix will count "
                "as a drop. " + f'To say that it is right: columns={{"expected": "{column}"}}.'
            )
            yield Finding.of("warning", Kind.COLUMN_READ, what, advice)
    unscored = [
        name for name in runs.quality if not any(applies(name, c) for c in runs.candidate.cases)
    ]
    if unscored and (
        unused := list(dict.fromkeys(k for case in case_set.cases for k in case.meta))
    ):
        what = f"the columns that became no field of a case are {listing(unused, 10)}"
        from pytest_evalgate.files.column_paths import likely_column

        likely = likely_column("expected", (case.meta for case in case_set.cases)) or unused[0]
        advice = f'To use one: columns={{"expected": "{likely}"}}.'
        yield Finding.of("note", Kind.COLUMN_READ, what, advice)


def _budget_finding(spent: BudgetSpent) -> Finding:
    resume = "With no file edited, --evalgate-resume goes on from here on a fresh budget."
    return Finding.of("invalid", Kind.BUDGET, spent.what, f"{spent.advice} {resume}")


def finish(
    gate_id: str,
    runs: GateRuns,
    settings: Settings,
    *,
    findings: Sequence[Finding] = (),
    recording: bool = False,
    place: Place | None = None,
) -> GateResult:
    """The verdict and its diagnosis. It calls nothing, and reads and writes no file."""
    result = decide(gate_id, runs, settings, findings=findings, recording=recording)
    logs = {case.id: case.log for case in runs.candidate.cases if case.log}
    worst = [replace(case, log=logs.get(case.id)) for case in result.worst]
    return diagnose(replace(result, worst=worst, place=place or Place()), settings)


def wrap_up(context: RunContext, collected: Collected, result: GateResult) -> GateResult:
    """What follows the verdict: the judge's review, the bill, and the baseline."""
    settings, flags = context.settings, context.job.flags
    if settings.attribution == "judge":
        from pytest_evalgate.diagnose.review import REVIEW_ARM, review

        with context.meter.timing(REVIEW_ARM):
            result = review(result, context.clients)
    result = replace(result, costs=context.meter.costs())
    unfinished = result.verdict == "invalid" and not result.partial
    if not (collected.spent or unfinished or is_outage(collected.runs.candidate, settings)):
        context.journal.discard()
    if flags.recording and not result.partial:
        path = context.job.baseline_path
        result = record(result, path, settings, accept=flags.accept, anchor=flags.anchor)
    return context.watcher.wrapped_up(result)
