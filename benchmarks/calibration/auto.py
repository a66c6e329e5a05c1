"""repeats="auto". Every draw records a baseline and gates a run, with the gate's own code."""

import itertools
import math
from functools import cache, partial

import numpy as np

from benchmarks.calibration import real_runs
from benchmarks.calibration.cells import KINDS, Cell, seeded
from benchmarks.calibration.systems import (
    AUTO,
    PassRates,
    Skills,
    case_id,
    first_round,
    fitted_beta,
    gated,
    record,
    runs_a_case,
)
from benchmarks.calibration.tables import MOST_FALSE_ALARMS, THRESHOLD, percent, table
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.runs import GateRuns
from pytest_evalgate.records.settings import Settings

MOST_RUNS_A_CASE = {1: 1.8, 5: 2.3}  # by the number of metrics
LEAST_BLOCKED = {("CRUXEval input", 100, 0.05): 0.7, ("CRUXEval input", 100, 0.1): 0.98}
MOST_FALSELY_NAMED, LEAST_NAMED = 0.02, 0.92
# The figure is for breaks. An even slip of the same size is easier to see.
AT_THE_FIRST_LINES_DROP = {"break": (0.7, 0.9), "slip": (0.7, 1)}
STEADY = 0.9  # the pass rate from which a case counts as steady
# By the number of cases.
UNCHANGED_DRAWS, CHANGED_DRAWS = {50: 1500, 100: 1500, 800: 250}, {50: 500, 100: 500, 800: 30}
FIVE_METRIC_DRAWS, FIRST_LINE_DRAWS, GRID_DRAWS = 800, 150, 600


def fitted(name, n, metrics=1):
    return lambda rng: PassRates(rng.beta(*fitted_beta(name), (metrics, n)))


def trial(make, drop, rng):
    """What each rule makes of one draw. Those on one run a case get each side's first."""
    system = make(rng)
    baseline = record(system, rng).candidate
    result = gated(system.slipped(drop), rng, baseline)
    once = GateRuns(candidate=first_round(result.runs.candidate), baseline=first_round(baseline))
    plain = decide("gate", once, Settings())
    return {
        "blocked": result.verdict == "regressed",
        "cost": runs_a_case(result),
        "named": bool(result.broken),
        "once": plain.verdict == "regressed",
        "threshold": any(-metric.delta > THRESHOLD for metric in plain.metrics),
        "flipped": bool(plain.broken),
    }


def named_alone(make, rng):
    while not (steady := np.flatnonzero((system := make(rng)).rates[0] >= STEADY)).size:
        continue
    baseline, case = record(system, rng).candidate, rng.choice(steady)
    result = gated(system.times(np.arange(len(baseline.cases)) != case), rng, baseline)
    always_right = all(trial.scores["m0"] == 1 for trial in baseline.cases[case].trials)
    return {"named": list(result.broken) == [case_id(case)], "always right": always_right}


def at_the_first_lines_drop(make, rng):
    """The figure of a recording, or of a run against it, and then a run with that drop."""
    system = make(rng)
    recorded, found = record(system, rng), {}
    lines = {
        "recording": decide("gate", recorded, AUTO, recording=True),
        "gated run": gated(system, rng, recorded.candidate),
    }
    for when, result in lines.items():
        found[when] = drop = result.metrics[0].mde
        for kind, worse in (("break", system.broken(drop, rng)), ("slip", system.slipped(drop))):
            found[when, kind] = gated(worse, rng, recorded.candidate).verdict == "regressed"
    return found


def drawn(name, draws, one):
    rng = seeded(f"auto, {name}")
    found = [one(rng) for _ in range(draws)]
    return {key: np.array([row[key] for row in found], dtype=float) for key in found[0]}


def missed(what, values, low=0.0, high=math.inf, leeway=0.0):
    """A line for a target that is missed, or none."""
    if low - leeway <= np.mean(values) <= high + leeway:
        return []
    return [f"{what}: {np.mean(values):.3f}, where the target is {low:g} to {high:g}"]


def _cost(values):
    return f"{values.mean():.2f} ± {values.std() / math.sqrt(len(values)):.2f}"


def fitted_sets():
    rows, misses = [], []
    suites = [(*suite, 1, drop) for suite in real_runs.SUITES for drop in (0, 0.05, 0.1)]
    suites += [(name, n, 5, 0) for name, n in real_runs.SUITES if n <= 100]
    for name, n, metrics, drop in suites:
        what = f"{name}, {n} cases, {metrics} metrics, drop {drop:g}"
        draws = (CHANGED_DRAWS if drop else UNCHANGED_DRAWS)[n]
        draws = FIVE_METRIC_DRAWS if metrics > 1 else draws
        found = drawn(what, draws, partial(trial, fitted(name, n, metrics), drop))
        shares = [percent(found[key]) for key in ("named", "once", "threshold", "flipped")]
        own = [percent(found["blocked"]), _cost(found["cost"])]
        rows.append([name, n, metrics, f"{100 * drop:g}", draws, *own, *shares])
        low, high = LEAST_BLOCKED.get((name, n, drop), 0), 1 if drop else MOST_FALSE_ALARMS
        misses += missed(f"{what}, blocked", found["blocked"], low, high)
        if not drop:
            misses += missed(f"{what}, runs a case", found["cost"], 1, MOST_RUNS_A_CASE[metrics])
        if not drop and metrics == 1 and n >= 100:
            misses += missed(f"{what}, names a case", found["named"], 0, MOST_FALSELY_NAMED)
    rules = ["Blocked %", "Runs a case", "Names a case %", "One run %", "Fell 2 points %", "Flip %"]
    table(["Runs", "Cases", "Metrics", "True drop", "Draws", *rules], rows)
    return misses


def one_broken_case():
    rows, misses = [], []
    for name, n in real_runs.SUITES:
        what, draws = f"{name}, {n} cases, one broken", max(50, CHANGED_DRAWS[n])
        found = drawn(what, draws, partial(named_alone, fitted(name, n)))
        # A case that failed a recorded run can never be in doubt.
        named = found["named"][found["always right"] == 1]
        rows.append([name, n, draws, percent(named), percent(found["named"])])
        misses += missed(f"{what}, named alone", named, LEAST_NAMED, 1)
    table(["Runs", "Cases", "Draws", "Named alone %: if always right when recorded", "All"], rows)
    return misses


def first_line():
    systems = {
        "Deterministic, 100 cases": lambda rng: PassRates(1.0 * (rng.random((1, 100)) < 0.8)),
        "Each of 50 cases right 80% of the time": lambda rng: PassRates(np.full((1, 50), 0.8)),
    }
    if real_runs.SCORES.exists():
        systems |= {f"{name}, {n} cases": fitted(name, n) for name, n in real_runs.SUITES[:2]}
    rows, misses = [], []
    for name, make in systems.items():
        found = drawn(name, FIRST_LINE_DRAWS, partial(at_the_first_lines_drop, make))
        for when in ("recording", "gated run"):
            blocked = {kind: found[when, kind] for kind in ("break", "slip")}
            rows.append([name, when, f"{found[when].mean():.3f}", *map(percent, blocked.values())])
            for kind, values in blocked.items():
                what = f"{name}, cases {kind} by the mde of a {when}, blocked"
                misses += missed(what, values, *AT_THE_FIRST_LINES_DROP[kind])
    table(["System", "First line of a", "Mean mde", "Cases break %", "Every case slips %"], rows)
    return misses


def unchanged_cell(cell, rng):
    system = Skills(cell, rng.standard_normal(cell.n), _groups(cell))
    result = gated(system, rng, record(system, rng).candidate)
    return {"blocked": result.verdict == "regressed", "cost": runs_a_case(result)}


@cache
def _groups(cell):
    return cell.groups


def grid():
    """A corner of the grid: the small suites, where the test is least exact."""
    layouts = [(10, None, 0.0), (30, None, 0.0), (30, "few", 0.8), (60, "many", 0.2)]
    # A cell has few draws, so one is only over the limit by more than chance would put it.
    leeway = 2 * math.sqrt(MOST_FALSE_ALARMS * (1 - MOST_FALSE_ALARMS) / GRID_DRAWS)
    rows, misses = [], []
    for (n, grouping, shared), metrics in itertools.product(layouts, (1, 5)):
        cells = [Cell(kind, n, metrics, grouping, shared) for kind in KINDS]
        found = [drawn(str(cell), GRID_DRAWS, partial(unchanged_cell, cell)) for cell in cells]
        blocked, cost = (np.array([one[key] for one in found]) for key in ("blocked", "cost"))
        own = [percent(blocked.ravel()), percent(max(blocked, key=np.mean))]
        rows.append([cells[0].layout, n, metrics, *own, *(f"{c:.2f}" for c in cost.mean(axis=1))])
        what = f"{cells[0].layout}, {n} cases, {metrics} metrics"
        misses += missed(f"{what}, blocked", blocked, 0, MOST_FALSE_ALARMS)
        for cell, values in zip(cells, blocked, strict=True):
            misses += missed(f"{cell}, blocked", values, 0, MOST_FALSE_ALARMS, leeway)
    costs = [f"Runs a case: {kind}" for kind in KINDS]
    table(["Suites", "Cases", "Metrics", "Blocked %", "Worst kind %", *costs], rows)
    return misses
