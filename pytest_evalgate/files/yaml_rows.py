"""Rows from a YAML file."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from pytest_evalgate.files.table import NOT_A_LIST, Row, Table, file_table, list_key, not_an_object
from pytest_evalgate.files.text import MAX_DEPTH, TOO_DEEP, file_error, read_text
from pytest_evalgate.files.yaml_nodes import compose_documents, line_of
from pytest_evalgate.records.codec import gc_paused

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = dict.fromkeys(("true", "True", "TRUE"), True) | dict.fromkeys(
    ("false", "False", "FALSE"), False
)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE]-[0-9]+)?")
_STANDARD = "tag:yaml.org,2002:"
_SCALAR_TAGS = {_STANDARD + name for name in ("int", "float", "bool", "null")}
_TAGS = {None, "!", *_SCALAR_TAGS} | {_STANDARD + n for n in ("str", "timestamp", "seq", "map")}
_UNQUOTED = "?"  # the tag of a scalar that may stand for a number, a boolean or null


def read_yaml(path: Path) -> Table:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    with gc_paused():
        documents = compose_documents(path, read_text(path), loader, _finish)
        documents = [document for document in documents if document.value != ""]
        alone = len(documents) == 1
        is_object = alone and isinstance(documents[0], yaml.MappingNode)
        beside = list(documents[0].value) if is_object else []
        is_whole = bool(beside) and _list_key(documents[0]) is None
        rows = [_row(path, item) for node in documents for item in _items(path, node, alone=alone)]
        del documents  # or the collector's next pass would walk every node
    return replace(file_table(path, rows), beside=beside, is_whole=is_whole)


def _finish(path: Path, node: Any, tag: str | None) -> None:
    """Marks an unquoted scalar, and turns a mapping's pairs into a dict of nodes."""
    if tag not in _TAGS:
        problem = f"the YAML tag {str(tag).replace(_STANDARD, '!!')} is not supported"
        raise file_error(path, line_of(node), f"{problem}. Delete it, or quote the value.")
    if node.id == "mapping":
        node.value = _entries(path, node.value)
    elif node.id == "scalar" and (tag in _SCALAR_TAGS or not (tag or node.style)):
        node.tag = _UNQUOTED


def _entries(path: Path, pairs: list[tuple[Any, Any]]) -> dict[str, yaml.Node]:
    own: dict[str, yaml.Node] = {}
    merged: dict[str, yaml.Node] = {}
    for key, node in pairs:
        if key.id != "scalar":
            fix = "Put quotes around text that starts with { or [."
            raise file_error(path, line_of(key), f"a key must be text. {fix}")
        if key.value in own:
            fix = 'Keep one of the two, or start a new case with "- ".'
            raise file_error(path, line_of(key), f"the key {key.value!r} is given twice. {fix}")
        if key.value != "<<" or key.tag != _UNQUOTED:
            own[key.value] = node
            continue
        for source in node.value if node.id == "sequence" else [node]:
            if source.id != "mapping":
                raise file_error(path, line_of(key), "<< needs a mapping. Write <<: *name.")
            merged.update({name: item for name, item in source.value.items() if name not in merged})
    return merged | own if merged else own


def _list_key(document: Any) -> str | None:
    lists = {key: node.value for key, node in document.value.items() if node.id == "sequence"}
    return list_key({key: [item.value for item in items] for key, items in lists.items()})


def _items(path: Path, document: Any, *, alone: bool) -> list[yaml.Node]:
    """A document is a list of rows or holds one. Among several documents, it may be one row."""
    if document.id == "mapping":
        key = _list_key(document)
        if key is not None and (alone or key == "cases"):
            document = document.value[key]
    if document.id == "sequence":
        return list(document.value)
    if alone and not (document.id == "mapping" and document.value):
        raise file_error(path, line_of(document), NOT_A_LIST)
    return [document]


def _row(path: Path, node: yaml.Node) -> Row:
    try:
        values = _value(node, MAX_DEPTH, as_typed=False)
    except RecursionError:
        raise file_error(path, line_of(node), TOO_DEEP) from None
    if not isinstance(values, dict):
        raise file_error(path, line_of(node), not_an_object(values))
    return Row(line_of(node), values, _value(node, MAX_DEPTH, as_typed=True))


def _value(node: yaml.Node, depth_left: int, *, as_typed: bool) -> Any:
    """Only what is spelt as in JSON becomes a number or a boolean."""
    value = node.value
    if node.tag == _UNQUOTED:
        if value in _NULLS:
            return None
        if not as_typed and (number := _NUMBER.fullmatch(value)):
            return float(value) if number[1] else int(value)
        return value if as_typed else _BOOLEANS.get(value, value)
    if isinstance(value, str):
        return value
    if not depth_left:  # aliases can nest deeper than the text does
        raise RecursionError
    if isinstance(value, list):
        return [_value(item, depth_left - 1, as_typed=as_typed) for item in value]
    return {key: _value(item, depth_left - 1, as_typed=as_typed) for key, item in value.items()}
