"""The folder for what a run keeps but git should not."""

import contextlib
from pathlib import Path


def make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # a read-only cache can still be read
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")
