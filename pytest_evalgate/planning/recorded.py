"""The runs in a baseline, a score file or a result, and repeated runs lined up case by case."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_evalgate.compare.columns import parse_choice, specs_for
from pytest_evalgate.compare.sources import read_scores
from pytest_evalgate.files.project import project_settings, root_around
from pytest_evalgate.files.results import read_result
from pytest_evalgate.files.text import file_error, parse_json, read_text, shown
from pytest_evalgate.gate.base_branch import rules_of
from pytest_evalgate.gate.pairing import comparable
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.runs import ArmRun, CaseRun
from pytest_evalgate.records.settings import Settings, merge_settings, stored_settings
from pytest_evalgate.text.words import count, listing


@dataclass(frozen=True, slots=True, kw_only=True)
class Recorded:
    name: str
    run: ArmRun
    settings: Settings
    result: GateResult | None = None
    notes: Sequence[str] = ()


def read_recorded(file: str, metrics: Sequence[str], gate: str | None) -> list[Recorded]:
    """One for each gate of a result, or else just one. `metrics` is as for `compare`."""
    path = Path(file)
    if path.name.lower().endswith((".json", ".json.gz")):
        data = parse_json(read_text(path), path)
        if isinstance(data, dict) and {"format", "gates"} <= data.keys():
            if metrics:
                raise file_error(path, None, "a result has its own metrics. Leave out --metric.")
            return _gates(path, gate)
    settings = merge_settings(project_settings(root_around(Path.cwd())))
    choices = [parse_choice(choice) for choice in metrics]
    source = read_scores(file, [choice.name for choice in choices], "scores")
    settings = _as_recorded(settings, source.run)
    specs = [settings.with_advisory(s) for s in specs_for(source, source, choices).values()]
    notes = [finding.text for finding in source.findings]
    guessed = [s.name for s in specs if not s.advisory and s.high is None]
    if guessed and not (choices or source.run.metrics):
        notes.append(
            f"Read as a score, though it is not from 0 to 1: {listing(guessed)}. "
            "Pick the columns with --metric NAME."
        )
    run = replace(source.run, metrics=specs)
    return [Recorded(name=source.name, run=run, settings=settings, notes=notes)]


def _as_recorded(settings: Settings, run: ArmRun) -> Settings:
    """With what a baseline keeps of its gate's own settings."""
    stored, usual = rules_of(run.strictness), Settings()
    own = {name: getattr(stored, name) for name in usual.rules().keys() & run.strictness}
    return replace(settings, **{k: v for k, v in own.items() if v != getattr(usual, k)})


def _gates(path: Path, name: str | None) -> list[Recorded]:
    gates = read_result(path).gates
    if name is not None and gates:
        found = [g for g in gates if g.id == name] or [g for g in gates if name in g.id]
        if not found:
            hint = suggest(name, (g.id for g in gates))
            raise InputError(f"{shown(path)}: there is no gate {name!r}. {hint}")
        gates = found
    recorded = [
        Recorded(name=g.id, run=g.runs.candidate, settings=stored_settings(g.settings), result=g)
        for g in gates
        if g.runs
    ]
    if not recorded:
        raise file_error(path, None, "no gate scored a case. Give the result of a run that did.")
    return recorded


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
            + ' Under repeats="auto" the baseline has them.'
            * recorded[0].settings.auto
        )
    notes = list(dict.fromkeys(note for one in recorded for note in one.notes))
    if left := len(by_id) - len(cases):
        notes.append(f"Left out: {count(left, 'case')} with only one run, or edited between runs.")
    if any(one.run.config != recorded[0].run.config for one in recorded):
        notes.append("These runs differ in their config, so an alarm may be a true one.")
    if len(files) == 1 and any(one.settings.auto for one in recorded):
        notes.append('This is for one run a case. repeats="auto" aims at the same rate.')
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
