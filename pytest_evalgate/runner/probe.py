"""Shows a metric outputs that it must tell from the real ones. No task call."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from pytest_evalgate.gate.liveness import fooled, is_good
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.metrics.refusal import is_refusal
from pytest_evalgate.records.case import Case, Output, acceptable_answers
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.metric import Metric, Reads, RuledScore
from pytest_evalgate.records.runs import ArmRun, constant_value, own_values
from pytest_evalgate.runner.batch import CallResult, Steps
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.runner.measure import Scorable, checked_value, measure
from pytest_evalgate.runner.score import Scored

CASES_PROBED = 3
SWAPS_TRIED = (4, 8)  # the second lot only if the judge accepted more than one of the first
PARTNERS_TRIED = 20
SHORTEST_SWAPPED = 6  # characters
_ARM = "probe"


def probe(
    context: RunContext, metric: Metric, candidate: Scored, baseline: ArmRun | None
) -> Steps[tuple[bool, BudgetSpent | None]]:
    constant = constant_value([candidate.run], metric.name)
    assert constant is not None
    if metric.spec.relative and _nothing_differs(context, candidate):
        return True, None  # a tie is then right, whatever the metric
    measured = {case.id for case in candidate.run.cases if own_values(case, metric.name)}
    scored = [
        Scorable(c.case, c.output) for c in candidate.calls if c.output and c.case.id in measured
    ]
    picked = scored[:: max(1, len(scored) // CASES_PROBED)][:CASES_PROBED]
    rounds = [
        list(outputs) for outputs in zip(*(_stand_ins(i, scored) for i in picked), strict=True)
    ]
    remembered = _scored_otherwise(baseline, metric.name, constant)
    recalled = [one for one in scored if one.case.id in remembered][:CASES_PROBED]
    rounds.append(
        [Scorable(case, replace(own, text=remembered[case.id].text)) for case, own, _ in recalled]
    )
    with context.meter.timing(_ARM):
        for outputs in rounds:  # one kind at a time, since a judge is paid by the call
            results, _, spent = yield from measure(context, _ARM, metric, [*filter(None, outputs)])
            moved = any(_responded(result, metric, constant) for result in results)
            if moved or spent:
                break
    return moved, spent


def _nothing_differs(context: RunContext, candidate: Scored) -> bool:
    return all(
        call.output.text
        in [(before or call.output).text for before in befores.get(call.case.id, [None])]
        for befores in context.befores.values()
        for call in candidate.calls
        if call.output
    )


def _scored_otherwise(baseline: ArmRun | None, name: str, constant: float) -> dict[str, Output]:
    """These tell a system that now fails every case from a metric that does."""
    return {
        case.id: trial.output
        for case in (baseline.cases if baseline else ())
        for trial in case.trials
        if trial.output and (value := trial.scores.get(name)) is not None
        if not math.isclose(value, constant)
    }


def _stand_ins(item: Scorable, scored: Sequence[Scorable]) -> Iterator[Scorable | None]:
    case, own, _ = item
    # Far along the list: neighbours are often about the same thing.
    others = [other.output for other in scored[::-1] if other.output is not own]
    other = next((o for o in others if (o.text, o.ranking) != (own.text, own.ranking)), None)
    elsewhere = next((o for o in others if o.contexts != own.contexts), None)
    answers = acceptable_answers(case)
    yield Scorable(
        case, Output("", contexts=[], ranking=[], candidates=[], tool_calls=[], latency=0.0)
    )
    yield Scorable(case, replace(other, contexts=own.contexts)) if other else None
    yield Scorable(case, replace(own, contexts=elsewhere.contexts)) if elsewhere else None
    yield Scorable(case, _ideal(case, own)) if answers or case.relevant or case.evidence else None


def _ideal(case: Case, own: Output) -> Output:
    answers = acceptable_answers(case)
    return replace(
        own,
        text=as_text(answers[0]) if answers else own.text,
        contexts=case.evidence or own.contexts,
        ranking=sorted(case.relevant, key=lambda doc: -case.relevant[doc]) or own.ranking,
    )


def _responded(result: CallResult, metric: Metric, constant: float) -> bool:
    if isinstance(result.value, RuledScore):
        return False
    if result.error is not None:
        return not metric.builtin
    try:
        value = checked_value(result.value, metric.spec)
    except ValueError:
        return not metric.builtin
    return value is not None and not math.isclose(value, constant, rel_tol=1e-12)


def swap_check(
    context: RunContext, metric: Metric, candidate: Scored
) -> Steps[tuple[list[float], BudgetSpent | None]]:
    """A judged metric's scores for good cases, with what it reads taken from another case."""
    spec, scores = metric.spec, list[float]()
    good = {
        case.id
        for case in candidate.run.cases
        if (first := own_values(replace(case, trials=case.trials[:1]), spec.name))
        if is_good(spec, first[0])
    }
    firsts = {c.case.id: Scorable(c.case, c.output) for c in reversed(candidate.calls) if c.output}
    # In the seeded order, so that the next run asks the same questions, and the cache has them.
    drawn = [firsts[case] for group in context.groups for case in group if case in firsts]
    swaps = (_swapped(drawn, at, spec.reads) for at, one in enumerate(drawn) if one.case.id in good)
    waiting = filter(None, swaps)
    with context.meter.timing(_ARM):
        for size in SWAPS_TRIED:
            results, _, spent = yield from measure(context, _ARM, metric, [*islice(waiting, size)])
            judged = (r.value for r in results if not isinstance(r.value, RuledScore))
            scores += [v for value in judged if (v := checked_value(value, spec)) is not None]
            if spent or (scores and fooled(spec, scores) <= 1):
                break
    return scores, spent


def _swapped(drawn: Sequence[Scorable], at: int, reads: Reads) -> Scorable | None:
    case, own, _ = drawn[at]
    for step in range(1, min(len(drawn), PARTNERS_TRIED)):
        other_case, other, _ = drawn[(at + step) % len(drawn)]
        if _unrelated(case, own, other_case, other):
            if reads == "contexts" and other.contexts:
                return Scorable(case, replace(own, contexts=other.contexts))
            # A bare "yes" or "42" may fit any question.
            text = other.text or ""
            if reads == "answer" and len(text) >= SHORTEST_SWAPPED and not is_refusal(text):
                return Scorable(case, replace(own, text=text))
    return None


def _unrelated(case: Case, own: Output, other_case: Case, other: Output) -> bool:
    """Or else a sound judge would be right to accept the swap."""
    expected = [set(map(as_text, acceptable_answers(one))) for one in (case, other_case)]
    return (
        (case.group is None or case.group != other_case.group)
        and as_text(case.input) != as_text(other_case.input)
        and (own.text is None or own.text != other.text)
        and set(own.contexts).isdisjoint(other.contexts)
        and expected[0].isdisjoint(expected[1])
    )
