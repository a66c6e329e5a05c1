"""The runs in a baseline, a score file or a result, for `plan` and `calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_evalgate.evaluate.compare.columns import parse_choice, specs_for
from pytest_evalgate.evaluate.setup import marked_advisory
from pytest_evalgate.files.project import project_settings, root_around
from pytest_evalgate.files.results import read_result
from pytest_evalgate.files.score_source import read_scores
from pytest_evalgate.files.text import file_error, parse_json, read_text, shown
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.settings import Settings, merge_settings, stored_settings
from pytest_evalgate.records.words import listing


@dataclass(frozen=True, slots=True, kw_only=True)
class Recorded:
    name: str
    run: Run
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
    specs = [marked_advisory(s, settings) for s in specs_for(source, source, choices).values()]
    notes = [finding.text for finding in source.findings]
    guessed = [s.name for s in specs if not s.advisory and s.high is None]
    if guessed and not (choices or source.run.metrics):
        notes.append(
            f"Read as a score, though it is not from 0 to 1: {listing(guessed)}. "
            "Pick the columns with --metric NAME."
        )
    run = replace(source.run, metrics=specs)
    return [Recorded(name=source.name, run=run, settings=settings, notes=notes)]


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
