"""What all arms of one gate share while they run, and the account of what they cost."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.llm.options import read_options
from pytest_evalgate.llm.reply import Reply
from pytest_evalgate.records.cost import ArmCost
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.batch import BatchResult
from pytest_evalgate.runner.journal import Journal
from pytest_evalgate.runner.task import Task


class Harness:
    def __init__(
        self, task: Task, settings: Settings, clients: ModelClients, journal: Journal, cases: int
    ) -> None:
        self.task = task
        self.settings = settings
        self.clients = clients
        self.journal = journal
        # Of the whole gate, also where an arm runs a few cases at a time.
        self.allowed_errors = settings.allowed_errors(cases * settings.repeats)
        self.budget_spent: BudgetSpent | None = None
        self._runs: Counter[str] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def charging(self, arm: str) -> Iterator[None]:
        self.clients.meter.arm, started = arm, time.perf_counter()
        yield
        self._seconds[arm] += time.perf_counter() - started

    def chat(self, messages: Any, *, model: str | None, **request: Any) -> Reply:
        """The reply names the model as it was asked for, which is how `prices` names it."""
        reply = self.clients.chat(messages, model=model, **request)
        return replace(reply, model=model or read_options(self.settings.judge, for_task=True).model)

    def count_runs(self, runs: int) -> None:
        self._runs[self.clients.meter.arm] += runs

    def cut_short(self, tally: BatchResult) -> bool:
        """Whether the budget ended this batch. Any other reason to stop ends the gate."""
        if isinstance(tally.stopped_by, BudgetSpent):
            self.budget_spent = self.budget_spent or tally.stopped_by
        elif tally.stopped_by:
            raise tally.stopped_by
        return tally.stopped_by is not None

    def counted_calls(self) -> bool:
        """Or a resumed run's, which were counted then."""
        spends = (cost.task + cost.judge for cost in self.costs())
        return bool(self.journal.recalled) or any(spend.calls or spend.cached for spend in spends)

    def costs(self) -> list[ArmCost]:
        """An arm that ran no task and asked no model is left out."""
        spend = self.clients.meter.spend
        costs = [
            ArmCost(
                arm=arm,
                runs=self._runs[arm],
                seconds=round(seconds, 3),
                task=spend(arm, "task"),
                judge=spend(arm, "judge"),
            )
            for arm, seconds in self._seconds.items()
        ]
        return [cost for cost in costs if cost.runs or cost.judge.calls or cost.judge.cached]
