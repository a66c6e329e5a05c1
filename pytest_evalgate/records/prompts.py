"""What a baseline keeps of the app's requests, so that a report can say what changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """One kind of request that the app makes, by what all cases' requests of that kind share."""

    OMITS_DEFAULTS = True

    model: str | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
