"""Controls that hand the system better material."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pytest_evalgate.controls.aim import Targets, aimed
from pytest_evalgate.records.case import Case, acceptable_answers
from pytest_evalgate.records.control import Control, Intervention
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.plain import as_text

Source = str | Sequence[str] | None


def gold_answer(*, targets: Targets = (), effect: float | None = None) -> Control:
    """Put `[ORACLE FACT] {expected}` first in the contexts. The answers should get better."""
    plant = Intervention(
        change=_plant_answer,
        applies=_has_answer,
        needs="an expected answer",
    )
    control = Control(
        name="gold_answer",
        expect="up",
        hooks={"contexts": plant},
        plants_answer=True,
        does_not_show="that retrieval can find such text, is the only limit, "
        "or would help another model",
    )
    return aimed(control, targets, effect)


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
    return aimed(control, targets, effect)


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
    return aimed(control, targets, effect)


def _to_sources(
    look_up: Callable[[str], Source], case: Case, own: list[Any], _: list[Any]
) -> list[Any]:
    chunks: list[Any] = []
    for context in own:
        found = look_up(context) or context
        chunks += [found] if isinstance(found, str) else found
    return list(dict.fromkeys(chunks))
