"""The folder for what a run keeps but git should not."""

import contextlib
from pathlib import Path


def make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # a read-only cache can still be read
        ignore = folder / ".gitignore"
        if not (ignore.exists() and ignore.stat().st_size):  # a kill could catch it empty
            ignore.write_bytes(b"*\n")
