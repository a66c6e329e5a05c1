"""A gate's figures as tables of plain text, which Markdown and HTML both show."""

from collections import Counter

from pytest_evalgate.records.result import GateResult, MetricResult, Result, overall_verdict
from pytest_evalgate.records.words import count, interval, number, p_text
from pytest_evalgate.report.case_rows import has_changes
from pytest_evalgate.report.cost import cost_section, repeats_section
from pytest_evalgate.report.diagnosis import diagnosis_sections
from pytest_evalgate.report.sections import Section
from pytest_evalgate.report.wording import status_word, worst_first


def standing(gate: GateResult) -> str:
    """Its verdict, or why that does not turn the check red."""
    excused = gate.expected_failure and gate.verdict != "pass"
    return gate.partial or ("xfail" if excused else gate.verdict)


def overall_standing(result: Result) -> str:
    """Unlike the result's verdict, it is "regressed" or "invalid" only when the check is red."""
    red = [gate.verdict for gate in result.gates if gate.fails] + ["invalid"] * len(result.reasons)
    if red:
        return overall_verdict(red)
    standings = set(map(standing, result.gates))
    return next((word for word in ("smoke", "shard", "pass") if word in standings), "xfail")


def red_first(result: Result) -> list[GateResult]:
    return sorted(worst_first(result.gates), key=lambda gate: not gate.fails)


def tally(result: Result) -> str:
    standings = Counter(map(standing, red_first(result)))
    counts = ", ".join(f"{n:,} {word}" for word, n in standings.items())
    return f"{count(len(result.gates), 'gate')}: {counts}" if counts else "no gate ran"


def metric_section(gate: GateResult) -> Section:
    """A row for each metric. The last cell is its status."""
    advisory = not all(metric.gated for metric in gate.metrics)
    sentences = ["In parentheses: advisory, which never fails the gate."] if advisory else []
    if has_changes(gate):
        header = ["Metric", "Base", "Now", "Change", _interval_title(gate), "Result"]
        rows = [[*_change_cells(metric), status_word(metric, gate)] for metric in gate.metrics]
    else:
        header = ["Metric", "Mean", "Cases", "State"]
        rows = [_mean_cells(metric, gate) for metric in gate.metrics]
    return Section(title="Metrics", sentences=sentences, header=header, rows=rows)


def _interval_title(gate: GateResult) -> str:
    return f"{100 * (1 - gate.alpha):.4g}% interval"


def _change_cells(metric: MetricResult) -> list[str]:
    return [
        metric.name + (" (lower is better)" if metric.direction == "lower" else ""),
        number(metric.baseline_mean),
        number(metric.current_mean),
        number(metric.delta, signed=True),
        "-" if metric.ci_low is None else interval(metric.ci_low, metric.ci_high),
    ]


def _mean_cells(metric: MetricResult, gate: GateResult) -> list[str]:
    scored = metric.n or gate.cases - metric.not_applicable - metric.errors
    state = "DEAD" if metric.liveness == "dead" else metric.liveness
    return [
        metric.name,
        number(metric.current_mean),
        "-" if metric.slice and not metric.n else f"{scored:,}",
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
        header=["Control", "Cases", "Off", "On", "Change", _interval_title(gate), "p", "Outcome"],
        rows=rows,
    )


def _refusals(gate: GateResult) -> Section:
    viewed = [(metric.name, metric.refusals) for metric in gate.metrics if metric.refusals]
    return Section(
        title="Refusal views",
        sentences=[
            'This run\'s mean under each way of counting refusals. "As worst" gates. '
            "Inflation is what counting them as correct would add."
        ],
        header=["Metric", "Raw", "As worst", "Answered", "As correct", "Inflation"],
        rows=[
            [
                name,
                *map(number, (v.raw, v.as_worst, v.answered_only, v.as_correct)),
                number(v.inflation, signed=True),
            ]
            for name, v in viewed
            if len({v.raw, v.as_worst, v.answered_only, v.as_correct}) > 1
        ],
    )
