"""The repository's files as they are committed on another ref."""

import os
import posixpath
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from pytest_evalgate.files.git import commit_of, git
from pytest_evalgate.files.project import ROOT_MARKS, repository_root
from pytest_evalgate.records.errors import ExplainedError, InputError


class RefError(ExplainedError, InputError):
    """git can't give the files of a ref."""


@dataclass(frozen=True)
class Snapshot:
    """The repository's files on some commit. Paths are from the project's root, and may go up."""

    ref: str
    commit: str
    root: Path

    def json_files(self) -> list[PurePosixPath]:
        return [path for path in self._files if path.suffix == ".json"]

    def place(self, path: PurePosixPath) -> Path:
        return Path(os.path.normpath(self.root / path))

    def root_around(self, folder: Path) -> Path:
        """The project that this folder was in, on that commit."""
        marked = (f for f in (folder, *folder.parents) if f in self._roots)
        return next(marked, None) or repository_root(self.root)

    @cached_property
    def _roots(self) -> set[Path]:
        return {self.place(path).parent for path in self._files if path.name in ROOT_MARKS}

    @cached_property
    def _files(self) -> list[PurePosixPath]:
        here = "/" + self._read("rev-parse", "--show-prefix").removesuffix("\n")
        names = self._read("ls-tree", "-r", "-z", "--full-tree", "--name-only", self.commit)
        return [
            PurePosixPath(posixpath.relpath(f"/{name}", here))
            for name in names.split("\0")
            if name.endswith((".json", *ROOT_MARKS))
        ]

    def text(self, path: PurePosixPath) -> str:
        return self._read("cat-file", "blob", f"{self.commit}:./{path}")

    def is_ahead(self) -> bool:
        """Whether it has commits that the checkout lacks. False if a shallow clone can't tell."""
        fork = git(self.root, "merge-base", "HEAD", self.commit)
        return fork is not None and fork.strip() != self.commit

    def _read(self, *arguments: str) -> str:
        if (output := git(self.root, *arguments)) is None:
            raise RefError(f"git could not read {self.ref}", _how_to_fetch(self.ref, self.root))
        return output


def snapshot(ref: str, root: Path) -> Snapshot:
    """A ref that is not there must never pass for a ref with no baseline."""
    if commit := commit_of(ref, root):
        return Snapshot(ref, commit, root)
    if git(root, "rev-parse", "--git-dir") is None:
        raise RefError(
            f"{ref} can't be read: git is missing, or finds no repository here that it trusts",
            "See what `git status` says. --evalgate-base= (empty) skips the comparison.",
        )
    raise RefError(f"{ref} is not in this clone", _how_to_fetch(ref, root))


def _how_to_fetch(ref: str, root: Path) -> str:
    remotes = (git(root, "remote") or "").split()
    if not remotes:
        return "There is no remote to fetch it from, so check the name."
    shallow = (git(root, "rev-parse", "--is-shallow-repository") or "").strip() == "true"
    name = re.split(r"[~^]", ref.removeprefix("refs/remotes/"))[0]
    remote, _, branch = name.partition("/")
    if remote in remotes:
        wanted = [remote, f"{branch}:refs/remotes/{name}"]
    else:
        wanted = ["origin" if "origin" in remotes else remotes[0]]
        if name != "HEAD":
            wanted.append(name if re.fullmatch(r"[0-9a-f]{40,64}", name) else f"{name}:{name}")
    # A depth would cut the history off a whole clone.
    depth = [] if not shallow else ["--depth=1"] if ref.endswith(name) else ["--unshallow"]
    return f"Fetch it before the gates run: {shlex.join(['git', 'fetch', *depth, *wanted])}"
