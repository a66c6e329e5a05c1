"""Splits a gate over machines, and joins the parts into what one process would have found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pytest_evalgate.diagnose import diagnose
from pytest_evalgate.evaluate.shards.joining import as_one_process, joined
from pytest_evalgate.evaluate.study.outcome import with_study
from pytest_evalgate.gate.conclusion import conclude
from pytest_evalgate.gate.evidence import Evidence, evidence_from
from pytest_evalgate.gate.verdict import from_findings
from pytest_evalgate.records.cost import ArmCost, total_cost
from pytest_evalgate.records.result import Finding, GateResult, Shard
from pytest_evalgate.records.settings import Settings, stored_settings
from pytest_evalgate.records.words import count, listing


def shard_result(gate_id: str, evidence: Evidence, shard: Shard, settings: Settings) -> GateResult:
    advice = "Join the result files of all parts with `evalgate merge`."
    done = count(len(evidence.candidate.cases), "case")
    what = f"no verdict; part {shard.index} of {shard.count} ran {done}"
    # The merge will fail on these, so say them where they happened.
    faults = [replace(f, level="warning") for f in shard.findings if f.level == "invalid"]
    return replace(
        from_findings(gate_id, [Finding("invalid", "Shard", what, advice), *faults]),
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
    runs = as_one_process(joined([runs for _, runs in pieces], shard, settings), shard, settings)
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


def _summed(costs: Sequence[ArmCost]) -> list[ArmCost]:
    by_arm = defaultdict(list)
    for cost in costs:
        by_arm[cost.arm].append(cost)
    return [total_cost(arm, own) for arm, own in by_arm.items()]
