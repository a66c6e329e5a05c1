"""Lines up repeated runs of one system, case by case."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_evalgate.evaluate.planning.files import Recorded, read_recorded
from pytest_evalgate.gate.pairing import comparable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.run import CaseRun
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.records.words import count, listing

Rerun = Mapping[int, CaseRun]  # one case, by the number of each run that has it


@dataclass(frozen=True, slots=True, kw_only=True)
class Reruns:
    runs: int
    cases: Sequence[Rerun]  # each is in two runs or more
    metrics: Sequence[MetricSpec]  # the gated ones
    settings: Settings
    notes: Sequence[str]


def read_reruns(files: Sequence[str], metrics: Sequence[str], gate: str | None) -> Reruns:
    """Each of several files is one run. In a single file, each repeat is."""
    recorded = [_one_gate(file, read_recorded(file, metrics, gate)) for file in files]
    if len({Path(file).resolve() for file in files}) < len(files):
        raise InputError("a file is given twice, which would hide the noise. Give each run once.")
    by_id: dict[str, dict[int, CaseRun]] = defaultdict(dict)
    for number, one in enumerate(recorded):
        for case in one.run.cases:
            repeats = (replace(case, trials=[trial]) for trial in case.trials)
            by_id[case.id].update(enumerate(repeats) if len(files) == 1 else [(number, case)])
    cases = [
        runs
        for _, runs in sorted(by_id.items())
        if len(runs) > 1 and len({case.hash for case in runs.values()} - {None}) <= 1
    ]
    if not cases:
        raise InputError(
            f"{listing(files)}: no case was run twice. Give a file with repeats, or the files of "
            "two or more runs on the same cases."
        )
    notes = list(dict.fromkeys(note for one in recorded for note in one.notes))
    if left := len(by_id) - len(cases):
        notes.append(f"Left out: {count(left, 'case')} with only one run, or edited between runs.")
    if any(one.run.config != recorded[0].run.config for one in recorded):
        notes.append("These runs differ in their config, so an alarm may be a true one.")
    return Reruns(
        runs=1 + max(max(runs) for runs in cases),
        cases=cases,
        metrics=_shared_metrics(files, recorded),
        settings=next((one for one in recorded if one.result), recorded[0]).settings,
        notes=notes,
    )


def _one_gate(file: str, gates: Sequence[Recorded]) -> Recorded:
    if len(gates) > 1:
        names = listing([gate.name for gate in gates])
        raise InputError(f"{file}: pick one gate with --gate ID. It has {names}.")
    return gates[0]


def _shared_metrics(files: Sequence[str], recorded: Sequence[Recorded]) -> list[MetricSpec]:
    specs: dict[str, MetricSpec] = {}
    for file, one in zip(files, recorded, strict=True):
        for spec in (spec for spec in one.run.metrics if not spec.advisory):
            for other_file, other in zip(files, recorded, strict=True):
                if not comparable(spec, other.run):
                    raise InputError(
                        f"{other_file}: {spec.name} is missing, or is not scored as in {file}. "
                        "Give runs of one gate, or pick the shared columns with --metric."
                    )
            # A range is guessed from each score file, and only the widest holds them all.
            if spec.name not in specs or (spec.fingerprint is None and spec.high is None):
                specs[spec.name] = spec
    if not specs:
        raise InputError(f"{files[0]}: no metric is gated. Gate one with --metric NAME:gated.")
    return list(specs.values())
