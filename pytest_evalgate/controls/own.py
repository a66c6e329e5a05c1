"""A control of the user's own."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, get_args

from pytest_evalgate.controls.aim import Targets, aimed
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.control import Control, Expect, Hook, Intervention
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Reads

Change = Callable[[Case, list[Any]], Sequence[Any]]


def custom(
    name: str,
    *,
    expect: Expect,
    contexts: Change | None = None,
    ranking: Change | None = None,
    config: Mapping[str, Any] | None = None,
    targets: Targets = (),
    effect: float | None = None,
) -> Control:
    """Override settings in `config`, or pass the contexts or ranking through `f(case, items)`.

    `expect` says where quality should go: "up", "down" or "not_worse".
    """
    if expect not in get_args(Expect):
        hint = suggest(str(expect), get_args(Expect))
        raise InputError(f"Control {name}: expect={expect!r} is unknown. {hint}")
    hooks: dict[Hook, Intervention] = {}
    if contexts is not None:
        hooks["contexts"] = _through(contexts, ("answer",))
    if ranking is not None:
        hooks["ranking"] = _through(ranking, ("ranking", "answer"))
    if not hooks and not config:
        raise InputError(f"Control {name} changes nothing. Give contexts=, ranking= or config=.")
    control = Control(name=name, expect=expect, hooks=hooks, config=dict(config or {}))
    return aimed(control, targets, effect)


def _through(function: Change, moves: tuple[Reads, ...]) -> Intervention:
    return Intervention(change=partial(_change, function), moves=moves)


def _change(function: Change, case: Case, own: list[Any], _: list[Any]) -> Sequence[Any]:
    return function(case, own)
