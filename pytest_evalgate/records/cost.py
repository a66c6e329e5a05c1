"""The model calls of a run, and what they cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """One call."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None  # where the provider, or the task, has priced it


def usages(given: Any) -> list[Usage]:
    """From an OpenAI or Anthropic usage object, a dict with the same names, or a list of them."""
    return [_usage(call) for call in listed_calls(given)]


def listed_calls(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _usage(call: Any) -> Usage:
    def read(name: str) -> Any:
        return call.get(name) if isinstance(call, Mapping) else getattr(call, name, None)

    def amount(*names: str) -> float | None:
        values = (value for value in map(read, names) if isinstance(value, Real))
        return next((float(value) for value in values if 0 <= float(value) < math.inf), None)

    def tokens(*names: str) -> int | None:
        return None if (found := amount(*names)) is None else int(found)

    sent, got = (
        tokens("input_tokens", "prompt_tokens"),
        tokens("output_tokens", "completion_tokens"),
    )
    return Usage(
        model=model if isinstance(model := read("model"), str) else None,
        input_tokens=sent,
        output_tokens=got,
        total_tokens=tokens("total_tokens") if sent is None or got is None else sent + got,
        cost=amount("cost"),
    )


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
