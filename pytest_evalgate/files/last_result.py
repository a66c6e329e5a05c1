"""The last run's result, kept so that `evalgate explain` works after any red run."""

import contextlib
from pathlib import Path

from pytest_evalgate.files.project import root_around
from pytest_evalgate.files.results import write_result
from pytest_evalgate.judge.cache import FOLDER
from pytest_evalgate.judge.folder import make_folder
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Result


def last_result_path(folder: Path) -> Path:
    return root_around(folder) / FOLDER / "last-result.json"


def keep_last_result(folder: Path, result: Result) -> None:
    """One with no records only removes the last, which would now mislead."""
    path = last_result_path(folder)
    with contextlib.suppress(InputError, OSError):  # a read-only checkout does without
        if any(gate.runs for gate in result.gates):
            make_folder(path.parent)
            write_result(path, result)
        else:
            path.unlink()
