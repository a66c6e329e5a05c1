"""What a run says about where a change came from. None of it decides a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pytest_evalgate.records.codec import LATER

LedgerClass = Literal["no_candidate", "below_k", "worse", "improved", "tied", "no_reference"]
Label = Literal["OK", "HALLUCINATION", "RETRIEVAL_MISS", "REFUSAL", "UNKNOWN"]
Ruling = Literal["confirmed", "overturned", "unreviewed"]
Cause = Literal["one", "each", "together", "code", "unclear"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Shift:
    """One metric on the cases that two runs share. `delta` is after minus before."""

    metric: str
    n: int
    before: float
    after: float
    delta: float
    worse: int
    better: int
    status: Literal["worse", "better", "unclear", "too_few"]
    ci_low: float | None = None  # these three are uncorrected, and None with too few pairs
    ci_high: float | None = None
    p_value: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class RankMoves:
    """Relevant documents of the compared queries, counted by where they went."""

    up: int = 0
    same: int = 0
    down: int = 0
    into_top: int = 0  # these two are among `up` and `down`
    out_of_top: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Ledger:
    """Where nDCG@k was lost: in the candidates, or in their order."""

    k: int
    n: int
    errors: int  # judged queries that are left out, since the task raised
    achieved: float
    oracle: float
    candidate_gap: float
    ranking_gap: float
    wins: int
    ties: int
    losses: int
    reference_ndcg: float | None  # on the compared queries
    moves: RankMoves
    counts: Mapping[LedgerClass, int]
    examples: Mapping[LedgerClass, str]
    classes: Mapping[str, LedgerClass]  # by case id


@dataclass(frozen=True, slots=True, kw_only=True)
class Slice:
    tag: str
    shift: Shift
    gated: bool = False  # else it is exploratory
    collapsed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Contrast:
    config: str | None  # None is the candidate
    against: str | None  # None is the baseline
    shifts: Sequence[Shift]


@dataclass(frozen=True, slots=True, kw_only=True)
class Ranked:
    """One row of a ranking: a config, a cell of `factors`, or the gate's own config."""

    name: str
    sets: Mapping[str, str]  # as text; for the gate's own, what the other rows override
    quality: Mapping[str, float | None]  # by gated metric; the first one ranks
    # From the first row, corrected for all that were compared.
    shifts: Sequence[Shift] = field(default_factory=list)
    own: bool = False  # the gate's own config
    errors: int = 0  # cases on which the task raised
    # The means for one run of a case. None is unknown.
    cost: float | None = None
    tokens: float | None = None
    latency: float | None = None
    in_dollars: bool = True  # else in the currency of `prices`


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell:
    levels: Mapping[str, str]  # as text, by factor
    mean: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """A level against its factor's first. With two factors, the difference of two such effects."""

    levels: Mapping[str, str]
    delta: float
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Spread:
    """The means of a random factor's levels."""

    factor: str
    levels: int
    mean: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Grid:
    """One metric over the cells of `factors`, on the cases that every cell scored."""

    metric: str
    n: int
    cells: Sequence[Cell]  # averaged over the random factors
    effects: Sequence[Effect]
    spreads: Sequence[Spread]


@dataclass(frozen=True, slots=True, kw_only=True)
class SettingEffect:
    name: str
    alone: Shift | None  # changed while the others keep their old values; None if that was not run
    last: Shift | None  # changed when the others have their new values


@dataclass(frozen=True, slots=True, kw_only=True)
class Ablation:
    """One metric over the cells between the baseline's config and the candidate's."""

    metric: str
    cause: Cause | None  # None where the metric did not regress
    culprits: Sequence[str]  # the most harmful first
    code: Shift  # from the baseline to the old settings on today's code
    all_settings: Shift  # from there to the new settings
    settings: Sequence[SettingEffect]


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    ruling: Ruling
    reason: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attribution:
    counts: Mapping[Label, int]
    among_worse: Mapping[Label, int]  # of the cases that got worse on a regressed metric
    labels: Mapping[str, Label]  # by case id, as the rules gave them
    reviews: Mapping[str, Review] = field(default_factory=dict)  # of the HALLUCINATION cases


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    reference: str | None = None  # the config that ledger and slices compare with, or the baseline
    changed: Sequence[str] = ()  # the settings that differ from the baseline's
    ledger: Ledger | None = None
    slices: Sequence[Slice] = ()
    tags_left_out: int = 0
    contrasts: Sequence[Contrast] = ()
    grids: Sequence[Grid] = ()
    ablations: Sequence[Ablation] = ()
    attribution: Attribution | None = None
    ranking: Sequence[Ranked] = field(default=(), metadata=LATER)  # the best first

    @property
    def reference_name(self) -> str:
        return self.reference or "the baseline"
