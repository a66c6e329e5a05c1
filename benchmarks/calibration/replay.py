"""replay=True, where a change reaches a fifth of the cases. The gate's own code gives each verdict.

The other cases get their recorded rounds, and further tries cycle through them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.calibration import real_runs
from benchmarks.calibration.auto import drawn, fitted, missed
from benchmarks.calibration.cells import KINDS, Cell
from benchmarks.calibration.systems import AUTO, Skills, first_round, record, run_once
from benchmarks.calibration.tables import MOST_FALSE_ALARMS, percent, table
from pytest_evalgate.gate import second_look
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.runs import GateRuns, with_follow_up
from pytest_evalgate.records.settings import Settings

DROP = 0.05  # in the mean of all cases
UNCHANGED_DRAWS, CHANGED_DRAWS = 1500, 300
ONCE = Settings()
WAYS = {"auto": AUTO, "one run": ONCE}
SUITES = [suite for suite in real_runs.SUITES if suite[1] <= 100]
CELLS = [
    *(Cell(kind, 30, 1) for kind in KINDS),
    Cell("continuous", 60, 1, "many", 0.2),
]


def gated(system, rng, baseline, live, settings):
    """Whether it is blocked, and the runs paid for a case. `live` are the indexes of new cases."""

    def with_live(indexes):
        return {case.id: case for case in run_once(system, rng, indexes).cases}

    recorded, new = {case.id: case for case in baseline.cases}, with_live(live)
    run = replace(baseline, cases=list((recorded | new).values()))
    runs = GateRuns(candidate=run, baseline=baseline, responded=[m.name for m in run.metrics])
    paid = len(new)
    for policy in (second_look.rounds_in_doubt, second_look.further_tries) * settings.auto:
        while request := policy(runs, settings):
            done = with_live([int(case[1:]) for case, _ in request.calls if case in new])
            paid += len(done)
            for case, repeat in request.calls:
                if case not in new:
                    trials = recorded[case].trials
                    done[case] = replace(recorded[case], trials=[trials[repeat % len(trials)]])
            runs = with_follow_up(runs, request, replace(run, cases=list(done.values())))
    return decide("gate", runs, settings).verdict == "regressed", paid / len(recorded)


def _drawn_once(make, rng):
    system = make(rng)
    baseline = record(system, rng).candidate
    fifth = rng.choice(len(baseline.cases), len(baseline.cases) // 5, replace=False)
    return system, {"auto": baseline, "one run": first_round(baseline)}, fifth


def unchanged(make, rng):
    (system, baselines, fifth), found = _drawn_once(make, rng), {}
    for way, settings in WAYS.items():
        found[way], found[way, "paid"] = gated(system, rng, baselines[way], fifth, settings)
    return found


def dropped(make, rng):
    """A fifth that has too little to lose, loses all."""
    system, baselines, fifth = _drawn_once(make, rng)
    rates = system.rates[0]
    kept = np.ones(len(rates))
    kept[fifth] = max(0.0, 1 - DROP * len(rates) / rates[fifth].sum())
    worse, found = system.times(kept), {"drop": np.mean(rates * (1 - kept))}
    for way, settings in WAYS.items():
        for how, live in (("replayed", fifth), ("live", range(len(rates)))):
            outcome = gated(worse, rng, baselines[way], live, settings)
            found[way, how], found[way, how, "paid"] = outcome
    return found


def _of_cell(cell):
    groups = cell.groups
    return lambda rng: Skills(cell, rng.standard_normal(cell.n), groups)


def replay():
    suites = {f"{name}, {n} cases": fitted(name, n) for name, n in SUITES}
    if not real_runs.SCORES.exists():
        print("Real reruns are left out: the public score files are absent. See docs/evidence.md.")
        suites = {}
    rows, misses = [], []
    for name, make in (suites | {str(cell): _of_cell(cell) for cell in CELLS}).items():
        found = drawn(f"replay, {name}", UNCHANGED_DRAWS, partial(unchanged, make))
        paid = f"{found['auto', 'paid'].mean():.2f}"
        rows.append(
            [name, UNCHANGED_DRAWS, percent(found["auto"]), paid, percent(found["one run"])]
        )
        for way in WAYS:
            misses += missed(f"replay, {name}, {way}, blocked", found[way], 0, MOST_FALSE_ALARMS)
    table(["Unchanged", "Draws", "Blocked %", "Runs paid a case", "One run: blocked %"], rows)
    rows = []
    for name, make in suites.items():
        found = drawn(f"replay, {name}, drop", CHANGED_DRAWS, partial(dropped, make))
        for way in WAYS:
            rows.append([name, way, f"{100 * found['drop'].mean():.1f}", CHANGED_DRAWS])
            for how in ("replayed", "live"):
                rows[-1] += [percent(found[way, how]), f"{found[way, how, 'paid'].mean():.2f}"]
    if rows:
        sides = ["Replayed: blocked %", "Runs paid a case", "Live: blocked %", "Runs paid a case"]
        table(["A fifth gets worse", "Repeats", "True drop", "Draws", *sides], rows)
    return misses
