"""Counts calls, tokens and money, and holds a run to its budget."""

import math
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from pytest_evalgate.records.cost import Spend
from pytest_evalgate.records.errors import RunStopped

Role = Literal["task", "judge"]
_TOKENS_PRICED = 1_000_000


class BudgetSpent(RunStopped):
    """The run reached a limit in its `budget`, or that limit can't be enforced."""


class Meter:
    def __init__(
        self, prices: Mapping[str, Mapping[str, float]], budget: Mapping[str, float]
    ) -> None:
        self.arm = "candidate"
        self._prices = prices
        self._budget = budget
        self._started = time.monotonic()
        self._spends: dict[tuple[str, Role], Spend] = {}
        self._reserved = 0  # calls that were begun and have not been added
        self._unenforceable: str | None = None
        self._lock = threading.RLock()

    def check(self) -> None:
        """A run that needs exactly its budget is within it."""
        with self._lock:
            if self._unenforceable:
                raise BudgetSpent(self._unenforceable)
            for limit, used in self._used().items():
                if used > self._budget.get(limit, used):
                    raise self._spent(limit)

    def check_seconds(self) -> None:
        """For a call under way: once it is paid for, only the clock is a reason to leave it."""
        if time.monotonic() - self._started > self._budget.get("seconds", math.inf):
            raise self._spent("seconds")

    def reserve(self, model: str | None = None) -> None:
        """Claim one paid call. Given the model, a missing price stops the run before it pays."""
        with self._lock:
            if model is not None and model not in self._prices:
                self._cannot_price(model)
            self.check()
            used = self._used()
            for limit, next_call in (("calls", 1), ("money", 1e-12)):
                if limit in self._budget and used[limit] + next_call > self._budget[limit]:
                    raise self._spent(limit)
            self._reserved += 1

    def add(
        self,
        role: Role,
        *,
        model: str | None,
        input_tokens: int | None,
        output_tokens: int | None,
        cached: bool = False,
        money: float | None = None,
    ) -> None:
        """Record one call. It never raises: the next `check` or `reserve` does."""
        with self._lock:
            before = self.spend(self.arm, role)
            if cached:
                self._spends[self.arm, role] = replace(before, cached=before.cached + 1)
                return
            if money is None:
                money = self.price(model, input_tokens, output_tokens)
            if money is None:
                self._cannot_price(model)
            self._reserved = max(0, self._reserved - 1)
            self._spends[self.arm, role] = replace(
                before,
                calls=before.calls + 1,
                input_tokens=before.input_tokens + (input_tokens or 0),
                output_tokens=before.output_tokens + (output_tokens or 0),
                unmetered=before.unmetered + (input_tokens is None or output_tokens is None),
                money=before.money if money is None else (before.money or 0.0) + money,
                unpriced=before.unpriced + (money is None),
            )

    def price(
        self, model: str | None, input_tokens: int | None, output_tokens: int | None
    ) -> float | None:
        rates = self._prices.get(model or "")
        if rates is None or input_tokens is None or output_tokens is None:
            return None
        return (input_tokens * rates["input"] + output_tokens * rates["output"]) / _TOKENS_PRICED

    def spend(self, arm: str, role: Role) -> Spend:
        return self._spends.get((arm, role), Spend())

    def _used(self) -> dict[str, float]:
        return {
            "calls": self._reserved + sum(spend.calls for spend in self._spends.values()),
            "money": sum(spend.money or 0.0 for spend in self._spends.values()),
            "seconds": time.monotonic() - self._started,
        }

    def _spent(self, limit: str) -> BudgetSpent:
        return BudgetSpent(
            f"The budget is spent: {limit} = {self._budget[limit]:g}. Raise it, or run fewer cases."
        )

    def _cannot_price(self, model: str | None) -> None:
        if "money" not in self._budget:
            return
        if model is None:
            why = "a call named no model. Name the model in its usage, or budget calls instead"
        elif model in self._prices:
            why = f"{model} reported no token usage. Budget calls or seconds instead"
        else:
            why = (
                f"{model} has no price. Add its price for a million tokens: "
                f'prices={{"{model}": {{"input": ..., "output": ...}}}}'
            )
        self._unenforceable = f"The money budget can't be enforced: {why}."
