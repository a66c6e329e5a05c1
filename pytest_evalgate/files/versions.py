"""The format version at the head of a stored file."""

from pathlib import Path
from typing import Any

from pytest_evalgate.files.text import file_error
from pytest_evalgate.records.errors import InputError


class NewerFormatError(InputError):
    """A later release wrote the file. It is whole, so it must not be recorded over."""


def check_format(data: Any, newest: int, text: str, path: Path) -> None:
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > newest:
        line = text.count("\n", 0, text.find('"format"')) + 1
        problem = f"the file has format {version}, newer than this release can read ({newest})"
        raise NewerFormatError(*file_error(path, line, f"{problem}. Upgrade pytest-evalgate.").args)
