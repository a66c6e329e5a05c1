"""Which outputs are refusals, and on which cases that matters."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from pytest_evalgate.metrics.refusal import expects_refusal, is_refusal
from pytest_evalgate.records.case import Case, Output, acceptable_answers
from pytest_evalgate.records.metric import ANSWER_RATE, Metric, MetricSpec, Score, make_spec, metric
from pytest_evalgate.runner.batch import CallResult, Steps, is_async
from pytest_evalgate.runner.harness import Harness
from pytest_evalgate.runner.measure import SKIPPED_BY_BUDGET, Item, bind_metric, measure

_YES, _NO = CallResult(True), CallResult(False)


class Refusals:
    """The `refusals` setting at work."""

    def __init__(self, harness: Harness) -> None:
        setting = harness.settings.refusals
        self.counted = setting is not False
        self._harness = harness
        self._detector = (
            bind_metric(_as_metric(setting), harness.clients) if callable(setting) else None
        )

    @property
    def rate_spec(self) -> MetricSpec:
        """Its fingerprint names the detector, since another one would count differently."""
        detector = self._detector
        name, version = (
            (detector.name, detector.spec.fingerprint) if detector else ("built-in", None)
        )
        return make_spec(ANSWER_RATE, settings={"detector": name, "version": version})

    def detect(self, items: Sequence[Item]) -> Steps[list[CallResult]]:
        """Each value is whether that output is a refusal."""
        if not self.counted:
            return [_NO] * len(items)
        obvious = [_plainly_refused(item.output) for item in items]
        unsure = [item for item, answer in zip(items, obvious, strict=True) if answer is None]
        if self._detector:
            asked = map(
                _as_bool, (yield from measure(self._detector, unsure, self._harness)).attempts
            )
        else:
            asked = map(_by_phrases, unsure)
        return [next(asked) if answer is None else _YES if answer else _NO for answer in obvious]

    def calling_for_answer(self, cases: Sequence[Case], judged_rag: bool) -> Steps[set[str]]:
        """Ids of the cases on which a refusal counts against the system."""
        if not self.counted:
            return set()
        unsaid = [case for case in cases if case.answerable is None]
        expecting = [case for case in unsaid if _has_real_answer(case)]
        texts = [
            Item(case, Output(answer))
            for case in (expecting if self._detector else ())
            for answer in acceptable_answers(case)
            if isinstance(answer, str)
        ]
        verdicts = yield from self.detect(texts)
        refusing = {item.case.id for item, v in zip(texts, verdicts, strict=True) if v.value}
        silent = [case for case in unsaid if judged_rag and case.expected is None]
        declared = [case for case in cases if case.answerable]
        return {case.id for case in (*expecting, *silent, *declared)} - refusing


def _as_metric(detector: Callable[..., Any]) -> Metric:
    """A detector takes (case, output), or the text alone."""
    if isinstance(detector, Metric):
        return detector
    if sum(p.default is p.empty for p in inspect.signature(detector).parameters.values()) != 1:
        return metric(detector)

    async def awaiting(case: Case, output: Output) -> Any:
        return await detector(output.text)

    adapted = awaiting if is_async(detector) else lambda case, output: detector(output.text)
    return metric(name=metric(detector).name)(adapted)


def _plainly_refused(output: Output) -> bool | None:
    if output.refusal:
        return True
    if output.text is None:
        return False
    # A turn that only calls tools has no text to give.
    return None if output.text.strip() else not output.tool_calls


def _by_phrases(item: Item) -> CallResult:
    return _YES if is_refusal(item.output.text or "") else _NO


def _as_bool(attempt: CallResult) -> CallResult:
    value = attempt.value.value if isinstance(attempt.value, Score) else attempt.value
    return attempt if attempt is SKIPPED_BY_BUDGET else CallResult(bool(value), error=attempt.error)


def _has_real_answer(case: Case) -> bool:
    answers = acceptable_answers(case)
    return bool(answers) and not any(
        expects_refusal(answer) if isinstance(answer, str) else answer in ({}, [])
        for answer in answers
    )
