"""Loads what a run is compared with: its baseline, the base branch's, and the anchor."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pytest_evalgate.baseline.file import (
    ANCHORS,
    Baseline,
    anchor_path,
    baseline_name,
    baseline_owner,
    parse_baseline,
    read_baseline,
    recorded_as,
)
from pytest_evalgate.baseline.snapshot import RefError, Snapshot, snapshot
from pytest_evalgate.files.project import root_around
from pytest_evalgate.files.text import NewerFormatError, parse_json, shown
from pytest_evalgate.gate.base_branch import NEEDS_A_REASON, accepted_finding, is_weaker
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Finding, Kind, Place
from pytest_evalgate.records.runs import ArmRun, Base
from pytest_evalgate.records.settings import Settings


class References(NamedTuple):
    stored: Baseline | None = None
    base: Base | None = None
    anchor: ArmRun | None = None
    findings: Sequence[Finding] = ()


def load_references(
    path: Path, root: Path, base_ref: str | None, settings: Settings, place: Place | None = None
) -> References:
    parameters = place.parameters if place else {}
    gate_id = next((name for name in parameters if baseline_name(name) == path.name), "")

    def on_disk(own: Path) -> tuple[str | None, Baseline | None]:
        def file(name: str) -> Path:
            return own.with_name(baseline_name(name)) if name else own

        @cache
        def read(name: str) -> Baseline | None:
            return read_baseline(file(name)) if file(name).exists() else None

        source = recorded_as(gate_id, parameters, read)
        return source, None if source is None else read(source)

    source, own = on_disk(path)
    moved = [] if source == gate_id else [_parameters_moved(source)]
    if own is None:
        advice = f"Record {shown(path)} with --evalgate-update, and commit it."
        missing = Finding.of(
            "invalid", Kind.NO_BASELINE, "no baseline", advice, mended_by_recording=True
        )
        return References(findings=[missing, *moved])
    anchor = on_disk(anchor_path(path))[1]
    found = References(own, None, anchor.run if anchor else None)
    if base_ref:
        try:
            files = snapshot(base_ref, root)
            there = _OnBase(files, path, own.test, gate_id or own.id, parameters)
            found = _with_base(own, anchor, there, settings)
        except (RefError, NewerFormatError) as error:
            problem = Finding.of("invalid", Kind.BASE_UNREADABLE, error.what, error.advice)
            # With the ref, so that the command to run again names it.
            found = found._replace(base=Base(ref=base_ref), findings=[problem])
    return found._replace(findings=[*moved, *found.findings])


def _parameters_moved(source: str | None) -> Finding:
    now = f"This gate is compared with the baseline of {source}" if source else "This set is new"
    advice = (
        f"{now}. Record the test's gates with --evalgate-update. To keep that from happening, "
        "name each set: pytest.param(..., id=...)."
    )
    return Finding.of(
        "warning", Kind.PARAMETERS_MOVED, "the test's parameters changed places", advice
    )


@dataclass(frozen=True)
class _OnBase:
    """Finds one gate's files on the base, wherever they and the project's root were there."""

    files: Snapshot
    own_path: Path
    test: str | None  # of a gate with a name
    gate_id: str
    parameters: Mapping[str, str]

    def read(self, *, anchor: bool = False) -> Baseline | Finding | None:
        @cache
        def found(name: str) -> Baseline | Finding | None:
            path = self._same_root(name) or self._other_root(name)
            if path and anchor:
                path = path.parent / ANCHORS / path.name
            return _read(self.files, path) if path and path in self.files.json_files() else None

        def whole(name: str) -> Baseline | None:
            return baseline if isinstance(baseline := found(name), Baseline) else None

        source = recorded_as(self.gate_id, self.parameters, whole)
        return found(source) if source else None

    def _named(self, name: str) -> dict[Path, PurePosixPath]:
        paths = (p for p in self.files.json_files() if p.name == name and p.parent.name != ANCHORS)
        return {self.files.place(path): path for path in paths}

    def _same_root(self, gate_id: str) -> PurePosixPath | None:
        """By name, so that a move hides nothing. Another project may have a gate of the same id."""
        name = baseline_name(gate_id) if self.parameters else self.own_path.name
        places, own = self._named(name), self.own_path.with_name(name)
        same_place = [p for p in places if p == Path(os.path.normpath(own))]
        same_project = [p for p in places if root_around(p.parent) == self.files.root]
        moved_away = [p for p in places if not p.exists()]
        return next((places[p] for p in (*same_place, *same_project, *moved_away)), None)

    def _other_root(self, gate_id: str) -> PurePosixPath | None:
        """The same test, under the id that it had from another root."""
        file, _, rest = (self.test or gate_id).partition("::")
        test_file = self.files.place(PurePosixPath(file))
        for root in (folder for folder in test_file.parents if folder != self.files.root):
            within = test_file.relative_to(root).as_posix()
            name = baseline_name(gate_id if self.test else f"{within}::{rest}")
            for place, path in self._named(name).items():
                project = self.files.root_around(place.parent)
                # It may lie outside that root, unless it is the outer project's own.
                ours = project == root or (
                    project in root.parents and not (project / within).exists()
                )
                owner = baseline_owner(self.files.text(path)) if ours else None
                if owner and owner[1].partition("::")[0] == within:
                    return path
        return None


def _with_base(
    own: Baseline, anchor: Baseline | None, there: _OnBase, settings: Settings
) -> References:
    ref, theirs, held_to = there.files.ref, there.read(), anchor.run if anchor else None
    if theirs is None:
        what = f"{ref} has no baseline for this gate"
        theirs = Finding.of("note", Kind.NEW_ON_BRANCH, what, "It is new on this branch.")
    if isinstance(theirs, Finding):
        return References(own, None, held_to, [theirs])
    given, merged = own.accepted, theirs.accepted
    if given and merged and (given.reason, given.stamp) == (merged.reason, merged.stamp):
        given = None
    same = all(getattr(theirs, n) == getattr(own, n) for n in ("cases", "metrics", "strictness"))
    reason, findings = given.reason if given else None, []
    base = Base(ref=ref, run=None if same else theirs.run, accepted=reason)
    if given and given.scores:
        # Recorded again since. What the reason was given for stands in for the base, unexcused.
        base = Base(ref=ref, run=own.accepted_run)
        said = accepted_finding(theirs.run, own.accepted_run, ref, given.reason, settings)
        advice = f"{said.advice}. The scores that it was given for stand in for {ref}'s."
        findings.append(replace(said, advice=advice))
    if not same and there.files.is_ahead():
        advice = "If its baseline is the newer one, merge it first."
        findings.append(
            Finding.of("note", Kind.BEHIND_BASE, f"this branch is behind {ref}", advice)
        )
    held = there.read(anchor=True)
    if isinstance(held, Finding):
        findings.append(held)
    # An anchor that came down a little with each pull request would catch nothing.
    elif held and (held_to is None or is_weaker(held.run, held_to, settings)):
        covered = given is not None and given.anchor in (None, anchor.stamp if anchor else "")
        how = "lowered" if anchor else "deleted"
        findings.append(_anchor_given_up(ref, how, there.own_path, covered))
        held_to = held_to if covered else held.run
    return References(own, base, held_to, findings)


def _anchor_given_up(ref: str, how: str, own_path: Path, covered: bool) -> Finding:
    what = f"the anchor that {ref} has was {how}"
    if covered:
        return Finding.of("warning", Kind.ACCEPTED, what)
    advice = f"{NEEDS_A_REASON} Otherwise restore {shown(anchor_path(own_path))} from {ref}."
    return Finding.of("invalid", Kind.NEEDS_REASON, what, advice, mended_by_recording=True)


def _read(files: Snapshot, path: PurePosixPath) -> Baseline | Finding:
    text, label = files.text(path), Path(f"{files.ref}:{path}")
    try:
        return parse_baseline(parse_json(text, label), text, label)
    except NewerFormatError:
        raise
    except InputError:  # or else the pull request that mends it could never pass
        return Finding.of("warning", Kind.BASE_UNREADABLE, f"{label} is damaged, and is left out")
