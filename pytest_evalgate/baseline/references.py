"""Loads what a run is compared with: its baseline, the base branch's, and the anchor."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pytest_evalgate.baseline.file import ANCHORS, Baseline, parse_baseline, read_baseline
from pytest_evalgate.baseline.snapshot import Snapshot, snapshot
from pytest_evalgate.evaluate.setup import Job
from pytest_evalgate.files.project import root_around
from pytest_evalgate.files.text import NewerFormatError, parse_json, shown
from pytest_evalgate.gate.base_branch import NEEDS_A_REASON, is_weaker
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding
from pytest_evalgate.records.runs import ArmRun, Base


@dataclass(slots=True, kw_only=True)
class References:
    stored: Baseline | None = None
    base: Base | None = None
    anchor: ArmRun | None = None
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
    found.anchor = read_baseline(job.anchor_path).run if job.anchor_path.exists() else None
    if not job.mode.base:
        return found
    try:
        _load_base(found, stored, snapshot(job.mode.base, job.root), job)
    except InputError as error:
        what, _, advice = str(error).partition(". ")
        found.findings.append(Finding("invalid", "Base", what, advice))
        found.base = Base(ref=job.mode.base)  # so that the command to run again names it
    return found


def _load_base(found: References, own: Baseline, base: Snapshot, job: Job) -> None:
    named = [path for path in base.json_files() if path.name == job.baseline_path.name]
    path = _counterpart([path for path in named if path.parent.name != ANCHORS], job)
    if path is None:
        what = f"{base.ref} has no baseline for this gate"
        found.findings.append(Finding("note", "Base", what, "It is new on this branch."))
        return
    theirs = _read(base, path, found)
    if theirs is None:
        return
    reason = own.accepted.reason if own.accepted and own.accepted != theirs.accepted else None
    same = (theirs.cases, theirs.metrics) == (own.cases, own.metrics)
    found.base = Base(ref=base.ref, run=None if same else theirs.run, accepted=reason)
    if not same and base.is_ahead():
        advice = "If its baseline is the newer one, merge it first."
        found.findings.append(Finding("note", "Base", f"this branch is behind {base.ref}", advice))
    anchor_path = path.parent / ANCHORS / path.name
    if anchor_path in named and (anchor := _read(base, anchor_path, found)):
        _hold_anchor(found, anchor.run, base.ref, job, accepted=reason is not None)


def _counterpart(named: list[PurePosixPath], job: Job) -> PurePosixPath | None:
    """By name, so that a move hides nothing. Another project may have a gate of the same id."""
    places = {Path(os.path.normpath(job.root / path)): path for path in named}
    same_place = [p for p in places if p == Path(os.path.normpath(job.baseline_path))]
    same_project = [p for p in places if root_around(p.parent) == job.root]
    moved_away = [p for p in places if not p.exists()]
    return next((places[p] for p in (*same_place, *same_project, *moved_away)), None)


def _hold_anchor(found: References, theirs: ArmRun, ref: str, job: Job, *, accepted: bool) -> None:
    """An anchor that came down a little with each pull request would catch nothing."""
    if found.anchor and not is_weaker(theirs, found.anchor, job.settings):
        return
    what = f"the anchor that {ref} has was {'lowered' if found.anchor else 'deleted'}"
    if accepted:
        found.findings.append(Finding("warning", "Accepted", what))
        return
    advice = f"{NEEDS_A_REASON} Otherwise restore {shown(job.anchor_path)} from {ref}."
    found.findings.append(Finding("invalid", "Base", what, advice, mended_by_recording=True))
    found.anchor = theirs


def _read(base: Snapshot, path: PurePosixPath, found: References) -> Baseline | None:
    text, label = base.text(path), Path(f"{base.ref}:{path}")
    try:
        return parse_baseline(parse_json(text, label), text, label)
    except NewerFormatError:
        raise
    except InputError:  # or else the pull request that mends it could never pass
        found.findings.append(Finding("warning", "Base", f"{label} is damaged, and is left out"))
        return None
