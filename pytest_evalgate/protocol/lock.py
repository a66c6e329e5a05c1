"""A protocol's lock file: one line of JSON for each locking, and for each use of its split.

Lines are only ever appended, each by one write, so two runs at once lose neither's.

Every line has `format`, `event`, `time` (UTC) and the protocol's `sha256`. A `lock` adds `terms`,
the protocol with its defaults. A `use` is written before a confirmation's first task call, and adds
`gate`, `ids_sha256`, `plan` (a hash of cases and config) and any `commit`. A `finish` adds `use`
and `outcome`.

Hashes are SHA-256 of UTF-8: of a protocol with no byte-order mark and line feeds alone, and of
lines or ids each followed by a line feed. Lines are stripped, and blank ones do not count.

In a truthful result, where "the prefix" is this file's first `study.lock_lines` lines:

- `protocol_file` is the path from the top of the repository, and `lock_sha256` the prefix's hash.
- `sha256` is the hash of `text`. It and `terms` equal those of the prefix's last `lock`.
- `confirmation_ids` is sorted by code point.
- In exploration, `use` is null, and no arm ran a case that is among those ids or meets the split.
- In confirmation, the candidate's cases and `not_run` are exactly those ids, and all meet the
  split. `runs.baseline` is the first reference's run, and `runs.looks` is 0.
- `use` counts the prefix's `use` lines. The prefix ends with one for this gate, protocol and ids.
  Above 1, the headline and a warning say `confirmation split REUSED (use N)`.
- `comparisons` has one entry for each reference, in order: candidate minus reference, by the paired
  t interval, with errors and refusals as worst. A confirmation's `outcome` is that of its `finish`.
"""

import datetime
import json
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_evalgate.files.text import check_format, file_error, parse_json, read_text, shown
from pytest_evalgate.protocol.file import AMENDMENT_EXAMPLE, Protocol, text_hash
from pytest_evalgate.records.codec import ShapeError, decode, encode
from pytest_evalgate.records.study import Amendment, Answer, Terms

LOCK_FORMAT = 1
_TIME_ZONES = datetime.timedelta(days=1)  # an amendment's day is local, and the lock's is UTC


@dataclass(frozen=True, slots=True, kw_only=True)
class LockEntry:
    format: int = LOCK_FORMAT
    event: Literal["lock", "use", "finish"]
    time: str
    sha256: str  # of the protocol
    terms: Terms | None = None  # of a locking, for readers that have no YAML parser
    # Of a use.
    gate: str | None = None
    ids_sha256: str | None = None
    plan: str | None = None
    commit: str | None = None
    # Of a finish.
    use: int | None = None
    outcome: Answer | None = None


@dataclass(frozen=True, slots=True)
class Lock:
    lines: Sequence[str] = ()
    entries: Sequence[LockEntry] = ()

    @property
    def sha256(self) -> str:
        return text_hash("".join(f"{line}\n" for line in self.lines))

    def of(self, event: str) -> list[LockEntry]:
        return [entry for entry in self.entries if entry.event == event]

    def up_to(self, entry: LockEntry) -> "Lock":
        end = self.entries.index(entry) + 1
        return Lock(self.lines[:end], self.entries[:end])


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat()


def lock_path(protocol: Path) -> Path:
    return protocol.with_name(f"{protocol.name}.lock")


def read_lock(protocol: Path) -> Lock:
    path = lock_path(protocol)
    text = read_text(path) if path.exists() else ""
    lines = {n: line.strip() for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    return Lock(list(lines.values()), [_entry(line, path, n) for n, line in lines.items()])


def _entry(line: str, path: Path, number: int) -> LockEntry:
    data = parse_json(line, path, number)
    check_format(data, LOCK_FORMAT, "\n" * (number - 1) + line, path)
    try:
        entry = decode(LockEntry, data)
        datetime.datetime.fromisoformat(entry.time)
    except (ShapeError, ValueError) as error:
        problem = f"this line is damaged ({error})"
        raise file_error(path, number, f"{problem}. Restore it from version control.") from None
    return entry


def append(protocol: Path, entry: LockEntry) -> None:
    path = lock_path(protocol)
    line = json.dumps({key: value for key, value in encode(entry).items() if value is not None})
    try:
        with path.open("a+b", buffering=0) as file:
            file.seek(0)
            unended = file.readall()[-1:] not in (b"", b"\n")
            file.write(b"\n" * unended + f"{line}\n".encode())
            os.fsync(file.fileno())
    except OSError as error:
        problem = f"the file can't be written ({error.strerror})"
        raise file_error(path, None, f"{problem}. Check its permissions.") from None


def check_locked(protocol: Protocol, lock: Lock) -> None:
    """That this very text is the one that was locked last."""
    lockings = lock.of("lock")
    if lockings and lockings[-1].sha256 == protocol.sha256:
        return
    if lockings:
        check_amended(protocol, lockings[-1])
    problem = "its latest amendment is not locked" if lockings else "the protocol is not locked"
    fix = f"Run `{_lock_command(protocol)}`, and commit {shown(lock_path(protocol.path))}."
    raise file_error(protocol.path, None, f"{problem}. {fix}")


def check_amended(protocol: Protocol, last: LockEntry) -> None:
    """That a text which differs from the locked one says when it was changed, and why."""
    locked: Sequence[Amendment] = last.terms.amendments if last.terms else ()
    given, since = protocol.terms.amendments, datetime.datetime.fromisoformat(last.time).date()
    if list(given[: len(locked)]) != list(locked):
        fix = "Restore it, and add a new one at the end of the list."
        raise file_error(protocol.path, None, f"a locked amendment was changed or removed. {fix}")
    if len(given) == len(locked):
        problem = f"it was edited after its lock of {since}, with no new amendment"
        fix = f"Undo the edit, or add to `{AMENDMENT_EXAMPLE}` and run `{_lock_command(protocol)}`."
        raise file_error(protocol.path, None, f"{problem}. {fix}")
    today = datetime.datetime.now(datetime.UTC).date()
    for new in given[len(locked) :]:
        if not since - _TIME_ZONES <= datetime.date.fromisoformat(new.date) <= today + _TIME_ZONES:
            problem = f"a new amendment is dated {new.date}"
            fix = f"Give the day of the edit, from the last lock ({since}) to today ({today})."
            raise file_error(protocol.path, None, f"{problem}. {fix}")


def _lock_command(protocol: Protocol) -> str:
    return f"evalgate protocol lock {shlex.quote(shown(protocol.path))}"
