"""Loads what a run is compared with: its baseline, the base branch's, and the anchor."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pytest_evalgate.baseline.file import (
    ANCHORS,
    Baseline,
    anchor_path,
    parse_baseline,
    read_baseline,
)
from pytest_evalgate.baseline.snapshot import RefError, Snapshot, snapshot
from pytest_evalgate.files.project import root_around
from pytest_evalgate.files.text import NewerFormatError, parse_json, shown
from pytest_evalgate.gate.base_branch import NEEDS_A_REASON, is_weaker
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, Base
from pytest_evalgate.records.settings import Settings


class References(NamedTuple):
    stored: Baseline | None = None
    base: Base | None = None
    anchor: ArmRun | None = None
    findings: Sequence[Finding] = ()


def load_references(path: Path, root: Path, base_ref: str | None, settings: Settings) -> References:
    if not path.exists():
        advice = f"Record {shown(path)} with --evalgate-update, and commit it."
        missing = Finding.of(
            "invalid", Kind.NO_BASELINE, "no baseline", advice, mended_by_recording=True
        )
        return References(findings=[missing])
    own = read_baseline(path)
    anchor = read_baseline(anchor_path(path)).run if anchor_path(path).exists() else None
    if not base_ref:
        return References(own, None, anchor)
    try:
        return _with_base(own, anchor, snapshot(base_ref, root), path, settings)
    except (RefError, NewerFormatError) as error:
        problem = Finding.of("invalid", Kind.BASE_UNREADABLE, error.what, error.advice)
    # With the ref, so that the command to run again names it.
    return References(own, Base(ref=base_ref), anchor, [problem])


def _with_base(
    own: Baseline, anchor: ArmRun | None, files: Snapshot, own_path: Path, settings: Settings
) -> References:
    ref, named = files.ref, [path for path in files.json_files() if path.name == own_path.name]
    path = _counterpart([p for p in named if p.parent.name != ANCHORS], own_path, files.root)
    if path is None:
        what = f"{ref} has no baseline for this gate"
        new = Finding.of("note", Kind.NEW_ON_BRANCH, what, "It is new on this branch.")
        return References(own, None, anchor, [new])
    theirs = _read(files, path)
    if isinstance(theirs, Finding):
        return References(own, None, anchor, [theirs])
    reason = own.accepted.reason if own.accepted and own.accepted != theirs.accepted else None
    same = (theirs.cases, theirs.metrics) == (own.cases, own.metrics)
    base, findings = Base(ref=ref, run=None if same else theirs.run, accepted=reason), []
    if not same and files.is_ahead():
        advice = "If its baseline is the newer one, merge it first."
        findings.append(
            Finding.of("note", Kind.BEHIND_BASE, f"this branch is behind {ref}", advice)
        )
    anchor_there = path.parent / ANCHORS / path.name
    held = _read(files, anchor_there) if anchor_there in named else None
    if isinstance(held, Finding):
        findings.append(held)
    # An anchor that came down a little with each pull request would catch nothing.
    elif held and (anchor is None or is_weaker(held.run, anchor, settings)):
        findings.append(_anchor_given_up(base, "lowered" if anchor else "deleted", own_path))
        anchor = held.run if reason is None else anchor
    return References(own, base, anchor, findings)


def _counterpart(named: list[PurePosixPath], own: Path, root: Path) -> PurePosixPath | None:
    """By name, so that a move hides nothing. Another project may have a gate of the same id."""
    places = {Path(os.path.normpath(root / path)): path for path in named}
    same_place = [p for p in places if p == Path(os.path.normpath(own))]
    same_project = [p for p in places if root_around(p.parent) == root]
    moved_away = [p for p in places if not p.exists()]
    return next((places[p] for p in (*same_place, *same_project, *moved_away)), None)


def _anchor_given_up(base: Base, how: str, own_path: Path) -> Finding:
    what = f"the anchor that {base.ref} has was {how}"
    if base.accepted is not None:
        return Finding.of("warning", Kind.ACCEPTED, what)
    advice = f"{NEEDS_A_REASON} Otherwise restore {shown(anchor_path(own_path))} from {base.ref}."
    return Finding.of("invalid", Kind.NEEDS_REASON, what, advice, mended_by_recording=True)


def _read(files: Snapshot, path: PurePosixPath) -> Baseline | Finding:
    text, label = files.text(path), Path(f"{files.ref}:{path}")
    try:
        return parse_baseline(parse_json(text, label), text, label)
    except NewerFormatError:
        raise
    except InputError:  # or else the pull request that mends it could never pass
        return Finding.of("warning", Kind.BASE_UNREADABLE, f"{label} is damaged, and is left out")
