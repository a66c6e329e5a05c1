"""Keeps what a model said about a text, so that arms share it and an interruption loses nothing."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

CHUNK = 128  # inputs between two commits


def remembered(path: Path, pin: str, inputs: Sequence, compute: Callable) -> np.ndarray:
    """One row of float32 for each input. `compute` sees only those that `pin` has not met."""
    keys = [hashlib.sha256(json.dumps([pin, each]).encode()).digest() for each in inputs]
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=60)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, value BLOB)")

        def stored(key: bytes) -> tuple[bytes] | None:
            return db.execute("SELECT value FROM outputs WHERE key = ?", [key]).fetchone()

        missing = [(key, each) for key, each in zip(keys, inputs, strict=True) if not stored(key)]
        for start in range(0, len(missing), CHUNK):
            new_keys, new_inputs = zip(*missing[start : start + CHUNK], strict=True)
            values = [np.float32(row).tobytes() for row in compute(list(new_inputs))]
            with db:
                rows = zip(new_keys, values, strict=True)
                db.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows)
        return np.array([np.frombuffer(stored(key)[0], np.float32) for key in keys])
