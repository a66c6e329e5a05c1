"""What a baseline keeps of the app's requests, so that a report can say what changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

GAP = "…"  # stands where the cases differ

Reach = Literal["all", "some", "few"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """One kind of request that the app makes, by what all cases' requests of that kind share."""

    OMITS_DEFAULTS = True

    model: str | None = None
    model_only: bool = False  # embeddings, or an API whose requests can't be read
    reach: Reach = "all"  # the cases that make it: nine in ten, at least five, or fewer
    # Then each text between gaps is "HASH:LENGTH", and each tool or long setting is "#HASH".
    hashed: bool = False
    sampling: Mapping[str, Any] = field(default_factory=dict)
    # None where one case alone made the request, so that its own text can't be told apart.
    system: str | None = ""
    template: str | None = ""  # of the user's and the assistant's messages
    tools: Mapping[str, Any] = field(default_factory=dict)  # each definition, by its name
