"""Metrics of the whole set of cases. Each scores a case too, and the gate makes the figure."""

from dataclasses import replace
from numbers import Real

from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of
from pytest_evalgate.records.codec import as_text, digest
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import (
    LabelScore,
    Metric,
    MetricFunction,
    check_switches,
    make_spec,
    signature_of,
)
from pytest_evalgate.records.metric import metric as declared
from pytest_evalgate.text.labels import as_label


def macro_f1(*, name: str = "macro_f1", advisory: bool = False) -> Metric:
    """The mean F1 of the classes in `expected`, so that a rare class counts as a common one does.

    The text is the predicted label. Capitals, quotes around it and a full stop are ignored.
    """
    check_switches("macro_f1", advisory=advisory)

    def score(case: Case, output: Output) -> LabelScore | None:
        labels = [as_label(as_text(answer)) for answer in acceptable_answers(case)]
        if not labels:
            return None
        said = as_label(text_of(output, name))
        right = said in labels  # of several acceptable labels, the first is the case's class
        return LabelScore(right, expected=labels[0], predicted=labels[0] if right else said)

    spec = make_spec(name, advisory=advisory, settings={"kind": "macro_f1"})
    spec = replace(spec, statistic="macro_f1")
    return Metric(spec=spec, function=score, builtin=True, quality=True)


def percentile(
    metric: Metric | MetricFunction,
    percent: float,
    *,
    name: str | None = None,
    advisory: bool | None = None,
) -> Metric:
    """That percentile of a metric's scores over all runs. It is advisory if the metric is.

    >>> from pytest_evalgate import metrics
    >>> percentile(metrics.latency(advisory=False), 95).name
    'latency_p95'
    """
    inner = _inner(metric)
    if isinstance(percent, bool) or not isinstance(percent, Real) or not 1 <= percent < 100:
        raise InputError(
            f"percentile(): percent must be from 1 to under 100, such as 95, not {percent!r}."
        )
    statistic = f"p{float(percent):g}"
    advisory = inner.spec.advisory if advisory is None else advisory
    check_switches("percentile", advisory=advisory)
    name = make_spec(f"{inner.name}_{statistic}" if name is None else name).name
    fingerprint = digest([inner.spec.fingerprint, name, statistic])
    spec = replace(
        inner.spec, name=name, advisory=advisory, statistic=statistic, fingerprint=fingerprint
    )
    return replace(inner, spec=spec)


def _inner(metric: Metric | MetricFunction) -> Metric:
    if not isinstance(metric, Metric):
        try:
            signature_of(metric).bind(None, None)
        except (TypeError, ValueError):
            if not (callable(metric) and declared(metric).spec.relative):
                raise InputError(
                    "percentile() takes a metric, such as metrics.latency() with its parentheses, "
                    "or a function of (case, output)."
                ) from None
        metric = declared(metric)
    if metric.spec.statistic or metric.spec.relative:
        kind = "is of the whole set" if metric.spec.statistic else "compares two outputs"
        raise InputError(f"percentile(): {metric.name} {kind}, and has no percentile.")
    return metric
