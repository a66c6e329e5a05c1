"""The per-case records behind a verdict, and how a case's score is read from them.

Every figure of a gate can be recomputed from these.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import LATER
from pytest_evalgate.records.control import ControlSpec
from pytest_evalgate.records.metric import MetricSpec, Reads
from pytest_evalgate.records.prompts import Prompt

ROUNDS = 4  # the runs of each case that repeats="auto" records
STEADY_ROUNDS = 2  # are enough to record, if no score differs between them


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One call of the task on one case."""

    OMITS_DEFAULTS = True  # in JSON, where there is one for each case

    # As the metrics returned them. None is "does not apply"; a metric that failed has no entry.
    scores: Mapping[str, float | None] = field(default_factory=dict)
    output: Output | None = None
    refused: bool = False
    error: str | None = None  # why the task gave no output
    metric_errors: Mapping[str, str] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)
    ruled: Sequence[str] = ()  # metrics whose score was set by a rule, not measured
    # From 1, for each relevant document in the ranking. A baseline keeps these, not the ranking.
    ranks: Mapping[str, int] | None = None
    # Under `metrics.cost()`, each call's model and tokens, so that they can be priced again.
    usage: Sequence[Any] = ()
    # By metric of the whole set: the expected label, and the predicted one.
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # `scores` has a relative metric's against the baseline. These are by "base", "anchor", "self".
    against: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseRun:
    OMITS_DEFAULTS = True

    id: str
    trials: Sequence[Trial]  # one for each repeat
    hash: str | None = None  # None in a score file, where the id alone pairs cases
    group: str | None = None
    calls_for_answer: bool = False  # only then does a refusal count against the system
    must_pass: bool = False
    # A baseline leaves out the rest.
    question: str | None = None  # the input, as text
    expected: Sequence[str] = ()
    evidence: Sequence[str] = ()
    relevant: Mapping[str, int] = field(default_factory=dict)
    tags: Sequence[str] = ()  # the case's own, and "name=value" from each function in `slices`
    line: int | None = None  # in the case file
    log: str | None = None  # what the task printed and logged, if the case got worse

    @property
    def errored(self) -> bool:
        return any(trial.error is not None for trial in self.trials)


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordedEffect:
    """What a control did to one metric when the baseline was recorded. Positive is as expected."""

    effect: float
    at_least: float  # the near end of its interval
    room: float | None  # how far the metric could have moved


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmRun:
    metrics: Sequence[MetricSpec]
    cases: Sequence[CaseRun]
    config: Mapping[str, Any] = field(default_factory=dict)
    # Control, then metric. Only a baseline has these.
    effects: Mapping[str, Mapping[str, RecordedEffect]] = field(default_factory=dict)
    # From each model that was asked for to the name that its API reported.
    models: Mapping[str, str] = field(default_factory=dict)
    # The first of each kind, under its metric's name, or under "" for the task.
    tracebacks: Mapping[str, str] = field(default_factory=dict)
    # What decided how strict the gate was. Empty for a control, and in the first release's files.
    strictness: Mapping[str, Any] = field(default_factory=dict, metadata=LATER)
    # What its requests to a model share. Empty unless some were watched.
    prompts: Sequence[Prompt] = field(default=(), metadata=LATER)

    @property
    def whole_rounds(self) -> int:
        """How often every case ran. Replayed ones, which are free, may have run more often."""
        return min((len(case.trials) for case in self.cases), default=0)

    @property
    def rounds(self) -> int:
        """How often most of its cases ran."""
        counts = sorted(len(case.trials) for case in self.cases)
        return counts[(len(counts) - 1) // 2] if counts else 0

    def spec(self, name: str) -> MetricSpec | None:
        return next((spec for spec in self.metrics if spec.name == name), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class ControlRun:
    control: ControlSpec
    run: ArmRun  # the cases that the control reached
    moves: Sequence[Reads] = ()  # the kinds of metric that it should have moved
    why_not_applied: str = ""
    stopped_early: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    """An arm that differs from the candidate in its config alone. It never gates."""

    name: str
    # An entry of `configs`, a cell of `factors`, or a cell between the baseline and the candidate.
    kind: Literal["config", "factor", "ablation"]
    levels: Mapping[str, Any]  # the settings that it overrides
    run: ArmRun


@dataclass(frozen=True, slots=True, kw_only=True)
class Base:
    """The baseline as it is committed on the branch that a pull request targets."""

    ref: str
    run: ArmRun | None = None  # None where it is the same as this branch's
    accepted: str | None = None  # the reason that this branch gives for being worse


@dataclass(frozen=True, slots=True, kw_only=True)
class GateRuns:
    candidate: ArmRun
    baseline: ArmRun | None = None
    base: Base | None = None
    anchor: ArmRun | None = None
    controls: Sequence[ControlRun] = ()
    variants: Sequence[Variant] = ()
    # The constant metrics that moved under the probe. None for score files, which have no probe.
    responded: Sequence[str] | None = None
    quality: Sequence[str] = ()  # the built-in measures of quality
    second_tries: Mapping[str, CaseRun] = field(default_factory=dict)  # of must_pass cases
    not_run: Sequence[str] = ()  # ids of the cases that the candidate did not get to
    looks: int = 0  # how often the candidate was tested before its last case
    stopped_early: bool = False  # because it had clearly regressed
    # Under repeats="auto": the metrics whose doubt added a round, and the cases in doubt.
    doubted: Sequence[str] = field(default=(), metadata=LATER)
    further_tries: Mapping[str, CaseRun] = field(default_factory=dict, metadata=LATER)
    # By judged metric, its scores for a few answers or contexts that were given to the wrong case.
    swapped: Mapping[str, Sequence[float]] = field(default_factory=dict, metadata=LATER)
    of_tests: bool = field(default=False, metadata=LATER)  # each case is a test, under `evalcase`
    # Under `replay`: the lines of the replies file that recording this run writes.
    replies: Sequence[str] = field(default=(), metadata=LATER)

    @property
    def arms(self) -> list[ArmRun]:
        """The candidate, and then its controls."""
        return [self.candidate, *(control.run for control in self.controls)]

    @property
    def named_configs(self) -> dict[str, ArmRun]:
        return {variant.name: variant.run for variant in self.variants if variant.kind == "config"}

    @property
    def from_score_files(self) -> bool:
        return self.responded is None


View = Literal["as_worst", "raw", "answered_only", "as_correct"]


@dataclass(frozen=True, slots=True)
class FollowUp:
    """Further calls of the candidate, which a policy asks for once it has seen the runs."""

    # The field of `GateRuns`. Tries of cases that were picked for being low never enter a mean.
    kept_in: Literal["candidate", "second_tries", "further_tries"]
    calls: Sequence[tuple[str, int]]  # case id and repeat
    why: str  # for the progress bar
    doubted: Sequence[str] = ()  # the metrics that call for another round


def lacks_rounds(run: ArmRun) -> bool:
    """Whether it is too little to record under repeats="auto"."""
    rounds = run.whole_rounds
    return rounds < STEADY_ROUNDS or (rounds < ROUNDS and not _is_steady(run))


def _is_steady(run: ArmRun) -> bool:
    names = [spec.name for spec in run.metrics if spec.reads != "cost"]
    relative = any(spec.relative for spec in run.metrics)  # which ties with itself on any text

    def said(trial: Trial) -> tuple[object, ...]:
        text = trial.output.text if relative and trial.output else None
        return trial.error is None, trial.refused, text, *map(trial.scores.get, names)

    return all(len(set(map(said, case.trials))) == 1 for case in run.cases)


def with_follow_up(runs: GateRuns, request: FollowUp, done: ArmRun) -> GateRuns:
    """Each case's new trials go after those that it has there."""
    run = runs.candidate
    in_means = request.kept_in == "candidate"
    kept = {case.id: case for case in run.cases} if in_means else {**getattr(runs, request.kept_in)}
    for case in done.cases:
        old = kept.get(case.id)
        kept[case.id] = replace(old, trials=[*old.trials, *case.trials]) if old else case
    if not in_means:
        changed: dict[str, Any] = {request.kept_in: kept}
        return replace(runs, **changed)
    run = replace(run, cases=list(kept.values()), tracebacks={**done.tracebacks, **run.tracebacks})
    return replace(
        runs, candidate=run, doubted=list(dict.fromkeys([*runs.doubted, *request.doubted]))
    )


def scored_against(run: ArmRun, reference: str) -> ArmRun:
    """With each relative metric's scores against "base", "anchor" or "self" in `scores`."""
    names = {spec.name for spec in run.metrics if spec.relative}
    if not names or not any(reference in t.against for case in run.cases for t in case.trials):
        return run
    return replace(run, cases=[case_against(case, names, reference) for case in run.cases])


def case_against(case: CaseRun, names: Set[str], reference: str) -> CaseRun:
    """A metric that failed against that reference has no entry, as in `scores`."""

    def trial(old: Trial) -> Trial:
        if reference not in old.against:
            return old
        theirs = old.against[reference]
        errors = {name: why for name, why in old.metric_errors.items() if name not in theirs}
        return replace(
            old,
            scores={n: v for n, v in old.scores.items() if n not in names} | dict(theirs),
            metric_errors=dict.fromkeys(names - theirs.keys(), "failed") | errors,
            reasons={name: why for name, why in old.reasons.items() if name not in names},
        )

    return replace(case, trials=list(map(trial, case.trials)))


def in_order(run: ArmRun, ids: Sequence[str]) -> ArmRun:
    by_id = {case.id: case for case in run.cases}
    return replace(run, cases=[by_id[case] for case in ids if case in by_id])


def mean(values: Sequence[float]) -> float:
    # Equal repeats give back their value exactly, so that it still equals the best or worst.
    if len(values) == 1 or min(values) == max(values):
        return values[0]
    return math.fsum(values) / len(values)


def span_of(spec: MetricSpec, seen: Sequence[float]) -> float:
    """The width of the range; where that is open, the size of the scores seen."""
    if spec.low is not None and spec.high is not None:
        return spec.high - spec.low
    low, high = min(seen, default=0.0), max(seen, default=0.0)
    return high - low or abs(high) or 1.0


def trial_values(case: CaseRun, spec: MetricSpec, view: View = "as_worst") -> list[float]:
    """One value for each repeat that has one. The default view is the one that gates."""
    refusals_count = case.calls_for_answer and spec.reads == "answer" and view != "raw"
    values = []
    for trial in case.trials:
        value = trial.scores.get(spec.name)
        if view == "answered_only" and trial.error is not None:
            continue
        if trial.error is not None:
            value = spec.worst
        elif trial.refused and refusals_count:
            if view == "answered_only":
                continue
            limit = spec.best if view == "as_correct" else spec.worst
            value = value if limit is None else limit
        if value is not None:
            values.append(value)
    return values


def got_worse(before: CaseRun | None, after: CaseRun, specs: Sequence[MetricSpec]) -> bool:
    """Whether it failed, or its mean fell on a gated measure of quality."""
    for spec in (spec for spec in specs if before and not spec.advisory and spec.reads != "cost"):
        old, new = (trial_values(side, spec) if side else [] for side in (before, after))
        if old and new and (mean(new) - mean(old)) * spec.sign < -1e-9:
            return True
    return after.errored


def applies(name: str, *sides: CaseRun | None) -> bool:
    """False when the metric said "does not apply" and never gave this case a score.

    Both sides are asked: a metric that has no score for a refusal must not excuse it.
    """
    declined = False
    for side in sides:
        for trial in side.trials if side else ():
            if trial.scores.get(name) is not None:
                return True
            declined = declined or name in trial.scores
    return not declined


def overall_mean(
    cases: Iterable[CaseRun], spec: MetricSpec, view: View = "as_worst"
) -> float | None:
    per_case = [mean(values) for case in cases if (values := trial_values(case, spec, view))]
    return mean(per_case) if per_case else None


def own_values(case: CaseRun, name: str) -> list[float]:
    """Only what the metric itself measured."""
    return [
        value
        for trial in case.trials
        if (value := trial.scores.get(name)) is not None and name not in trial.ruled
    ]


def constant_value(runs: Iterable[ArmRun], name: str) -> float | None:
    """The one value that the metric measured on every case, if there is just one."""
    first = None
    for run in runs:
        for case in run.cases:
            for value in own_values(case, name):
                first = value if first is None else first
                if not math.isclose(value, first, rel_tol=1e-12):
                    return None
    return first
