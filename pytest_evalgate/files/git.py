"""Asks git, and tells whether the files of a project have changed."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

MOST_FILES_WATCHED = 20_000
_NOT_SOURCE = re.compile(
    r"\..*cache|\.(git|hg|hypothesis|idea|nox|tox|venv)|__pycache__|node_modules|site-packages"
    r"|\.evalgate-\w+\.tmp"  # left by a kill in the middle of a write
)
_WRITTEN_BY_TOOLS = (".log", ".pyc", ".swp", ".coverage", ".DS_Store")


def git(folder: Path, *arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode("utf-8-sig", "replace")


def commit_of(ref: str, root: Path) -> str | None:
    """On GitHub, the base branch is the commit that the run's checkout was merged with."""
    if os.environ.get("GITHUB_EVENT_NAME") or os.environ.get("GITHUB_BASE_REF"):
        from pytest_evalgate.files.github_base import merged_with

        if commit := merged_with(ref, root):
            return commit
    found = git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    return found and found.strip()


def tree_state(root: Path) -> dict[str, str]:
    """Differs after any edit: the commit, and each file that the commit does not vouch for."""
    commit = commit_of("HEAD", root)
    tracked = commit and git(root, "ls-tree", "HEAD")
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
    top = root / (git(root, "rev-parse", "--show-cdup") or "").strip()
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    queries = [("diff", "-z", "--name-only", "HEAD"), others, (*others, "--ignored", "--directory")]
    names = "".join(git(top, *query) or "" for query in queries).split("\0")[:-1]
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
