"""The result file, and the copy of it that lets `evalgate explain` follow any run."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_evalgate.files.project import CACHE_FOLDER, root_around
from pytest_evalgate.files.text import (
    check_format,
    file_error,
    make_ignored_folder,
    parse_json,
    read_text,
    write_atomically,
)
from pytest_evalgate.records.codec import ShapeError, data_digest, decode, encode, gc_paused
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import RESULT_FORMAT, Finding, GateResult, Kind, Result
from pytest_evalgate.records.runs import ArmRun, GateRuns

_SPOOLED_PAST_BYTES = 2**20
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


class Records:
    """Where the bulky per-case records of a result's gates are. Here: in the gates themselves."""

    @gc_paused()
    def as_json(self, gate: GateResult) -> tuple[str, str]:
        """Its `runs`, and their `records_hash`."""
        runs = encode(gate.runs)
        hashed = data_digest({"runs": runs, "settings": encode(gate.settings)}, 64)
        return json.dumps(runs, allow_nan=False, check_circular=False), hashed

    def whole(self, gate: GateResult) -> GateResult:
        return gate


IN_THE_RESULT = Records()


def split_off_records(gate: GateResult) -> tuple[GateResult, str]:
    """A summary, whose `runs` name the metrics and the base but hold no case, and the records."""
    assert gate.runs
    text, records_hash = IN_THE_RESULT.as_json(gate)
    base = gate.runs.base and replace(gate.runs.base, run=None)
    outline = GateRuns(candidate=ArmRun(metrics=gate.runs.candidate.metrics, cases=()), base=base)
    return replace(gate, runs=outline, records_hash=records_hash), text


class SpooledRecords(Records):
    """Those of summaries, in a temporary file. A report then holds one gate's at a time."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOLED_PAST_BYTES)  # noqa: SIM115 (see close)
        self._places: dict[str | None, tuple[int, int]] = {}  # by hash: the start and the length

    def keep(self, summary: GateResult, text: str) -> None:
        start = self._file.seek(0, os.SEEK_END)
        length = self._file.write(text.encode())
        self._file.flush()
        self._places[summary.records_hash] = start, length

    def as_json(self, gate: GateResult) -> tuple[str, str]:
        if gate.records_hash is None:
            return super().as_json(gate)
        start, length = self._places[gate.records_hash]
        self._file.seek(start)
        return self._file.read(length).decode(), gate.records_hash

    def whole(self, gate: GateResult) -> GateResult:
        if gate.records_hash is None:
            return gate
        return replace(gate, runs=decode(GateRuns, json.loads(self.as_json(gate)[0])))

    def close(self) -> None:
        with contextlib.suppress(OSError):  # on a full disk, which `keep` has reported
            self._file.close()


def result_pieces(result: Result, records: Records = IN_THE_RESULT) -> Iterator[str]:
    """Strict JSON. The figures are indented for reading; each gate's bulky runs take one line."""
    head = encode(replace(result, gates=()))
    del head["gates"]
    yield _without_commands(json.dumps(head).removesuffix("}")) + ', "gates": ['
    for index, gate in enumerate(result.gates):
        runs, records_hash = records.as_json(gate)
        figures = encode(replace(gate, runs=None, records_hash=records_hash))
        del figures["runs"]
        text = json.dumps(figures, indent=1, allow_nan=False).removesuffix("\n}")
        yield ", " * bool(index) + _without_commands(text) + ',\n "runs": '
        yield _without_commands(runs)
        yield "\n}"
    yield "]}\n"


def _without_commands(text: str) -> str:
    """The same JSON, in which a CI log finds no command."""
    return text.replace("##", "#\\u0023")


def result_text(result: Result) -> str:
    return "".join(result_pieces(result))


def write_result(path: Path, result: Result, records: Records = IN_THE_RESULT) -> None:
    write_atomically(path, result_pieces(result, records))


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


def keep_last_result(folder: Path, result: Result, records: Records) -> None:
    """One with no records only removes the last, which would now mislead."""
    path = last_result_path(folder)
    with contextlib.suppress(InputError, OSError):  # a read-only checkout does without
        if any(gate.runs for gate in result.gates):
            make_ignored_folder(path.parent)
            write_result(path, result, records)
        else:
            path.unlink()
