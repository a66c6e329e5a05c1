"""A gate's figures as tables of plain text, which Markdown and HTML both show."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_evalgate.diagnose.summary import diagnosis_sections
from pytest_evalgate.records.cost import ArmCost, Spend
from pytest_evalgate.records.result import GateResult, MetricResult
from pytest_evalgate.report.wording import (
    REFUSAL_TITLES,
    has_changes,
    mean_cells,
    refusal_cells,
    run_name,
    scored_cases,
    status_word,
)
from pytest_evalgate.text.sections import Section
from pytest_evalgate.text.words import interval, interval_title, money_text, number, p_text

LIVENESS_WORDS = {
    "proven": "a control moved it",
    "unproven": "no control tried it",
    "insensitive": "a control did not move it",
    "saturated": "the same on every case",
    "dead": "DEAD",
}


def metric_section(gate: GateResult, only: Sequence[MetricResult] = ()) -> Section:
    """A row for each metric. The last cell is its status."""
    gate = replace(gate, metrics=only) if only else gate
    advisory = not all(metric.gated for metric in gate.metrics)
    sentences = ["In parentheses: advisory, which never fails the gate."] if advisory else []
    if has_changes(gate):
        header = ["Metric", "Base", "Now", "Change", interval_title(gate.alpha), "Result"]
        rows = [[*_change_cells(metric), status_word(metric, gate)] for metric in gate.metrics]
    else:
        header = ["Metric", "Mean", "Cases", "State"]
        rows = [_state_cells(metric, gate) for metric in gate.metrics]
    return Section(title="Metrics", sentences=sentences, header=header, rows=rows)


def _change_cells(metric: MetricResult) -> list[str]:
    return [
        metric.name + (" (lower is better)" if metric.direction == "lower" else ""),
        *mean_cells(metric),
        "-" if metric.ci_low is None else interval(metric.ci_low, metric.ci_high),
    ]


def _state_cells(metric: MetricResult, gate: GateResult) -> list[str]:
    state = LIVENESS_WORDS[metric.liveness]
    return [
        metric.name,
        number(metric.current_mean),
        "-" if metric.slice and not metric.n else f"{scored_cases(metric, gate):,}",
        state if metric.gated else f"({state})",
    ]


def further_sections(gate: GateResult) -> list[Section]:
    """What backs the verdict up, for those who want more than the metrics."""
    own = [_controls(gate), _refusals(gate), repeats_section(gate), cost_section(gate)]
    return [*diagnosis_sections(gate), *(section for section in own if section.rows)]


def _controls(gate: GateResult) -> Section:
    rows = []
    for control in gate.controls:
        rows += [
            [
                f"{control.name} on {target.metric}",
                f"{target.n:,}",
                number(target.candidate_mean),
                number(target.control_mean),
                number(target.delta, signed=True),
                "-" if target.ci_low is None else interval(target.ci_low, target.ci_high),
                p_text(target.p_value).removeprefix("p").removeprefix("="),
                target.outcome.replace("_", " "),
            ]
            for target in control.targets
        ] or [[control.name, *["-"] * 6, control.outcome.replace("_", " ")]]
    return Section(
        title="Controls",
        sentences=["A control is a change made on purpose, to check that the gate can see one."],
        header=[
            "Control",
            "Cases",
            "Off",
            "On",
            "Change",
            interval_title(gate.alpha),
            "p",
            "Outcome",
        ],
        rows=rows,
    )


def _refusals(gate: GateResult) -> Section:
    viewed = [(metric.name, metric.refusals) for metric in gate.metrics if metric.refusals]
    return Section(
        title="Refusals",
        sentences=[
            "This run's mean under each way of counting refusals. The gate counts them as wrong. "
            "The gain is what counting them as right would add."
        ],
        header=["Metric", *REFUSAL_TITLES],
        rows=[
            [name, *refusal_cells(v)]
            for name, v in viewed
            if len({v.raw, v.as_worst, v.answered_only, v.as_correct}) > 1
        ],
    )


def cost_section(gate: GateResult) -> Section:
    spends = [cost.task + cost.judge for cost in gate.costs]
    sentences = []
    if any(spend.unmetered for spend in spends):
        sentences.append("Some calls reported no usage, so tokens and money are at least this.")
    if any(spend.calls for spend in spends) and any(spend.unpriced for spend in spends):
        sentences.append("Money counts only the calls whose price is known.")
    return Section(
        title="Cost",
        sentences=sentences,
        header=["Run as", "Task runs", "Task calls", "Judge calls", "Tokens", "Money", "Seconds"],
        rows=[_cost_row(cost) for cost in gate.costs],
    )


def _cost_row(cost: ArmCost) -> list[str]:
    total = cost.task + cost.judge
    return [
        run_name(cost.arm),
        f"{cost.runs:,}",
        _calls(cost.task),
        _calls(cost.judge),
        f"{total.tokens:,}",
        "$" * cost.dollars + money_text(total.money),
        f"{cost.seconds:,.1f}",
    ]


def _calls(spend: Spend) -> str:
    return f"{spend.calls:,}" + (f" (+{spend.cached:,} cached)" if spend.cached else "")


def repeats_section(gate: GateResult) -> Section:
    return Section(
        title="Repeats",
        sentences=["pass@k is the chance that any of k runs passes; pass^k, that all do."],
        header=["Metric", "k", "pass@k", "pass^k"],
        rows=[
            [metric.name, str(k), number(once), number(always)]
            for metric in gate.metrics
            for k, (once, always) in enumerate(
                zip(metric.pass_at_k, metric.pass_hat_k, strict=True), 1
            )
        ],
    )
