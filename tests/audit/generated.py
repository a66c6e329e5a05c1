"""Results of the real gate, on records and settings drawn from a seed."""

import json
import random
from dataclasses import replace
from functools import lru_cache

from pytest_evalgate import Output
from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.files.results import result_text
from pytest_evalgate.gate import second_look
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.control import ControlSpec
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.result import make_result
from pytest_evalgate.records.runs import (
    ArmRun,
    Base,
    CaseRun,
    ControlRun,
    GateRuns,
    RecordedEffect,
    Trial,
    Variant,
    with_follow_up,
)
from pytest_evalgate.records.settings import Settings

RANGES = [(0.0, 1.0), (0.0, 1.0), (1.0, 5.0), (0.0, None), (None, None)]
SHAPES = ["binary", "smooth"] * 3 + ["steady", "tail"] * 2 + ["steps", "even", "flat"]
FAULTS = ("task", "metric", "declined")
DOCUMENTS = [f"d{i}" for i in range(14)]


class World:
    """A case set with its metrics. `run(quality)` is a system on it, from 0 (bad) to 1."""

    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.specs = [self._spec(f"m{i}") for i in range(r.choice([1, 2, 3]))]
        self.shapes = {spec.name: r.choice(SHAPES) for spec in self.specs}
        self.kinds = kinds = random.Random(f"kinds {seed}")  # drawn apart from the rest
        self.specs = [self._of_a_kind(spec) for spec in self.specs]
        self.of_tests = kinds.random() < 0.15
        if self.of_tests:
            self.specs.append(MetricSpec(name="passed", fingerprint="v1"))
            self.shapes["passed"] = "steady"
        self.auto, self.faults = self.sometimes(0.3), {}
        self.refusing, self.ranking = self.sometimes(0.4), self.sometimes(0.2)
        self.specs += [MetricSpec(name=ANSWER_RATE)] * self.refusing
        groups, required = r.choice([0, 0, 0, 6, 12]), self.sometimes(0.1)
        self.cases = [
            CaseRun(
                id=f"c{i}",
                hash="same",
                trials=[],
                expected=["AAABBC"[i % 6]],
                group=f"g{int(r.random() ** 2 * groups)}" if groups and i % 9 else None,
                calls_for_answer=self.refusing and i % 7 > 0,
                must_pass=required and i < 2,
                tags=r.sample(["a", "b", "c"], r.choice([0, 1, 2])),
                relevant={d: r.choice([0, 1, 2]) for d in r.sample(DOCUMENTS, 2 * self.ranking)},
            )
            for i in range(r.choice([4, 12, 12, 25, 25, 40]))
        ]

    def sometimes(self, chance, value=True, otherwise=False):
        return value if self.random.random() < chance else otherwise

    def _spec(self, name):
        low, high = self.random.choice(RANGES)
        return MetricSpec(
            name=name,
            low=low,
            high=high,
            direction=self.sometimes(0.3, "lower", "higher"),
            reads=self.random.choice(["answer", "answer", "answer", "contexts", "cost"]),
            advisory=self.sometimes(0.1),
            min_delta=self.sometimes(0.1, 0.05, None),
            fingerprint="v1",
        )

    def _of_a_kind(self, spec):
        kind = self.kinds.choice([None] * 6 + ["macro_f1", "p90", "p25", "relative"])
        if kind == "macro_f1":
            self.shapes[spec.name] = self.kinds.choice(["binary", "steady"])
            spec = replace(spec, low=0.0, high=1.0, direction="higher", reads="answer")
        return replace(spec, relative=True) if kind == "relative" else replace(spec, statistic=kind)

    def _labels(self, case, scores):
        due = case.expected[0].lower()
        wrong = self.kinds.choice([label for label in ("a", "b", "c", "") if label != due])
        return {
            spec.name: [due, due if scores[spec.name] else wrong]
            for spec in self.specs
            if spec.statistic == "macro_f1" and scores.get(spec.name) is not None
        }

    def _score(self, spec, case, quality):
        drawn, shape = self.random.random(), self.shapes[spec.name]
        difficulty = int(case.id[1:]) * 0.618 % 1
        share = {
            "binary": float(drawn < quality),
            "smooth": drawn ** (1 / quality - 1 + 1e-3),
            "steady": float(difficulty + drawn / 20 < quality),
            "tail": (0.9 + quality / 20 + drawn / 200) * (difficulty < 1.25 * quality + 0.3),
            "steps": round(4 * drawn * quality) / 4,
            "even": quality,
            "flat": 1.0,
        }[shape]
        low, high = spec.low or 0.0, spec.high or 900.0
        return low + (high - low) * (share if spec.direction == "higher" else 1 - share)

    def _trial(self, case, quality, faults):
        r = self.random
        if self.sometimes(faults.get("task", 0)):
            return Trial(error="ValueError")
        refused = self.refusing and self.sometimes((1 - quality) / 3)
        listed = [spec for spec in self.specs if spec.name in self.shapes]
        scores = {spec.name: self._score(spec, case, quality) for spec in listed}
        scores |= {ANSWER_RATE: float(not refused)} if self.refusing else {}
        scores |= {"m0": None} if self.sometimes(faults.get("declined", 0)) else {}
        errors = self.sometimes(faults.get("metric", 0), {"m0": "failed"}, {})
        candidates = r.sample(DOCUMENTS, 12 * self.ranking)
        ranking = candidates[: r.choice([3, 12])]
        ranks = {d: i for i, d in enumerate(ranking, 1) if case.relevant.get(d, 0) > 0}
        lists = {"ranking": ranking, "candidates": candidates} if self.ranking else {}
        scores = {name: value for name, value in scores.items() if name not in errors}
        others = {s.name: self.kinds.choice([s.low or 0.0, 1.0]) for s in listed if s.relative}
        return Trial(
            scores=scores,
            labels=self._labels(case, scores),
            against={"base": others, "anchor": others} if others else {},
            output=Output(r.choice("wxyz"), **lists),
            refused=refused,
            metric_errors=errors,
            ruled=["m0"] if refused and self.sometimes(0.3) else [],
            ranks=ranks if self.ranking else None,
        )

    def run(self, quality, repeats=1, cases=None, faults=None):
        if faults is None:
            rates = {kind: self.random.choice([0.03, 0.03, 0.4]) for kind in FAULTS}
            self.faults = faults = {k: self.sometimes(0.15, rate, 0) for k, rate in rates.items()}
        scored = [
            replace(case, trials=[self._trial(case, quality, faults) for _ in range(repeats)])
            for case in (self.cases if cases is None else cases)
        ]
        return ArmRun(metrics=self.specs, cases=scored)

    def stored(self, quality, repeats):
        """A baseline, which may have other cases and metrics than the run."""
        r, run = self.random, self.run(quality, repeats)
        cases, specs = list(run.cases), list(run.metrics)
        if self.sometimes(0.2):
            edited = [replace(case, hash="other") for case in cases[1 : r.choice([2, 5])]]
            cases = [replace(cases[0], id="gone"), *edited, *cases[len(edited) + 1 :]]
        if self.sometimes(0.1):
            specs[0] = replace(specs[0], **{r.choice(["name", "fingerprint"]): "old"})
        effect = RecordedEffect(effect=0.3, at_least=r.choice([0.1, 0.25]), room=0.4)
        effects = self.sometimes(0.5, {"control0": {"m0": effect}}, {})
        return ArmRun(metrics=specs, cases=cases, effects=effects)

    def control(self, name, quality, repeats, cases):
        r, stopped = self.random, self.sometimes(0.2)
        expect = r.choice(["up", "down", "not_worse"])
        spec = ControlSpec(
            name=name,
            expect=expect,
            targets=self.sometimes(0.3, list(self.shapes), ()),
            effect=self.sometimes(0.2, 0.1, None),
            plants_answer=self.sometimes(0.3),
        )
        moved = self.sometimes(0.7, 0.1 if expect == "down" else 0.98, quality)
        return ControlRun(
            control=spec,
            run=self.run(moved, repeats, cases[:10] if stopped else cases),
            moves=["answer"],
            why_not_applied=self.sometimes(0.05, "The task ignores the arm.", ""),
            stopped_early=stopped,
        )

    def settings(self):
        choices = {
            "alpha": [0.01, 0.1],
            "correction": ["none"],
            "test": ["mcnemar", "bootstrap"],
            "bootstrap": [True],
            "min_effect_size": [0, 0.5],
            "min_paired_samples": [2, 10],
            "min_delta": [0.1, {"m0": 0.2}],
            "margin": [0.3, {"m0": 0.1}],
            "max_mde": [0.5, {"m0": 0.2}],
            "floors": [{"m0": 0.5}, {"m0": 3}, {"m0[a]": 0.5}, {"m0[nowhere]": 0}],
            "max_broken": [0, 3],
            "must_pass_threshold": [0.1, {"m0": 0.5}],
            "max_error_rate": [0, 0.5],
            "require_control": [True],
            "gated_slices": [["a"], ["a", "b"], ["nowhere"]],
            "reference": ["other"],
        }
        chances = {"test": 0.35, "max_broken": 0.25, "require_control": 0.05}
        chosen = [name for name in choices if self.sometimes(chances.get(name, 0.12))]
        drawn = {name: self.random.choice(choices[name]) for name in chosen}
        return Settings(repeats="auto" if self.auto else 1, **drawn)

    def second_look(self, runs, settings, quality, faults):
        """The calls that the gate's own policies ask for."""
        policies = [second_look.rounds_in_doubt, second_look.further_tries]
        by_id = {case.id: case for case in self.cases}
        for policy in policies if runs.baseline else [second_look.rounds_to_record]:
            while request := policy(runs, settings):
                done = self.run(quality, 1, [by_id[case] for case, _ in request.calls], faults)
                runs = with_follow_up(runs, request, done)
        return runs

    def runs(self, settings):
        r, recording = self.random, self.sometimes(0.1)
        before, repeats = r.choice([0.5, 0.7, 0.9]), r.choice([1, 1, 3])
        now = before * r.choice([1, 1, 1, 1.1, 0.8, 0.4])
        done = len(self.cases) - self.sometimes(0.1, 2, 0)
        cases, left = self.cases[:done], [case.id for case in self.cases[done:]]
        repeats, recorded = (1, r.choice([4, 4, 4, 1])) if self.auto else (repeats, repeats)
        run, faults = self.run(now, repeats, cases), self.faults
        baseline = self.stored(before, self.sometimes(0.15, 2, recorded))
        accepted = self.sometimes(0.2, "intended", None)
        theirs = self.stored(r.choice([before, 0.95]), r.choice([1, recorded]))
        base = Base(ref="main", run=theirs, accepted=accepted)
        arms = range(0 if left else r.choice([0, 0, 1, 2]))
        responded = r.choice([None, [], ["m0"]])
        first = self.specs[0]
        judged = None not in (first.low, first.high) and self.sometimes(0.15)
        runs = GateRuns(
            candidate=run,
            baseline=None if recording else baseline,
            base=None if recording else self.sometimes(0.2, base, None),
            anchor=self.stored(0.95, recorded) if self.sometimes(0.15) and not recording else None,
            controls=[self.control(f"control{i}", now, repeats, cases) for i in arms],
            variants=[Variant(name="other", kind="config", levels={}, run=self.run(before))],
            responded=responded,
            quality=[] if responded is None else self.sometimes(0.5, ["m0", "m1"], []),
            second_tries={c.id: c for c in self.run(0.9, 1, cases[:1]).cases if c.must_pass},
            not_run=left,
            of_tests=self.of_tests,
            looks=int(bool(left) or self.sometimes(0.1)),
            stopped_early=bool(left) and self.sometimes(0.7),
            swapped={"m0": r.choices([first.best, first.worst], k=10)} if judged else {},
        )
        return self.second_look(runs, settings, now, faults) if self.auto else runs, recording


@lru_cache(maxsize=100)
def generated(seed):
    """As JSON data, which the caller must leave as it is."""
    world = World(seed)
    settings = world.settings()
    runs, recording = world.runs(settings)
    gate = decide("gate", runs, settings, recording=recording)
    return json.loads(result_text(make_result([diagnose(gate, settings)])))
