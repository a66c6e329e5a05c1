"""A plan as terminal lines."""

import math
from collections.abc import Iterator, Sequence

from pytest_evalgate.planning.plan import MOST_CASES, MOST_REPEATS, MetricPlan, Need, Plan
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.text.layout import Line, labelled, wrap
from pytest_evalgate.text.sections import Section, section_lines
from pytest_evalgate.text.words import count, listing, number

_BAR = 40
_BASES = {
    "differences": "Measured, from the differences between this run and its baseline.",
    "repeats": "Measured, from how each case's repeats differ.",
    "assumed": "Assumed, since one run shows no noise: half of the variance between cases is "
    "taken for chance. To measure it, plan from a result, or record with repeats=2.",
}


def plan_report(plan: Plan, named: bool) -> Iterator[Line]:
    """`named` is for one gate among several."""
    if named:
        yield from (Line(line, bold=True) for line in wrap(f"Gate {plan.id}"))
    if plan.metrics:
        weakest = _weakest(plan.metrics)
        yield from (Line(line, bold=True) for line in wrap(_headline(weakest)))
        yield Line()
        yield from section_lines(_table(plan.metrics))
        yield Line()
        yield from _curve(weakest)
        yield Line()
        for metric in plan.metrics:
            if metric.need:
                yield from labelled("Needs", _advice(metric, metric.need))
        yield from _assumptions(plan.metrics)
    for note in plan.notes:
        yield from labelled("Note", note)
    if plan.metrics and not any(metric.need for metric in plan.metrics):
        yield from labelled("Next", "For the cases or repeats that a drop needs, add --drop X.")


def _weakest(metrics: Sequence[MetricPlan]) -> MetricPlan:
    """The first line is about the least sensitive metric, so that it never promises too much."""
    asked = [metric for metric in metrics if metric.need] or metrics
    listed = [metric for metric in asked if metric.name != ANSWER_RATE] or asked

    def weakness(metric: MetricPlan) -> float:
        if metric.need:
            return metric.need.cases or math.inf
        return (metric.smallest_drop or math.inf) / metric.span

    return max(listed, key=weakness)


def _way(metric: MetricPlan) -> str:
    return "drop" if metric.direction == "higher" else "rise"


def _headline(metric: MetricPlan) -> str:
    start = "ROUGH PLAN" if metric.basis == "assumed" else "PLAN"
    have = count(metric.n, "case")
    if need := metric.need:
        drop = f"a {_way(metric)} of {need.drop:g} in {metric.name}"
        if need.cases is None:
            return f"{start}: more cases would not show {drop}"
        if need.cases <= metric.n:
            return f"{start}: {have} are enough to show {drop}"
        return f"{start}: {drop} needs about {need.cases:,} cases; you have {metric.n:,}"
    if metric.smallest_drop is None:
        return f"{start}: {have} can't be relied on to show any {_way(metric)} in {metric.name}"
    drop = f"a {_way(metric)} of {number(metric.smallest_drop)} in {metric.name}"
    return f"{start}: {have} show {drop}, 4 times in 5"


def _table(metrics: Sequence[MetricPlan]) -> Section:
    columns = {
        "metric": [m.name for m in metrics],
        "cases": [f"{m.n:,}" for m in metrics],
        "groups": [f"{m.groups:,}" if m.groups else "-" for m in metrics],
        "repeats": [str(m.repeats) for m in metrics],
        "drop": [number(m.smallest_drop) if m.smallest_drop else "none" for m in metrics],
        "if deterministic": [number(m.if_deterministic) for m in metrics],
        "gate's mde": [number(m.mde) for m in metrics],
    }
    filled = {title: cells for title, cells in columns.items() if set(cells) != {"-"}}
    return Section(
        title="The smallest drop that is caught 4 times in 5",
        header=list(filled),
        rows=list(zip(*filled.values(), strict=True)),
    )


def _curve(metric: MetricPlan) -> Iterator[Line]:
    if not metric.curve:
        yield from map(Line, wrap(f"{metric.name} is at its worst, so it has no room to fall."))
        return
    title = f"How often a {_way(metric)} in {metric.name} is caught"
    yield from (Line(line, bold=True) for line in wrap(title))
    for point in metric.curve:
        bar = "#" * round(point.power * _BAR)
        yield Line(f"{number(point.drop):>9} |{bar:<{_BAR}}| {point.power:4.0%}")


def _advice(metric: MetricPlan, need: Need) -> str:
    start = f"{metric.name}: a {_way(metric)} of {need.drop:g}"
    if need.obstacle == "range":
        return f"{start} is more than its mean has room for. Give it in the metric's own units."
    start += f" is caught in {need.power:.0%} of runs."
    if need.cases and need.cases <= metric.n:
        return f"{start} About {count(need.cases, 'case')} would do."
    return f"{start} {_by_cases(metric, need)} {_by_repeats(metric, need)}".rstrip()


def _by_cases(metric: MetricPlan, need: Need) -> str:
    if need.obstacle == "min_delta":
        return "No number of cases is enough, since it is not above min_delta. Lower that."
    if need.obstacle == "min_effect_size":
        return (
            "No number of cases is enough: the gate lets a drop pass that is this slight beside "
            "the spread between cases. Lower min_effect_size, and plan again."
        )
    if need.cases is None:
        return f"Not even {MOST_CASES:,} cases are enough."
    groups = ""
    if metric.groups:
        groups = f" in {count(math.ceil(metric.groups * need.cases / metric.n), 'group')}"
    return f"It takes about {count(need.cases, 'case')}{groups}."


def _by_repeats(metric: MetricPlan, need: Need) -> str:
    if need.obstacle == "min_delta":
        return ""
    if need.repeats is None:
        return f"Repeats can't get there, not even {MOST_REPEATS}: they only shrink rerun noise."
    unmeasured = metric.basis == "differences" and metric.repeats == 1
    doubt = ", if these differences are all chance" * unmeasured
    return f"Or keep the cases and set repeats={need.repeats}{doubt}."


def _assumptions(metrics: Sequence[MetricPlan]) -> Iterator[Line]:
    bases = {basis: [m.name for m in metrics if m.basis == basis] for basis in _BASES}
    for basis, names in bases.items():
        if names:
            which = f"{listing(names)}: " if len(names) < len(metrics) else ""
            yield from labelled("Noise", which + _BASES[basis])
    shapes = []
    if even := [m.name for m in metrics if not m.by_breaks]:
        shapes.append(f"In {listing(even)}, every case is taken to slip by the same amount.")
    if breaking := [m for m in metrics if m.by_breaks]:
        shapes.append(f"In {listing([m.name for m in breaking])}, cases break at random.")
    if any(m.mde and m.smallest_drop and m.smallest_drop > m.mde for m in breaking):
        shapes.append("The gate's mde is lower, as it leaves out the luck in how many break.")
    yield from labelled("Drop", " ".join(shapes))
