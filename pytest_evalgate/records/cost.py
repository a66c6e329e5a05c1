"""What a run cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields


@dataclass(frozen=True, slots=True, kw_only=True)
class Spend:
    """Model calls of one role in one arm. A reply from the cache costs nothing."""

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    unmetered: int = 0  # calls that reported no usage, so the tokens are a lower bound
    money: float | None = None  # None unless a price is set; in the prices' currency
    unpriced: int = 0  # calls with no price or no usage, so the money is a lower bound

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Spend") -> "Spend":
        priced = [spend.money for spend in (self, other) if spend.money is not None]
        counts = (f.name for f in fields(self) if f.name != "money")
        return Spend(
            **{name: getattr(self, name) + getattr(other, name) for name in counts},
            money=sum(priced) if priced else None,
        )


def money_text(money: float | None) -> str:
    if money is None:
        return "-"
    decimals = 1 - math.floor(math.log10(money)) if 0 < money < 0.1 else 2  # two digits that matter
    return f"{money:,.{decimals}f}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmCost:
    arm: str  # "candidate", a config, a control, or "probe"
    runs: int = 0  # calls of the task
    seconds: float = 0.0
    task: Spend = Spend()
    judge: Spend = Spend()


def total_cost(arm: str, costs: Sequence[ArmCost]) -> ArmCost:
    return ArmCost(
        arm=arm,
        runs=sum(cost.runs for cost in costs),
        seconds=sum(cost.seconds for cost in costs),
        task=sum((cost.task for cost in costs), Spend()),
        judge=sum((cost.judge for cost in costs), Spend()),
    )
