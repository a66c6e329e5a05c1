"""Values and records as strict JSON data and back, and hashes that every machine agrees on."""

import dataclasses
import datetime
import gc
import hashlib
import json
import math
import types
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache, lru_cache
from pathlib import PurePath
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints
from uuid import UUID

# Its text is ASCII, so that a lone surrogate is hashed as its escape.
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)
quoted = json.encoder.encode_basestring_ascii  # `json.dumps` for a str, at a tenth of the cost


def to_jsonable(value: Any) -> Any:
    """`value` as JSON data. An opaque object becomes its name: its repr may hold an address."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, (list, tuple)):
        return [item if type(item) is str else to_jsonable(item) for item in value]
    if type(value) is dict:  # before the slow checks below
        return {str(key): to_jsonable(item) for key, item in value.items()}
    if isinstance(value, Enum):
        return to_jsonable(value.value)
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return to_jsonable(dict(value.items()))
    if isinstance(value, Set):
        return sorted((to_jsonable(item) for item in value), key=repr)
    return _object_as_jsonable(value)


def _object_as_jsonable(value: Any) -> Any:
    if hasattr(value, "__qualname__"):
        return f"<{value.__qualname__}>"
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if isinstance(value, Decimal | Fraction | UUID):
        return str(value)
    if isinstance(value, bytes):
        return f"<sha256 {hashlib.sha256(value).hexdigest()}>"
    if dataclasses.is_dataclass(value):
        return {f.name: to_jsonable(getattr(value, f.name)) for f in dataclasses.fields(value)}
    for converter in ("model_dump", "tolist"):  # pydantic, numpy
        if hasattr(type(value), converter):
            return to_jsonable(getattr(value, converter)())
    return f"<{type(value).__qualname__}>"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(to_jsonable(value), ensure_ascii=False)


def digest(value: Any, length: int = 12) -> str:
    return data_digest(to_jsonable(value), length)


def data_digest(data: Any, length: int) -> str:
    """For what `to_jsonable` or `encode` gave."""
    return text_digest(_CANONICAL.encode(data), length)


def text_digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


Record = TypeVar("Record")
Decoder = Callable[[Any], Any]

# For a field that came after the first release: it is left out at its default, so that records
# from then keep their hash, and their files their bytes.
LATER = {"later": True}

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
    kind: type = type(value)
    return value if kind in _AS_THEY_ARE else _encoder(kind)(value)


@lru_cache(maxsize=512)  # users' classes come here too
def _encoder(kind: Any) -> Callable[[Any], Any]:
    if kind is float:
        return lambda number: number if math.isfinite(number) else None
    if issubclass(kind, Enum):
        return to_jsonable
    if issubclass(kind, dict):
        return lambda table: {str(key): encode(item) for key, item in table.items()}
    if issubclass(kind, list | tuple):
        return lambda items: [*map(encode, items)]
    return _record_encoder(kind) if kind.__module__.startswith("pytest_evalgate.") else to_jsonable


def _record_encoder(record: Any) -> Callable[[Any], dict[str, Any]]:
    every = getattr(record, "OMITS_DEFAULTS", False)
    fields = []
    for one in dataclasses.fields(record):
        omitted = every or one.metadata == LATER
        default = defaults(record)[one.name] if omitted else dataclasses.MISSING
        # A list as default marks an output's field that was never set, unlike an empty one.
        unset = type(default) if isinstance(default, list) else None
        fields.append((one.name, default, unset, isinstance(default, tuple | dict)))

    def encode_record(value: Any) -> dict[str, Any]:
        data = {}
        for name, default, unset, omitted_if_empty in fields:
            kind: type = type(item := getattr(value, name))
            if not (item is default or kind is unset or (omitted_if_empty and not item)):
                data[name] = item if kind in _AS_THEY_ARE else _encoder(kind)(item)
        return data

    return encode_record


@cache
def defaults(record: type) -> dict[str, Any]:
    """Each field's default; `dataclasses.MISSING` for a required one."""
    return {
        f.name: f.default if f.default_factory is dataclasses.MISSING else f.default_factory()
        for f in dataclasses.fields(record)
    }


def decode(record: type[Record], data: Any) -> Record:
    """Fields that this version does not know are passed over."""
    with gc_paused():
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
        return _table_decoder(_decoder(arguments[1]))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return lambda data: hint(_typed(data, str))
    if hint is float:
        return _number
    return lambda data: _typed(data, hint)


def _record_decoder(record: Any) -> Decoder:
    hints = get_type_hints(record)
    decoders = {name: _decoder(hints[name]) for name in defaults(record)}
    # Most values are already what their field wants, and need no call to check them.
    ready = {name: _AS_THEY_ARE & {hints[name], *_options(hints[name])} for name in decoders}
    required = {name for name, value in defaults(record).items() if value is dataclasses.MISSING}

    def decode_record(data: Any) -> Any:
        given, values = data if type(data) is dict else _typed(data, dict), {}
        if not required <= given.keys():
            raise ShapeError(
                f"has no {next(n for n in decoders if n in required - given.keys())!r}"
            )
        try:
            for name, value in given.items():
                if name in decoders:
                    values[name] = value if type(value) in ready[name] else decoders[name](value)
        except ShapeError as error:
            error.path.insert(0, name)
            raise
        return record(**values)

    return decode_record


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else ()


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


def _table_decoder(decoder: Decoder) -> Decoder:
    def decode_table(data: Any) -> dict[str, Any]:
        given, entries = _typed(data, dict), {}
        try:
            for key, value in given.items():
                entries[key] = decoder(value)
        except ShapeError as error:
            error.path.insert(0, key)
            raise
        return entries

    return decode_table


_WORDS = {dict: "an object", list: "a list", str: "text", int: "a whole number", bool: "a boolean"}


def _typed(data: Any, kind: type) -> Any:
    return data if type(data) is kind else _checked(data, False, _WORDS[kind])


def _number(data: Any) -> float:
    if type(data) is float and -1e300 < data < 1e300:
        return data
    fits = type(data) in (int, float) and abs(data) < 1e300 and math.isfinite(data)
    return float(_checked(data, fits, "a number"))


def _checked(data: Any, fits: bool, words: str) -> Any:
    if not fits:
        raise ShapeError(f"should be {words}, not {repr(data)[:40]}")
    return data


@contextmanager
def gc_paused() -> Iterator[None]:
    """Otherwise its repeated passes over a growing heap take a third of a large run."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
