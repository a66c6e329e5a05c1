"""The list of gates that were removed on purpose, each with its reason."""

import json
from collections.abc import Mapping
from pathlib import Path

from pytest_evalgate.files.text import (
    check_format,
    file_error,
    parse_json,
    read_text,
    write_atomically,
)

REMOVED = "removed.json"
REMOVED_FORMAT = 1


def parse_removed(text: str, path: Path) -> dict[str, str]:
    data = parse_json(text, path)
    check_format(data, REMOVED_FORMAT, text, path)
    gates = data.get("gates") if isinstance(data, dict) else None
    if not isinstance(gates, dict) or not all(isinstance(r, str) and r for r in gates.values()):
        problem = '"gates" must give a reason for each id'
        raise file_error(path, 1, f"{problem}. Restore the file from git.")
    return gates


def read_removed(folder: Path) -> dict[str, str]:
    path = folder / REMOVED
    return parse_removed(read_text(path), path) if path.exists() else {}


def write_removed(folder: Path, reasons: Mapping[str, str]) -> None:
    gates = dict(sorted(reasons.items()))
    text = json.dumps({"format": REMOVED_FORMAT, "gates": gates}, indent=1, ensure_ascii=False)
    write_atomically(folder / REMOVED, text + "\n")
