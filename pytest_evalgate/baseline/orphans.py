"""Baselines whose gate is gone: listed, pruned on request, and never dropped without a reason."""

import json
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pytest_evalgate.baseline.file import (
    ANCHORS,
    FILE_PATTERN,
    anchor_path,
    baseline_name,
    baseline_owner,
    replies_path,
)
from pytest_evalgate.baseline.snapshot import Snapshot, snapshot
from pytest_evalgate.files.git import commit_of
from pytest_evalgate.files.project import root_around
from pytest_evalgate.files.text import (
    check_format,
    file_error,
    parse_json,
    read_text,
    shown,
    write_atomically,
)
from pytest_evalgate.text.words import count, listing

REMOVED = "removed.json"  # the gates that were removed on purpose, each with its reason
REMOVED_FORMAT = 1
_HEAD_BYTES = 65_536

Owner = tuple[str, str]  # a gate's id, and its test


@dataclass(frozen=True, slots=True, kw_only=True)
class Inventory:
    """What pytest found in one project, deselected tests included. Paths are from its root."""

    root: Path
    folders: Sequence[Path]  # of baselines
    gates: Mapping[str, str]  # each test's gate id
    ran: Sequence[str]  # the tests whose id is certain, since `run` can give a name too
    searched: Sequence[str]  # the files and folders in which no test can have been missed
    paths_given: Sequence[str] = ()  # on the command line, as typed

    def is_gone(self, gate_id: str, test: str) -> bool:
        """False where this run can't tell."""
        if gate_id in self.gates.values():
            return False
        if test in self.gates:
            return test in self.ran or gate_id == test
        if (self.root / _file_of(test)).exists():
            return _file_of(test) in self.searched
        # A gate with a name may have moved to a folder that this run did not look in.
        return gate_id == test or "." in self.searched

    def is_missing(self, gate_id: str, test: str) -> bool:
        """Gone, or at least no longer in the folder where its baseline says that it is."""
        file = PurePosixPath(_file_of(test))
        left = not (self.root / file).exists() and any(map(file.is_relative_to, self.searched))
        return self.is_gone(gate_id, test) or (left and gate_id not in self.gates.values())

    def prune_command(self, gone: Iterable[Owner], *options: str) -> str:
        # A test that is still there has to run, since `run` may give it the old name.
        runs = ["--evalgate"] * any(
            test in self.gates and test != gate_id for gate_id, test in gone
        )
        paths = map(shlex.quote, self.paths_given)
        return " ".join(["pytest", *runs, "--evalgate-prune", *options, *paths])


def _file_of(test: str) -> str:
    return test.partition("::")[0]


def orphans(found: Inventory) -> dict[Path, Owner]:
    owners = {}
    for path in sorted(path for folder in found.folders for path in folder.glob(FILE_PATTERN)):
        owner = baseline_owner(_head(path))
        if owner and path.name == baseline_name(owner[0]) and _is_ours(path, owner, found):
            owners[path] = owner
    return {path: owner for path, owner in owners.items() if found.is_gone(*owner)}


def _is_ours(path: Path, owner: Owner, found: Inventory) -> bool:
    """A folder outside the project may hold the baselines of other projects too."""
    return path.is_relative_to(found.root) or (found.root / _file_of(owner[1])).exists()


def _head(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return ""


def _removed_since(base: Snapshot, found: Inventory) -> Iterator[tuple[Path, Owner, str | None]]:
    """The gates that have a baseline on the base and are no more, with any reason that it has."""
    live = {baseline_name(gate_id) for gate_id in found.gates.values()}
    files = base.json_files()
    for path in files:
        if not fnmatchcase(path.name, FILE_PATTERN) or path.name in live:
            continue
        own = Path(os.path.normpath(found.root / path))
        ours = own.parent in found.folders or root_around(own.parent) == found.root
        if path.parent.name == ANCHORS:
            continue
        if not ours:
            if owner := _lost_in_a_move(base, path, found):
                yield own, owner, _reason_on(base, path, owner)
            continue
        kept = next(filter(Path.exists, (own, *(f / path.name for f in found.folders))), None)
        owner = (kept and baseline_owner(_head(kept))) or baseline_owner(base.text(path))
        if not owner or path.name != baseline_name(owner[0]):
            continue
        missing = found.is_missing(*owner)
        if (
            (missing and _is_ours(kept, owner, found))
            if kept
            else (missing or owner[1] not in found.gates)
        ):
            yield own, owner, _reason_on(base, path, owner)


def _reason_on(base: Snapshot, path: PurePosixPath, owner: Owner) -> str | None:
    listed = path.with_name(REMOVED)
    if listed not in base.json_files():
        return None
    return parse_removed(base.text(listed), Path(f"{base.ref}:{listed}")).get(owner[0])


def _lost_in_a_move(base: Snapshot, path: PurePosixPath, found: Inventory) -> Owner | None:
    """Where this project is new, a gate that its folder had as part of an outer one."""
    outer = base.root_around(found.root)
    if outer == found.root or base.root_around(base.place(path).parent) != outer:
        return None
    owner = baseline_owner(base.text(path))
    folder = f"{Path(os.path.relpath(found.root, outer)).as_posix()}/"
    if not owner or path.name != baseline_name(owner[0]) or not owner[1].startswith(folder):
        return None
    test = owner[1].removeprefix(folder)
    return owner if found.is_missing(test if owner[0] == owner[1] else owner[0], test) else None


def check_orphans(found: Inventory, base_ref: str | None) -> tuple[list[str], list[str]]:
    """Why the run is invalid, and warnings."""
    reasons, warnings, unexplained = [], [], []
    if base_ref and commit_of(base_ref, found.root):  # or else each gate says how to fetch it
        base = snapshot(base_ref, found.root)
        for path, owner, old_reason in _removed_since(base, found):
            reason = read_removed(path.parent).get(owner[0])
            if reason is None and old_reason is None:
                unexplained.append(owner)
            elif reason not in (None, old_reason):
                warnings.append(f'The gate {owner[0]} was removed. The reason given: "{reason}"')
        if unexplained:
            reasons.append(_needs_a_reason(unexplained, base, found))
    if left := {path: owner for path, owner in orphans(found).items() if owner not in unexplained}:
        warnings.append(
            f"No test is left for {count(len(left), 'baseline')}, "
            f"{listing([shown(path) for path in left], 10)}. "
            f"To delete {'them' if len(left) > 1 else 'it'}: {found.prune_command(left.values())}"
        )
    for folder in found.folders:
        if back := sorted(read_removed(folder).keys() & found.gates.values()):
            warnings.append(
                f"{shown(folder / REMOVED)} still lists {listing(back)} as removed. "
                f"To bring it up to date: {found.prune_command(())}"
            )
    return reasons, warnings


def _needs_a_reason(gone: Sequence[Owner], base: Snapshot, found: Inventory) -> str:
    names = listing([gate_id for gate_id, _ in gone], 10)
    what = f"the gates {names} are" if gone[1:] else f"the gate {names} is"
    advice = [f"{what} on {base.ref}, and gone from this branch."]
    if base.is_ahead():
        advice.append(f"This branch is behind {base.ref}, so merge that first.")
    if any(gate_id != test and test not in found.gates for gate_id, test in gone):
        advice.append("A named gate that only moved needs --evalgate-update in its new place.")
    options = f"--evalgate-base={shlex.quote(base.ref)}", '--evalgate-accept="why"'
    command = found.prune_command(gone, *options)
    return " ".join([*advice, f"Removing or renaming a gate takes a reason: {command}"])


def accept_removals(found: Inventory, base_ref: str | None, reason: str) -> Iterator[str]:
    """Stores the reason for every gate that is gone. Yields what was done."""
    gone = {gate_id: path.parent for path, (gate_id, _) in orphans(found).items()}
    if ref := base_ref or (commit_of("HEAD", found.root) and "HEAD"):
        removed = _removed_since(snapshot(ref, found.root), found)
        gone |= {gate_id: path.parent for path, (gate_id, _), _ in removed}
    for gate_id, folder in gone.items():
        # A reason that was given for another change must not replace the true one.
        if gate_id not in (reasons := read_removed(folder)):
            write_removed(folder, reasons | {gate_id: reason})
            yield f"Stored in {shown(folder / REMOVED)} why {gate_id} was removed. Commit it."


def forget_removals(found: Inventory) -> Iterator[str]:
    """A gate that is back needs a new reason to go again. Yields what was done."""
    for folder in found.folders:
        reasons = read_removed(folder)
        if back := sorted(reasons.keys() & found.gates.values()):
            write_removed(folder, {k: v for k, v in reasons.items() if k not in back})
            yield f"Took {listing(back)} off {shown(folder / REMOVED)}. Commit it."


def prune(found: Inventory) -> Iterator[str]:
    """Yields what was done."""
    for path in orphans(found):
        for file in filter(Path.exists, (path, anchor_path(path), replies_path(path))):
            try:
                file.unlink()
            except OSError as error:
                problem = f"the file can't be deleted ({error.strerror})"
                raise file_error(file, None, f"{problem}. Check its permissions.") from None
            yield f"Deleted {shown(file)}, whose test is gone."


def parse_removed(text: str, path: Path) -> dict[str, str]:
    data = parse_json(text, path)
    check_format(data, REMOVED_FORMAT, text, path)
    gates = data.get("gates") if isinstance(data, dict) else None
    if not isinstance(gates, dict) or not all(isinstance(r, str) and r for r in gates.values()):
        problem = '"gates" must give a reason for each id'
        raise file_error(path, 1, f"{problem}. Restore the file from git.")
    return gates


def read_removed(folder: Path) -> dict[str, str]:
    path = folder / REMOVED
    return parse_removed(read_text(path), path) if path.exists() else {}


def write_removed(folder: Path, reasons: Mapping[str, str]) -> None:
    gates = dict(sorted(reasons.items()))
    text = json.dumps({"format": REMOVED_FORMAT, "gates": gates}, indent=1, ensure_ascii=False)
    write_atomically(folder / REMOVED, text + "\n")
