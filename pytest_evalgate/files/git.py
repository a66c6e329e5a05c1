"""What git knows: files as committed on another ref, and whether the tree has changed."""

import os
import posixpath
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_evalgate.records.errors import InputError

MOST_FILES_WATCHED = 20_000
_NOT_SOURCE = re.compile(
    r"\..*cache|\.(git|hg|hypothesis|idea|nox|tox|venv)|__pycache__|node_modules|site-packages"
)
_WRITTEN_BY_TOOLS = (".log", ".pyc", ".swp", ".coverage", ".DS_Store")


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode("utf-8-sig", "replace")


def commit_of(ref: str, root: Path) -> str | None:
    found = _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    return found and found.strip()


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The repository's files on some commit. Paths are from the project's root, and may go up."""

    ref: str
    commit: str
    root: Path

    def json_files(self) -> list[PurePosixPath]:
        here = "/" + self._read("rev-parse", "--show-prefix").removesuffix("\n")
        names = self._read("ls-tree", "-r", "-z", "--full-tree", "--name-only", self.commit)
        return [
            PurePosixPath(posixpath.relpath(f"/{name}", here))
            for name in names.split("\0")
            if name.endswith(".json")
        ]

    def text(self, path: PurePosixPath) -> str:
        return self._read("cat-file", "blob", f"{self.commit}:./{path}")

    def is_ahead(self) -> bool:
        """Whether it has commits that the checkout lacks. False if a shallow clone can't tell."""
        fork = _git(self.root, "merge-base", "HEAD", self.commit)
        return fork is not None and fork.strip() != self.commit

    def _read(self, *arguments: str) -> str:
        if (output := _git(self.root, *arguments)) is None:
            raise InputError(f"git could not read {self.ref}. {_how_to_fetch(self.ref, self.root)}")
        return output


def snapshot(ref: str, root: Path) -> Snapshot:
    """A ref that is not there must never pass for a ref with no baseline."""
    if commit := commit_of(ref, root):
        return Snapshot(ref, commit, root)
    if _git(root, "rev-parse", "--git-dir") is None:
        raise InputError(
            f"{ref} can't be read: git is missing, or finds no repository here that it trusts. "
            "See what `git status` says. --evalgate-base= (empty) skips the comparison."
        )
    raise InputError(f"{ref} is not in this clone. {_how_to_fetch(ref, root)}")


def _how_to_fetch(ref: str, root: Path) -> str:
    remotes = (_git(root, "remote") or "").split()
    if not remotes:
        return "There is no remote to fetch it from, so check the name."
    shallow = (_git(root, "rev-parse", "--is-shallow-repository") or "").strip() == "true"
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


def tree_state(root: Path) -> dict[str, str]:
    """Differs after any edit: the commit, and each file that the commit does not vouch for."""
    commit = commit_of("HEAD", root)
    tracked = commit and _git(root, "ls-tree", "HEAD")
    names = _uncommitted(root) if tracked else _all_files(root)
    state = {"the commit": commit or ""}
    for name in (name for name in names if _is_source(name)):
        if len(state) > MOST_FILES_WATCHED:  # too many to vouch for, so never the same twice
            return {f"more than {MOST_FILES_WATCHED:,} uncommitted files": os.urandom(8).hex()}
        try:
            stat = (root / name).stat()
            state[name] = f"{stat.st_size} {stat.st_mtime_ns}"
        except OSError:
            state[name] = "gone"
    return state


def _uncommitted(root: Path) -> list[str]:
    """In the whole repository. An ignored file counts, such as .env; an ignored folder does not."""
    top = root / (_git(root, "rev-parse", "--show-cdup") or "").strip()
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    queries = [("diff", "-z", "--name-only", "HEAD"), others, (*others, "--ignored", "--directory")]
    names = "".join(_git(top, *query) or "" for query in queries).split("\0")[:-1]
    return [Path(os.path.relpath(top / n, root)).as_posix() for n in names if not n.endswith("/")]


def _is_source(name: str) -> bool:
    """Not what a run itself tends to write."""
    *folders, file = name.split("/")
    return not file.endswith(_WRITTEN_BY_TOOLS) and not any(map(_is_byproduct, folders))


def _is_byproduct(folder: str) -> bool:
    return bool(_NOT_SOURCE.fullmatch(folder))


def _all_files(root: Path) -> Iterator[str]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [name for name in subfolders if not _is_byproduct(name)]
        within = Path(folder).relative_to(root)
        yield from ((within / file).as_posix() for file in files)
