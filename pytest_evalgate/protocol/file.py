"""Reads a protocol file.

From YAML's nodes, not its values: they have lines, and a revision made of digits stays text.
"""

import datetime
import hashlib
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pytest_evalgate.files.text import file_error, read_text
from pytest_evalgate.files.yaml_nodes import compose_documents, line_of
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.study import Amendment, SplitRule, Terms
from pytest_evalgate.text.words import clip

_REQUIRED = {
    "hypothesis": "hypothesis: The new prompt beats the old one.",
    "primary_metric": "primary_metric: token_f1",
    "smallest_change": "smallest_change: 0.02",
    "references": "references: [old_prompt]",
    "confirmation": "confirmation: {share: 0.5}",
}
AMENDMENT_EXAMPLE = "amendments: [{date: YYYY-MM-DD, reason: what changed and why}]"


@dataclass(frozen=True, slots=True, kw_only=True)
class Protocol:
    path: Path
    text: str
    terms: Terms

    @property
    def sha256(self) -> str:
        return text_hash(self.text)


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()


def read_protocol(path: Path) -> Protocol:
    text = read_text(path)
    # Not the C parser, which refuses some text that locked protocols may hold.
    documents = compose_documents(path, text, yaml.SafeLoader)
    if not documents:
        raise file_error(path, None, f"the file is empty. Start with `{_REQUIRED['hypothesis']}`")
    if documents[1:]:
        fix = "Delete the --- line that starts it."
        raise file_error(path, line_of(documents[1]), f"this is a second YAML document. {fix}")
    return Protocol(path=path, text=text, terms=_terms(_Value(path, "a protocol", documents[0])))


@dataclass(frozen=True, slots=True)
class _Value:
    path: Path
    name: str
    node: Any

    def error(self, message: str) -> InputError:
        return file_error(self.path, line_of(self.node), message)

    def unfit(self, words: str) -> InputError:
        given = f", not {clip(self.node.value, 80)!r}" if isinstance(self.node.value, str) else ""
        return self.error(f"{self.name} must be {words}{given}.")

    @property
    def blank(self) -> bool:
        return str(self.node.tag).endswith(":null")

    def text(self) -> str:
        if not isinstance(self.node.value, str) or self.blank or not self.node.value.strip():
            raise self.unfit("text")
        return self.node.value.strip()

    def parsed(self, parse: Callable[[str], Any], accepts: Callable[[Any], Any], words: str) -> Any:
        try:
            value = parse(self.text())
        except ValueError:
            raise self.unfit(words) from None
        if not accepts(value):
            raise self.unfit(words)
        return value

    def positive(self) -> Any:
        return self.parsed(float, lambda v: 0 < v < math.inf, "a number above 0")

    def share(self) -> Any:
        return self.parsed(float, lambda v: 0 < v < 1, "a number between 0 and 1")

    def items(self) -> Iterator["_Value"]:
        """A lone value stands for a list of one."""
        is_list = isinstance(self.node, yaml.SequenceNode)
        for node in self.node.value if is_list else [self.node]:
            yield _Value(self.path, f"an item of {self.name}", node)

    def table(self, words: str, known: Collection[str] = ()) -> dict[str, "_Value"]:
        if not isinstance(self.node, yaml.MappingNode):
            raise self.unfit(words)
        entries = {}
        for key_node, node in self.node.value:
            key = _Value(self.path, "a key", key_node)
            name = key.text()
            if known and name not in known:
                raise key.error(f"{self.name} has no key {name!r}. {suggest(name, known)}")
            if name in entries:
                raise key.error(f"the key {name!r} is given twice. Keep one of the two.")
            entries[name] = _Value(self.path, name, node)
        return entries


def _terms(top: _Value) -> Terms:
    entries = top.table("lines of `key: value`", _READERS)
    given = {key: _READERS[key](value) for key, value in entries.items() if not value.blank}
    for key, example in _REQUIRED.items():
        if not given.get(key):
            raise file_error(top.path, None, f"there is no {key}. Add a line such as `{example}`.")
    return Terms(**given)


def _split_rule(value: _Value) -> SplitRule:
    words = "either {tag: NAME} or {share: 0.5}"
    given = value.table(words, ("tag", "share"))
    if len(given) != 1:
        raise value.unfit(words)
    if "tag" in given:
        return SplitRule(tag=given["tag"].text())
    return SplitRule(share=given["share"].share())


def _budget(value: _Value) -> dict[str, float]:
    limits = value.table("a table, such as {calls: 500}", ("calls", "money", "seconds"))
    return {
        name: limit.parsed(float, lambda v: 0 <= v < math.inf, "a number, 0 or more")
        for name, limit in limits.items()
    }


def _data(value: _Value) -> dict[str, str]:
    return {
        name: pin.parsed(str.lower, re.compile("[0-9a-f]{64}").fullmatch, "a SHA-256, in hex")
        for name, pin in value.table("a table of file to SHA-256").items()
    }


def _models(value: _Value) -> dict[str, str]:
    pins = value.table("a table of model to revision or hash")
    return {name: pin.text() for name, pin in pins.items()}


def _amendment(value: _Value) -> Amendment:
    words = "a date and a reason, as in `" + AMENDMENT_EXAMPLE + "`"
    given = value.table(words, ("date", "reason"))
    if len(given) < 2:
        raise value.unfit(words)
    date = given["date"].parsed(datetime.date.fromisoformat, bool, "a day, as YYYY-MM-DD")
    return Amendment(date=date.isoformat(), reason=given["reason"].text())


_READERS: dict[str, Callable[[_Value], Any]] = {
    "hypothesis": _Value.text,
    "primary_metric": _Value.text,
    "smallest_change": _Value.positive,
    "references": lambda value: list(dict.fromkeys(item.text() for item in value.items())),
    "confirmation": _split_rule,
    "alpha": _Value.share,
    "budget": _budget,
    "data": _data,
    "models": _models,
    "amendments": lambda value: [_amendment(item) for item in value.items()],
}
