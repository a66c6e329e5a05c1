"""Loads what a run is compared with: its baseline, the base branch's, and the anchor."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pytest_evalgate.evaluate.setup import Job
from pytest_evalgate.files.baseline import ANCHORS, Baseline, parse_baseline, read_baseline
from pytest_evalgate.files.git import Snapshot, snapshot
from pytest_evalgate.files.text import parse_json, shown
from pytest_evalgate.files.versions import NewerFormatError
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.run import Run
from pytest_evalgate.records.runs import Base


@dataclass(slots=True, kw_only=True)
class References:
    stored: Baseline | None = None
    base: Base | None = None
    anchor: Run | None = None
    findings: list[Finding] = field(default_factory=list)


def load_references(job: Job) -> References:
    path, found = job.baseline_path, References()
    if job.mode.recording or job.mode.smoke:
        return found
    if not path.exists():
        advice = f"Record {shown(path)} with --evalgate-update, and commit it."
        found.findings.append(Finding("invalid", "Baseline", "no baseline", advice, True))
        return found
    stored = found.stored = read_baseline(path)
    anchor = read_baseline(job.anchor_path) if job.anchor_path.exists() else None
    try:
        if job.mode.base:
            anchor = _load_base(found, stored, snapshot(job.mode.base, job.root), job) or anchor
    except InputError as error:
        what, _, advice = str(error).partition(". ")
        found.findings.append(Finding("invalid", "Base", what, advice))
    found.anchor = anchor.run if anchor and anchor.cases != stored.cases else None
    return found


def _load_base(found: References, own: Baseline, base: Snapshot, job: Job) -> Baseline | None:
    """Returns the base's anchor, which holds unless this branch gives a reason."""
    # By name, so that moving the folder hides nothing.
    here = PurePosixPath(Path(job.settings.baseline_dir).as_posix())
    named = [p for p in map(PurePosixPath, base.paths()) if p.name == job.baseline_path.name]
    named.sort(key=lambda path: not path.is_relative_to(here))
    theirs, anchor = (
        _read(base, [path for path in named if (path.parent.name == ANCHORS) == is_anchor], found)
        for is_anchor in (False, True)
    )
    if theirs is None:
        what = f"{base.ref} has no baseline for this gate"
        found.findings.append(Finding("note", "Base", what, "It is new on this branch."))
        return None
    reason = own.accepted.reason if own.accepted and own.accepted != theirs.accepted else None
    same = (theirs.cases, theirs.metrics) == (own.cases, own.metrics)
    found.base = Base(ref=base.ref, run=None if same else theirs.run, accepted=reason)
    return anchor if reason is None else None


def _read(base: Snapshot, paths: list[PurePosixPath], found: References) -> Baseline | None:
    if not paths:
        return None
    text, label = base.text(str(paths[0])), Path(f"{base.ref}:{paths[0]}")
    try:
        return parse_baseline(parse_json(text, label), text, label)
    except NewerFormatError:
        raise
    except InputError:  # or else the pull request that mends it could never pass
        found.findings.append(Finding("warning", "Base", f"{label} is damaged, and is left out"))
        return None
