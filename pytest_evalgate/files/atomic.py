"""Writes a file whole or not at all."""

import os
import secrets
from pathlib import Path

from pytest_evalgate.files.text import file_error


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
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
