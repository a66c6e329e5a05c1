"""Joins the records of a gate's shards into those that one process would have made."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pytest_evalgate.evaluate.arms.stages import in_order
from pytest_evalgate.gate import order
from pytest_evalgate.gate.early_stop import failed_in, plainly_detected, plainly_regressed, replay
from pytest_evalgate.gate.faults import calls_in, task_errors
from pytest_evalgate.gate.liveness import needs_probe
from pytest_evalgate.records.result import Shard
from pytest_evalgate.records.run import CaseRun, Run
from pytest_evalgate.records.runs import ControlRun, Runs
from pytest_evalgate.records.settings import Settings


def joined(parts: Sequence[Runs], shard: Shard, settings: Settings) -> Runs:
    cases = [case for part in parts for case in part.candidate.cases]
    seeded = [case for group in order.seeded_groups(cases, settings.seed) for case in group]

    def join(runs: Sequence[Run], in_stages: bool = False) -> Run:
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

    def variant_run(runs: Sequence[Run]) -> Run:
        is_candidate = all(
            run == replace(part.candidate, models={})
            for run, part in zip(runs, parts, strict=False)
        )
        return replace(candidate, models={}) if is_candidate else join(runs)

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
        not_run=[case for part in parts for case in part.not_run],
    )


def _one_run(runs: Sequence[Run], call_order: Sequence[str]) -> Run:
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


def _baseline(parts: Sequence[Runs]) -> Run | None:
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


def as_one_process(runs: Runs, shard: Shard, settings: Settings) -> Runs:
    """Drops what a single run would not have got to."""
    run, baseline = runs.candidate, runs.baseline
    every_arm = [run, *(arm.run for arm in runs.controls)]
    stages = order.stages(order.seeded_groups(run.cases, settings.seed))
    allowed = settings.allowed_errors(calls_in(run))
    if baseline and shard.stops == "all" and not runs.not_run:
        regressed = partial(plainly_regressed, baseline=baseline, settings=settings)
        kept, looks = replay(run, stages, regressed, allowed)
        runs = replace(_stopped_at(runs, kept) if kept else runs, looks=looks)
    if len(task_errors(runs.candidate)) > allowed or (runs.not_run and not runs.stopped_early):
        runs = replace(runs, controls=(), variants=(), second_tries={})

    def control(arm: ControlRun) -> ControlRun:
        def is_plain(so_far: Run) -> bool:
            return plainly_detected(replace(arm, run=so_far), run, baseline, settings)

        kept, _ = replay(arm.run, stages, is_plain, allowed)
        return replace(arm, run=kept, stopped_early=True) if kept else arm

    if shard.stops != "none":
        runs = replace(runs, controls=[control(arm) for arm in runs.controls])
    # One process probes what is constant in the arms it kept. What varied beyond them responds.
    kept_arms = [runs.candidate, *(arm.run for arm in runs.controls)]
    responded = [
        spec.name
        for spec in run.metrics
        if needs_probe(spec, kept_arms)
        and (spec.name in (runs.responded or ()) or not needs_probe(spec, every_arm))
    ]
    return replace(runs, responded=responded)


def _stopped_at(runs: Runs, kept: Run) -> Runs:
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
