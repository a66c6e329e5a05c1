"""What each arm cost, and how reliable repeated runs were, as tables."""

from pytest_evalgate.records.cost import ArmCost, Spend, money_text
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.words import count, duration, number
from pytest_evalgate.report.sections import Section


def cost_section(gate: GateResult) -> Section:
    spends = [cost.task + cost.judge for cost in gate.costs]
    sentences = []
    if any(spend.unmetered for spend in spends):
        sentences.append("Some calls reported no usage, so tokens and money are at least this.")
    if any(spend.calls for spend in spends) and any(spend.unpriced for spend in spends):
        sentences.append("Money counts only the models that have an entry in `prices`.")
    return Section(
        title="Cost",
        sentences=sentences,
        header=["Arm", "Task runs", "Task calls", "Judge calls", "Tokens", "Money", "Seconds"],
        rows=[_cost_row(cost) for cost in gate.costs],
    )


def _cost_row(cost: ArmCost) -> list[str]:
    total = cost.task + cost.judge
    return [
        cost.arm,
        f"{cost.runs:,}",
        _calls(cost.task),
        _calls(cost.judge),
        f"{total.tokens:,}",
        money_text(total.money),
        f"{cost.seconds:,.1f}",
    ]


def cost_line(cost: ArmCost) -> str:
    total = cost.task + cost.judge
    parts = [count(cost.runs, "run")] if cost.runs else []
    for noun, spend in (("model call", cost.task), ("judge call", cost.judge)):
        if spend.calls or spend.cached:
            cached = f" (+{spend.cached:,} cached)" if spend.cached else ""
            parts.append(count(spend.calls, noun) + cached)
    if total.tokens:
        parts.append("at least " * bool(total.unmetered) + count(total.tokens, "token"))
    if total.money is not None:
        parts.append("at least " * bool(total.unpriced) + f"{money_text(total.money)} in money")
    return f"{cost.arm}: {', '.join([*parts, duration(cost.seconds)])}"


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
