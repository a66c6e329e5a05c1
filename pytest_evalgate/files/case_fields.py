"""Reads a case's list, mapping and yes/no fields from the forms in which people write them."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_evalgate.files.table import NANS, CellError, brief, is_blank, label, unboxed
from pytest_evalgate.files.text import parse_json
from pytest_evalgate.records.errors import InputError

_YES_NO = {"true": True, "yes": True, "1": True, "1.0": True}
_YES_NO |= {"false": False, "no": False, "0": False, "0.0": False}
_OPENS_AS_DATA = re.compile(r"""\[\s*(\]$|["'{])|\{\s*(\}$|["'])|\{\d+:""")
_STRING = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
# What numpy prints and Python would not read, or would read wrongly: it joins ['a' 'b'] to 'ab'.
_NUMPY = re.compile(
    rf"""(?P<item>{_STRING}|\}})(?P<gap>\s+(?=['"{{]))?|,\s*dtype=(?:\w+|{_STRING})"""
    r"|\b(?:array|np\.\w+)(?=\()|\b(?P<nan>nan)\b"
)
_MAX_PYTHON_LITERAL = 1_000_000  # characters; Python's parser needs a lot of memory for each


def decoded(value: Any) -> Any:
    """The list or mapping that a cell spells out in JSON, or as pandas writes it. Else `value`."""
    if not isinstance(value, str) or not _OPENS_AS_DATA.match(text := value.strip()):
        return value
    try:
        return parse_json(text, Path())
    except InputError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            source = _NUMPY.sub(_as_python, text[:_MAX_PYTHON_LITERAL])
            literal = ast.literal_eval(source)
        # Not where numpy left out a long array's middle, or a quote went unescaped: ['it''s'].
        bare = re.sub(_STRING, "S", source)
        if isinstance(literal, list | dict | set) and "..." not in bare and "SS" not in bare:
            return literal
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        pass
    raise CellError(f'holds {brief(text)}, which is not valid JSON. Write it as ["a", "b"].')


def _as_python(match: re.Match[str]) -> str:
    return "None" if match["nan"] else (match["item"] or "") + ("," if match["gap"] else "")


def decoded_or_text(value: Any) -> Any:
    try:
        return decoded(value)
    except CellError:
        return value


def is_python_list(text: str) -> bool:
    return re.match(r"\[\s*'", text) is not None


def is_missing(value: Any) -> bool:
    return is_blank(value) or (isinstance(value, str) and value in NANS)


def read_flag(value: Any) -> bool:
    flag = _YES_NO.get(str(value).strip().lower())
    if flag is None:
        raise CellError(f"holds {brief(value)}. Write true or false.")
    return flag


def read_evidence(value: Any) -> list[str]:
    passages = _items(decoded(value))
    for passage in passages:
        if not isinstance(passage, str):
            raise CellError(f"holds {brief(passage)}. Give each passage's text, in a list.")
    return passages


def read_tags(value: Any) -> list[str]:
    value = decoded(value)
    if isinstance(value, Mapping):
        return [f"{key}={_tag(item)}" for key, items in value.items() for item in _items(items)]
    return [_tag(item) for item in (_split(value) if isinstance(value, str) else _items(value))]


def _tag(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else label(value)


def read_relevant(value: Any) -> dict[str, int]:
    value = decoded(value)
    if isinstance(value, Mapping):
        grades = {label(document): read_grade(grade) for document, grade in value.items()}
        if len(grades) < len(value):
            raise CellError("names one document twice. Keep one of the two.")
        return grades
    if not isinstance(value, str):
        return dict.fromkeys(map(label, _items(value)), 1)
    documents = _split(value)
    if any(re.search(r"[:=]\s*\d\}?$", document) for document in documents):
        fix = 'Write grades as {"d1": 2}, or ids as ["d1:2"].'
        raise CellError(f"holds {brief(value)}, which could be ids or ids with grades. {fix}")
    return dict.fromkeys(documents, 1)


def read_grade(value: Any) -> int:
    text = str(unboxed(value)).strip().lower()
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    if text in ("true", "false"):
        return int(text == "true")
    raise CellError(f"holds the grade {brief(value)}. Give a whole number, such as 0, 1 or 2.")


def _split(text: str) -> list[str]:
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [part.strip() for part in re.split(r"[,;|\n]", text) if part.strip()]


def _items(value: Any) -> list[Any]:
    if isinstance(value, Set):
        value = sorted(value, key=str)
    items = map(unboxed, value if isinstance(value, list | tuple) else [value])
    return [item for item in items if not is_blank(item)]
