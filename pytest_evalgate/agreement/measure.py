"""Scores labelled outputs with one metric, and measures how far the two agree."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

from pytest_evalgate.agreement.figures import Estimate, agreement
from pytest_evalgate.agreement.labels import Labelled, Labels
from pytest_evalgate.files.project import project_root, project_settings
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, MetricSpec, Scorer
from pytest_evalgate.records.settings import Settings, merge_settings
from pytest_evalgate.runner.batch import Batch, CallResult, Steps, is_async
from pytest_evalgate.runner.driver import Driver
from pytest_evalgate.runner.measure import checked_value

_ROWS_TO_WARM_UP = 16  # at a time, so that the progress bar moves


@dataclass(frozen=True, slots=True, kw_only=True)
class Counts:
    """Rows by what the metric said, and whether the label agrees."""

    true_yes: int
    false_yes: int
    true_no: int
    false_no: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    metric: str
    direction: str
    threshold: float
    columns: dict[str, str]
    valid: bool  # false with too many errors, or if a label is left with no scored row
    n: int
    groups: int
    left_out: int
    not_sampled: int
    not_applicable: int
    errors: int
    first_error: str | None
    counts: Counts
    figures: dict[str, Estimate]
    warnings: list[str]


def check_agreement(
    labels: Labels,
    metric: Metric,
    *,
    threshold: float | None = None,
    sample: int | None = None,
    terminal: TextIO | None = None,
) -> Agreement:
    """The judge, budget and cache are those of the project in the current folder."""
    spec = metric.spec
    threshold = _checked_threshold(spec, threshold)
    rows = labels.rows if sample is None else sorted(labels.rows, key=_id_hash)[:sample]
    root = project_root(Path.cwd() / "labels", Path.cwd())
    settings = merge_settings(project_settings(root))
    clients = ModelClients(root=root, settings=settings, metrics=[metric])
    with closing(clients), closing(Driver(terminal)) as driver:
        results = driver.run(_score(rows, metric, clients))

    scored, errors = [], []
    for row, result in zip(rows, results, strict=True):
        try:
            if result.error is not None:
                raise ValueError(result.error)
            if (value := checked_value(result.value, spec)) is not None:
                scored.append((row, spec.sign * value))
        except ValueError as error:
            errors.append(f"{labels.name}:{row.line}: {error}")
    truth = [row.label for row, _ in scored]
    scores = [score for _, score in scored]
    said = [score >= spec.sign * threshold for score in scores]
    # Several systems' outputs for one case share its id, and are not independent.
    groups = [f"group {r.case.group}" if r.case.group else f"id {r.case.id}" for r, _ in scored]
    warnings = [found.text for found in clients.findings()]
    if metric.wants_answers and "input" not in labels.columns:
        warnings.append("The judge saw no question. Name its column with --column input=NAME.")
    tally = Counter(zip(said, truth, strict=True))
    return Agreement(
        metric=spec.name,
        direction=spec.direction,
        threshold=threshold,
        columns=labels.columns,
        valid=len(set(truth)) == 2 and len(errors) <= settings.allowed_errors(len(rows)),
        n=len(scored),
        groups=len(set(groups)),
        left_out=labels.left_out,
        not_sampled=len(labels.rows) - len(rows),
        not_applicable=len(rows) - len(scored) - len(errors),
        errors=len(errors),
        first_error=next(iter(errors), None),
        counts=Counts(
            true_yes=tally[True, True],
            false_yes=tally[True, False],
            true_no=tally[False, False],
            false_no=tally[False, True],
        ),
        figures=agreement(truth, said, scores, groups, settings.seed),
        warnings=warnings,
    )


def _id_hash(row: Labelled) -> bytes:
    return hashlib.sha256(row.case.id.encode(errors="replace")).digest()


def _checked_threshold(spec: MetricSpec, given: float | None) -> float:
    if given is not None:
        if not spec.holds(given):
            raise InputError(f"--threshold {given:g} is outside the range of {spec.name}.")
        return given
    if spec.low is None or spec.high is None:
        raise InputError(f"The range of {spec.name} has no middle. Give --threshold.")
    return (spec.low + spec.high) / 2


def _score(
    rows: Sequence[Labelled], metric: Metric, clients: ModelClients
) -> Steps[list[CallResult]]:
    settings: Settings = clients.settings
    items = [(row.case, row.output) for row in rows]
    concurrent = is_async(metric.function)
    scorer = (
        metric.prepare(clients)
        if metric.prepare
        else Scorer(
            score=lambda case, output, _: metric(case, output),
            threads=settings.concurrency if concurrent else 1,
        )
    )
    if scorer.warm_up:
        starts = range(0, len(items), _ROWS_TO_WARM_UP)
        calls = [partial(scorer.warm_up, items[i : i + _ROWS_TO_WARM_UP]) for i in starts]
        yield from _results(Batch(label=metric.name, calls=calls))
    batch = Batch(
        label=metric.name,
        calls=[partial(scorer.score, case, output, 0) for case, output in items],
        is_async=concurrent,
        concurrency=scorer.threads,
        timeout=settings.timeout if concurrent else None,
        retries=0 if metric.prepare else settings.retries,  # the judge retries by itself
        allowed_errors=settings.allowed_errors(len(items)),
    )
    return (yield from _results(batch))


def _results(batch: Batch) -> Steps[list[CallResult]]:
    results, _, spent = yield batch
    if spent:
        raise spent
    return list(results)
