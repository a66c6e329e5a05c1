"""Splits a gate over machines, and joins the parts into what one process would have found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pytest_evalgate.files.git import commit_of
from pytest_evalgate.gate import order
from pytest_evalgate.gate.early_stop import (
    clearly_detected,
    clearly_regressed,
    failed_in,
    simulate_stop,
)
from pytest_evalgate.gate.errors import calls_in, task_errors
from pytest_evalgate.gate.limits import second_try
from pytest_evalgate.gate.liveness import needs_probe
from pytest_evalgate.gate.second_look import all_rounds, further_tries
from pytest_evalgate.gate.verdict import from_findings
from pytest_evalgate.pipeline import Collected, Policy, Scope, finish
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.cost import ArmCost, total_cost
from pytest_evalgate.records.result import Finding, GateResult, Kind, Shard
from pytest_evalgate.records.runs import ArmRun, CaseRun, ControlRun, GateRuns, in_order
from pytest_evalgate.records.settings import Settings, stored_settings
from pytest_evalgate.runner.context import Job, RunContext
from pytest_evalgate.text.words import count, listing


class OneShard(Scope):
    stops_early = False  # it runs all its cases, and the merge works out where one process would

    def __init__(self, index: int, total: int) -> None:
        self._index, self._total = index, total
        self.journal_suffix = f"-{index}-of-{total}"

    def cases(self, cases: Sequence[Case], seed: int) -> tuple[Sequence[Case], Sequence[Case]]:
        own = order.shard_cases(order.seeded_groups(cases, seed), self._index, self._total)
        return [case for case in cases if case.id in own], cases

    def follow_ups(self, job: Job) -> Sequence[Policy]:
        if not job.settings.auto:
            return [second_try]
        return [all_rounds, second_try, partial(further_tries, whole=False)]

    def result(self, context: RunContext, collected: Collected) -> GateResult:
        job, (runs, findings, _) = context.job, collected
        done = len(runs.candidate.cases)
        what = f"no verdict; part {self._index} of {self._total} ran {count(done, 'case')}"
        advice = "Join the result files of all parts with `evalgate merge`."
        # The merge will fail on these, so say them where they happened.
        faults = [replace(f, level="warning") for f in findings if f.level == "invalid"]
        shard = Shard(
            index=self._index,
            count=self._total,
            plan=_shared_by_all_parts(context),
            cases=[case.id for case in context.case_set.cases],
            stops=job.stops,
            findings=findings,
        )
        return replace(
            from_findings(job.id, [Finding.of("invalid", Kind.SHARD, what, advice), *faults]),
            partial="shard",
            shard=shard,
            cases=done,
            settings=job.settings.rules(),
            recording=job.flags.recording,
            place=job.place,
            runs=runs,
        )


def _shared_by_all_parts(context: RunContext) -> str:
    job, settings = context.job, context.settings
    fingerprints = [metric.spec.fingerprint for metric in context.metrics]
    controls = [control.spec for control in settings.controls]
    flags = [job.flags.recording, job.flags.ablate, job.flags.base, job.stops]
    commit = commit_of("HEAD", job.root)
    return digest([context.run_hash, fingerprints, controls, settings.rules(), flags, commit])


def merge_gate(parts: Sequence[GateResult]) -> GateResult:
    """`parts` are one gate's results, from every shard that has it."""
    first = parts[0]
    for part in parts:
        if part.shard is None and part.runs is None:  # it could not run there, and says why
            return part
    pieces = [(part.shard, part.runs) for part in parts if part.shard and part.runs]
    if problem := _mismatch([shard for shard, _ in pieces], len(parts)):
        return replace(from_findings(first.id, [problem]), place=first.place)
    pieces.sort(key=lambda piece: piece[0].index)
    shard, settings = pieces[0][0], stored_settings(first.settings)
    runs = _as_one_process(_joined([runs for _, runs in pieces], shard, settings), shard, settings)
    findings = list(dict.fromkeys(finding for own, _ in pieces for finding in own.findings))
    rounds = {
        own.index: part.candidate.whole_rounds for own, part in pieces if part.candidate.cases
    }
    if settings.auto and (
        short := [i for i, made in rounds.items() if made < max(rounds.values())]
    ):
        what = f"shard {listing([f'{i}/{shard.count}' for i in short])} lacks rounds"
        advice = "Errors or its budget ended it early. Run it again."
        findings.append(Finding.of("invalid", Kind.SHARDS_MISMATCH, what, advice))
    return replace(
        finish(
            first.id,
            runs,
            settings,
            findings=findings,
            recording=first.recording,
            place=first.place,
        ),
        expected_failure=first.expected_failure,
        costs=_summed([cost for part in parts for cost in part.costs]),
        study=first.study,
    )


def _mismatch(shards: Sequence[Shard], parts: int) -> Finding | None:
    def problem(what: str, advice: str) -> Finding:
        return Finding.of("invalid", Kind.SHARDS_MISMATCH, what, advice)

    if len(shards) < parts:
        return problem("a file is no shard", "Give only results of --evalgate-shard=i/n.")
    if len({(shard.plan, shard.count) for shard in shards}) > 1:
        advice = "Run all on the same commit, with the same cases, settings and number of parts."
        return problem("the shards are from different runs", advice)
    seen, total = Counter(shard.index for shard in shards), shards[0].count
    if doubled := [f"{index}/{total}" for index, times in sorted(seen.items()) if times > 1]:
        return problem(f"shard {listing(doubled)} is there twice", "Give each part once.")
    if missing := [f"{index}/{total}" for index in range(1, total + 1) if index not in seen]:
        return problem(f"shard {listing(missing)} is missing", "Run it, and merge all parts.")
    return None


def _summed(costs: Sequence[ArmCost]) -> list[ArmCost]:
    by_arm = defaultdict(list)
    for cost in costs:
        by_arm[cost.arm].append(cost)
    return [total_cost(arm, own) for arm, own in by_arm.items()]


def _joined(parts: Sequence[GateRuns], shard: Shard, settings: Settings) -> GateRuns:
    cases = [case for part in parts for case in part.candidate.cases]
    seeded = [case for group in order.seeded_groups(cases, settings.seed) for case in group]

    def join(runs: Sequence[ArmRun], in_stages: bool = False) -> ArmRun:
        return in_order(_one_run(runs, seeded if in_stages else shard.cases), shard.cases)

    controls, variants = defaultdict(list), defaultdict(list)
    for part in parts:
        for arm in part.controls:
            controls[arm.control.name].append(arm)
        for place, variant in enumerate(part.variants):
            variants[place].append(variant)
    candidate = join([part.candidate for part in parts], shard.stops == "all")

    def control(arms: Sequence[ControlRun]) -> ControlRun:
        moves = sorted({kind for arm in arms for kind in arm.moves})
        if not (applied := [arm for arm in arms if not arm.why_not_applied]):
            return replace(max(arms, key=lambda arm: len(arm.moves)), moves=moves)
        run = join([arm.run for arm in applied], shard.stops != "none")
        return replace(applied[0], run=run, moves=moves)

    def variant_run(runs: Sequence[ArmRun]) -> ArmRun:
        is_candidate = all(
            run == _as_variant(part.candidate) for run, part in zip(runs, parts, strict=False)
        )
        return _as_variant(candidate) if is_candidate else join(runs)

    return replace(
        parts[0],
        candidate=candidate,
        baseline=_baseline(parts),
        controls=[control(arms) for arms in controls.values()],
        variants=[
            replace(same[0], run=variant_run([v.run for v in same])) for same in variants.values()
        ],
        responded=list(dict.fromkeys(name for part in parts for name in part.responded or ())),
        second_tries={case: again for part in parts for case, again in part.second_tries.items()},
        further_tries={case: more for part in parts for case, more in part.further_tries.items()},
        swapped={
            name: [score for part in parts for score in part.swapped.get(name, ())]
            for name in dict.fromkeys(name for part in parts for name in part.swapped)
        },
        not_run=[case for part in parts for case in part.not_run],
        replies=[line for part in parts for line in part.replies],
    )


def _as_variant(candidate: ArmRun) -> ArmRun:
    return replace(candidate, models={}, strictness={}, prompts=())


def _one_run(runs: Sequence[ArmRun], call_order: Sequence[str]) -> ArmRun:
    place = {case: index for index, case in enumerate(call_order)}
    firsts = sorted(
        (
            min((place.get(c.id, 0) for c in run.cases if failed_in(c, source)), default=0),
            source,
            text,
        )
        for run in runs
        for source, text in run.tracebacks.items()
    )
    served = defaultdict(set)
    for asked, names in (entry for run in runs for entry in run.models.items()):
        served[asked].update(names.split(", "))
    return replace(
        max(runs, key=lambda run: sum(not case.errored for case in run.cases)),
        cases=[case for run in runs for case in run.cases],
        models={asked: ", ".join(sorted(served[asked])) for asked in sorted(served)},
        tracebacks={source: text for _, source, text in reversed(firsts)},
    )


def _baseline(parts: Sequence[GateRuns]) -> ArmRun | None:
    """Where a metric has changed, each shard has scored its own cases' stored outputs again."""
    stored = [part.baseline for part in parts if part.baseline]
    if len(stored) < len(parts):
        return None
    owned: dict[str, CaseRun] = {}
    for part, baseline in zip(parts, stored, strict=True):
        if baseline.metrics != stored[0].metrics:  # it failed in one, whose old scores say so
            now = part.candidate.metrics
            return min(baseline, stored[0], key=lambda run: sum(s in now for s in run.metrics))
        own = {case.id for case in part.candidate.cases}
        owned |= {case.id: case for case in baseline.cases if case.id in own}
    return replace(stored[0], cases=[owned.get(case.id, case) for case in stored[0].cases])


def _as_one_process(runs: GateRuns, shard: Shard, settings: Settings) -> GateRuns:
    """Drops what a single run would not have got to."""
    run, baseline = runs.candidate, runs.baseline
    every_arm = runs.arms
    stages = order.stages(order.seeded_groups(run.cases, settings.seed))
    allowed = settings.allowed_errors(calls_in(run))
    if baseline and shard.stops == "all" and not runs.not_run:
        regressed = partial(clearly_regressed, baseline=baseline, settings=settings)
        kept, looks = simulate_stop(run, stages, regressed, allowed)
        runs = replace(_stopped_at(runs, kept) if kept else runs, looks=looks)
    if len(task_errors(runs.candidate)) > allowed or (runs.not_run and not runs.stopped_early):
        runs = replace(runs, controls=(), variants=(), second_tries={})

    def control(arm: ControlRun) -> ControlRun:
        def can_stop(so_far: ArmRun) -> bool:
            return clearly_detected(replace(arm, run=so_far), run, baseline, settings)

        kept, _ = simulate_stop(arm.run, stages, can_stop, allowed)
        return replace(arm, run=kept, stopped_early=True) if kept else arm

    if shard.stops != "none":
        runs = replace(runs, controls=[control(arm) for arm in runs.controls])
    # One process probes what is constant in the arms it kept. What varied beyond them responds.
    kept_arms = runs.arms
    responded = [
        spec.name
        for spec in run.metrics
        if needs_probe(spec, kept_arms)
        and (spec.name in (runs.responded or ()) or not needs_probe(spec, every_arm))
    ]
    return replace(runs, responded=responded)


def _stopped_at(runs: GateRuns, kept: ArmRun) -> GateRuns:
    reached = {case.id for case in kept.cases}
    return replace(
        runs,
        candidate=kept,
        controls=(),
        variants=(),
        second_tries={case: again for case, again in runs.second_tries.items() if case in reached},
        not_run=[case.id for case in runs.candidate.cases if case.id not in reached],
        stopped_early=True,
    )
