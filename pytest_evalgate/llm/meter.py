"""Counts calls, tokens and money, and holds a run to its budget."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from pytest_evalgate.llm.running import running_call
from pytest_evalgate.records.cost import ArmCost, ModelCall, Role, Spend
from pytest_evalgate.records.errors import ExplainedError, RunStopped

_TOKENS_PRICED = 1_000_000


class BudgetSpent(ExplainedError, RunStopped):
    """The run reached a limit in its `budget`, or that limit can't be enforced."""


class Meter:
    def __init__(
        self, prices: Mapping[str, Mapping[str, float]], budget: Mapping[str, float]
    ) -> None:
        self.calls: list[ModelCall] = []  # every cost of the run is read from these
        self._prices = prices
        self._budget = budget
        self._in_dollars = not prices  # and until a call states a cost of its own
        self._started = time.monotonic()
        self._paid, self._money = 0, 0.0  # totals of `calls`, since each call checks the budget
        self._reserved = 0  # calls that were begun and have not been added
        self._unenforceable: tuple[str, str] | None = None
        self._task_runs: Counter[str] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._lock = threading.RLock()

    def check(self) -> None:
        """A run that needs exactly its budget is within it."""
        with self._lock:
            if self._unenforceable:
                raise BudgetSpent(*self._unenforceable)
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
            if model is not None and "money" in self._budget and not self._has_price(model):
                self._cannot_price(model)
            self.check()
            used = self._used()
            for limit, next_call in (("calls", 1), ("money", 1e-12)):
                if limit in self._budget and used[limit] + next_call > self._budget[limit]:
                    raise self._spent(limit)
            self._reserved += 1

    def add(self, call: ModelCall, budgeted: bool = True) -> None:
        """Tie it to the running call. It never raises: the next `check` or `reserve` does."""
        running, cost = running_call(), self.price(call)
        with self._lock:
            self.calls.append(replace(call, arm=running.arm, cost=cost, request=None, reply=None))
            self._in_dollars &= call.cost is None
            running.model_calls.append(replace(call, arm=running.arm))
            if call.replayed or not budgeted:
                return
            if cost is None:
                self._cannot_price(call.model)
            self._reserved = max(0, self._reserved - 1)
            self._paid += 1
            self._money += cost or 0.0

    def count_task_runs(self, arm: str, runs: int) -> None:
        self._task_runs[arm] += runs

    @contextmanager
    def timing(self, arm: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds[arm] += time.monotonic() - started

    def price(self, call: ModelCall) -> float | None:
        """`prices` may be in another currency, so it is never mixed with the listed ones."""
        sent, got = call.input_tokens, call.output_tokens
        if call.cost is not None or sent is None or got is None or call.model is None:
            return call.cost
        if not self._prices:
            from pytest_evalgate.llm.prices import listed_price

            return listed_price(call)
        rates = self._prices.get(call.model) or self._prices.get(call.served_as or "")
        return (sent * rates["input"] + got * rates["output"]) / _TOKENS_PRICED if rates else None

    def _has_price(self, model: str) -> bool:
        return self.price(ModelCall(model=model, input_tokens=1, output_tokens=1)) is not None

    def costs(self) -> list[ArmCost]:
        """An arm that ran no task and asked no model is left out."""
        made: defaultdict[tuple[str, Role], list[ModelCall]] = defaultdict(list)
        for call in list(self.calls):
            made[call.arm, call.role].append(call)
        priced = {call.arm for call in self.calls if call.cost is not None and not call.replayed}
        return [
            ArmCost(
                arm=arm,
                runs=self._task_runs[arm],
                seconds=round(self._seconds[arm], 3),
                task=Spend.of(made[arm, "task"]),
                judge=Spend.of(made[arm, "judge"]),
                dollars=self._in_dollars and arm in priced,
            )
            for arm in dict.fromkeys([*self._seconds, *(arm for arm, _ in made)])
            if self._task_runs[arm] or made[arm, "judge"] or made[arm, "task"]
        ]

    def _used(self) -> dict[str, float]:
        seconds = time.monotonic() - self._started
        return {"calls": self._reserved + self._paid, "money": self._money, "seconds": seconds}

    def _spent(self, limit: str) -> BudgetSpent:
        what = f"the budget is spent: {limit} = {self._budget[limit]:g}"
        return BudgetSpent(what, "Raise it, or run fewer cases.")

    def _cannot_price(self, model: str | None) -> None:
        if "money" not in self._budget:
            return
        if model is None:
            why = "a call named no model"
            fix = "Name the model in its usage, or budget calls instead."
        elif self._has_price(model):
            why, fix = f"{model} reported no token usage", "Budget calls or seconds instead."
        else:
            why = f"{model} has no price"
            prices = f'prices={{"{model}": {{"input": ..., "output": ...}}}}'
            fix = f"Add its price for a million tokens: {prices}."
        self._unenforceable = f"the money budget can't be enforced: {why}", fix
