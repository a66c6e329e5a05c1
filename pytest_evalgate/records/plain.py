"""Users' values as strict JSON data, and hashes of them that are the same on every machine."""

import dataclasses
import datetime
import hashlib
import json
import math
from collections.abc import Mapping, Set
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def plain(value: Any) -> Any:
    """`value` as JSON data. An opaque object becomes its name: its repr may hold an address."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if type(value) is dict:  # before the slow checks below
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return plain(dict(value.items()))
    if isinstance(value, Set):
        return sorted((plain(item) for item in value), key=repr)
    return _plain_object(value)


def _plain_object(value: Any) -> Any:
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
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    for converter in ("model_dump", "tolist"):  # pydantic, numpy
        if hasattr(type(value), converter):
            return plain(getattr(value, converter)())
    return f"<{type(value).__qualname__}>"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)


def digest(value: Any, length: int = 12) -> str:
    return hashlib.sha256(_CANONICAL.encode(plain(value)).encode()).hexdigest()[:length]
