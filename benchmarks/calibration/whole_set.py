"""Whole-set metrics, a preference, and a suite of flaky tests, each through the gate's own code."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks.calibration import real_runs
from benchmarks.calibration.auto import drawn, missed
from benchmarks.calibration.systems import AUTO, case_id, fitted_beta
from benchmarks.calibration.tables import MOST_FALSE_ALARMS, percent, table
from pytest_evalgate import Output, metrics
from pytest_evalgate.gate import second_look
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.result import Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, GateRuns, Trial, with_follow_up
from pytest_evalgate.records.settings import Settings

ONCE, MARKED = Settings(), Settings(repeats="auto", max_broken=0)
CLASS_SIZES = (100, 80, 60, 45, 35, 30, 25, 20, 18, 12, 10, 6)
ACCURACY = 0.92
LEAST_BLOCKED = LEAST_NAMED = 0.95
UNCHANGED_DRAWS, CHANGED_DRAWS = 1000, 100


@dataclass(frozen=True)
class Classifier:
    """Each case is right with the same chance, which is the noisiest way to reach an accuracy."""

    classes: np.ndarray
    right: np.ndarray
    spec = metrics.macro_f1().spec

    @classmethod
    def of(cls, sizes):
        classes = np.repeat(np.arange(len(sizes)), sizes)
        return cls(classes, np.full(len(classes), ACCURACY))

    def without(self, size):
        return replace(self, right=self.right * (self.classes != CLASS_SIZES.index(size)))

    def with_rarest_broken(self, drop):
        """From the rarest class up, until the figure has fallen so far. `mde` is for this."""
        sizes = np.bincount(self.classes)
        kept = np.ones(len(self.classes))
        for case in reversed(range(len(kept))):
            recall = np.bincount(self.classes, kept) / sizes
            if ACCURACY * (1 - np.mean(2 * recall / (1 + recall))) >= drop:
                break
            kept[case] = 0
        return replace(self, right=self.right * kept)

    def trials(self, rng, *_):
        count, hit = self.classes.max() + 1, rng.random(len(self.right)) < self.right
        said = np.where(hit, self.classes, self.classes + rng.integers(1, count, len(hit))) % count
        return [
            Trial(
                scores={"macro_f1": float(due == got)}, labels={"macro_f1": [f"k{due}", f"k{got}"]}
            )
            for due, got in zip(self.classes.tolist(), said.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Latency:
    """Log-normal, with a part that is the case's own. A group's cases share their luck."""

    usual: np.ndarray
    group_size: int = 1
    spec = metrics.percentile(metrics.latency(advisory=False), 95).spec

    def trials(self, rng, *_):
        shared = np.repeat(rng.normal(0, 0.3, len(self.usual) // self.group_size), self.group_size)
        seconds = self.usual * np.exp(shared + rng.normal(0, 0.15, len(shared)))
        return [Trial(scores={self.spec.name: value}) for value in seconds.tolist()]


@dataclass(frozen=True)
class Writer:
    """An answer is its own quality, and the judge calls close ones a tie."""

    quality: np.ndarray
    spec = MetricSpec(name="preference", relative=True)

    def trials(self, rng, baseline, repeat):
        now = before = self.quality + rng.standard_normal(len(self.quality))
        if baseline:
            before = [float(c.trials[repeat % len(c.trials)].output.text) for c in baseline.cases]
        wins = 0.5 + np.sign(now - before) * (np.abs(now - before) > 0.5) / 2
        return [
            Trial(scores={"preference": win}, output=Output(str(answer)))
            for win, answer in zip(wins.tolist(), now.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Suite:
    rates: np.ndarray
    spec = MetricSpec(name="passed")

    def trials(self, rng, *_):
        passed = rng.random(len(self.rates)) < self.rates
        return [Trial(scores={"passed": float(one)}) for one in passed.tolist()]


def _collect(system, rng, settings, baseline=None):
    """As `collect` in the pipeline does."""
    size = getattr(system, "group_size", 1)

    def run(repeat, only=None):
        trials = system.trials(rng, baseline, repeat)
        cases = [
            CaseRun(id=case_id(i), trials=[trials[i]], group=f"g{i // size}" if size > 1 else None)
            for i in only or range(len(trials))
        ]
        return ArmRun(metrics=[system.spec], cases=cases)

    runs = GateRuns(
        candidate=run(0),
        baseline=baseline,
        responded=[system.spec.name],
        of_tests=isinstance(system, Suite),
    )
    policies = [second_look.rounds_to_record]
    if baseline:  # further tries change a verdict only through max_broken
        policies = [second_look.rounds_in_doubt] + [second_look.further_tries] * runs.of_tests
    for policy in policies if settings.auto else ():
        while request := policy(runs, settings):
            done = run(request.calls[0][1], [int(case[1:]) for case, _ in request.calls])
            runs = with_follow_up(runs, request, done)
    return runs


def one_draw(make, change, settings, rng):
    """`change` takes the system, and a function that gives the recording's `mde`."""
    system = make(rng)
    recorded = _collect(system, rng, settings)
    if change:
        system = change(
            system, lambda: decide("", recorded, settings, recording=True).metrics[0].mde
        )
    result = decide("gate", _collect(system, rng, settings, recorded.candidate), settings)
    warned = [f for f in result.findings if f.kind is Kind.CLASSES_MOVED and f.level == "warning"]
    return {
        "blocked": result.verdict == "regressed",
        "named": any(f"k{len(CLASS_SIZES) - 1} " in finding.text for finding in warned),
    }


def classifier(rng):
    return Classifier.of(CLASS_SIZES)


def latency(n, group_size=1):
    return lambda rng: Latency(np.exp(rng.normal(0, 0.4, n)), group_size)


def writer(n):
    return lambda rng: Writer(np.zeros(n))


def _unchanged():
    systems = [
        ("macro_f1, 441 cases in 12 classes", classifier, (ONCE, AUTO)),
        ("macro_f1, 60 cases in 4 classes", lambda _: Classifier.of((30, 18, 8, 4)), (AUTO,)),
        ("latency_p95, 100 cases", latency(100), (ONCE, AUTO)),
        ("latency_p95, 20 groups of 5", latency(100, 5), (AUTO,)),
        ("preference, 50 cases", writer(50), (ONCE, AUTO)),
    ]
    for name, n in real_runs.SUITES[:2] if real_runs.SCORES.exists() else ():

        def suite(rng, name=name, n=n):
            return Suite(rng.beta(*fitted_beta(name), n))

        systems.append((f"{n} tests, as flaky as {name}", suite, (MARKED,)))
    rows, misses = [], []
    for name, make, settings in ((name, make, s) for name, make, each in systems for s in each):
        what = f"{name}, repeats {settings.repeats}"
        blocked = drawn(what, UNCHANGED_DRAWS, partial(one_draw, make, None, settings))["blocked"]
        rows.append([name, settings.repeats, UNCHANGED_DRAWS, percent(blocked)])
        misses += missed(f"{what}, blocked", blocked, 0, MOST_FALSE_ALARMS)
    table(["Unchanged system", "Repeats", "Draws", "Blocked %"], rows)
    return misses


def _slower(times=1.0, every=1):
    def change(system, _):
        slow = np.arange(len(system.usual)) % every == 0
        return replace(system, usual=system.usual * np.where(slow, times, 1))

    return change


def _changed():
    # Each with the least that must be blocked.
    changes = [
        ("A class of 10 is lost", classifier, lambda s, _: s.without(10), LEAST_BLOCKED),
        ("A class of 6 is lost", classifier, lambda s, _: s.without(6), 0),
        (
            "The rarest cases break, by `mde`",
            classifier,
            lambda s, m: s.with_rarest_broken(m()),
            0.7,
        ),
        ("100 cases are 3 times as slow", latency(100), _slower(3), LEAST_BLOCKED),
        ("30 cases are 3 times as slow", latency(30), _slower(3), 0),
        ("10 of 100 are 5 times as slow", latency(100), _slower(5, every=10), 0),
        ("100 cases slow by `mde`", latency(100), lambda s, m: Latency(s.usual + m()), 0.7),
    ]
    rows, misses = [], []
    for name, make, change, least in changes:
        found = drawn(name, CHANGED_DRAWS, partial(one_draw, make, change, AUTO))
        of_six = "class of 6" in name
        named = percent(found["named"]) if of_six else ""
        rows.append([name, CHANGED_DRAWS, percent(found["blocked"]), named])
        misses += missed(f"{name}, blocked", found["blocked"], least, 1)
        misses += missed(f"{name}, named", found["named"], LEAST_NAMED * of_six, 1)
    table(['Change, under repeats="auto"', "Draws", "Blocked %", "Class named %"], rows)
    return misses


def other_kinds():
    return _unchanged() + _changed()
