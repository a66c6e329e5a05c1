"""Positive controls: the same pipeline with one change whose effect is known.

If the gate can't see that effect, its "no drop" means nothing. Every control takes:

- `targets`: names of metrics that must all move. By default one of those that it should move
  is enough.
- `effect`: the change to expect, in the metric's units. By default, what the control showed when
  the baseline was recorded.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, get_args

from pytest_evalgate.records.case import Case, Output, acceptable_answers
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.control import Control, Expect, Hook, Intervention
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Metric, Reads, metric

__all__ = [
    "custom",
    "drop_contexts",
    "gold_answer",
    "oracle_evidence",
    "reverse_ranking",
    "swap_answers",
    "swap_contexts",
    "swap_replies",
    "verbatim",
]

Targets = str | Sequence[Any]


def _aimed(control: Control, targets: Targets, effect: float | None) -> Control:
    if effect is not None and not (isinstance(effect, int | float) and effect > 0):
        raise InputError(f"Control {control.name}: effect is a size, so give a number above 0.")
    listed = [targets] if isinstance(targets, str | Metric) else targets
    names = tuple(t if isinstance(t, str) else metric(t).name for t in listed)
    return replace(control, targets=names, effect=effect)


Source = str | Sequence[str] | None


def gold_answer(
    *,
    into: Literal["contexts", "prompt"] = "contexts",
    targets: Targets = (),
    effect: float | None = None,
) -> Control:
    """Put `[ORACLE FACT] {expected}` first in the contexts. The answers should get better.

    With `into="prompt"` it goes into the last user message of the app's own requests.
    """
    if into not in ("contexts", "prompt"):
        raise InputError(f'Control gold_answer: into is "contexts" or "prompt", not {into!r}.')
    unsigned = " and a watched request that AWS has not signed" * (into == "prompt")
    plant = Intervention(
        change=_plant_answer,
        applies=_has_answer,
        needs=f"an expected answer{unsigned}",
    )
    control = Control(
        name="gold_answer",
        expect="up",
        hooks={into: plant},
        plants_answer=True,
        does_not_show="that retrieval can find such text, is the only limit, "
        "or would help another model",
    )
    return _aimed(control, targets, effect)


def _plant_answer(case: Case, own: list[Any], _: list[Any]) -> list[Any]:
    return [f"[ORACLE FACT] {_gold_text(case)}", *own]


def _has_answer(case: Case) -> bool:
    return case.answerable is not False and bool(_gold_text(case).strip())


def _gold_text(case: Case) -> str:
    return as_text(next(iter(acceptable_answers(case)), ""))


def oracle_evidence(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Replace retrieval by the case's `evidence`; in a ranking, put `relevant` documents first."""
    evidence = Intervention(
        change=_evidence,
        applies=_has_evidence,
        needs="evidence",
        replaces=True,
    )
    ranking = Intervention(
        change=_relevant_first,
        applies=_has_relevant,
        needs="relevant documents",
        moves=("ranking", "answer"),
    )
    control = Control(
        name="oracle_evidence",
        expect="up",
        hooks={"contexts": evidence, "ranking": ranking},
        does_not_show="that a real retriever can get there, is the only limit, "
        "or would help another model",
    )
    return _aimed(control, targets, effect)


def _evidence(case: Case, *_: list[Any]) -> list[Any]:
    return list(case.evidence)


def _has_evidence(case: Case) -> bool:
    return bool(case.evidence)


def _has_relevant(case: Case) -> bool:
    return any(grade > 0 for grade in case.relevant.values())


def _relevant_first(case: Case, own: list[Any], _: list[Any]) -> list[Any]:
    # Ids in a case are text; the task gets back its own kind, so that it can look them up.
    as_own = {str(doc): doc for doc in own}
    numbered = bool(own) and all(hasattr(doc, "__index__") for doc in own)
    relevant = [doc for doc, grade in case.relevant.items() if grade > 0]
    relevant.sort(key=lambda doc: -case.relevant[doc])
    first = [as_own.get(d, int(d) if numbered and d.isdecimal() else d) for d in relevant]
    return first + [doc for doc in own if case.relevant.get(str(doc), 0) <= 0]


def verbatim(
    source: Mapping[str, Source] | Callable[[str], Source],
    *,
    targets: Targets = (),
    effect: float | None = None,
) -> Control:
    """Replace each context that a memory or cache extracted by the text that it came from.

    `source` gives a context's chunk or chunks; a context with none stays. The answers should
    not get worse, and what they gain is what extraction loses.
    """
    if not isinstance(source, Mapping) and not callable(source):
        raise InputError("controls.verbatim takes a dict or function from a context to its source.")
    look_up = source.get if isinstance(source, Mapping) else source
    control = Control(
        name="verbatim",
        expect="not_worse",
        hooks={"contexts": Intervention(change=partial(_to_sources, look_up))},
        shows="Extraction loses that much.",
        does_not_show="that extraction is the only limit, or anything about another model",
    )
    return _aimed(control, targets, effect)


def _to_sources(
    look_up: Callable[[str], Source], case: Case, own: list[Any], _: list[Any]
) -> list[Any]:
    chunks: list[Any] = []
    for context in own:
        found = look_up(context) or context
        chunks += [found] if isinstance(found, str) else found
    return list(dict.fromkeys(chunks))


def drop_contexts(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Give the reader no contexts."""
    nothing = Intervention(change=_nothing, replaces=True)
    return _aimed(_sabotage("drop_contexts", {"contexts": nothing}), targets, effect)


def swap_contexts(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Give the reader the contexts that were retrieved for another case."""
    borrowed = Intervention(change=_borrowed, replaces=True, needs_partner=True)
    return _aimed(_sabotage("swap_contexts", {"contexts": borrowed}), targets, effect)


def reverse_ranking(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Turn the ranking round."""
    backwards = Intervention(change=_backwards, moves=("ranking", "answer"))
    return _aimed(_sabotage("reverse_ranking", {"ranking": backwards}), targets, effect)


def swap_answers(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Score each case against another case's answer. This costs no task call."""
    return _aimed(_sabotage("swap_answers", {}, _other_answer), targets, effect)


def swap_replies(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Run the app again on its model's own replies, but with another case's in place of the answer.

    This costs no call of the app's model, and needs no `arm`.
    """
    borrowed = Intervention(
        change=_borrowed,
        needs="a watched reply that differs from another case's",
        needs_partner=True,
        moves=("answer", "tools"),
    )
    return _aimed(_sabotage("swap_replies", {"replies": borrowed}), targets, effect)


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
    return _aimed(control, targets, effect)


def _through(function: Change, moves: tuple[Reads, ...]) -> Intervention:
    return Intervention(change=partial(_change, function), moves=moves)


def _change(function: Change, case: Case, own: list[Any], _: list[Any]) -> Sequence[Any]:
    return function(case, own)
