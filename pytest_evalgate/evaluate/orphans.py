"""Baselines whose gate is gone: listed, pruned on request, and never dropped without a reason."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pytest_evalgate.files.baseline import (
    ANCHORS,
    FILE_PATTERN,
    anchor_path,
    baseline_name,
    baseline_owner,
)
from pytest_evalgate.files.git import Snapshot, commit_of, snapshot
from pytest_evalgate.files.project import root_around
from pytest_evalgate.files.removed import REMOVED, add_removed, parse_removed, read_removed
from pytest_evalgate.files.text import file_error, shown
from pytest_evalgate.records.words import count, listing

_HEAD_BYTES = 65_536


@dataclass(frozen=True, slots=True, kw_only=True)
class Inventory:
    """What pytest found in one project, deselected tests included. Paths are from its root."""

    root: Path
    folders: Sequence[Path]  # of baselines
    gates: Mapping[str, str]  # each test's gate id
    ran: Sequence[str]  # the tests whose id is certain, since `run` can give a name too
    searched: Sequence[str]  # the files and folders in which no test can have been missed

    def is_gone(self, gate_id: str, test: str) -> bool:
        """False where this run can't tell."""
        if gate_id in self.gates.values():
            return False
        if test in self.gates:
            return test in self.ran or gate_id == test
        file = test.partition("::")[0]
        if (self.root / file).exists():
            return file in self.searched
        # A gate with a name may have moved to a folder that this run did not look in.
        return gate_id == test or any(PurePosixPath(file).is_relative_to(s) for s in self.searched)


def orphans(found: Inventory) -> dict[Path, str]:
    """Each file, with its gate's id."""
    gone = {}
    for path in sorted(path for folder in found.folders for path in folder.glob(FILE_PATTERN)):
        owner = baseline_owner(_head(path))
        if owner and path.name == baseline_name(owner[0]) and found.is_gone(*owner):
            gone[path] = owner[0]
    return gone


def _head(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return ""


def _removed_since(base: Snapshot, found: Inventory) -> Iterator[tuple[PurePosixPath, str]]:
    """The gates that have a baseline on the base, and are no more."""
    live = {baseline_name(gate_id) for gate_id in found.gates.values()}
    for path in map(PurePosixPath, base.paths()):
        if not fnmatchcase(path.name, FILE_PATTERN) or path.name in live:
            continue
        own = found.root / path
        if path.parent.name == ANCHORS or root_around(own.parent) not in (found.root, own.parent):
            continue  # another project's
        owner = baseline_owner(base.text(str(path)))
        if not owner or path.name != baseline_name(owner[0]):
            continue
        kept = own.exists() or any((folder / path.name).exists() for folder in found.folders)
        if found.is_gone(*owner) or not (kept or owner[1] in found.gates):
            yield path, owner[0]


def check_orphans(found: Inventory, base_ref: str | None) -> tuple[list[str], list[str]]:
    """Why the run is invalid, and warnings."""
    reasons, warnings, named = [], [], set()
    base = snapshot(base_ref, found.root) if base_ref and commit_of(base_ref, found.root) else None
    for path, gate_id in _removed_since(base, found) if base else ():
        named.add(gate_id)
        reason = read_removed(found.root / path.parent).get(gate_id)
        if base and reason and reason != _removed_on(base, path.parent).get(gate_id):
            warnings.append(f'The gate {gate_id} was removed on purpose: "{reason}"')
            continue
        reasons.append(
            f"the gate {gate_id} has a baseline on {base_ref}, and is gone. If that is intended: "
            f"pytest --evalgate-prune --evalgate-base={shlex.quote(base_ref or '')} "
            '--evalgate-accept="why"'
        )
    if left := [shown(path) for path, gate_id in orphans(found).items() if gate_id not in named]:
        warnings.append(
            f"No test is left for {count(len(left), 'baseline')}: {listing(left, 10)}. "
            "pytest --evalgate-prune deletes such files."
        )
    return reasons, warnings


def _removed_on(base: Snapshot, folder: PurePosixPath) -> dict[str, str]:
    path = str(folder / REMOVED)
    listed = path in base.paths()
    return parse_removed(base.text(path), Path(f"{base.ref}:{path}")) if listed else {}


def accept_removals(found: Inventory, base_ref: str | None, reason: str) -> Iterator[str]:
    """Stores the reason for every gate that is gone. Yields what was done."""
    gone = {gate_id: path.parent for path, gate_id in orphans(found).items()}
    if ref := base_ref or (commit_of("HEAD", found.root) and "HEAD"):
        removed = _removed_since(snapshot(ref, found.root), found)
        gone |= {gate_id: found.root / path.parent for path, gate_id in removed}
    for gate_id, folder in gone.items():
        add_removed(folder, {gate_id: reason})
        yield f"Stored in {shown(folder / REMOVED)} why {gate_id} was removed. Commit it."


def prune(found: Inventory) -> Iterator[str]:
    """Yields what was done."""
    for path in orphans(found):
        for file in filter(Path.exists, (path, anchor_path(path))):
            try:
                file.unlink()
            except OSError as error:
                problem = f"the file can't be deleted ({error.strerror})"
                raise file_error(file, None, f"{problem}. Check its permissions.") from None
            yield f"Deleted {shown(file)}, whose test is gone."
