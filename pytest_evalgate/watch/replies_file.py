"""The lines of a replies file: a header, the values that are shared, and then one case a line."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytest_evalgate.files.text import check_format
from pytest_evalgate.records.codec import gc_paused
from pytest_evalgate.watch.packing import Unpacker, checksum, pack

FORMAT = 1
# In characters: one case written out, and all the text that reading a file may put together.
MAX_CASE = 2**28
MAX_BUILT, MAX_BUILT_PER_CHARACTER = 2**26, 1000

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
# What UTF-8 can't hold, what some readers take for a line's end, and direction overrides.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CONFLICT_MARKER = re.compile(r"([<|=>])\1{6,}(?: |$)")

Calls = list[dict[str, Any]]


class Damage(NamedTuple):
    line: int  # the first bad one, from 1
    conflict: bool  # the file has merge-conflict markers
    lost: int  # bad lines, and intact cases that could not be used; markers don't count


class Read(NamedTuple):
    cases: dict[str, Calls]  # equal values inside the calls may be one object: don't change them
    damage: Damage | None = None


def to_lines(gate_id: str, cases: Mapping[str, Sequence[dict[str, Any]]]) -> list[str]:
    """Without line endings."""
    ids = sorted(cases)
    with gc_paused():
        packed, shared = pack([call for case_id in ids for call in cases[case_id]])
    calls = iter(packed)
    return [
        json.dumps({"format": FORMAT, "gate": gate_id}),
        *(_line({"shared": name, "is": shared[name]}) for name in sorted(shared)),
        *(_line({"case": i, "calls": [next(calls) for _ in cases[i]]}) for i in ids),
    ]


def _line(fields: Mapping[str, Any]) -> str:
    text = _COMPACT.encode(fields)[:-1]
    return _sealed(text if text.isascii() else _UNSAFE.sub(lambda c: f"\\u{ord(c[0]):04x}", text))


def _sealed(text: str) -> str:
    return f'{text},"sum":"{checksum(text)}"}}'


def from_lines(lines: Iterable[str], *, path: Path = Path("the replies file")) -> Read:
    """Every case that is intact. The lines may be those of several files of one gate."""
    shared: dict[str, Any] = {}
    cases: dict[str, dict[int, Any]] = {}
    lost, markers, headers = list[int](), list[int](), list[int]()
    first, room = 0, MAX_BUILT
    with gc_paused():
        for number, raw in enumerate(lines, 1):
            if not (line := raw.lstrip("\ufeff").strip()):
                continue
            first = first or number
            room += MAX_BUILT_PER_CHARACTER * len(line)
            match _parsed(line):
                case {"case": str(case_id), "calls": calls}:
                    cases.setdefault(case_id, {})[number] = calls
                case {"shared": str(name), "is": value}:
                    shared[name] = value
                case {"format": int(version)} as header if version >= 1:
                    check_format(header, FORMAT, line, path)
                    headers.append(number)
                case _:
                    (markers if _CONFLICT_MARKER.match(line) else lost).append(number)
        unpacker = Unpacker(shared, room)
        found = {i: _calls(versions, unpacker, lost) for i, versions in cases.items()}
    bad = lost + markers + ([first] if first and first not in headers else [])
    damage = Damage(min(bad), bool(markers), len(lost)) if bad else None
    return Read({i: calls for i, calls in found.items() if calls is not None}, damage)


def _calls(versions: Mapping[int, Any], unpacker: Unpacker, lost: list[int]) -> Calls | None:
    """One case, from the lines that it stands on. Those that are of no use join `lost`."""
    usable = {}
    for number, packed in versions.items():
        try:
            usable[number] = _unpacked(packed, unpacker)
        except ValueError:
            lost.append(number)
    if _agree(list(usable.values()), unpacker):
        return usable[min(usable)][0]
    lost += usable
    return None


def _parsed(line: str) -> Any:
    """None unless it is a header, or its checksum is right."""
    try:
        fields = json.loads(line)
        if not isinstance(fields, dict):
            return None
        if "format" in fields:
            return {"format": fields["format"]}
        if line == _sealed(line.rpartition(',"sum":')[0]):
            return fields
        # A formatter may have changed its spaces and escapes, and nothing else.
        stated = fields.pop("sum", None)
        return fields if _line(fields).endswith(f',"sum":"{stated}"}}') else None
    except (ValueError, RecursionError):
        return None


def _unpacked(packed: Any, unpacker: Unpacker) -> tuple[Calls, int]:
    calls, size = unpacker.unpack(packed)
    if size > MAX_CASE or type(calls) is not list or any(type(c) is not dict for c in calls):
        raise ValueError("not a case's calls")
    return [dict(call) for call in calls], size


def _agree(versions: Sequence[tuple[Calls, int]], unpacker: Unpacker) -> bool:
    """By content, since two files may have packed the same calls differently."""
    if len(versions) < 2:
        return bool(versions)
    try:
        unpacker.spend(sum(size for _, size in versions))
        return len({_COMPACT.encode(calls) for calls, _ in versions}) == 1
    except (ValueError, RecursionError):
        return False
