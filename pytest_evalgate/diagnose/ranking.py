"""Named configs, the cells of `factors` and the gate's own config, in one ranked table."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich.cells import cell_len

from pytest_evalgate.diagnose.shifts import corrected_shifts
from pytest_evalgate.gate.sample import overall, samples_between
from pytest_evalgate.llm.meter import Meter
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.cost import ModelCall, reported_calls
from pytest_evalgate.records.diagnosis import Diagnosis, Ranked, Shift
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec
from pytest_evalgate.records.runs import ArmRun, CaseRun, GateRuns, mean
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.layout import WIDTH, aligned, fit
from pytest_evalgate.text.sections import ScatterPlot, Section
from pytest_evalgate.text.words import clip, count, interval, listing, money_text, number

DEFAULT = "default"
_ROOM_FOR_NAMES = 12


@dataclass(frozen=True, slots=True)
class _Entry:
    name: str
    sets: Mapping[str, Any]
    run: ArmRun
    own: bool = False


def ranked(runs: GateRuns, settings: Settings) -> Sequence[Ranked]:
    """The best first. Of two that score the same, the cheaper. Empty with nothing to compare."""
    entries = _entries(runs, settings)
    specs = _quality_specs(runs.candidate.metrics, entries) if len(entries) > 1 else []
    if not specs:
        return []
    price = Meter(settings.prices, {}).price

    def standing(row: Ranked) -> tuple[float, ...]:
        level = row.quality[specs[0].name]
        loss = None if level is None else round(-level * specs[0].sign, 12)
        return tuple(math.inf if key is None else key for key in (loss, row.cost, row.tokens))

    rows = [(_row(entry, specs, price, settings), entry.run) for entry in entries]
    (best, best_run), *others = sorted(rows, key=lambda pair: standing(pair[0]))
    samples = [samples_between(best_run, run, specs, settings) for _, run in others]
    # The best was picked after looking, so every pair of rows has in effect been compared.
    pairs_for_each = len(rows) / 2
    shifts = iter(
        corrected_shifts(
            [sample for own in samples for sample in own],
            lambda sample: min(1.0, sample.p_value * pairs_for_each),
        )
    )
    return [replace(best, shifts=[])] + [
        replace(row, shifts=[next(shifts) for _ in own])
        for (row, _), own in zip(others, samples, strict=True)
    ]


def _entries(runs: GateRuns, settings: Settings) -> list[_Entry]:
    """Cells that differ in random factors alone are one entry: a lucky seed is no choice."""
    own = runs.candidate
    configs = [_Entry(v.name, v.levels, v.run) for v in runs.variants if v.kind == "config"]
    grouped: dict[str, list[_Entry]] = {}
    for cell in (variant for variant in runs.variants if variant.kind == "factor"):
        if fixed := {f: at for f, at in cell.levels.items() if f not in settings.random_factors}:
            entry = _Entry(_settings_text(fixed), fixed, cell.run)
            grouped.setdefault(json.dumps(fixed), []).append(entry)
    cells = [
        replace(alike[0], run=_pooled([entry.run for entry in alike])) if alike[1:] else alike[0]
        for alike in grouped.values()
        if alike[1:] or not _is_in(alike[0].sets, own.config)  # that cell is the gate's own run
    ]
    varied = [name for v in runs.variants if v.kind != "ablation" for name in v.levels]
    sets = {name: own.config[name] for name in varied if name in own.config}
    name = f"the gate's {DEFAULT}" if DEFAULT in runs.named_configs else DEFAULT
    return [_Entry(name, sets, own, own=True), *configs, *cells]


def _is_in(sets: Mapping[str, Any], config: Mapping[str, Any]) -> bool:
    return all(name in config and repr(config[name]) == repr(at) for name, at in sets.items())


def _pooled(runs: Sequence[ArmRun]) -> ArmRun:
    cases: dict[str, CaseRun] = {}
    for case in (case for run in runs for case in run.cases):
        old = cases.get(case.id)
        cases[case.id] = replace(old, trials=[*old.trials, *case.trials]) if old else case
    return replace(runs[0], cases=list(cases.values()))


def _quality_specs(specs: Sequence[MetricSpec], entries: Sequence[_Entry]) -> list[MetricSpec]:
    """The gated metrics, but for costs, which have columns. Failing that, whatever there is."""
    own = [spec for spec in specs if spec.name != ANSWER_RATE]
    chosen = [spec for spec in own if not spec.advisory and spec.reads != "cost"] or own
    refused = any(t.refused for entry in entries for case in entry.run.cases for t in case.trials)
    return chosen + [spec for spec in specs if spec.name == ANSWER_RATE and refused]


def _row(
    entry: _Entry,
    specs: Sequence[MetricSpec],
    price: Callable[[ModelCall], float | None],
    settings: Settings,
) -> Ranked:
    cases = entry.run.cases

    def for_a_case(measure: Callable[[Output], float | None]) -> float | None:
        means = []
        for case in cases:
            values = [measure(trial.output) for trial in case.trials if trial.output]
            if None in values:
                return None
            means += [mean([value or 0.0 for value in values])] if values else []
        return mean(means) if means else None

    return Ranked(
        name=entry.name,
        sets={name: as_text(value) for name, value in entry.sets.items()},
        quality={spec.name: overall(cases, spec) for spec in specs},
        own=entry.own,
        errors=sum(case.errored for case in cases),
        cost=for_a_case(lambda output: _total(output, price)),
        tokens=for_a_case(lambda output: _total(output, lambda call: call.total_tokens)),
        latency=for_a_case(lambda output: output.latency),
        in_dollars=not settings.prices,
    )


def _total(output: Output, amount: Callable[[ModelCall], float | None]) -> float | None:
    """What the task reports comes first, as on the bill: it may know of calls that we missed."""
    reported = None if output.usage is None else reported_calls(output.usage)
    seen = output.calls if output.calls and len(output.calls) >= len(reported or ()) else None
    for calls in (reported or None, seen) if seen else (reported,):
        if calls is not None and None not in (amounts := list(map(amount, calls))):
            return math.fsum(filter(None, amounts))
    return None


def _settings_text(sets: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={clip(as_text(value), 40)}" for name, value in sets.items())


def ranking_section(diagnosis: Diagnosis, level: str, width: int | None = WIDTH) -> Section:
    """What does not fit `width` is left out: first the interval, then the last metrics."""
    rows = diagnosis.ranking
    first, *further = rows[0].quality
    quality = [_quality_column(rows, name) for name in (first, *further)]
    found = [_shift(row, first) for row in rows]
    gaps = [interval(s.ci_low, s.ci_high) if s and s.ci_low is not None else "" for s in found]
    columns = [quality[0], [f"gap, {level}", *gaps], *quality[1:]]
    spending = list(_spending_columns(rows))

    def too_wide() -> bool:
        header = aligned(list(zip(*columns, *spending, strict=True)))[0]
        return width is not None and cell_len(header) > width - _ROOM_FOR_NAMES - 4

    if too_wide() or not any(gaps):
        del columns[1]
    left_out: list[str] = []
    while too_wide() and len(columns) > 1:
        columns.pop()
        left_out.insert(0, further.pop())
    header, *table = zip(["Config", *map(_label, rows)], *columns, *spending, strict=True)
    return Section(
        title=f"Ranked by {first}",
        sentences=[" ".join(_sentences(rows, first, left_out))],
        header=header,
        rows=table,
        plot=_plot(rows, first),
    )


def _name(row: Ranked) -> str:
    return f"({clip(row.name, 40)})" if ", " in row.name else clip(row.name, 40)


def _label(row: Ranked) -> str:
    sets = _settings_text(row.sets)
    return row.name if sets in ("", row.name) else f"{row.name} ({sets})"


def _shift(row: Ranked, metric: str) -> Shift | None:
    return next((shift for shift in row.shifts if shift.metric == metric), None)


def _status(row: Ranked, metric: str) -> str:
    return shift.status if (shift := _shift(row, metric)) else "too_few"


def _quality_column(rows: Sequence[Ranked], metric: str) -> list[str]:
    marks = {"worse": "worse ", "better": "better "}
    cells = [marks.get(_status(row, metric), "") + number(row.quality[metric]) for row in rows]
    return [fit(metric, 24), *cells]


def _priced(rows: Sequence[Ranked]) -> bool:
    """With one price alone there is nothing to compare, and tokens say more."""
    known = [row.cost for row in rows if row.cost is not None]
    return any(known) and (len(known) > 1 or not any(row.tokens for row in rows))


def _spending_columns(rows: Sequence[Ranked]) -> Iterator[list[str]]:
    def column(title: str, values: list[float | None], text: Callable[[float], str]) -> list[str]:
        return [title, *("unknown" if value is None else text(value) for value in values)]

    if any(row.cost for row in rows):
        unit = "$" if rows[0].in_dollars else ""
        yield column("cost/case", [row.cost for row in rows], lambda v: unit + money_text(v))
    if any(row.tokens for row in rows) and not _priced(rows):
        yield column("tokens/case", [row.tokens for row in rows], "{:,.0f}".format)
    if any(row.latency is not None for row in rows):
        yield column("latency", [row.latency for row in rows], _seconds)


def _seconds(value: float) -> str:
    return "<1 ms" if value < 0.001 else f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"


def _sentences(rows: Sequence[Ranked], metric: str, left_out: Sequence[str]) -> Iterator[str]:
    best, *others = rows

    def named(status: str) -> list[str]:
        return [_name(row) for row in others if _status(row, metric) == status]

    top = _name(best)
    if close := named("unclear"):
        yield f"{top} comes first, but its lead over {listing(close, 3)} may be chance."
    elif len(named("worse")) == len(others):
        yield f"{top} is best, by more than chance."
    if few := named("too_few"):
        yield f"Too few cases to compare {top} with {listing(few, 3)}."
    if any(shift.status in ("worse", "better") for row in others for shift in row.shifts):
        marks = '"worse" or "better" marks a real gap to the first row'
        yield marks + (f", allowing for luck among {len(rows):,} rows." if others[1:] else ".")
    if failed := [f"{_name(r)} ({count(r.errors, 'case')})" for r in rows if r.errors]:
        yield f"The task raised under {listing(failed, 3)}."
    if left_out:
        yield f"The page also has {listing(left_out)}."


def _plot(rows: Sequence[Ranked], metric: str) -> ScatterPlot | None:
    """Against money, or failing that tokens, or failing that time."""
    unit = ", in dollars" if rows[0].in_dollars else ""
    for title, values in (
        (f"cost of a case{unit}", [row.cost for row in rows]),
        ("tokens for a case", [row.tokens for row in rows]),
        ("seconds for a case", [row.latency and round(row.latency, 3) for row in rows]),
    ):
        points = [
            (row.name, x, y)
            for row, x in zip(rows, values, strict=True)
            if x is not None and (y := row.quality[metric]) is not None
        ]
        if len({x for _, x, _ in points}) > 1:
            return ScatterPlot(x_title=title, y_title=metric, points=points)
    return None
