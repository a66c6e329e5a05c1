"""Scored runs made from numbers, for testing the gate's rules with no task and no pytest.

`gate` decides on two columns of plain numbers. A `Row` can say all that a rule reads:

    Row("four cases break", right(30), right(30, wrong=range(4)), "regressed", "regressed drop")

Rows are written for a metric where higher is better, and `table` runs each one mirrored too.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.control import ControlSpec
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.runs import ArmRun, Base, CaseRun, ControlRun, GateRuns, Trial
from pytest_evalgate.records.settings import Settings


def run_of(scores, groups=None, **spec):
    """`scores` is one metric's values or a dict of them. A list in place of a value is repeats."""
    columns = scores if isinstance(scores, dict) else {"score": scores}
    rows = zip(
        *(np.asarray(column, dtype=float).tolist() for column in columns.values()), strict=True
    )
    cases = []
    for index, row in enumerate(rows):
        repeats = zip(*row, strict=True) if isinstance(row[0], list) else [row]
        trials = [Trial(scores=dict(zip(columns, values, strict=True))) for values in repeats]
        group = None if groups is None else str(groups[index])
        cases.append(CaseRun(id=f"c{index:05}", trials=trials, group=group))
    return ArmRun(metrics=[MetricSpec(name=name, **spec) for name in columns], cases=cases)


def gate(before, after, groups=None, spec=None, **settings):
    baseline, candidate = (run_of(side, groups, **(spec or {})) for side in (before, after))
    return decide("gate", GateRuns(candidate=candidate, baseline=baseline), Settings(**settings))


def with_summary(n, before_mean, after_mean, dz):
    """Scores from 0 to 1 on both sides that have exactly these means and this dz."""
    delta = after_mean - before_mean
    half = np.where(np.arange(n) % 2, 1.0, -1.0)
    for outliers in range(n // 2, 0, -1):  # a more lopsided shape, until the scores fit the range
        for side in (1, -1):
            shape = np.where(np.arange(n) < outliers, side, 0.0) if outliers < n // 2 else half
            change = delta + (shape - shape.mean()) / shape.std(ddof=1) * delta / dz
            lowest, highest = np.maximum(0, -change), np.minimum(1, 1 - change)
            share = (before_mean - lowest.mean()) / (highest - lowest).mean()
            if (lowest <= highest).all() and 0 <= share <= 1:
                before = lowest + share * (highest - lowest)
                return before, before + change
    raise AssertionError("no scores have this summary")


# In place of a score, a `Run` also takes these, None ("does not apply") and a list of repeats.
ERROR = "the task raised"
METRIC_ERROR = "the metric raised"


@dataclass(frozen=True)
class Refused:
    score: float | None  # what the metric gave the refusal


def put(scores, value, where):
    return [value if index in where else score for index, score in enumerate(scores)]


def right(count, wrong=(), errors=()):
    """Pass/fail scores."""
    return put(put([1] * count, 0, wrong), ERROR, errors)


def varied(count, *shifts):
    """Scores from 0.4 to 0.6, moved by each shift in turn."""
    return [0.4 + i % 7 / 30 + (shifts[i % len(shifts)] if shifts else 0) for i in range(count)]


def ids(numbers):
    return [f"c{index:05}" for index in numbers]


def _mirrored(spec):
    if spec.name == ANSWER_RATE:
        return spec
    low, high = (None if end is None else _mirror(end, spec) for end in (spec.high, spec.low))
    return replace(spec, direction="lower", low=low, high=high)


def _mirror(value, spec):
    return -value if None in (spec.low, spec.high) else spec.low + spec.high - value


def _turned(value, spec):
    """Between a score as a row has it and as this metric gives it."""
    return value if value is None or spec.direction == "higher" else _mirror(value, spec)


def _trial(cells, specs, text):
    if ERROR in cells:
        return Trial(error="ValueError: down")
    named = list(zip(specs, cells, strict=True))
    return Trial(
        scores={
            spec.name: _turned(cell.score if isinstance(cell, Refused) else cell, spec)
            for spec, cell in named
            if cell != METRIC_ERROR
        },
        metric_errors={spec.name: "KeyError: 1" for spec, cell in named if cell == METRIC_ERROR},
        refused=any(isinstance(cell, Refused) for cell in cells),
        output=Output(text),
    )


@dataclass(frozen=True)
class Run:
    """One arm. Where scores alone say it all, a row takes them in its place."""

    scores: list | dict  # of the metric "score", or by metric
    # These name cases by their numbers.
    must_pass: tuple = ()
    unanswerable: tuple = ()
    edited: tuple = ()
    left_out: tuple = ()
    reworded: tuple = ()  # the answer's text differs from that of other arms
    tags: dict = field(default_factory=dict)
    group_size: int | None = None
    specs: dict = field(default_factory=dict)  # by metric, fields of its `MetricSpec`
    recorded: dict = field(default_factory=dict)  # fields of the `ArmRun`

    def build(self, direction, shared_specs):
        columns = self.scores if isinstance(self.scores, dict) else {"score": self.scores}
        specs = []
        for name in columns:
            given = {"fingerprint": "1", **shared_specs.get(name, {}), **self.specs.get(name, {})}
            spec = MetricSpec(name=name, **given)
            specs.append(spec if direction == "higher" else _mirrored(spec))
        rows = enumerate(zip(*columns.values(), strict=True))
        cases = [self._case(i, row, specs) for i, row in rows if i not in self.left_out]
        return ArmRun(metrics=specs, cases=cases, **self.recorded)

    def _case(self, index, row, specs):
        repeats = zip(*row, strict=True) if isinstance(row[0], list) else [row]
        text = "another answer" if index in self.reworded else "an answer"
        return CaseRun(
            id=ids([index])[0],
            trials=[_trial(cells, specs, text) for cells in repeats],
            hash="edited" if index in self.edited else "first",
            group=self.group_size and f"g{index // self.group_size}",
            calls_for_answer=index not in self.unanswerable,
            must_pass=index in self.must_pass,
            tags=[tag for tag, cases in self.tags.items() if index in cases],
        )


def control(run, expect="down", *, moves=("answer",), not_applied="", stopped_early=False, **spec):
    """A control's arm, for a row's `controls`. `spec` holds fields of its `ControlSpec`."""
    return ControlRun(
        control=ControlSpec(name="sabotage", expect=expect, acts_on=["contexts"], **spec),
        run=run,
        moves=moves,
        why_not_applied=not_applied,
        stopped_early=stopped_early,
    )


class Scene:
    """All that a gate decides on. Keywords that are not named here are settings."""

    def __init__(
        self,
        baseline,
        candidate,
        *,
        specs=None,  # as in `Run`, for every arm
        controls=(),
        base=None,
        accepted=None,
        anchor=None,
        second_tries=None,  # a run of the cases that were tried again
        further_tries=None,  # a run of the cases in doubt
        swapped=None,  # by metric, its scores for swapped answers
        not_run=(),
        looks=0,
        stopped_early=False,
        recording=False,
        unmoved=(),  # the metrics that the probe could not move
        quality=(),
        score_files=False,
        of_tests=False,
        known=(),  # findings from loading and running
        **settings,
    ):
        self.baseline, self.candidate, self.specs = baseline, candidate, specs or {}
        self.controls, self.second_tries = controls, second_tries
        self.further_tries, self.swapped = further_tries, swapped or {}
        self.base, self.accepted, self.anchor = base, accepted, anchor
        self.recording, self.unmoved, self.score_files = recording, unmoved, score_files
        self.as_given = {"looks": looks, "stopped_early": stopped_early, "quality": quality}
        self.as_given["of_tests"] = of_tests
        self.not_run, self.known, self.settings = not_run, known, Settings(**settings)

    def build(self, direction):
        """The runs and the settings."""

        def arm(run):
            if run is None:
                return None
            return (run if isinstance(run, Run) else Run(run)).build(direction, self.specs)

        candidate, again, further = map(
            arm, (self.candidate, self.second_tries, self.further_tries)
        )
        specs = [self.settings.with_advisory(spec) for spec in candidate.metrics]
        has_base = self.base is not None or self.accepted is not None
        runs = GateRuns(
            candidate=replace(candidate, metrics=specs),
            baseline=arm(self.baseline),
            base=Base(ref="main", run=arm(self.base), accepted=self.accepted) if has_base else None,
            anchor=arm(self.anchor),
            controls=[replace(one, run=arm(one.run)) for one in self.controls],
            responded=None if self.score_files else {s.name for s in specs} - {*self.unmoved},
            second_tries={case.id: case for case in again.cases} if again else {},
            further_tries={case.id: case for case in further.cases} if further else {},
            swapped={
                name: [_turned(score, candidate.spec(name)) for score in scores]
                for name, scores in self.swapped.items()
            },
            not_run=ids(self.not_run),
            **self.as_given,
        )

        def turned(level):
            if isinstance(level, dict):
                return {
                    name: _turned(one, candidate.spec(name.split("[")[0]))
                    for name, one in level.items()
                }
            return _turned(level, specs[0])

        levels = ("floors", "must_pass_threshold")
        return runs, replace(
            self.settings, **{n: turned(getattr(self.settings, n)) for n in levels}
        )

    def decide(self, direction="higher"):
        runs, settings = self.build(direction)
        return decide("gate", runs, settings, findings=self.known, recording=self.recording)


class Row(Scene):
    """A scene, with its verdict and its findings, each as "level kind" or "level kind metric...".

    `shows` holds figures of the result: "broken", or "score.n" for a metric's, "control.outcome"
    for the first control's and "target.n" for those of the target that speaks for it.
    """

    def __init__(self, name, baseline, candidate, verdict, *findings, shows=None, **scene):
        super().__init__(baseline, candidate, **scene)
        self.name, self.verdict, self.findings, self.shows = name, verdict, findings, shows or {}

    def check(self, result, kinds):
        """The row must list every finding of these kinds, and every one that fails the gate."""
        with_metrics = {tuple(words[:2]) for words in map(str.split, self.findings) if words[2:]}
        found = [
            " ".join([f.level, f.kind, *(f.metrics if (f.level, f.kind) in with_metrics else ())])
            for f in result.findings
            if f.decides or f.kind in kinds
        ]
        assert (result.verdict, sorted(found)) == (self.verdict, sorted(self.findings))
        for name, expected in self.shows.items():
            close = pytest.approx(expected) if isinstance(expected, float) else expected
            assert _figure(result, name) == close, name


def _figure(result, name):
    owner, _, attribute = name.rpartition(".")
    if not owner:
        return getattr(result, attribute)
    if owner == "control":
        return getattr(result.controls[0], attribute)
    record = result.controls[0].targets[0] if owner == "target" else result.metric(owner)
    value = getattr(record, attribute)
    spec = result.runs.candidate.spec(record.metric if owner == "target" else owner.split("[")[0])
    if attribute == "delta":
        return value * spec.sign
    return _turned(value, spec) if attribute.endswith("_mean") else value


both_directions = pytest.mark.parametrize("direction", ["higher", "lower"])


def table(rows):
    """Gives a test each `row`, in each `direction`."""
    each_row = pytest.mark.parametrize("row", rows, ids=lambda row: row.name)
    return lambda test: each_row(both_directions(test))
