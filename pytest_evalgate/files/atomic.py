"""Writes a file whole or not at all."""

import os
import tempfile
from pathlib import Path

from pytest_evalgate.files.text import file_error
from pytest_evalgate.judge.folder import make_folder


def write_atomically(path: Path, text: str) -> None:
    # A lone surrogate becomes \udXXX, which JSON reads back as the same character.
    data = text.encode("utf-8", "backslashreplace")
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which can't be replaced
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        problem = f"the file can't be written ({error.strerror})"
        raise file_error(path, None, f"{problem}. Check its path and permissions.") from None


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # In a folder that git ignores, since a kill leaves it behind.
    with tempfile.TemporaryDirectory(".tmp", ".evalgate-", path.parent) as folder:
        make_folder(Path(folder))
        partial = Path(folder, "partial")
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
