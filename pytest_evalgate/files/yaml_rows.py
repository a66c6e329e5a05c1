"""Rows from a YAML file.

Values are built from the safe parser's events. Its own constructor would turn `no` into False and
`12:30` into 750, keep only the last of two equal keys, and overflow the C stack on deep nesting.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from pytest_evalgate.files.table import NOT_A_LIST, Row, Table, file_table, list_key, not_an_object
from pytest_evalgate.files.text import MAX_DEPTH, TOO_DEEP, file_error, read_text

MAX_ALIASED_VALUES = 5_000_000
_CHARACTERS_A_VALUE = 100  # long text counts as several values

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = dict.fromkeys(("true", "True", "TRUE"), True) | dict.fromkeys(
    ("false", "False", "FALSE"), False
)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE]-[0-9]+)?")
_UNCLOSED = ("while scanning a quoted scalar", "while scanning a simple key")
_STANDARD = "tag:yaml.org,2002:"
_SCALAR_TAGS = {_STANDARD + name for name in ("int", "float", "bool", "null")}
_TAGS = {None, "!", *_SCALAR_TAGS} | {_STANDARD + n for n in ("str", "timestamp", "seq", "map")}


class _Unquoted(str):
    """A scalar that may stand for a number, a boolean or null."""


class _Sequence(list[Any]):
    lines: list[int]


class _Builder:
    def __init__(self, text: str, path: Path) -> None:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self.events: Iterator[Any] = yaml.parse(text, Loader=loader)
        self.path = path
        self.anchors: dict[str, tuple[Any, int]] = {}  # each with its size
        self.size = 0  # values so far, with aliases written out
        self.aliased = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                yield _line(event), self.value(event, depth=0)

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if event.tag not in _TAGS:
            problem = f"the YAML tag {event.tag.replace(_STANDARD, '!!')} is not supported"
            raise file_error(self.path, _line(event), f"{problem}. Delete it, or quote the value.")
        size_before = self.size
        self.size += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            unquoted = event.tag in _SCALAR_TAGS or (event.tag is None and not event.style)
            value = _Unquoted(event.value) if unquoted else event.value
            self.size += len(value) // _CHARACTERS_A_VALUE
        elif depth >= MAX_DEPTH:
            raise file_error(self.path, _line(event), TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth + 1)
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size_before
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            problem = f"the alias *{event.anchor} has no finished &{event.anchor} above it"
            raise file_error(self.path, _line(event), f"{problem}. If it is text, quote it.")
        value, size = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            problem = f"aliases repeat more than the limit of {MAX_ALIASED_VALUES:,} values"
            raise file_error(self.path, _line(event), f"{problem}. Use fewer or smaller ones.")
        return value

    def sequence(self, depth: int) -> _Sequence:
        items = _Sequence()
        items.lines = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines.append(_line(event))
            items.append(self.value(event, depth))
        return items

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key, value = self.value(event, depth), self.value(next(self.events), depth)
            if not isinstance(key, str):
                fix = "Put quotes around text that starts with { or [."
                raise file_error(self.path, _line(event), f"a key must be text. {fix}")
            if key in own:
                fix = 'Keep one of the two, or start a new case with "- ".'
                raise file_error(self.path, _line(event), f"the key {key!r} is given twice. {fix}")
            if key != "<<" or not isinstance(key, _Unquoted):
                own[str(key)] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise file_error(
                        self.path, _line(event), "<< needs a mapping. Write <<: *name."
                    )
                merged.update({name: item for name, item in source.items() if name not in merged})
        return merged | own if merged else own


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def read_yaml(path: Path) -> Table:
    text = read_text(path)
    try:
        documents = [
            (line, document)
            for line, document in _Builder(text, path).documents()
            if document != ""
        ]
    except yaml.MarkedYAMLError as error:
        unclosed = error.context in _UNCLOSED
        mark = error.context_mark if unclosed else error.problem_mark
        line = mark.line + 1 if mark else None
        raise file_error(path, line, _syntax_problem(str(error.problem), text)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        problem = f"YAML does not allow the character U+{error.character:04X}"
        raise file_error(path, line, f"{problem}. Delete it.") from None
    rows = []
    for line, document in documents:
        for item_line, item in _items(path, line, document, alone=len(documents) == 1):
            rows.append(_row(path, item_line, item))
    return file_table(path, rows)


def _syntax_problem(problem: str, text: str) -> str:
    if "nesting depth" in problem:  # the parser looks ahead, and may reach its own limit first
        return TOO_DEEP
    fix = "Indent with spaces, close every quote, and quote text that holds a colon."
    if ":\N{NO-BREAK SPACE}" in text:
        fix = "A colon is followed by a no-break space: replace it with a plain one."
    return f"not valid YAML ({problem}). {fix}"


def _items(path: Path, line: int, document: Any, *, alone: bool) -> Iterator[tuple[int, Any]]:
    """A document is a list of rows or holds one. Among several documents, it may be one row."""
    if isinstance(document, dict) and (key := list_key(document)) is not None:
        document = document[key] if alone or key == "cases" else document
    if isinstance(document, _Sequence):
        yield from zip(document.lines, document, strict=True)
    elif alone:
        raise file_error(path, line, NOT_A_LIST)
    else:
        yield line, document


def _row(path: Path, line: int, item: Any) -> Row:
    try:
        values = _resolved(item, MAX_DEPTH, as_typed=False)
    except RecursionError:
        raise file_error(path, line, TOO_DEEP) from None
    if not isinstance(values, dict):
        raise file_error(path, line, not_an_object(values))
    return Row(line, values, _resolved(item, MAX_DEPTH, as_typed=True))


def _resolved(value: Any, depth_left: int, *, as_typed: bool) -> Any:
    """A copy in plain types. Only what is spelt as in JSON becomes a number or a boolean."""
    if isinstance(value, _Unquoted):
        if value in _NULLS:
            return None
        if not as_typed and (number := _NUMBER.fullmatch(value)):
            return float(value) if number[1] else int(value)
        return str(value) if as_typed else _BOOLEANS.get(value, str(value))
    if isinstance(value, str):
        return value
    if not depth_left:  # aliases can nest deeper than the text does
        raise RecursionError
    if isinstance(value, list):
        return [_resolved(item, depth_left - 1, as_typed=as_typed) for item in value]
    return {key: _resolved(item, depth_left - 1, as_typed=as_typed) for key, item in value.items()}
