"""Shows a constant metric some very different outputs, to see whether it responds. No task call."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pytest_evalgate.records.case import Case, Output, acceptable_answers
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.metric import Metric, RuledScore
from pytest_evalgate.runner.batch import CallResult, Steps
from pytest_evalgate.runner.harness import Harness
from pytest_evalgate.runner.measure import Item, checked_value, measure

CASES_PROBED = 3


def probe(
    metric: Metric,
    constant: float,
    scored: Sequence[Item],
    remembered: Mapping[str, Output],
    harness: Harness,
) -> Steps[bool]:
    """`remembered` holds, by case id, baseline outputs that the metric then scored differently."""
    picked = scored[:: max(1, len(scored) // CASES_PROBED)][:CASES_PROBED]
    rounds = [
        list(outputs) for outputs in zip(*(_stand_ins(i, scored) for i in picked), strict=True)
    ]
    recalled = [item for item in scored if item[0].id in remembered][:CASES_PROBED]
    rounds.append(
        [Item(case, replace(own, text=remembered[case.id].text)) for case, own, _ in recalled]
    )
    for items in rounds:  # one kind at a time, since a judge is paid by the call
        tally = yield from measure(metric, [item for item in items if item], harness)
        if any(_responded(attempt, metric, constant) for attempt in tally.attempts):
            return True
    return False


def _stand_ins(item: Item, scored: Sequence[Item]) -> Iterator[Item | None]:
    case, own, _ = item
    # Far along the list: neighbours are often about the same thing.
    others = [other.output for other in scored[::-1] if other.output is not own]
    other = next((o for o in others if (o.text, o.ranking) != (own.text, own.ranking)), None)
    elsewhere = next((o for o in others if o.contexts != own.contexts), None)
    answers = acceptable_answers(case)
    yield Item(case, Output("", contexts=[], ranking=[], candidates=[], tool_calls=[], latency=0.0))
    yield Item(case, replace(other, contexts=own.contexts)) if other else None
    yield Item(case, replace(own, contexts=elsewhere.contexts)) if elsewhere else None
    yield Item(case, _ideal(case, own)) if answers or case.relevant or case.evidence else None


def _ideal(case: Case, own: Output) -> Output:
    answers = acceptable_answers(case)
    return replace(
        own,
        text=as_text(answers[0]) if answers else own.text,
        contexts=case.evidence or own.contexts,
        ranking=sorted(case.relevant, key=lambda doc: -case.relevant[doc]) or own.ranking,
    )


def _responded(attempt: CallResult, metric: Metric, constant: float) -> bool:
    if isinstance(attempt.value, RuledScore):
        return False
    if attempt.error is not None:
        return not metric.builtin
    try:
        value = checked_value(attempt.value, metric.spec)
    except ValueError:
        return not metric.builtin
    return value is not None and not math.isclose(value, constant, rel_tol=1e-12)
