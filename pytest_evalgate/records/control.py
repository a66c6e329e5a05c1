"""A positive control: one intervention whose effect is known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.metric import Reads

Expect = Literal["up", "down", "not_worse"]
Hook = Literal["contexts", "ranking"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Intervention:
    """What a control does where the task calls `arm.contexts` or `arm.ranking`."""

    # Takes the case, what the pipeline produced, and what it produced for another case.
    change: Callable[[Case, list[Any], list[Any]], Sequence[Any]]
    applies: Callable[[Case], bool] = lambda case: True
    needs: str = ""  # what `applies` looks for, in words
    replaces: bool = False  # the pipeline's own step need not run
    borrows: bool = False  # `change` uses its third argument
    moves: tuple[Reads, ...] = ("answer",)  # the kinds of metric that it should move


@dataclass(frozen=True, slots=True, kw_only=True)
class Control:
    name: str
    expect: Expect
    hooks: Mapping[Hook, Intervention] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    # Makes an output from the case's own and another case's, with no task call.
    rewrite: Callable[[Output, Output], Output] | None = None
    targets: tuple[str, ...] = ()
    effect: float | None = None
    # It plants the answer in the contexts, so only a changed answer proves anything.
    plants_answer: bool = False
    shows: str = "The gate can see a change."
    does_not_show: str = "anything about other changes, stages or models"
