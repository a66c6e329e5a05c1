"""A study's protocol, and what a run under it found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Answer = Literal["supported", "ruled_out", "undecided"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Amendment:
    date: str  # YYYY-MM-DD
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class SplitRule:
    """Which cases are kept for the confirmation: those with a tag, or else a share, by hash."""

    tag: str | None = None
    share: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """What a protocol file says."""

    hypothesis: str
    primary_metric: str
    smallest_change: float
    references: Sequence[str]  # names in `configs`
    confirmation: SplitRule
    alpha: float = 0.05
    budget: Mapping[str, float] = field(default_factory=dict)
    data: Mapping[str, str] = field(default_factory=dict)  # path to SHA-256
    models: Mapping[str, str] = field(default_factory=dict)  # name to revision or hash
    amendments: Sequence[Amendment] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Versus:
    """The primary metric against one reference. `delta` is the candidate minus the reference."""

    reference: str
    outcome: Answer
    n: int
    delta: float | None = None  # these three are None with too few pairs
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Study:
    protocol_file: str  # from the top of the repository
    text: str
    sha256: str  # of `text`
    terms: Terms
    lock_lines: int  # the lock file only grows: its hash is of this many lines
    lock_sha256: str
    split: Literal["exploration", "confirmation"]
    confirmation_ids: Sequence[str]  # sorted, whichever split ran
    use: int | None = None  # of the confirmation split, from 1
    outcome: Answer | None = None  # None where the run is invalid or stopped early
    comparisons: Sequence[Versus] = ()
