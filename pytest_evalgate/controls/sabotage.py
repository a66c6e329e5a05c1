"""Controls that break the system on purpose. They work at the ceiling, where nothing can rise."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pytest_evalgate.controls.aim import Targets, aimed
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.control import Control, Hook, Intervention


def drop_contexts(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Give the reader no contexts."""
    nothing = Intervention(change=_nothing, replaces=True)
    return aimed(_sabotage("drop_contexts", {"contexts": nothing}), targets, effect)


def swap_contexts(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Give the reader the contexts that were retrieved for another case."""
    borrowed = Intervention(change=_borrowed, replaces=True, borrows=True)
    return aimed(_sabotage("swap_contexts", {"contexts": borrowed}), targets, effect)


def reverse_ranking(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Turn the ranking round."""
    backwards = Intervention(change=_backwards, moves=("ranking", "answer"))
    return aimed(_sabotage("reverse_ranking", {"ranking": backwards}), targets, effect)


def swap_answers(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Score each case against another case's answer. This costs no task call."""
    return aimed(_sabotage("swap_answers", {}, _other_answer), targets, effect)


def _nothing(case: Case, own: list[Any], other: list[Any]) -> list[Any]:
    return []


def _borrowed(case: Case, own: list[Any], other: list[Any]) -> list[Any]:
    return other


def _backwards(case: Case, own: list[Any], other: list[Any]) -> list[Any]:
    return own[::-1]


def _other_answer(own: Output, other: Output) -> Output:
    return replace(other, contexts=own.contexts, latency=own.latency, usage=own.usage)


def _sabotage(
    name: str,
    hooks: Mapping[Hook, Intervention],
    rewrite: Callable[[Output, Output], Output] | None = None,
) -> Control:
    return Control(
        name=name,
        expect="down",
        hooks=hooks,
        rewrite=rewrite,
        shows="The gate can see a drop.",
        does_not_show="that it would see a smaller one, or one from another stage or model",
    )
