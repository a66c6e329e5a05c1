"""Simulated systems that can be run again and again, and the gate itself run on them."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import optimize, special

from benchmarks.calibration import real_runs
from benchmarks.calibration.cells import KINDS, Cell
from pytest_evalgate.gate import second_look
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.runs import ArmRun, CaseRun, GateRuns, Trial, with_follow_up
from pytest_evalgate.records.settings import Settings

AUTO = Settings(repeats="auto")


@dataclass(frozen=True)
class PassRates:
    """Each case passes each metric with a chance of its own. A drop is in the first metric."""

    rates: np.ndarray  # (metric, case)
    groups = None

    def scores(self, rng):
        return (rng.random(self.rates.shape) < self.rates).astype(float)

    def slipped(self, drop):
        """Every case gets a little less reliable."""
        return self.times(max(0.0, 1 - drop / self.rates[0].mean()))

    def broken(self, drop, rng):
        """Cases break outright, at random."""
        return self.times(rng.random(self.rates.shape[1]) >= drop / self.rates[0].mean())

    def times(self, kept):
        return PassRates(np.vstack([self.rates[0] * kept, self.rates[1:]]))


@dataclass(frozen=True)
class Skills:
    """A cell of the grid, whose cases keep their difficulty from run to run."""

    cell: Cell
    difficulty: np.ndarray
    groups: np.ndarray

    def scores(self, rng):
        cell = self.cell
        own = rng.standard_normal((cell.metrics, cell.n))
        common = rng.standard_normal((cell.metrics, self.groups[-1] + 1))[:, self.groups]
        luck = math.sqrt(1 - cell.shared) * own + math.sqrt(cell.shared) * common
        return KINDS[cell.kind](self.difficulty + luck)


@cache
def fitted_beta(name):
    """The beta distribution of pass rates under which these real reruns are most likely."""
    scores = real_runs.repeats(name)
    passes, fails = scores.sum(axis=1), (1 - scores).sum(axis=1)

    def surprise(logs):
        a, b = np.exp(logs)
        return np.sum(special.betaln(a, b) - special.betaln(a + passes, b + fails))

    return tuple(np.exp(optimize.minimize(surprise, [0, 0], method="Nelder-Mead").x))


def case_id(index):
    return f"c{index:05}"


def run_once(system, rng, only=None):
    scores = system.scores(rng)
    names, rows = [f"m{index}" for index in range(len(scores))], scores.T.tolist()
    cases = [
        CaseRun(
            id=case_id(index),
            trials=[Trial(scores=dict(zip(names, rows[index], strict=True)))],
            group=None if system.groups is None else str(system.groups[index]),
        )
        for index in (range(len(rows)) if only is None else only)
    ]
    return ArmRun(metrics=[MetricSpec(name=name) for name in names], cases=cases)


def _collect(system, rng, baseline, policies):
    """As `collect` in the pipeline does."""
    run = run_once(system, rng)
    runs = GateRuns(candidate=run, baseline=baseline, responded=[m.name for m in run.metrics])
    for policy in policies:
        while request := policy(runs, AUTO):
            asked = [int(case[1:]) for case, _ in request.calls]
            runs = with_follow_up(runs, request, run_once(system, rng, asked))
    return runs


def record(system, rng):
    return _collect(system, rng, None, [second_look.rounds_to_record])


def gated(system, rng, baseline):
    policies = [second_look.rounds_in_doubt, second_look.further_tries]
    return decide("gate", _collect(system, rng, baseline, policies), AUTO)


def runs_a_case(result):
    cases = [*result.runs.candidate.cases, *result.runs.further_tries.values()]
    return sum(len(case.trials) for case in cases) / result.cases


def first_round(run):
    return replace(run, cases=[replace(case, trials=case.trials[:1]) for case in run.cases])
