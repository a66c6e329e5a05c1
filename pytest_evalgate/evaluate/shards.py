"""Splits a gate over machines, and joins the parts into what one process would have found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pytest_evalgate.diagnose import diagnose
from pytest_evalgate.evaluate.stages import in_order
from pytest_evalgate.evaluate.study_outcome import with_study
from pytest_evalgate.gate import order
from pytest_evalgate.gate.conclusion import conclude
from pytest_evalgate.gate.early_stop import plainly_detected, plainly_regressed, replay
from pytest_evalgate.gate.evidence import Evidence, evidence_from
from pytest_evalgate.gate.faults import is_outage
from pytest_evalgate.gate.liveness import needs_probe
from pytest_evalgate.gate.verdict import from_findings
from pytest_evalgate.records.cost import ArmCost, total_cost
from pytest_evalgate.records.result import Finding, GateResult, Shard
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.runs import ControlRun, Runs
from pytest_evalgate.records.settings import Settings, stored_settings
from pytest_evalgate.records.words import count, listing


def shard_result(gate_id: str, evidence: Evidence, shard: Shard, settings: Settings) -> GateResult:
    advice = "Join the result files of all parts with `evalgate merge`."
    done = count(len(evidence.candidate.cases), "case")
    what = f"no verdict; part {shard.index} of {shard.count} ran {done}"
    return replace(
        from_findings(gate_id, [Finding("invalid", "Shard", what, advice)]),
        partial="shard",
        shard=shard,
        cases=len(evidence.candidate.cases),
        settings=settings.rules(),
        runs=evidence.runs,
    )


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
    runs = _as_one_process(_joined([runs for _, runs in pieces], shard.cases), shard, settings)
    findings = list(dict.fromkeys(finding for own, _ in pieces for finding in own.findings))
    evidence = evidence_from(runs, recording=first.recording, findings=findings)
    result = replace(
        conclude(first.id, evidence, settings),
        place=first.place,
        recording=first.recording,
        expected_failure=first.expected_failure,
        costs=_summed([cost for part in parts for cost in part.costs]),
    )
    return with_study(diagnose(result, settings), first.study, settings)


def _mismatch(shards: Sequence[Shard], parts: int) -> Finding | None:
    def problem(what: str, advice: str) -> Finding:
        return Finding("invalid", "Shards", what, advice)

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


def _joined(parts: Sequence[Runs], ids: Sequence[str]) -> Runs:
    def join(runs: Sequence[Run]) -> Run:
        fullest = max(runs, key=lambda run: len(run.cases))
        whole = replace(
            fullest,
            cases=[case for run in runs for case in run.cases],
            models={asked: name for run in runs for asked, name in run.models.items()},
            tracebacks={
                source: text for run in runs[::-1] for source, text in run.tracebacks.items()
            },
        )
        return in_order(whole, ids)

    controls, variants = defaultdict(list), defaultdict(list)
    for part in parts:
        for arm in part.controls:
            controls[arm.control.name].append(arm)
        for place, variant in enumerate(part.variants):
            variants[place].append(variant)

    def control(arms: Sequence[ControlRun]) -> ControlRun:
        applied = [arm for arm in arms if not arm.why_not_applied]
        return replace(applied[0], run=join([arm.run for arm in applied])) if applied else arms[0]

    return replace(
        parts[0],
        candidate=join([part.candidate for part in parts]),
        controls=[control(arms) for arms in controls.values()],
        variants=[replace(same[0], run=join([v.run for v in same])) for same in variants.values()],
        responded=list(dict.fromkeys(name for part in parts for name in part.responded or ())),
        second_tries={case: again for part in parts for case, again in part.second_tries.items()},
        not_run=[case for part in parts for case in part.not_run],
    )


def _as_one_process(runs: Runs, shard: Shard, settings: Settings) -> Runs:
    """Drops what a single run would not have got to."""
    run, baseline = runs.candidate, runs.baseline
    every_arm = [run, *(arm.run for arm in runs.controls)]
    stages = order.stages(order.seeded_groups(run.cases, settings.seed))
    if runs.not_run or is_outage(run, settings):
        runs = replace(runs, controls=(), variants=(), second_tries={})
    elif baseline and shard.stops == "all":
        kept, looks = replay(
            run, stages, partial(plainly_regressed, baseline=baseline, settings=settings)
        )
        runs = _stopped_at(runs, kept) if kept else runs
        runs = replace(runs, looks=looks)

    def control(arm: ControlRun) -> ControlRun:
        def is_plain(so_far: Run) -> bool:
            return plainly_detected(replace(arm, run=so_far), run, baseline, settings)

        kept, _ = replay(arm.run, stages, is_plain)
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


def _summed(costs: Sequence[ArmCost]) -> list[ArmCost]:
    by_arm = defaultdict(list)
    for cost in costs:
        by_arm[cost.arm].append(cost)
    return [total_cost(arm, own) for arm, own in by_arm.items()]
