"""The model calls of a run, and what they cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, Self

from pytest_evalgate.records.codec import LATER

Role = Literal["task", "judge"]
CANDIDATE = "candidate"  # the arm that runs the system as it stands


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCall:
    """One request to a model, whoever made it and however the gate heard of it."""

    OMITS_DEFAULTS = True  # in JSON, where there are some for each case

    role: Role = "task"
    arm: str = CANDIDATE
    model: str | None = None  # as it was asked for, which is how `prices` names it
    served_as: str | None = None  # as the API reported it
    provider: str | None = None  # as genai-prices names it, where the address tells
    api: str | None = None  # whose format `request` has, such as "openai.chat"
    request: Any = None  # its JSON body; only a hash of that in a file that may hold no prompt
    reply: str | None = None  # its text
    tool_calls: Sequence[Any] = ()  # that the reply asks for: {"name": ..., "arguments": ...}
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    # The parts of those that have a price of their own, such as "cache_read_tokens".
    token_details: Mapping[str, int] = field(default_factory=dict)
    cost: float | None = None  # where the provider, the task or the meter has priced it
    replayed: bool = False  # from the replies file or the cache, so it was not paid for
    seconds: float = 0.0  # its first latency, also when replayed

    @property
    def tokens(self) -> int | None:
        return self.total_tokens

    @property
    def usage(self) -> dict[str, Any]:
        """As it stands in `Output.usage`."""
        known = {
            "served_as": self.served_as,
            "provider": self.provider,
            "token_details": dict(self.token_details),
            "cost": self.cost,
        }
        return {
            "model": self.model,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            **{name: value for name, value in known.items() if value},
        }


def reported_calls(given: Any) -> list[ModelCall]:
    """From an OpenAI or Anthropic usage object, a dict with the same names, or a list of them."""
    return [_reported_call(call) for call in listed_calls(given)]


def listed_calls(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _reported_call(call: Any) -> ModelCall:
    def tokens(*names: str, of: Any = call) -> int | None:
        return None if (found := _amount(of, *names)) is None else int(found)

    def text(name: str) -> str | None:
        return value if isinstance(value := _read(call, name), str) else None

    sent, got = (
        tokens("input_tokens", "prompt_tokens"),
        tokens("output_tokens", "completion_tokens"),
    )
    read, written = tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens")
    if sent is not None and tokens("prompt_tokens") is None:  # Anthropic counts these apart
        sent += (read or 0) + (written or 0)
    total = tokens("total_tokens")
    if sent is not None and got is not None:
        got = max(got, (total or 0) - sent)  # Gemini has its thinking in the total alone
        total = sent + got
    inner = _read(call, "prompt_tokens_details") or _read(call, "input_tokens_details")
    cached = {
        "cache_read_tokens": read or tokens("cached_tokens", of=inner),
        "cache_write_tokens": written,
    }
    details = _read(call, "token_details")
    return ModelCall(
        model=text("model"),
        served_as=text("served_as"),
        provider=text("provider"),
        input_tokens=sent,
        output_tokens=got,
        total_tokens=total,
        token_details=details
        if isinstance(details, dict)
        else {k: n for k, n in cached.items() if n},
        cost=_amount(call, "cost"),
    )


def _read(call: Any, name: str) -> Any:
    return call.get(name) if isinstance(call, Mapping) else getattr(call, name, None)


def _amount(call: Any, *names: str) -> float | None:
    values = (value for name in names if isinstance(value := _read(call, name), Real | Decimal))
    return next((float(value) for value in values if 0 <= float(value) < math.inf), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Spend:
    """Model calls of one role in one arm. A reply from the cache costs nothing."""

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    unmetered: int = 0  # calls that reported no usage, so the tokens are a lower bound
    money: float | None = None  # None with no price; in dollars, or in the currency of `prices`
    unpriced: int = 0  # calls with no price or no usage, so the money is a lower bound

    @classmethod
    def of(cls, calls: Sequence[ModelCall]) -> Self:
        paid = [call for call in calls if not call.replayed]
        priced = [call.cost for call in paid if call.cost is not None]
        counts = [(call.input_tokens, call.output_tokens, call.total_tokens) for call in paid]
        return cls(
            calls=len(paid),
            cached=len(calls) - len(paid),
            # A bare total counts as input.
            input_tokens=sum((n if i is None and o is None else i) or 0 for i, o, n in counts),
            output_tokens=sum(o or 0 for _, o, _ in counts),
            unmetered=sum(i is None or o is None for i, o, _ in counts),
            money=sum(priced) if priced else None,
            unpriced=len(paid) - len(priced),
        )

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
    dollars: bool = field(default=False, metadata=LATER)  # all its money is at listed prices


def total_cost(arm: str, costs: Sequence[ArmCost]) -> ArmCost:
    priced = [cost for cost in costs if (cost.task + cost.judge).money is not None]
    return ArmCost(
        arm=arm,
        runs=sum(cost.runs for cost in costs),
        seconds=sum(cost.seconds for cost in costs),
        task=sum((cost.task for cost in costs), Spend()),
        judge=sum((cost.judge for cost in costs), Spend()),
        dollars=bool(priced) and all(cost.dollars for cost in priced),
    )
