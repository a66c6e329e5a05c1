"""Finds each baseline's versions in git, and follows it through renames."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pytest_evalgate.baseline.file import ANCHORS, FILE_PATTERN
from pytest_evalgate.files.git import commit_of, git
from pytest_evalgate.records.errors import InputError

# First parents give the one line of baselines that the branch has had. The rest undoes git config.
_LOG = (
    *("-c", "log.follow=false", "log", "--first-parent", "-m", "--root", "--raw", "-z", "-M"),
    *("--no-abbrev", "--no-show-signature", "--no-color", "--encoding=UTF-8"),
    *("--format=%H %cs %s", "HEAD", "--", f":(glob)**/{FILE_PATTERN}"),
    f":(glob,exclude)**/{ANCHORS}/{FILE_PATTERN}",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    commit: str
    date: str
    subject: str
    path: str  # from the top of the repository
    blob: str | None  # None where the file was deleted
    old_path: str


@dataclass(frozen=True, slots=True)
class Log:
    top: Path
    shallow: bool
    files: list[list[Change]] = field(default_factory=list)  # each one's changes, oldest first

    def place(self, change: Change) -> Path:
        return Path(os.path.normpath(self.top / PurePosixPath(change.path)))

    def text(self, blob: str) -> str | None:
        return git(self.top, "cat-file", "blob", blob)


def read_log(root: Path) -> Log:
    if git(root, "--version") is None:
        raise InputError("history reads the baselines' git log, and git was not found. Install it.")
    up = git(root, "rev-parse", "--show-cdup")
    if up is None:
        problem = "this folder is in no git repository that git will read"
        raise InputError(f"{problem}. Run this where the baselines are committed.")
    top = Path(os.path.normpath(root / up.strip()))
    shallow = (git(top, "rev-parse", "--is-shallow-repository") or "").strip() == "true"
    if commit_of("HEAD", top) is None:
        return Log(top, shallow)
    if (listed := git(top, *_LOG)) is None:
        raise InputError("git can't read this repository's log. Run git log to see why.")
    by_path: dict[str, list[Change]] = {}
    for change in reversed(list(_changes(listed))):
        if change.old_path != change.path:
            by_path[change.path] = by_path.pop(change.old_path, [])
        by_path.setdefault(change.path, []).append(change)
    return Log(top, shallow, [by_path[path] for path in sorted(by_path)])


def _changes(listed: str) -> Iterator[Change]:
    fields = iter(listed.split("\0"))
    commit = date = subject = ""
    for text in filter(None, (one.lstrip("\n") for one in fields)):
        if not text.startswith(":"):
            commit, date, subject = text.split(" ", 2)
            continue
        *_, blob, status = text.split(" ")
        old_path = next(fields)
        yield Change(
            commit=commit,
            date=date,
            subject=subject,
            path=next(fields) if status.startswith("R") else old_path,
            blob=None if status == "D" else blob,
            old_path=old_path,
        )
