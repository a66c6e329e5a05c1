"""Outputs in, scores out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from pytest_evalgate.records.case import Case, Output, acceptable_answers, supplied
from pytest_evalgate.records.codec import as_text, to_jsonable
from pytest_evalgate.records.metric import ANSWER_RATE, Metric, MetricSpec, RuledScore, Score
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.runner.batch import CallResult, Steps
from pytest_evalgate.runner.harness import Harness
from pytest_evalgate.runner.measure import SKIPPED_BY_BUDGET, Item, checked_value, measure
from pytest_evalgate.runner.produce import TaskCall, TaskCalls
from pytest_evalgate.runner.refusals import Refusals
from pytest_evalgate.text.sanitize import Redact
from pytest_evalgate.text.words import clip

LONGEST_QUESTION = 2000


@dataclass(frozen=True, slots=True, kw_only=True)
class Scoring:
    """What scoring any arm of a gate needs."""

    metrics: Sequence[Metric]
    answer_rate: MetricSpec | None
    refusals: Refusals
    harness: Harness
    hashes: Mapping[str, str]
    lines: Mapping[str, int]
    calls_for_answer: Set[str]
    redact: Redact


@dataclass(slots=True)
class _Sheet:
    """One output's scores, as they come in."""

    case: Case
    output: Output
    repeat: int
    refused: bool = False
    scores: dict[str, float | None] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    ruled: tuple[str, ...] = ()

    @property
    def item(self) -> Item:
        return Item(self.case, self.output, self.repeat)

    def enter(self, spec: MetricSpec, attempt: CallResult) -> None:
        if attempt is SKIPPED_BY_BUDGET:
            return
        try:
            if attempt.error is not None:
                raise ValueError(attempt.error)
            self.scores[spec.name] = checked_value(attempt.value, spec)
        except ValueError as error:
            self.errors[spec.name] = str(error)
        if isinstance(attempt.value, Score) and attempt.value.reason:
            self.reasons[spec.name] = str(attempt.value.reason)
        if isinstance(attempt.value, RuledScore):
            self.ruled += (spec.name,)


def score(production: TaskCalls, scoring: Scoring) -> Steps[ArmRun]:
    sheets = [_Sheet(i.case, i.output, i.repeat) if i.output else None for i in production.items]
    filled = [sheet for sheet in sheets if sheet]
    tracebacks = {"": production.traceback}

    refusals = yield from scoring.refusals.detect([sheet.item for sheet in filled])
    for sheet, refusal in zip(filled, refusals, strict=True):
        sheet.refused = bool(refusal.value)
    for metric in scoring.metrics:
        asked = [sheet for sheet in filled if not _settled_by_rule(sheet, metric, scoring)]
        tally = yield from measure(metric, [sheet.item for sheet in asked], scoring.harness)
        tracebacks[metric.name] = tally.traceback
        for sheet, attempt in zip(asked, tally.attempts, strict=True):
            sheet.enter(metric.spec, attempt)
    for sheet, refusal in zip(filled, refusals, strict=True):
        if scoring.answer_rate and sheet.case.id in scoring.calls_for_answer:
            answered = CallResult(not sheet.refused, error=refusal.error)
            sheet.enter(
                scoring.answer_rate, SKIPPED_BY_BUDGET if refusal is SKIPPED_BY_BUDGET else answered
            )

    trials: defaultdict[str, list[Trial]] = defaultdict(list)
    for item, filled_in in zip(production.items, sheets, strict=True):
        trials[item.case.id].append(_trial(item, filled_in, scoring))
    cases = {item.case.id: item.case for item in production.items}
    return ArmRun(
        metrics=[m.spec for m in scoring.metrics] + list(filter(None, [scoring.answer_rate])),
        cases=[_case_run(case, trials[case.id], scoring) for case in cases.values()],
        tracebacks={source: scoring.redact(text) for source, text in tracebacks.items() if text},
    )


def _settled_by_rule(sheet: _Sheet, metric: Metric, scoring: Scoring) -> bool:
    """Where there is no answer to give, a built-in measure of the answer wants a refusal."""
    if sheet.case.answerable is not False or not scoring.refusals.counted:
        return False
    if not metric.quality or metric.spec.reads != "answer" or sheet.output.text is None:
        return False
    ruling = (
        RuledScore(metric.spec.best)
        if sheet.refused
        else RuledScore(metric.spec.worst, "The case is unanswerable, and it was answered.")
    )
    sheet.enter(metric.spec, CallResult(ruling))
    return True


def _trial(item: TaskCall, sheet: _Sheet | None, scoring: Scoring) -> Trial:
    redact = scoring.redact
    unasked = scoring.answer_rate and item.case.id not in scoring.calls_for_answer
    no_rate: dict[str, float | None] = {ANSWER_RATE: None} if unasked else {}
    if sheet is None:
        return Trial(error=redact(item.error), scores=no_rate)
    return Trial(
        scores=sheet.scores | no_rate,
        output=_storable(sheet.output, redact),
        refused=sheet.refused,
        metric_errors=redact(sheet.errors),
        reasons=redact(sheet.reasons),
        ruled=sheet.ruled,
        ranks=_ranks(sheet.case, sheet.output),
    )


def _ranks(case: Case, output: Output) -> dict[str, int] | None:
    if not case.relevant or not supplied(output.ranking):
        return None
    documents = enumerate(dict.fromkeys(output.ranking), 1)
    return {doc: rank for rank, doc in documents if case.relevant.get(doc, 0) > 0}


def _storable(output: Output, redact: Redact) -> Output:
    """As plain data, with no API key in it."""
    changes = {}
    for name in ("text", "contexts", "tool_calls", "usage", "meta", "refusal"):
        value = getattr(output, name)
        if value is not None and supplied(value):
            stored = redact(to_jsonable(value))
            if name in ("tool_calls", "usage") or (name == "meta" and value) or stored != value:
                changes[name] = stored
    return replace(output, **changes) if changes else output


def _case_run(case: Case, trials: Sequence[Trial], scoring: Scoring) -> CaseRun:
    return CaseRun(
        id=case.id,
        hash=scoring.hashes[case.id],
        group=case.group,
        calls_for_answer=case.id in scoring.calls_for_answer,
        must_pass=case.must_pass,
        question=clip(scoring.redact(as_text(case.input)), LONGEST_QUESTION),
        expected=scoring.redact([as_text(answer) for answer in acceptable_answers(case)]),
        evidence=scoring.redact(case.evidence),
        relevant=case.relevant,
        tags=case.tags,
        line=scoring.lines.get(case.id),
        trials=trials,
    )
