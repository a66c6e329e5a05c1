"""Replies and embeddings that were paid for once, kept in SQLite."""

import sqlite3
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_evalgate.files.text import make_ignored_folder
from pytest_evalgate.records.errors import InputError

_SECONDS_TO_WAIT_FOR_LOCK = 20
_FAULTS = (sqlite3.Error, OSError)
_TABLE = """CREATE TABLE IF NOT EXISTS entries (
    kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (kind, key))"""


class Size(NamedTuple):
    entries: int
    bytes: int


class Cache:
    """Never fails a gate: after a fault, `problem` says why, and memory stands in for the disk.

    With `read=False`, what earlier runs stored is ignored, and replaced by what this one stores.
    """

    def __init__(self, folder: Path, *, read: bool = True) -> None:
        self.folder = folder
        self.problem: str | None = None
        self._file = folder / "cache.sqlite3"
        self._read = read
        self._write = True
        self._memory: dict[tuple[str, str], bytes] = {}
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def get_many(self, kind: str, keys: Sequence[str]) -> dict[str, bytes]:
        with self._lock:
            found = {key: self._memory[kind, key] for key in keys if (kind, key) in self._memory}
            try:
                if self._read and self._file.exists():
                    query = "SELECT key, value FROM entries WHERE kind = ? AND key = ?"
                    for key in set(keys) - found.keys():
                        found.update(self._open().execute(query, (kind, key)).fetchall())
            except _FAULTS as error:
                self.problem, self._read, self._write = str(error), False, False
            return found

    def put_many(self, kind: str, values: Mapping[str, bytes]) -> None:
        with self._lock:
            try:
                if self._write and values:
                    rows = [(kind, key, value) for key, value in values.items()]
                    with self._open() as transaction:
                        transaction.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)
            except _FAULTS as error:
                self.problem, self._write = str(error), False
            if not (self._read and self._write):
                self._memory.update({(kind, key): value for key, value in values.items()})

    def clear(self, kind: str | None = None) -> None:
        """Without a kind, the file is deleted, which also mends a damaged cache."""
        with self._lock:
            self._memory = {k: v for k, v in self._memory.items() if kind not in (None, k[0])}
            try:
                if kind is None:
                    self.close()
                    for path in (self._file, Path(f"{self._file}-journal")):
                        path.unlink(missing_ok=True)
                elif self._write and self._file.exists():
                    with self._open() as transaction:
                        transaction.execute("DELETE FROM entries WHERE kind = ?", (kind,))
            except _FAULTS as error:
                self.problem = str(error)

    def sizes(self) -> dict[str, Size]:
        """What the disk holds, by kind."""
        query = "SELECT kind, count(*), sum(length(value)) FROM entries GROUP BY kind ORDER BY kind"
        with self._lock:
            try:
                rows = self._open().execute(query).fetchall() if self._file.exists() else []
            except _FAULTS as error:
                raise InputError(
                    f"{self._file} can't be read: {error}. Run `evalgate cache --clear`."
                ) from None
        return {kind: Size(entries, size) for kind, entries, size in rows}

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            make_ignored_folder(self.folder)
            # The default journal, unlike WAL, works on network disks and in a read-only folder.
            self._connection = sqlite3.connect(
                self._file, timeout=_SECONDS_TO_WAIT_FOR_LOCK, check_same_thread=False
            )
            self._connection.execute(_TABLE)
        return self._connection
