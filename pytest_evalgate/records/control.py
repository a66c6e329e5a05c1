"""A positive control: one intervention whose effect is known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.metric import Reads

Expect = Literal["up", "down", "not_worse"]
# The task calls the first two on its arm. The others act on its watched model calls.
Hook = Literal["contexts", "ranking", "prompt", "replies"]
WATCHED_HOOKS = ("prompt", "replies")


def _any_case(case: Case) -> bool:
    return True


@dataclass(frozen=True, slots=True, kw_only=True)
class Intervention:
    """What a control does at one hook.

    An executor pickles it, so its functions are no lambdas or closures.
    """

    # Takes the case, what the pipeline produced, and what it produced for another case.
    change: Callable[[Case, list[Any], list[Any]], Sequence[Any]]
    applies: Callable[[Case], bool] = _any_case
    needs: str = ""  # what `applies` looks for, in words
    replaces: bool = False  # the pipeline's own step need not run
    needs_partner: bool = False  # `change` uses its third argument
    moves: tuple[Reads, ...] = ("answer",)  # the kinds of metric that it should move


@dataclass(frozen=True, slots=True, kw_only=True)
class ControlSpec:
    """What the gate needs to know about a control, and a result stores."""

    name: str
    expect: Expect
    acts_on: Sequence[str] = ()  # hooks, "config" or "output"
    targets: Sequence[str] = ()
    effect: float | None = None
    # It plants the answer in the contexts, so only a changed answer proves anything.
    plants_answer: bool = False
    shows: str = "The gate can see a change."
    does_not_show: str = "anything about other changes, stages or models"


@dataclass(frozen=True, slots=True, kw_only=True)
class Control(ControlSpec):
    hooks: Mapping[Hook, Intervention] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    # Makes an output from the case's own and another case's, with no task call.
    rewrite: Callable[[Output, Output], Output] | None = None

    @property
    def spec(self) -> ControlSpec:
        declared = {f.name: getattr(self, f.name) for f in fields(ControlSpec)}
        declared["acts_on"] = [*self.hooks] or ["output" if self.rewrite else "config"]
        return ControlSpec(**declared)
