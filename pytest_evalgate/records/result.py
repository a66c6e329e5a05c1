"""What a gate found. Every report is a function of these records alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

from pytest_evalgate.records.codec import LATER
from pytest_evalgate.records.control import Expect
from pytest_evalgate.records.cost import ArmCost
from pytest_evalgate.records.diagnosis import Diagnosis
from pytest_evalgate.records.errors import suggest
from pytest_evalgate.records.metric import Direction
from pytest_evalgate.records.runs import GateRuns
from pytest_evalgate.records.study import Study

Verdict = Literal["pass", "regressed", "invalid"]
Status = Literal["regressed", "improved", "no_change", "too_few"]
Liveness = Literal["proven", "unproven", "insensitive", "saturated", "dead"]
Outcome = Literal["not_applied", "detected", "level", "no_headroom", "not_detected", "inconclusive"]
# Measured between the two runs, or between each case's repeats in the baseline, or not at all.
Noise = Literal["differences", "repeats", "none"]
Level = Literal["regressed", "invalid", "warning", "note"]

RESULT_FORMAT = 1


class Kind(StrEnum):
    """Which rule or step a finding comes from. Code reads this, and never the words.

    A result stores the first value, so it never changes. The second is the label in a report.
    """

    label: str

    def __new__(cls, stored: str, label: str) -> Self:
        kind = str.__new__(cls, stored)
        kind._value_, kind.label = stored, label
        return kind

    @classmethod
    def _missing_(cls, value: object) -> "Kind":
        return cls.OTHER  # from a later release

    OTHER = "other", "Note"
    # The scores.
    DROP = "drop", "Drop"
    SLIGHT_DROP = "slight_drop", "Slight"
    NEAR_MISS = "near_miss", "Close"
    FLOOR = "floor", "Floor"
    MUST_PASS = "must_pass", "Required"
    BROKEN_CASES = "broken_cases", "Broken"
    FLIPPED_CASES = "flipped_cases", "Flipped"
    FLAKY_CASES = "flaky_cases", "Flaky"
    UNCONFIRMED_CASES = "unconfirmed_cases", "In doubt"
    LARGE_LOSSES = "large_losses", "Outliers"
    COLLAPSED_SLICE = "collapsed_slice", "Collapse"
    CLASSES_MOVED = "classes_moved", "Classes"
    NEW_TESTS = "new_tests", "New"
    WORSE_THAN_RECORDED = "worse_than_recorded", "Worse"
    OTHER_LANGUAGE = "other_language", "Refused"
    REFUSALS = "refusals", "Refused"
    # Errors.
    TASK_ERRORS = "task_errors", "Errors"
    METRIC_ERRORS = "metric_errors", "Errors"
    CONTROL_ERRORS = "control_errors", "Errors"
    DROP_BY_ERRORS = "drop_by_errors", "Errors"
    # What changed since the baseline.
    CASES_CHANGED = "cases_changed", "Cases"
    METRIC_ADDED = "metric_added", "Metric"
    METRIC_CHANGED = "metric_changed", "Metric"
    METRIC_MADE_ADVISORY = "metric_made_advisory", "Metric"
    METRIC_REMOVED = "metric_removed", "Metric"
    RESCORED = "rescored", "Metric"
    METRIC_CORRECTED = "metric_corrected", "Metric"
    RESCORING_FAILED = "rescoring_failed", "Metric"
    UNEQUAL_REPEATS = "unequal_repeats", "Repeats"
    MODEL_MOVED = "model_moved", "Model"
    CONFIG_CHANGED = "config_changed", "Changed"
    PARAMETERS_MOVED = "parameters_moved", "Changed"
    GATE_LOOSENED = "gate_loosened", "Changed"
    # Whether the gate could have seen a drop.
    CONTROL = "control", "Control"
    CONTROL_NOT_APPLIED = "control_not_applied", "Control"
    UNPROVEN = "unproven", "Unproven"
    DEAD = "dead", "Dead"
    SATURATED = "saturated", "Flat"
    INSENSITIVE = "insensitive", "Weak"
    JUDGE_FOOLED = "judge_fooled", "Judge"
    METRIC_UNUSED = "metric_unused", "Unscored"
    SMALL_SLICE = "small_slice", "Slice"
    BLIND = "blind", "Blind"
    TOO_FEW = "too_few", "Too few"
    EMPTY_SLICE = "empty_slice", "Slice"
    LOST_SCORES = "lost_scores", "Unscored"
    MAX_MDE = "max_mde", "Weak"
    MARGIN = "margin", "Margin"
    SMALL_SUITE = "small_suite", "Size"
    TEST_REPLACED = "test_replaced", "Test"
    EAGER_TEST = "eager_test", "Caution"
    # The base branch and the anchor.
    DROP_AGAINST_BASE = "drop_against_base", "Base"
    DOUBT_AGAINST_BASE = "doubt_against_base", "Base"
    NEEDS_REASON = "needs_reason", "Base"
    BASE_UNREADABLE = "base_unreadable", "Base"
    NEW_ON_BRANCH = "new_on_branch", "Base"
    BEHIND_BASE = "behind_base", "Base"
    LOWERED = "lowered", "Lowered"
    ACCEPTED = "accepted", "Accepted"
    DROP_AGAINST_ANCHOR = "drop_against_anchor", "Anchor"
    ANCHOR_OUTDATED = "anchor_outdated", "Anchor"
    # Recording.
    NO_BASELINE = "no_baseline", "Baseline"
    BASELINE_UNREADABLE = "baseline_unreadable", "Baseline"
    RECORDED = "recorded", "Baseline"
    BASELINE_UNCHANGED = "baseline_unchanged", "Baseline"
    NOT_RECORDED = "not_recorded", "Baseline"
    ANCHOR_RECORDED = "anchor_recorded", "Anchor"
    EFFECT_NOT_RECORDED = "effect_not_recorded", "Control"
    UNRECORDABLE = "unrecordable", "Result"
    # The run itself.
    SET_UP = "set_up", "Set-up"
    SETTINGS_NOT_READ = "settings_not_read", "Set-up"
    BUDGET = "budget", "Budget"
    SECOND_LOOK = "second_look", "Rounds"
    ONE_RUN_BASELINE = "one_run_baseline", "Repeats"
    COLUMN_READ = "column_read", "Read"
    CASES_NOT_RUN = "cases_not_run", "Cases"
    STOPPED_EARLY = "stopped_early", "Stopped"
    MODEL_CALLS = "model_calls", "Model"
    UNTIED_CALLS = "untied_calls", "Calls"
    CALLS_NOT_COUNTED = "calls_not_counted", "Calls"
    READ_FROM_CALLS = "read_from_calls", "Contexts"
    LEFT_ITS_PATH = "left_its_path", "Path"
    SAME_REPLIES = "same_replies", "Cause"
    REPLAYED = "replayed", "Replay"
    NEW_REQUESTS = "new_requests", "Replay"
    NEVER_MATCHES = "never_matches", "Replay"
    NOT_REPLAYED = "not_replayed", "Replay"
    REPLIES_DAMAGED = "replies_damaged", "Replay"
    REPLIES_OF_BRANCH = "replies_of_branch", "Replay"
    NEEDS_KEY = "needs_key", "Replay"
    CACHE = "cache", "Cache"
    RESUMED = "resumed", "Resumed"
    NOT_RESUMED = "not_resumed", "Resume"
    NOT_ABLATED = "not_ablated", "Ablate"
    # Smoke runs, shards, studies and score files.
    SMOKE = "smoke", "Smoke"
    PROJECTED_COST = "projected_cost", "Full run"
    SOME_CASES = "some_cases", "Cases"
    SHARD = "shard", "Shard"
    SHARDS_MISMATCH = "shards_mismatch", "Shards"
    HYPOTHESIS = "hypothesis", "Study"
    VERSUS = "versus", "Versus"
    CONFIRMATION_SPLIT = "confirmation_split", "Protocol"
    AMENDMENT = "amendment", "Amended"
    REFERENCE_ERRORS = "reference_errors", "Reference"
    SCORE_FILE = "score_file", "File"
    HOW_READ = "how_read", "Read"


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing to tell the user. The first two levels decide the verdict."""

    level: Level
    topic: str  # the label in the report's margin
    what: str  # short enough for the first line, with no full stop
    advice: str = ""  # whole sentences: the details and the fix
    mended_by_recording: bool = False
    kind: Kind = Kind.OTHER
    metrics: Sequence[str] = ()  # those that it is about

    @classmethod
    def of(
        cls,
        level: Level,
        kind: Kind,
        what: str,
        advice: str = "",
        *,
        mended_by_recording: bool = False,
        metrics: Iterable[str] = (),
    ) -> Self:
        return cls(level, kind.label, what, advice, mended_by_recording, kind, list(metrics))

    def __hash__(self) -> int:
        return hash((self.level, self.kind, self.what))

    @property
    def decides(self) -> bool:
        return self.level in ("regressed", "invalid")

    @property
    def text(self) -> str:
        return f"{self.what}. {self.advice}".rstrip()


@dataclass(frozen=True, slots=True, kw_only=True)
class RefusalViews:
    """A metric's mean in this run under each way of counting refusals."""

    raw: float | None
    as_worst: float | None  # the view that gates
    answered_only: float | None
    as_correct: float | None
    inflation: float | None  # as_correct minus raw


@dataclass(frozen=True, slots=True, kw_only=True)
class MetricResult:
    """One metric against the baseline. Changes are current minus baseline, in its own units."""

    name: str  # "metric[tag]" for a gated slice
    status: Status
    liveness: Liveness = "unproven"
    gated: bool = True
    direction: Direction = "higher"
    span: float | None = None  # the width of its range, or of the scores seen where that is open
    n: int = 0
    groups: int | None = None
    baseline_mean: float | None = None
    current_mean: float | None = None
    delta: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    dz: float | None = None  # None when the spread is 0 and the change is not
    p_value: float | None = None
    p_adjusted: float | None = None
    # With the largest losses capped, where that decided. See `stats.paired.capped_losses`.
    p_capped: float | None = None
    mde: float | None = None
    noise: Noise | None = None  # what `mde` rests on
    worse: int = 0  # for a 0/1 metric, these two are the discordant counts
    better: int = 0
    mcnemar_p: float | None = None
    bootstrap_low: float | None = None
    bootstrap_high: float | None = None
    permutation_p: float | None = None
    largest_drop: float | None = None  # not ruled out; given when the metric has a margin
    errors: int = 0
    not_applicable: int = 0
    refusals: RefusalViews | None = None
    slice: str | None = None
    # For k from 1 to `repeats`, on a pass/fail metric: the chance that any, or all, of k runs pass.
    pass_at_k: Sequence[float] = ()
    pass_hat_k: Sequence[float] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetResult:
    """One metric under a control, against this run's candidate."""

    metric: str
    outcome: Outcome
    n: int = 0
    candidate_mean: float | None = None
    control_mean: float | None = None
    delta: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    mcnemar_p: float | None = None
    bootstrap_low: float | None = None
    bootstrap_high: float | None = None
    room: float | None = None
    expected_effect: float | None = None
    cases_needed: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ControlResult:
    name: str
    outcome: Outcome
    expect: Expect
    errors: int = 0
    stopped_early: bool = False
    targets: Sequence[TargetResult] = ()  # the one that decided the outcome comes first


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseChange:
    """A case that got worse, by the metric on which it lost most."""

    id: str
    metric: str
    before: float | None
    after: float | None
    question: str | None = None
    text_before: str | None = None
    text_after: str | None = None
    reason: str | None = None
    error: str | None = None
    refused: bool = False
    line: int | None = None
    log: str | None = field(default=None, metadata=LATER)  # the end of what its task printed
    # For a case that was asked for: each a label and a line, on its scores and model calls.
    facts: Sequence[Sequence[str]] = field(default=(), metadata=LATER)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tally:
    """A case in doubt. A run is right unless it is half the range below every recorded one."""

    id: str
    metric: str
    state: Literal["broken", "flaky", "unconfirmed"]
    recorded: int  # runs, all of them right
    right: int
    runs: int  # rounds and further tries


@dataclass(frozen=True, slots=True, kw_only=True)
class Place:
    """Where a gate lives. Files are relative to the repository, or else to the project."""

    test: str | None = None  # what selects it on the command line, from where pytest was run
    file: str | None = None
    line: int | None = None
    node: str | None = None  # the same test, from the project's root
    cases_file: str | None = None
    baseline_file: str | None = None
    # The gates of this test that pytest tells apart by position alone, as in [cfg0] and [cfg1]:
    # each one's id, and a hash of its parameters.
    parameters: Mapping[str, str] = field(default_factory=dict, metadata=LATER)


@dataclass(frozen=True, slots=True, kw_only=True)
class Shard:
    """What `evalgate merge` needs from one part of a split run, beside its records."""

    index: int  # from 1
    count: int
    plan: str  # a hash of what all parts must share: cases, metrics, config and rules
    cases: Sequence[str]  # every id of the whole run, in the case file's order
    stops: Literal["none", "controls", "all"]  # what one process would have stopped early
    findings: Sequence[Finding] = ()  # from loading and running


@dataclass(frozen=True, slots=True, kw_only=True)
class GateResult:
    """One gate's verdict and figures. Its fields are those of a gate in the result JSON."""

    id: str
    verdict: Verdict
    headline: str
    reasons: Sequence[str] = ()
    warnings: Sequence[str] = ()
    findings: Sequence[Finding] = field(default=(), repr=False)
    metrics: Sequence[MetricResult] = field(default=(), repr=False)
    controls: Sequence[ControlResult] = field(default=(), repr=False)
    costs: Sequence[ArmCost] = field(default=(), repr=False)
    worst: Sequence[CaseChange] = field(default=(), repr=False)
    cases: int = field(default=0, repr=False)  # in this run
    errors: int = field(default=0, repr=False)  # calls of the task that failed
    broken: Sequence[str] = field(default=(), repr=False)
    flaky: Sequence[str] = field(default=(), repr=False)
    fixed: Sequence[str] = field(default=(), repr=False)
    tallies: Sequence[Tally] = field(default=(), repr=False)
    added: Sequence[str] = field(default=(), repr=False)
    removed: Sequence[str] = field(default=(), repr=False)
    edited: Sequence[str] = field(default=(), repr=False)
    tracebacks: Mapping[str, str] = field(default_factory=dict, repr=False)
    alpha: float = field(default=0.05, repr=False)
    test_alpha: float = field(default=0.05, repr=False)  # what p_adjusted had to be under
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    recording: bool = field(default=False, repr=False)  # whether it ran under --evalgate-update
    recorded: bool = field(default=False, repr=False)
    expected_failure: bool = field(default=False, repr=False)
    # A smoke run, a shard or a few chosen cases. Its verdict is "invalid", as it proves nothing.
    partial: Literal["smoke", "shard", "cases", "added"] | None = field(default=None, repr=False)
    shard: Shard | None = field(default=None, repr=False)
    diagnosis: Diagnosis | None = field(default=None, repr=False)
    study: Study | None = field(default=None, repr=False)
    place: Place = field(default=Place(), repr=False)
    # SHA-256 of `runs` and `settings`. It is set when the result is written as JSON.
    records_hash: str | None = field(default=None, repr=False, compare=False)
    runs: GateRuns | None = field(default=None, repr=False)

    @property
    def fails(self) -> bool:
        """Whether it turns the check red."""
        worse = any(finding.kind is Kind.WORSE_THAN_RECORDED for finding in self.findings)
        red = worse if self.partial else self.verdict != "pass"
        return red and not self.expected_failure

    def metric(self, name: str) -> MetricResult:
        for found in self.metrics:
            if found.name == name:
                return found
        raise KeyError(f"no metric {name!r}. {suggest(name, (m.name for m in self.metrics))}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """All gates of one run."""

    format: int = RESULT_FORMAT
    verdict: Verdict
    gates: Sequence[GateResult]
    reasons: Sequence[str] = ()  # why the run as a whole is invalid
    warnings: Sequence[str] = ()


def overall_verdict(levels: Iterable[str]) -> Verdict:
    seen = set(levels)
    return "regressed" if "regressed" in seen else "invalid" if "invalid" in seen else "pass"


def make_result(
    gates: Sequence[GateResult], reasons: Sequence[str] = (), warnings: Sequence[str] = ()
) -> Result:
    verdicts = [gate.verdict for gate in gates] + ["invalid" for _ in reasons]
    return Result(
        verdict=overall_verdict(verdicts), gates=gates, reasons=reasons, warnings=warnings
    )
