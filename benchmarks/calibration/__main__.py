"""python -m benchmarks.calibration [PART...] [--cells] [--up-to CASES]

The parts on repeats="auto" are fitted_sets, one_broken_case, first_line and grid ("auto" is all
four). Those on one run a case are real, unchanged, bootstrap and stopping. The part replay
has both.

Prints the tables of docs/evidence.md. It fails if a target is missed, if the stand-in and the
gate disagree, or if a cell has too many false alarms and the gate gives no warning there.
"""

import argparse
import math
import time
from collections import defaultdict

import numpy as np

from benchmarks.calibration import auto, cells, real_runs
from benchmarks.calibration.measure import as_run, draws, measure, real_gate
from benchmarks.calibration.replay import replay
from benchmarks.calibration.tables import MOST_FALSE_ALARMS, THRESHOLD, percent, table
from benchmarks.calibration.whole_set import other_kinds
from pytest_evalgate.records.result import Kind
from pytest_evalgate.records.settings import Settings

MOST_POWER_LOST = 0.02
DROPS = (0, 0.05, 0.1)


def split(found, key):
    parts = defaultdict(list)
    for one in found:
        parts[key(one.cell)].append(one)
    return parts.items()


def real(most):
    found, rows = [], []
    for name, n in (suite for suite in real_runs.SUITES if suite[1] <= most):
        for drop in DROPS:
            found.append(one := measure(real_runs.RealCell(name, n, drop)))
            change = np.concatenate([after - before for before, after in draws(one.cell)])[:, 0]
            fall = -change.mean(axis=1)
            if not drop:
                tuned = np.quantile(fall, 0.975, method="inverted_cdf")
            rules = [one.blocked, one.blocked_early, fall > THRESHOLD, (change < 0).any(axis=1)]
            shares = [f"{rule.mean():.1%}" for rule in [*rules, fall > tuned + 1e-9]]
            rows.append([name, n, f"{100 * drop:g}", *shares, f"{100 * tuned:.1f}"])
    rules = ["Gate", "Stopping early", "Fell over 2 points", "Any case broke", "Tuned threshold"]
    table(["Runs", "Cases", "True drop", *rules, "Tuned to"], rows)
    return found


def unchanged(most):
    found = [measure(cell) for cell in cells.unchanged_cells() if cell.n <= most]
    rows = [
        [layout, len(part), *_spread([m.blocked for m in part], [m.blocked_early for m in part])]
        for layout, part in [*split(found, lambda c: c.layout), *split(found, lambda c: c.kind)]
    ]
    table(["Suites", "Cells", "Median %", "Worst %", "Stopping early: median %", "Worst %"], rows)
    _name_the_eager(found)
    return found


def _spread(*ways):
    for way in ways:
        yield f"{100 * np.median([blocked.mean() for blocked in way]):.1f}"
        yield percent(max(way, key=np.mean))


def bootstrap(most):
    found = [measure(cell) for cell in cells.bootstrap_cells() if cell.n <= most]
    rows = []
    for (layout, n), part in sorted(split(found, lambda c: (c.layout, c.n))):
        worst = [
            f"{100 * max(m.blocked.mean() for m in same):.1f} / "
            f"{100 * max(m.blocked_early.mean() for m in same):.1f}"
            for _, same in split(part, lambda c: c.metrics)
        ]
        rows.append([layout, n, *worst])
    table(["Suites", "Cases", "1 metric", "5 metrics", "20 metrics"], rows)
    _name_the_eager(found)
    return found


def _name_the_eager(found):
    eager = [(one, early) for one in found for early in (False, True) if _too_eager(one, early)]
    for one, early in eager:
        if one.cell.test == "t" or not _warns(one.cell, early):
            rate = percent(one.blocked_early if early else one.blocked)
            print(f"Over {MOST_FALSE_ALARMS:.1%}: {one.cell}{', stopping early' * early}: {rate}")
    print(f"{len({one.cell for one, _ in eager})} cells are over {MOST_FALSE_ALARMS:.1%}.")


def _too_eager(one, early):
    unchanged = isinstance(one.cell, cells.Cell) and not one.cell.dz
    return unchanged and (one.blocked_early if early else one.blocked).mean() > MOST_FALSE_ALARMS


def _warns(cell, early):
    sides = [as_run(side[0], cell.groups) for side in next(draws(cell))]
    result = real_gate(*sides, Settings(test=cell.test))[early]
    return any(finding.kind is Kind.EAGER_TEST for finding in result.findings)


def stopping(most):
    found = [measure(cell) for cell in cells.regressed_cells() if cell.n <= most]
    rows = []
    for (layout, metrics, n), part in split(found, lambda c: (c.layout, c.metrics, c.n)):
        shares = [
            f"{np.mean([m.cases_run.mean() for m in part if m.cell.dz == dz]) / n:.0%}"
            for dz in (0.5, 1, 2)
        ]
        rows.append([layout, metrics, n, *shares, percent(max(map(_lost, part), key=np.mean))])
    table(["Suites", "Metrics", "Cases", "dz 0.5", "dz 1", "dz 2", "Most power lost"], rows)
    for one in found:
        if _lost(one).mean() > MOST_POWER_LOST:
            power = f"{percent(_lost(one))} of {100 * one.blocked.mean():.1f}"
            print(f"Over {100 * MOST_POWER_LOST:g} points lost: {one.cell}: {power}")
    return found


def _lost(one):
    return one.blocked - one.blocked_early


def main():
    on_data = (auto.fitted_sets, auto.one_broken_case, real)
    second_look = {part.__name__: part for part in (*on_data[:2], auto.first_line, auto.grid)}
    on_the_gate = second_look | {"replay": replay, "other_kinds": other_kinds}
    parts = on_the_gate | {part.__name__: part for part in (real, unchanged, bootstrap, stopping)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", help="default: all")
    parser.add_argument("--cells", action="store_true", help="also print every cell")
    parser.add_argument(
        "--up-to", type=int, default=math.inf, help="on one run a case, leave out larger suites"
    )
    options = parser.parse_args()
    names = [name for p in options.parts or parts for name in (second_look if p == "auto" else [p])]
    if unknown := set(names) - parts.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    found, misses = [], []
    for name in names:
        print(f"\n## {name}", flush=True)
        if parts[name] in on_data and not real_runs.SCORES.exists():
            print("Left out: the public score files are absent. See docs/evidence.md.")
        elif name in on_the_gate:
            misses += parts[name]()
        else:
            found += parts[name](options.up_to)
    if options.cells:
        rows = [[m.cell, m.cell.runs, percent(m.blocked), percent(m.blocked_early)] for m in found]
        table(["Cell", "Runs", "Blocked %", "Stopping early %"], rows)
    if found:
        print(
            f"\n{len(found)} cells, {sum(m.cell.runs for m in found):,} runs. The gate itself "
            f"agreed on all {sum(m.checked for m in found):,} runs that it was given."
        )
    print(f"{time.process_time() / 60:.1f} CPU-minutes.")
    misses += [
        f"{one.cell}: too many false alarms, and the gate does not warn"
        for one in found
        if any(_too_eager(one, early) and not _warns(one.cell, early) for early in (False, True))
    ]
    if misses:
        raise SystemExit("\n".join(f"Missed: {miss}." for miss in misses))


if __name__ == "__main__":
    main()
