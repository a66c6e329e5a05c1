"""The result file, and the copy of it that lets `evalgate explain` follow any red run."""

import contextlib
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_evalgate.files.project import CACHE_FOLDER, root_around
from pytest_evalgate.files.text import (
    check_format,
    file_error,
    make_ignored_folder,
    parse_json,
    read_text,
    write_atomically,
)
from pytest_evalgate.records.codec import ShapeError, decode, encode
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import RESULT_FORMAT, Finding, GateResult, Kind, Result

_FIX = "Give the file that pytest --evalgate-json=PATH or evalgate compare --format json wrote."
# The labels of release 0.1.0 that a rule or a report acts on, some only at one level.
_FIRST_LABELS = {
    "Anchor regressed": Kind.DROP_AGAINST_ANCHOR,
    "Base invalid": Kind.NEEDS_REASON,
    "Base regressed": Kind.DROP_AGAINST_BASE,
    "Baseline invalid": Kind.NO_BASELINE,
    "Budget": Kind.BUDGET,
    "Changed": Kind.CONFIG_CHANGED,
    "Close": Kind.NEAR_MISS,
    "Collapse": Kind.COLLAPSED_SLICE,
    "Dead": Kind.DEAD,
    "Drop": Kind.DROP,
    "Lowered": Kind.LOWERED,
    "Protocol": Kind.CONFIRMATION_SPLIT,
    "Refused": Kind.REFUSALS,
    "Set-up": Kind.SET_UP,
    "Shard": Kind.SHARD,
    "Shards": Kind.SHARDS_MISMATCH,
    "Smoke": Kind.SMOKE,
}


def result_text(result: Result) -> str:
    """Strict JSON. The figures are indented for reading; each gate's bulky runs take one line."""
    data = encode(result)
    for gate in data["gates"]:
        gate["records_hash"] = _records_hash(gate)
    runs = [json.dumps(gate.pop("runs"), allow_nan=False) for gate in data["gates"]]
    gates = [
        json.dumps(gate, indent=1, allow_nan=False).removesuffix("\n}") + f',\n "runs": {own}\n}}'
        for gate, own in zip(data.pop("gates"), runs, strict=True)
    ]
    head = json.dumps(data, allow_nan=False).removesuffix("}")
    text = head + ', "gates": [' + ", ".join(gates) + "]}\n"
    return text.replace("##", "#\\u0023")  # the same JSON, in which a CI log finds no command


def _records_hash(gate: dict[str, Any]) -> str:
    """The text is ASCII, so that a lone surrogate is hashed as its escape."""
    records = {"runs": gate["runs"], "settings": gate["settings"]}
    text = json.dumps(records, sort_keys=True, separators=(",", ":"), check_circular=False)
    return hashlib.sha256(text.encode()).hexdigest()


def write_result(path: Path, result: Result) -> None:
    write_atomically(path, result_text(result))


def read_result(path: Path) -> Result:
    text = read_text(path)
    data = parse_json(text, path)
    if isinstance(data, dict) and "dataset_hash" in data:
        raise file_error(path, None, f"this is a baseline, not a result. {_FIX}")
    check_format(data, RESULT_FORMAT, text, path)
    try:
        result = decode(Result, data)
    except ShapeError as error:
        raise file_error(path, None, f"this is no valid result: {error}. {_FIX}") from None
    return replace(result, gates=list(map(_with_kinds, result.gates)))


def _with_kinds(gate: GateResult) -> GateResult:
    """Release 0.1.0 stored a finding's label alone."""

    def typed(old: Finding) -> Finding:
        kind = _FIRST_LABELS.get(old.topic) or _FIRST_LABELS.get(f"{old.topic} {old.level}")
        if kind is Kind.NEEDS_REASON and not old.mended_by_recording:
            kind = Kind.BASE_UNREADABLE
        return replace(old, kind=kind) if kind and old.kind is Kind.OTHER else old

    shard = gate.shard and replace(gate.shard, findings=list(map(typed, gate.shard.findings)))
    return replace(gate, findings=list(map(typed, gate.findings)), shard=shard)


def last_result_path(folder: Path) -> Path:
    return root_around(folder) / CACHE_FOLDER / "last-result.json"


def keep_last_result(folder: Path, result: Result) -> None:
    """One with no records only removes the last, which would now mislead."""
    path = last_result_path(folder)
    with contextlib.suppress(InputError, OSError):  # a read-only checkout does without
        if any(gate.runs for gate in result.gates):
            make_ignored_folder(path.parent)
            write_result(path, result)
        else:
            path.unlink()
