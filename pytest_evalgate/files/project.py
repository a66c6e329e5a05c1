"""Finds the project that a gate belongs to, and reads its settings."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_evalgate.files.text import file_error, read_text, shown
from pytest_evalgate.records.errors import InputError

CACHE_FOLDER = ".evalgate_cache"
ROOT_MARKS = (
    "pyproject.toml",
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "tox.ini",
    "setup.cfg",
    "setup.py",
    ".git",
)


def _nearest(start: Path, marks: Sequence[str]) -> Path | None:
    folders = (start, *start.parents)
    return next((f for f in folders if any((f / mark).exists() for mark in marks)), None)


def project_root(test_file: Path, started_in: Path) -> Path:
    """Found from the test file, since pytest's rootdir moves with any path on its command line."""
    fallback = started_in if test_file.is_relative_to(started_in) else test_file.parent
    return _nearest(test_file.parent, ROOT_MARKS) or fallback


def root_around(folder: Path) -> Path:
    """The project that a command, run in this folder, is about."""
    return _nearest(folder, ROOT_MARKS) or folder


def repository_root(root: Path) -> Path:
    workspace = os.environ.get("GITHUB_WORKSPACE")
    outer = Path(workspace) if workspace and root.is_relative_to(workspace) else root
    return _nearest(root, [".git"]) or outer


def in_repository(path: Path, root: Path) -> str:
    """A path as a code host knows it: from the top of the repository."""
    return Path(os.path.relpath(path, repository_root(root))).as_posix()


def settings_above(root: Path) -> tuple[Path, list[str]] | None:
    """The nearest file further up the repository with settings, and their names.

    None if the project has a [tool.evalgate] of its own, even an empty one.
    """
    for folder in (root, *root.parents):
        path = folder / "pyproject.toml"
        with contextlib.suppress(InputError, ValueError, KeyError, TypeError):  # it has none
            names = (
                list(tomllib.loads(read_text(path))["tool"]["evalgate"]) if path.is_file() else None
            )
            if names is not None:
                return None if folder == root else (path, names)
        if (folder / ".git").exists():
            break
    return None


def root_mark(root: Path) -> Path:
    """The file that makes this folder a project."""
    return next(filter(Path.exists, (root / mark for mark in ROOT_MARKS)), root)


def project_settings(root: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each setting under [tool.evalgate] as a layer of its own, with its file and line."""
    path = root / "pyproject.toml"
    if not path.is_file():
        return
    text = read_text(path)
    try:
        tools = tomllib.loads(text).get("tool", {})
    except tomllib.TOMLDecodeError as error:
        raise file_error(path, None, f"not valid TOML: {error}. Fix that line.") from None
    for guess in tools.keys() & {"pytest-evalgate", "pytest_evalgate"}:
        line = text.count("\n", 0, text.find(f"tool.{guess}")) + 1
        raise file_error(path, line, f"[tool.{guess}] is not read. Write [tool.evalgate].")
    table = tools.get("evalgate", {})
    start = max(0, text.find("[tool.evalgate"))
    if not isinstance(table, dict):
        raise file_error(path, None, "tool.evalgate must be a table. Write [tool.evalgate].")
    for name, value in table.items():
        key = re.compile(rf"^[ \t]*(\[tool\.evalgate\.)?[\"']?{re.escape(name)}\b", re.MULTILINE)
        found = key.search(text, start)
        line = text.count("\n", 0, found.start() if found else start) + 1
        yield f"{shown(path)}:{line}", {name: value}
