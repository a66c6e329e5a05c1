"""Runs a cell through the stand-in, and some of the same runs through the gate itself."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks.calibration import stand_in
from benchmarks.calibration.cells import seeded
from pytest_evalgate.gate import order
from pytest_evalgate.gate.early_stop import clearly_regressed, simulate_stop
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.runs import GateRuns
from pytest_evalgate.records.settings import Settings
from tests.scored import run_of

SCORES_AT_ONCE = 200_000
SCORES_CHECKED = 2_000  # of each verdict, in each cell
FEWEST_CHECKED, MOST_CHECKED = 1, 10


@dataclass(frozen=True)
class Measured:
    cell: object
    blocked: np.ndarray  # one for each run
    blocked_early: np.ndarray  # the same runs, with early_stop=True
    cases_run: np.ndarray
    checked: int


def as_run(scores, groups):
    """`scores` is (metric, case)."""
    return run_of({f"m{index}": row for index, row in enumerate(scores)}, groups)


def real_gate(baseline, run, settings):
    """The result of a full run, and that of a run with early_stop=True."""
    full = GateRuns(candidate=run, baseline=baseline, responded=[m.name for m in run.metrics])
    stages = order.stages(order.seeded_groups(run.cases, settings.seed))
    can_stop = partial(clearly_regressed, baseline=baseline, settings=settings)
    kept, looks = simulate_stop(run, stages, can_stop)
    early = replace(full, looks=looks)
    if kept:
        reached = {case.id for case in kept.cases}
        not_run = [case.id for case in run.cases if case.id not in reached]
        early = replace(early, candidate=kept, not_run=not_run, stopped_early=True)
    return decide("gate", full, settings), decide("gate", early, settings)


def draws(cell):
    rng = seeded(str(cell))
    step = max(1, SCORES_AT_ONCE // (cell.n * cell.metrics))
    for start in range(0, cell.runs, step):
        yield cell.draw(rng, min(step, cell.runs - start))


def measure(cell):
    """The first runs that the stand-in blocks, and the first that it passes, are checked."""
    settings, groups = Settings(test=cell.test), cell.groups
    looks = _looks(groups, settings)
    each = min(MOST_CHECKED, max(FEWEST_CHECKED, SCORES_CHECKED // (cell.n * cell.metrics)))
    found, checked = [], {True: 0, False: 0}
    for before, after in draws(cell):
        found.append(rows := stand_in.outcomes(after - before, groups, looks, settings))
        for blocked in checked:
            for index in np.flatnonzero(rows[:, :2].any(axis=1) == blocked)[
                : each - checked[blocked]
            ]:
                _check(cell, before[index], after[index], rows[index].tolist(), settings)
                checked[blocked] += 1
    return Measured(cell, *np.concatenate(found).T, checked=sum(checked.values()))


def _looks(groups, settings):
    cases = as_run(np.zeros((1, len(groups))), groups).cases
    group_of = {case.id: int(case.group) for case in cases}
    stages = order.stages(order.seeded_groups(cases, settings.seed))
    return [
        np.unique([group_of[case] for stage in stages[:end] for case in stage])
        for end in range(1, len(stages))
    ]


def _check(cell, before, after, claimed, settings):
    full, early = real_gate(as_run(before, cell.groups), as_run(after, cell.groups), settings)
    real = [full.verdict == "regressed", early.verdict == "regressed", early.cases]
    if real != claimed:
        raise SystemExit(f"{cell}: the gate gives {real}, and its stand-in {claimed}.")
