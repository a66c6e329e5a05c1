"""A YAML file as nodes, which have lines and keep each scalar as it was typed.

PyYAML's constructor would turn `no` into False and `12:30` into 750, and keep only the last of two
equal keys. Its C composer would overflow the stack on deep nesting, so this is the Python one.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from pytest_evalgate.files.text import MAX_DEPTH, TOO_DEEP, file_error

MAX_ALIASED_VALUES = 5_000_000
_CHARACTERS_A_VALUE = 100  # long text counts as several values
_UNCLOSED = ("while scanning a quoted scalar", "while scanning a simple key")

Finish = Callable[[Path, yaml.Node, str | None], None]


def compose_documents(
    path: Path, text: str, loader: Any, finish: Finish | None = None
) -> list[yaml.Node]:
    """`loader` parses. `finish` gets each node, after its children, with its tag as written."""
    try:
        composer = _Composer(path, loader(text), finish)
        documents: list[Any] = []
        while composer.check_node():
            documents.append(composer.get_node())
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if error.context in _UNCLOSED else error.problem_mark
        line = mark.line + 1 if mark else None
        raise file_error(path, line, _syntax_problem(str(error.problem), text)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        problem = f"YAML does not allow the character U+{error.character:04X}"
        raise file_error(path, line, f"{problem}. Delete it.") from None
    return documents


def line_of(node: Any) -> int:
    return int(node.start_mark.line) + 1


def _syntax_problem(problem: str, text: str) -> str:
    if "nesting depth" in problem:  # the parser looks ahead, and may reach its own limit first
        return TOO_DEEP
    fix = "Use no tab or no-break space, close every quote, and quote text with a colon."
    if ":\N{NO-BREAK SPACE}" in text:
        fix = "A colon is followed by a no-break space: replace it with a plain one."
    return f"not valid YAML ({problem}). {fix}"


class _Composer(yaml.composer.Composer):
    def __init__(self, path: Path, loader: Any, finish: Finish | None) -> None:
        self.path, self.finish, self.resolve = path, finish, loader.resolve
        self.check_event, self.peek_event = loader.check_event, loader.peek_event
        self.get_event = loader.get_event
        # PyYAML's own anchors allow a cycle, but no reuse of a name and none in a later document.
        self.anchored: dict[str, tuple[yaml.Node, int]] = {}  # each with its size
        self.size = 0  # values so far, with aliases written out
        self.aliased = self.depth = 0

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        event, size_before = self.peek_event(), self.size
        node: yaml.Node
        no_anchor: Any = None
        if isinstance(event, yaml.ScalarEvent):
            node = self.compose_scalar_node(no_anchor)
            self.size += len(node.value) // _CHARACTERS_A_VALUE
        elif isinstance(event, yaml.AliasEvent):
            return self.alias(self.get_event())
        elif self.depth >= MAX_DEPTH:
            raise file_error(self.path, line_of(event), TOO_DEEP)
        else:
            self.depth += 1
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = (self.compose_sequence_node if is_list else self.compose_mapping_node)(no_anchor)
            self.depth -= 1
        self.size += 1
        if self.finish:
            self.finish(self.path, node, event.tag)
        if event.anchor:
            self.anchored[event.anchor] = node, self.size - size_before
        return node

    def alias(self, event: Any) -> yaml.Node:
        if event.anchor not in self.anchored:
            problem = f"the alias *{event.anchor} has no finished &{event.anchor} above it"
            raise file_error(self.path, line_of(event), f"{problem}. If it is text, quote it.")
        node, size = self.anchored[event.anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            problem = f"aliases repeat more than the limit of {MAX_ALIASED_VALUES:,} values"
            raise file_error(self.path, line_of(event), f"{problem}. Use fewer or smaller ones.")
        node = copy.copy(node)
        node.start_mark = event.start_mark  # so that `- *case` has a line of its own
        return node
