"""Another package's scorer as a metric."""

import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_evalgate.metrics.wrapped.kinds import Material, adapter_for
from pytest_evalgate.metrics.wrapped.state import fresh, settings_of
from pytest_evalgate.records.case import Case, Output, acceptable_answers
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import (
    Direction,
    Metric,
    Reads,
    Score,
    check_switches,
    make_spec,
)
from pytest_evalgate.text.sanitize import redactor
from pytest_evalgate.text.words import clip

_THREADS = 8
_LONGEST_REASON = 2000


def wrap(
    scorer: Any,
    *,
    name: str | None = None,
    range: tuple[float | None, float | None] | None = None,
    direction: Direction | None = None,
    reads: Reads | None = None,
    advisory: bool = False,
    min_delta: float | None = None,
    version: int | str = 1,
    arguments: Mapping[str, Any] | None = None,
) -> Metric:
    """A scorer of DeepEval, Ragas, autoevals or pydantic-evals, such as `wrap(Factuality())`.

    Its name, range and direction are read from it, unless they are given as for `@metric`.
    `arguments` go to it with every case, under its own names, such as `{"llm": llm}`.
    """
    check_switches("wrap", advisory=advisory)
    if not isinstance(arguments, Mapping | None):
        raise InputError('wrap(): arguments must be a dict, such as {"llm": llm}.')
    given = dict(arguments or {})
    adapter, original = adapter_for(scorer, given, direction), fresh(scorer)
    spec = make_spec(
        _snake_case(adapter.name) if name is None else name,
        range=adapter.range if range is None else range,
        direction=direction or adapter.direction,
        reads=reads or adapter.reads,
        advisory=advisory,
        min_delta=min_delta,
        version=version,
        settings=redactor(os.environ)(settings_of({"scorer": original, "arguments": given})),
    )

    def tries(case: Case, output: Output) -> Iterator[tuple[Any, Any]]:
        """One for each acceptable answer, since these scorers take only one."""
        answers = acceptable_answers(case) or [None]
        for expected in answers if adapter.reads_expected else answers[:1]:
            own = fresh(original)
            if (said := adapter.ask(own, Material(case, output, expected, given))) is not None:
                yield own, said

    def score(case: Case, output: Output) -> Any:
        return _best([adapter.read(own, said) for own, said in tries(case, output)], spec.sign)

    async def score_async(case: Case, output: Output) -> Any:
        scores = [
            adapter.read(own, await said if inspect.isawaitable(said) else said)
            for own, said in tries(case, output)
        ]
        return _best(scores, spec.sign)

    return Metric(spec=spec, function=score_async if adapter.is_async else score, threads=_THREADS)


def _best(scores: Sequence[Any], sign: int) -> Any:
    if scores and isinstance(scores[0], dict):
        return {key: _best([one.get(key) for one in scores], sign) for key in scores[0]}
    found = [one for one in scores if one is not None and one.value is not None]
    if not found:
        return None
    # A label is no score. It is passed on, so that the gate says so.
    best = max(found, key=lambda one: 0 if isinstance(one.value, str) else sign * one.value)
    return Score(best.value, clip(str(best.reason), _LONGEST_REASON) if best.reason else None)


def _snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", str(name))
    return "_".join(re.findall(r"\w+", spaced)).lower()
