"""Checks the files that a protocol pins."""

import gzip
import hashlib
import os
import re
import zlib
from pathlib import Path

from pytest_evalgate.files.text import file_error, missing_file, shown
from pytest_evalgate.protocol.file import Protocol

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def data_path(name: str, root: Path) -> Path:
    """Data outside the project is found through ${NAME} or ${NAME:-default}, as in a shell."""

    def value(found: re.Match[str]) -> str:
        return os.environ.get(found[1]) or found[2] or found[0]

    return root / _VARIABLE.sub(value, name)


def file_hash(path: Path) -> str:
    """A .gz file is hashed unpacked, since no two programs pack alike."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        raise missing_file(path) from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        problem = f"it can't be read ({getattr(error, 'strerror', None) or error})"
        raise file_error(path, None, f"{problem}. Under `data`, list readable files.") from None


def check_data(protocol: Protocol, root: Path) -> None:
    for name, pinned in protocol.terms.data.items():
        path = data_path(name, root)
        if (found := file_hash(path)) != pinned:
            unpacked = ", unpacked," * (path.suffix.lower() == ".gz")
            problem = f"the data does not match its hash in {shown(protocol.path)}"
            fix = "Restore the file, or put that hash in the protocol (if locked, as an amendment)."
            raise file_error(path, None, f"{problem}. Its SHA-256{unpacked} is {found}. {fix}")
