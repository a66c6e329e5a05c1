"""Outputs in, scores out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import Any

from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.records.case import (
    OUTPUT_LISTS,
    Case,
    Output,
    acceptable_answers,
    is_bare_text,
    supplied,
)
from pytest_evalgate.records.codec import as_text, to_jsonable
from pytest_evalgate.records.cost import CANDIDATE, reported_calls
from pytest_evalgate.records.metric import (
    ANSWER_RATE,
    LabelScore,
    Metric,
    MetricSpec,
    RuledScore,
    Score,
    metric,
)
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.runner.batch import SKIPPED_BY_BUDGET, CallResult, Steps
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.runner.measure import (
    Scorable,
    by_keys,
    check_keys,
    checked_value,
    entries,
    measure,
)
from pytest_evalgate.runner.refusals import detect_refusals
from pytest_evalgate.runner.task import TaskCall, TaskCalls
from pytest_evalgate.text.sanitize import Redact
from pytest_evalgate.text.words import clip

LONGEST_QUESTION = 2000
LONGEST_TAG_VALUE = 80


@dataclass(frozen=True, slots=True, kw_only=True)
class Scored:
    """Some of an arm's cases, or all of them."""

    run: ArmRun
    calls: Sequence[TaskCall]  # as the task returned them; `run` holds a copy to store
    metrics: Sequence[Metric]  # with one for each key of a function that returns a dict
    spent: BudgetSpent | None  # if the budget cut them short
    left_out: Sequence[str] = ()  # ids of the cases that the task says to take as absent
    looks: int = 0  # how often it was tested before its last case
    stopped_early: bool = False
    miswired: bool = False  # every output, or a gated metric on every one, had a fault of form


def score(
    context: RunContext, arm: str, made: TaskCalls, unscored: Set[str] = frozenset()
) -> Steps[Scored]:
    """A function in `unscored` has given no score yet, and may turn out to return a dict."""
    outputs = [Scorable(call.case, call.output, call.repeat) for call in made.calls if call.output]
    refusals, _, refusals_spent = yield from detect_refusals(context, arm, outputs)
    tracebacks, spent = {"": made.traceback}, made.spent or refusals_spent
    metrics, columns = [], []  # for each metric, a result for each output
    for parts in _by_function(context.metrics):
        scorer = replace(parts[0], key=None, spec=_spec_of_function(parts[0]))
        rulings = _rulings(context, scorer, outputs, refusals)
        asked = [one for index, one in enumerate(outputs) if index not in rulings]
        measured = yield from measure(context, arm, scorer, asked)
        if not parts[0].key and scorer.name in unscored:
            parts = by_keys(scorer, measured.results, context.settings)
        if parts[0].key:
            check_keys(parts, asked, measured.results)
        tracebacks[parts[0].name], spent = measured.traceback, spent or measured.spent
        for part in parts:
            results = iter(entries(measured.results, part.key))
            columns.append([rulings.get(index) or next(results) for index in range(len(outputs))])
        metrics += parts
    context = replace(context, metrics=metrics) if metrics != context.metrics else context
    others, others_spent = yield from _against_others(context, arm, outputs)
    spent = spent or others_spent
    rows = zip(refusals, *columns, strict=True)
    trials: defaultdict[str, list[Trial]] = defaultdict(list)
    for call in made.calls:
        trial = _trial(context, call, next(rows) if call.output else ())
        against = others.get((call.case.id, call.repeat)) if others else None
        trials[call.case.id].append(replace(trial, against=against) if against else trial)
    cases = {call.case.id: call.case for call in made.calls}
    run = ArmRun(
        metrics=[m.spec for m in context.metrics] + list(filter(None, [context.answer_rate])),
        cases=[_case_run(context, case, trials[case.id]) for case in cases.values()],
        tracebacks={source: context.redact(text) for source, text in tracebacks.items() if text},
    )
    gated = (own for own, m in zip(columns, context.metrics, strict=True) if not m.spec.advisory)
    miswired = (bool(made.calls) and all(call.miswired for call in made.calls)) or any(
        column and all(r.miswired or isinstance(r.value, (str, list, dict)) for r in column)
        for column in gated
    )
    return Scored(run=run, calls=made.calls, metrics=metrics, spent=spent, miswired=miswired)


def _by_function(metrics: Sequence[Metric]) -> Iterator[list[Metric]]:
    """The metrics that one call gives."""
    for _, parts in groupby(metrics, lambda m: _spec_of_function(m).name):
        yield list(parts)


def _spec_of_function(part: Metric) -> MetricSpec:
    return (
        replace(part.spec, name=part.name.removesuffix(f".{part.key}")) if part.key else part.spec
    )


def _against_others(
    context: RunContext, arm: str, outputs: Sequence[Scorable]
) -> Steps[tuple[dict[tuple[str, int], dict[str, dict[str, float | None]]], BudgetSpent | None]]:
    """By case and repeat, `Trial.against`. Only a result file can be recorded, and needs "self"."""
    found: dict[tuple[str, int], dict[str, dict[str, float | None]]] = {}
    references, spent = [name for name in context.befores if name != "baseline"], None
    references += ["self"] * bool(context.befores and context.job.flags.outputs)
    relative = [scorer for scorer in context.metrics if scorer.spec.relative and arm == CANDIDATE]
    for reference, scorer in product(references, relative):
        results, _, cut = yield from measure(context, arm, scorer, outputs, reference)
        spent = spent or cut
        for one, result in zip(outputs, results, strict=True):
            own = found.setdefault((one.case.id, one.repeat), {}).setdefault(reference, {})
            if result.error is None and result is not SKIPPED_BY_BUDGET:
                with suppress(ValueError):
                    own[scorer.name] = checked_value(result.value, scorer.spec)
    return found, spent


def _rulings(
    context: RunContext, scorer: Metric, outputs: Sequence[Scorable], refusals: Sequence[CallResult]
) -> dict[int, CallResult]:
    """Where there is no answer to give, a built-in measure of the answer wants a refusal."""
    spec = scorer.spec
    if context.settings.refusals is False or not scorer.quality or spec.reads != "answer":
        return {}
    answered = RuledScore(spec.worst, "The case is unanswerable, and it was answered.")
    return {
        index: CallResult(RuledScore(spec.best) if refusals[index].value else answered)
        for index, (case, output, _) in enumerate(outputs)
        if case.answerable is False and output.text is not None
    }


def _trial(context: RunContext, call: TaskCall, row: Sequence[CallResult]) -> Trial:
    """`row` is whether the output refuses, and then each metric's result."""
    redact, rate = context.redact, context.answer_rate
    due = call.case.id in context.calls_for_answer
    no_rate: dict[str, float | None] = {ANSWER_RATE: None} if rate and not due else {}
    if call.output is None:
        return Trial(error=redact(call.error), scores=no_rate)
    refusal, *results = row
    said = [(scorer.spec, result) for scorer, result in zip(context.metrics, results, strict=True)]
    if rate and due and refusal is not SKIPPED_BY_BUDGET:
        said.append((rate, CallResult(not refusal.value, refusal.error)))
    scores, errors, reasons, ruled, labels = {}, {}, {}, [], {}
    for spec, result in said:
        if result is SKIPPED_BY_BUDGET:
            continue
        value, error, _ = result
        try:
            if error is not None:
                raise ValueError(error)
            scores[spec.name] = checked_value(value, spec)
        except ValueError as problem:
            errors[spec.name] = redact(str(problem))
        if isinstance(value, Score) and value.reason:
            reasons[spec.name] = redact(str(value.reason))
        if isinstance(value, RuledScore):
            ruled.append(spec.name)
        elif isinstance(value, LabelScore):
            labels[spec.name] = redact([value.expected, value.predicted])
    output = context.watcher.stored(call.output) if call.output.calls else call.output
    priced = output.usage and any(is_priced(scorer) for scorer in context.metrics)
    return Trial(
        scores=scores | no_rate,
        usage=redact([made.usage for made in reported_calls(output.usage)]) if priced else (),
        output=_storable(output, redact),
        refused=bool(refusal.value),
        metric_errors=errors,
        reasons=reasons,
        ruled=tuple(ruled),
        labels=labels,
        ranks=_ranks(call.case, call.output),
    )


def is_priced(scorer: Metric) -> bool:
    """Whether it is `metrics.cost()`, the one cost that is bound to a run."""
    return scorer.spec.reads == "cost" and scorer.scorer is not None


def _ranks(case: Case, output: Output) -> dict[str, int] | None:
    if not case.relevant or not supplied(output.ranking):
        return None
    documents = enumerate(dict.fromkeys(output.ranking), 1)
    return {doc: rank for rank, doc in documents if case.relevant.get(doc, 0) > 0}


def _storable(output: Output, redact: Redact) -> Output:
    """As plain data, with no API key in it."""
    if is_bare_text(output) and redact(output.text) == output.text:
        return output
    changes = {}
    for name in ("text", "raw_text", *OUTPUT_LISTS, "usage", "meta", "refusal"):
        value = getattr(output, name)
        if value is not None and supplied(value):
            stored = redact(to_jsonable(value))
            if name in ("tool_calls", "usage") or (name == "meta" and value) or stored != value:
                changes[name] = stored
    return replace(output, **changes) if changes else output


def _case_run(context: RunContext, case: Case, trials: Sequence[Trial]) -> CaseRun:
    redact = context.redact
    return CaseRun(
        id=case.id,
        hash=context.hashes[case.id],
        group=case.group and redact(case.group),
        calls_for_answer=case.id in context.calls_for_answer,
        must_pass=case.must_pass,
        question=clip(redact(as_text(case.input)), LONGEST_QUESTION),
        expected=[redact(as_text(answer)) for answer in acceptable_answers(case)],
        evidence=redact(case.evidence) if case.evidence else (),
        relevant=case.relevant,
        tags=redact(case.tags) if case.tags else case.tags,
        line=context.case_set.lines.get(case.id),
        trials=trials,
    )


def with_slice_tags(context: RunContext, scored: Scored) -> Steps[Scored]:
    """Each function in `slices` is shown a case's first output. If it raises, its tag says so."""
    firsts = {c.case.id: Scorable(c.case, c.output) for c in reversed(scored.calls) if c.output}
    tags, tracebacks = defaultdict(list), dict(scored.run.tracebacks)
    for function in map(metric, context.settings.slices):
        results, traceback, _ = yield from measure(context, CANDIDATE, function, [*firsts.values()])
        if traceback:
            tracebacks[f"slice {function.name}"] = context.redact(traceback)
        for case, result in zip(firsts, results, strict=True):
            if value := "error" if result.error else context.redact(_tag_value(result.value)):
                tags[case].append(f"{function.name}={clip(value, LONGEST_TAG_VALUE)}")
    cases = [replace(case, tags=[*case.tags, *tags[case.id]]) for case in scored.run.cases]
    return replace(scored, run=replace(scored.run, cases=cases, tracebacks=tracebacks))


def _tag_value(value: Any) -> str:
    text = "" if value is None else as_text(value)
    return {"true": "yes", "false": "no"}.get(text, text)
