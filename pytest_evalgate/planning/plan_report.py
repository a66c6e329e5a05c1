"""A plan as terminal lines."""

import math
from collections.abc import Iterator, Sequence

from pytest_evalgate.planning.plan import MOST_CASES, MOST_REPEATS, MetricPlan, Need, Plan
from pytest_evalgate.records.metric import ANSWER_RATE
from pytest_evalgate.text.layout import Line, labelled, wrap
from pytest_evalgate.text.sections import Section, section_lines
from pytest_evalgate.text.words import count, listing, money_text, number

_BAR = 40
_BASES = {
    "differences": "Measured, from the differences between this run and its baseline.",
    "repeats": "Measured, from how each case's repeats differ.",
    "assumed": "Assumed, since one run shows no noise: half of the variance between cases is "
    'taken for chance. To measure it, plan from a result, or record with repeats="auto".',
}
_COST = (
    'In task runs for one gated run, without controls. Under "auto" that is an unchanged '
    "system's average; recording, or a drop, takes up to 4 a case."
)
_SHAPES = {"break": "a few cases break outright", "slip": "every case slips a little"}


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
            for own in metric.shapes:
                if own.need and (own.need.obstacle != "range" or own is metric.shapes[0]):
                    advice = _advice(plan, metric, own.need, _SHAPES[own.shape])
                    yield from labelled("Needs", advice)
        yield from _assumptions(plan.metrics)
        if any(metric.need and metric.need.obstacle != "range" for metric in plan.metrics):
            yield from labelled("Cost", _COST)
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
            line = f"more cases would not show {drop}"
        elif need.cases <= metric.n:
            line = f"{have} are enough to show {drop}"
        else:
            line = f"{drop} needs about {need.cases:,} cases; you have {metric.n:,}"
        return f"{start}: {line}{_other_shape(metric, need)}"
    if metric.smallest_drop is None:
        return f"{start}: {have} can't be relied on to show any {_way(metric)} in {metric.name}"
    drop = f"a {_way(metric)} of {number(metric.smallest_drop)} in {metric.name}"
    return f"{start}: {have} show {drop}, 4 times in 5"


def _other_shape(metric: MetricPlan, need: Need) -> str:
    """The first line must not mislead about the shape that it is not for."""
    for own in metric.shapes:
        if own.need is None or own.need is need:
            continue
        cases, words = own.need.cases, _SHAPES[own.shape]
        if need.cases and not cases:
            return f" (no number does if {words})"
        if cases and (not need.cases or cases > max(need.cases, metric.n)):
            return f" ({cases:,} do if {words})"
    return ""


def _smallest(metric: MetricPlan, shape: str) -> str:
    drops = [own.smallest_drop for own in metric.shapes if own.shape == shape]
    return "-" if not drops else number(drops[0]) if drops[0] else "none"


def _table(metrics: Sequence[MetricPlan]) -> Section:
    columns = {
        "metric": [m.name for m in metrics],
        "cases": [f"{m.n:,}" for m in metrics],
        "groups": [f"{m.groups:,}" if m.groups else "-" for m in metrics],
        "repeats": ["auto" if m.auto else str(m.repeats) for m in metrics],
        "cases break": [_smallest(m, "break") for m in metrics],
        "all slip": [_smallest(m, "slip") for m in metrics],
        "if deterministic": [number(m.if_deterministic) for m in metrics],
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
    title += f", if {_SHAPES['break' if metric.by_breaks else 'slip']}"
    yield from (Line(line, bold=True) for line in wrap(title))
    for point in metric.curve:
        bar = "#" * round(point.power * _BAR)
        yield Line(f"{number(point.drop):>9} |{bar:<{_BAR}}| {point.power:4.0%}")


def _advice(plan: Plan, metric: MetricPlan, need: Need, shape: str) -> str:
    drop = f"a {_way(metric)} of {need.drop:g}"
    if need.obstacle == "range":
        fix = "Give it in the metric's own units."
        return f"{metric.name}: {drop} is more than its mean has room for. {fix}"
    start = f"{metric.name}, if {shape}: {drop} is caught in {need.power:.0%} of runs."
    if need.cases and need.cases <= metric.n:
        cost = _cost(plan, need.cases * _runs_a_case(plan, metric))
        parts = [f"About {count(need.cases, 'case')} would do {cost}."]
    else:
        parts = [_by_cases(plan, metric, need), _by_repeats(plan, metric, need)]
    return " ".join(filter(None, [start, *parts, _by_auto(plan, metric, need)]))


def _runs_a_case(plan: Plan, metric: MetricPlan) -> float:
    return plan.auto_runs if metric.auto else metric.repeats


def _cost(plan: Plan, runs: float) -> str:
    money = f", {money_text(runs * plan.money_a_run)} in money" if plan.money_a_run else ""
    return f"({count(round(runs), 'run')}{money})"


def _by_cases(plan: Plan, metric: MetricPlan, need: Need) -> str:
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
    cost = _cost(plan, need.cases * _runs_a_case(plan, metric))
    return f"It takes about {count(need.cases, 'case')}{groups} {cost}."


def _by_repeats(plan: Plan, metric: MetricPlan, need: Need) -> str:
    if need.obstacle == "min_delta":
        return ""
    if need.repeats is None:
        return f"Repeats alone can't show this kind of drop, not even {MOST_REPEATS}."
    cost = _cost(plan, metric.n * need.repeats)
    return f"Or keep the cases and set repeats={need.repeats}{_doubt(metric)} {cost}."


def _by_auto(plan: Plan, metric: MetricPlan, need: Need) -> str:
    """Offered where it takes fewer cases than now, or fewer runs."""
    if metric.auto or need.auto_cases is None:
        return ""
    cases = max(need.auto_cases, metric.n)
    now = max(need.cases or math.inf, metric.n)
    if cases >= now and cases * plan.auto_runs >= now * metric.repeats:
        return ""
    which = "these cases" if cases == metric.n else count(cases, "case")
    cost = _cost(plan, cases * plan.auto_runs)
    return f'Or record with repeats="auto" and {which}{_doubt(metric)} {cost}.'


def _doubt(metric: MetricPlan) -> str:
    unmeasured = metric.basis == "differences" and metric.repeats == 1
    return ", if these differences are all chance" * unmeasured


def _assumptions(metrics: Sequence[MetricPlan]) -> Iterator[Line]:
    bases = {basis: [m.name for m in metrics if m.basis == basis] for basis in _BASES}
    for basis, names in bases.items():
        if names:
            which = f"{listing(names)}: " if len(names) < len(metrics) else ""
            yield from labelled("Noise", which + _BASES[basis])
