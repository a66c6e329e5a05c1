"""Each output as it arrives, so that an interrupted run can be resumed.

One line of JSON for each, appended by one write. The first line says which tree it ran on.
"""

import contextlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from pytest_evalgate.files.text import make_ignored_folder
from pytest_evalgate.records.case import OUTPUT_LISTS, Output, is_bare_text, supplied
from pytest_evalgate.records.codec import decode, encode, quoted, to_jsonable
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.runner.arm import NO_ARM, Trace
from pytest_evalgate.text.sanitize import Redact
from pytest_evalgate.text.words import count, listing


class Journal:
    """A fault only ends the journal, never the run."""

    def __init__(self, path: Path, tree: Mapping[str, str], redact: Redact) -> None:
        self.recalled = 0
        self.stale = False  # there was an earlier run, but of another tree
        self._not_resumed: Finding | None = None
        self._path = path
        self._tree = tree
        self._redact = redact
        self._earlier: dict[str, tuple[Output, Trace]] = {}
        self._file: BinaryIO | None = None
        self._writable = True

    def resume(self, root: Path) -> None:
        """Take up an earlier run, if nothing has changed since."""
        try:
            first, *lines = self._path.read_bytes().splitlines()
            then = dict(json.loads(first))
        except (OSError, ValueError, TypeError):
            what = "there was no interrupted run to resume"
            self._not_resumed = Finding.of("note", Kind.NOT_RESUMED, what)
            return
        changed = sorted(k for k in then.keys() | self._tree if then.get(k) != self._tree.get(k))
        if changed := [k for k in changed if k in then or not self._written_by_that_run(root / k)]:
            advice = f"Changed since: {listing(changed)}. An old output would hide that change."
            self._not_resumed = Finding.of(
                "warning", Kind.NOT_RESUMED, "every case was run again", advice
            )
            self.stale = True
            return
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):  # a kill can leave half a line
                key, output, passed, hooks, read_config = json.loads(line)
                trace = Trace(passed=passed, changed=tuple(hooks), read_config=read_config)
                calls = [decode(ModelCall, call) for call in output.pop("calls", ())]
                self._earlier[key] = Output(**output, calls=calls or ()), trace

    def _written_by_that_run(self, file: Path) -> bool:
        if file.suffix == ".py" or not file.is_file():
            return False
        stat = file.stat()  # a file that was moved here keeps its mtime
        return max(stat.st_mtime, stat.st_ctime) <= self._path.stat().st_mtime

    def findings(self) -> list[Finding]:
        if self.recalled:
            what = f"{count(self.recalled, 'output')} came from the earlier run"
            return [Finding.of("note", Kind.RESUMED, what)]
        return [self._not_resumed] if self._not_resumed else []

    def recall(self, key: str) -> tuple[Output, Trace] | None:
        self.recalled += key in self._earlier
        return self._earlier.pop(key, None)

    def write(self, key: str, output: Output, trace: Trace) -> None:
        """An output that JSON can't hold whole, or that holds a key, will be produced again."""
        if not self._writable or (line := self._line(key, output, trace)) is None:
            return
        try:
            (self._file or self._open()).write(f"\n{line}".encode())
        except OSError:
            self._writable = False

    def _line(self, key: str, output: Output, trace: Trace) -> str | None:
        redact, text, seconds = self._redact, output.text, output.latency
        if (
            trace is NO_ARM
            and is_bare_text(output)
            and type(seconds) is float
            and math.isfinite(seconds)
        ):
            safe = text is not None and redact(text) == text and redact(key) == key
            stored = f'{{"text": {quoted(text or "")}, "latency": {seconds}}}'
            return f"[{quoted(key)}, {stored}, {{}}, [], false]" if safe else None
        fields: dict[str, Any] = {
            "text": text,
            "latency": seconds,
            "refusal": output.refusal,
            "meta": output.meta,
            "raw_text": output.raw_text,
        }
        fields |= {name: items for name in OUTPUT_LISTS if supplied(items := getattr(output, name))}
        fields["usage"] = to_jsonable(output.usage)
        fields["calls"] = redact(encode(output.calls))
        entry = [key, fields, trace.passed, list(trace.changed), trace.read_config]
        try:
            line = json.dumps(entry)
            read_back = json.loads(line)  # JSON makes a list of a tuple
            if "\\" in line:  # an escape can hide a key in the line
                read_back = redact(read_back)
            return line if read_back == entry and redact(line) == line else None
        except (TypeError, ValueError, RecursionError):
            return None

    def _open(self) -> BinaryIO:
        make_ignored_folder(self._path.parent)
        goes_on = bool(self._earlier or self.recalled)
        self._file = self._path.open("ab" if goes_on else "wb", buffering=0)
        if not goes_on:
            self._file.write(json.dumps(self._tree).encode())
        return self._file

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError), self._file:
                self._path.touch()  # its time is then when the run ended
            self._file = None

    def discard(self) -> None:
        self.close()
        with contextlib.suppress(OSError):
            self._path.unlink()
