"""What the calls of a gate under `replay` share: how requests match, and the cache."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_evalgate.files.project import CACHE_FOLDER
from pytest_evalgate.llm.cache import Cache
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.text.sanitize import redactor
from pytest_evalgate.watch.differences import CLOCK, RANDOM_ID
from pytest_evalgate.watch.requests import ROOT, each_text, identity

NAMED_MASKS = {"<clock>": CLOCK, "<id>": RANDOM_ID}


class Library:
    def __init__(self, gate: str, root: Path, masks: Sequence[str], reads_cache: bool) -> None:
        self._made_from = gate, root, masks, reads_cache
        self._gate = gate
        self.cache = Cache(root / CACHE_FOLDER, read=reads_cache)
        self.redact = redactor(os.environ)
        self.process = os.getpid()
        self.has_no_key = False  # a live call has shown it
        self._masks = [_compiled(mask) for mask in masks]
        self._root = str(root).rstrip("/")
        # Not inside a URL or a longer name: a root may be as short as /app.
        self._root_in_text = re.compile(rf"(?<![\w.-]){re.escape(self._root)}(?![\w-])")

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy, (*self._made_from, self.process)

    def portable(self, text: str) -> str:
        """The same in any checkout."""
        return self._root_in_text.sub(ROOT, text) if self._root and self._root in text else text

    def local(self, text: str) -> str:
        """The way back, for JSON text."""
        return text.replace(ROOT, json.dumps(self._root)[1:-1])

    def identity(self, url: str, body: Any) -> str:
        return identity(url, each_text(body, self.portable), self._masks)

    def cached(self, case: str, key: str) -> Any:
        name = digest([self._gate, case, key], 64)
        return self.load("replies", [name]).get(name)

    def keep(self, case: str, key: str, exchange: Mapping[str, Any]) -> None:
        self.store("replies", {digest([self._gate, case, key], 64): exchange})

    def load(self, kind: str, names: Sequence[str]) -> dict[str, Any]:
        found = self.cache.get_many(kind, names)
        try:
            return {name: json.loads(value) for name, value in found.items()}
        except ValueError:
            return {}

    def store(self, kind: str, values: Mapping[str, Any]) -> None:
        self.cache.put_many(kind, {name: json.dumps(v).encode() for name, v in values.items()})


def _copy(gate: str, root: Path, masks: Sequence[str], reads_cache: bool, process: int) -> Library:
    library = Library(gate, root, masks, reads_cache)
    library.process = process
    return library


def _compiled(mask: str) -> re.Pattern[str]:
    try:
        return re.compile(NAMED_MASKS.get(mask, mask))
    except re.error as error:
        raise InputError(f"replay: the mask {mask!r} is no regular expression: {error}.") from None
