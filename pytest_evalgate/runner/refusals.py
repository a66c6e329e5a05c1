"""Which outputs are refusals, and on which cases that matters."""

from collections.abc import Callable, Sequence
from typing import Any

from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.metrics.refusal import expects_refusal, is_refusal
from pytest_evalgate.records.case import Case, Output, acceptable_answers
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.metric import (
    ANSWER_RATE,
    Metric,
    MetricSpec,
    Score,
    make_spec,
    metric,
    signature_of,
)
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.batch import SKIPPED_BY_BUDGET, BatchResult, CallResult, Steps, is_async
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.runner.measure import Scorable, bind_metric, measure

_YES, _NO = CallResult(True), CallResult(False)


def own_detector(settings: Settings, clients: ModelClients) -> Metric | None:
    setting = settings.refusals
    return bind_metric(_detector_as_metric(setting), clients) if callable(setting) else None


def answer_rate_spec(detector: Metric | None) -> MetricSpec:
    """Its fingerprint names the detector, since another one would count differently."""
    name, version = (detector.name, detector.spec.fingerprint) if detector else ("built-in", None)
    return make_spec(
        ANSWER_RATE, settings={"detector": name, "version": version}, revision=int(not detector)
    )


def detect_refusals(
    context: RunContext, arm: str, outputs: Sequence[Scorable]
) -> Steps[BatchResult]:
    """Each value is whether that output is a refusal."""
    if context.settings.refusals is False:
        return BatchResult([_NO] * len(outputs))
    obvious = [_obviously_refused(output) for _, output, _ in outputs]
    unsure = [one for one, refused in zip(outputs, obvious, strict=True) if refused is None]
    if context.refusal_detector:
        said, _, spent = yield from measure(context, arm, context.refusal_detector, unsure)
        asked = map(_as_bool, said)
    else:
        asked, spent = map(_by_phrases, unsure), None
    results = [next(asked) if refused is None else _YES if refused else _NO for refused in obvious]
    return BatchResult(results, spent=spent)


def calling_for_answer(context: RunContext) -> Steps[set[str]]:
    """Ids of the cases on which a refusal counts against the system."""
    if context.settings.refusals is False:
        return set()
    cases = context.case_set.cases
    unsaid = [case for case in cases if case.answerable is None]
    expecting = [case for case in unsaid if _has_real_answer(case)]
    texts = [
        Scorable(case, Output(answer))
        for case in (expecting if context.refusal_detector else ())
        for answer in acceptable_answers(case)
        if isinstance(answer, str)
    ]
    verdicts, _, spent = yield from detect_refusals(context, CANDIDATE, texts)
    if spent:  # no output could be scored without knowing this
        raise spent
    refusing = {text.case.id for text, v in zip(texts, verdicts, strict=True) if v.value}
    judged_rag = any(metric.wants_answers for metric in context.metrics)
    silent = [case for case in unsaid if judged_rag and case.expected is None]
    declared = [case for case in cases if case.answerable]
    return {case.id for case in (*expecting, *silent, *declared)} - refusing


def _by_phrases(one: Scorable) -> CallResult:
    return _YES if is_refusal(one.output.text or "") else _NO


def _as_bool(said: CallResult) -> CallResult:
    value = said.value.value if isinstance(said.value, Score) else said.value
    return said if said is SKIPPED_BY_BUDGET else CallResult(bool(value), said.error)


def _detector_as_metric(detector: Callable[..., Any]) -> Metric:
    """A detector takes (case, output), or the text alone."""
    if isinstance(detector, Metric):
        return detector
    if sum(p.default is p.empty for p in signature_of(detector).parameters.values()) != 1:
        return metric(detector)

    async def awaiting(case: Case, output: Output) -> Any:
        return await detector(output.text)

    adapted = awaiting if is_async(detector) else lambda case, output: detector(output.text)
    return metric(name=metric(detector).name)(adapted)


def _obviously_refused(output: Output) -> bool | None:
    if output.refusal:
        return True
    if output.text is None:
        return False
    # A turn that only calls tools has no text to give.
    return None if output.text.strip() else not output.tool_calls


def _has_real_answer(case: Case) -> bool:
    answers = acceptable_answers(case)
    for answer in answers:
        if expects_refusal(answer) if isinstance(answer, str) else answer in ({}, []):
            return False
    return bool(answers)
