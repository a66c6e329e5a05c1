"""Which outputs are refusals, and on which cases that matters."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from pytest_evalgate.metrics.refusal import expects_refusal, is_refusal
from pytest_evalgate.records.case import Case, Output, acceptable_answers
from pytest_evalgate.records.metric import ANSWER_RATE, MetricSpec, Score, make_spec, metric
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.batch import Attempt, Batch, Steps, is_async


def answer_rate_spec(settings: Settings) -> MetricSpec:
    """Its fingerprint names the detector, since another one would count differently."""
    detector = settings.refusals
    name = "built-in" if isinstance(detector, bool) else metric(detector).name
    version = getattr(getattr(detector, "spec", None), "fingerprint", None)
    return make_spec(ANSWER_RATE, settings={"detector": name, "version": version})


def detect(items: Sequence[tuple[Case, Output]], settings: Settings) -> Steps[list[Attempt]]:
    """Each value is whether that output is a refusal."""
    detector = settings.refusals
    yes, no = Attempt(True), Attempt(False)
    if detector is False:
        return [no] * len(items)
    plain = [_plainly_refused(output) for _, output in items]
    unsure = [item for item, answer in zip(items, plain, strict=True) if answer is None]
    if detector is True:
        asked = iter([yes if is_refusal(output.text or "") else no for _, output in unsure])
    else:
        asked = iter((yield from _ask(detector, unsure, settings)))
    return [next(asked) if answer is None else yes if answer else no for answer in plain]


def _plainly_refused(output: Output) -> bool | None:
    if output.refusal:
        return True
    if output.text is None:
        return False
    # A turn that only calls tools has no text to give.
    return None if output.text.strip() else not output.tool_calls


def _ask(
    detector: Any, items: Sequence[tuple[Case, Output]], settings: Settings
) -> Steps[list[Attempt]]:
    parameters = inspect.signature(detector).parameters.values()
    text_only = sum(p.default is p.empty for p in parameters) == 1
    concurrent = is_async(getattr(detector, "function", detector))
    tally = yield Batch(
        label="refusals",
        calls=[
            partial(detector, output.text) if text_only else partial(detector, case, output)
            for case, output in items
        ],
        is_async=concurrent,
        concurrency=settings.concurrency if concurrent else 1,
        retries=settings.retries,
    )
    return [
        Attempt(bool(a.value.value if isinstance(a.value, Score) else a.value), error=a.error)
        for a in tally.attempts
    ]


def calling_for_answer(cases: Sequence[Case], settings: Settings) -> Steps[set[str]]:
    """Ids of the cases on which a refusal counts against the system."""
    if settings.refusals is False:
        return set()
    unsaid = [case for case in cases if case.answerable is None and _has_real_answer(case)]
    if callable(settings.refusals):
        texts = [
            (c, Output(a)) for c in unsaid for a in acceptable_answers(c) if isinstance(a, str)
        ]
        verdicts = yield from detect(texts, settings)
        refusing = {case.id for (case, _), v in zip(texts, verdicts, strict=True) if v.value}
        unsaid = [case for case in unsaid if case.id not in refusing]
    return {case.id for case in unsaid} | {case.id for case in cases if case.answerable}


def _has_real_answer(case: Case) -> bool:
    answers = acceptable_answers(case)
    return bool(answers) and not any(
        expects_refusal(answer) if isinstance(answer, str) else answer in ({}, [])
        for answer in answers
    )
