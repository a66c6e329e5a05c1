"""Records to JSON data and back, driven by their annotations."""

import dataclasses
import math
import types
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pytest_evalgate.records.case import NotSupplied, Output
from pytest_evalgate.records.collector import collector_paused
from pytest_evalgate.records.plain import plain
from pytest_evalgate.records.run import CaseRun, Trial

Record = TypeVar("Record")
Decoder = Callable[[Any], Any]

# There is one of these for each case, so their defaults are left out.
SPARSE = (CaseRun, Trial, Output)
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})


class ShapeError(ValueError):
    """JSON data does not have a record's shape. `path` leads to the offending value."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str | int] = []

    def __str__(self) -> str:
        where = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in self.path)
        return f"{where.lstrip('.') or 'the file'} {self.args[0]}"


def encode(value: Any) -> Any:
    if type(value) in _AS_THEY_ARE or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, dict):
        return {str(key): encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if type(value).__module__.startswith("pytest_evalgate."):
        sparse = isinstance(value, SPARSE)
        return {
            name: encode(item)
            for name, default in defaults(cast(Any, type(value))).items()
            if not (
                ((item := getattr(value, name)) is default or _is_empty(item, default)) and sparse
            )
        }
    return plain(value)


def _is_empty(value: Any, default: Any) -> bool:
    if isinstance(default, NotSupplied):
        return isinstance(value, NotSupplied)
    return isinstance(default, (tuple, dict)) and not value


@cache
def defaults(record: type) -> dict[str, Any]:
    """Each field's default; `dataclasses.MISSING` for a required one."""
    return {
        f.name: f.default if f.default_factory is dataclasses.MISSING else f.default_factory()
        for f in dataclasses.fields(record)
    }


def decode(record: type[Record], data: Any) -> Record:
    """Fields that this version does not know are passed over."""
    with collector_paused():
        return cast(Record, _decoder(cast(Any, record))(data))


@cache
def _decoder(hint: Any) -> Decoder:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda data: data
    if dataclasses.is_dataclass(hint):
        return _record_decoder(hint)
    if origin in (Union, types.UnionType):
        return _union_decoder(arguments)
    if origin is Literal:
        return lambda data: _checked(data, data in arguments, " or ".join(map(repr, arguments)))
    if origin is Sequence:
        return _list_decoder(_decoder(arguments[0]))
    if origin is Mapping:
        entry = _decoder(arguments[1])
        return lambda data: _entries(_typed(data, dict), lambda key: entry)
    if hint is float:
        return _number
    return lambda data: _typed(data, hint)


def _record_decoder(record: Any) -> Decoder:
    hints = get_type_hints(record)
    decoders = {name: _decoder(hints[name]) for name in defaults(record)}
    required = [name for name, value in defaults(record).items() if value is dataclasses.MISSING]

    def decode_record(data: Any) -> Any:
        given = _typed(data, dict)
        for name in required:
            if name not in given:
                raise ShapeError(f"has no {name!r}")
        return record(**_entries(given, decoders.get))

    return decode_record


def _union_decoder(options: tuple[Any, ...]) -> Decoder:
    first = _decoder(options[0])
    others = options[1:]
    return lambda data: data if type(data) in others else first(data)


def _list_decoder(decoder: Decoder) -> Decoder:
    def decode_list(data: Any) -> list[Any]:
        given, items = _typed(data, list), []
        try:
            for item in given:
                items.append(decoder(item))
        except ShapeError as error:
            error.path.insert(0, len(items))
            raise
        return items

    return decode_list


def _entries(given: dict[str, Any], decoder_of: Callable[[str], Decoder | None]) -> dict[str, Any]:
    entries = {}
    try:
        for key, value in given.items():
            if decoder := decoder_of(key):
                entries[key] = decoder(value)
    except ShapeError as error:
        error.path.insert(0, key)
        raise
    return entries


_WORDS = {dict: "an object", list: "a list", str: "text", int: "a whole number", bool: "a boolean"}


def _typed(data: Any, kind: type) -> Any:
    return data if type(data) is kind else _checked(data, False, _WORDS[kind])


def _number(data: Any) -> float:
    fits = type(data) in (int, float) and abs(data) < 1e300 and math.isfinite(data)
    return float(_checked(data, fits, "a number"))


def _checked(data: Any, fits: bool, words: str) -> Any:
    if not fits:
        raise ShapeError(f"should be {words}, not {repr(data)[:40]}")
    return data
