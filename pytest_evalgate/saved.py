"""Records a baseline from a result file, without running again."""

from dataclasses import replace
from pathlib import Path

from pytest_evalgate.baseline.recording import (
    NOTHING_RECORDED,
    obstacles_to_recording,
    record,
)
from pytest_evalgate.files.project import repository_root, root_around
from pytest_evalgate.gate.verdict import from_findings, with_findings
from pytest_evalgate.pipeline import finish
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import (
    lacks_rounds,
    scored_against,
)
from pytest_evalgate.records.settings import stored_settings
from pytest_evalgate.text.words import count, listing


def record_saved(
    saved: GateResult, folder: Path, *, accept: str | None, to_accept: str | None = None
) -> GateResult:
    """From a result file, into the repository that `folder` is in."""
    top = repository_root(root_around(folder)).resolve()
    path = top / (saved.place.baseline_file or "")
    if (obstacles := obstacles_to_recording(saved, path, top)) or saved.runs is None:
        refused = from_findings(saved.id, [*obstacles, NOTHING_RECORDED])
        return replace(refused, place=saved.place, recording=True)
    settings, findings = stored_settings(saved.settings), []
    if settings.auto and lacks_rounds(saved.runs.candidate):
        made = count(saved.runs.candidate.whole_rounds, "round")
        what = f"that run made {made}, too few for a baseline"
        advice = 'Under repeats="auto", record with pytest --evalgate-update.'
        lacking = Finding.of("invalid", Kind.UNRECORDABLE, what, advice, mended_by_recording=True)
        refused = from_findings(saved.id, [lacking, NOTHING_RECORDED])
        return replace(refused, place=saved.place, recording=True)
    runs = replace(saved.runs, baseline=None, base=None, anchor=None, looks=0, further_tries={})
    runs = replace(runs, candidate=scored_against(runs.candidate, "self"))
    if stopped := [arm.control.name for arm in runs.controls if arm.stopped_early]:
        what = f"the effect of {listing(stopped)} is not recorded, since that run stopped it early"
        advice = "--evalgate-update records it."
        findings.append(Finding.of("note", Kind.EFFECT_NOT_RECORDED, what, advice))
    fresh = finish(saved.id, runs, settings, recording=True, place=saved.place)
    fresh = replace(with_findings(fresh, findings), costs=saved.costs)
    return record(fresh, path, settings, accept=accept, to_accept=to_accept)
