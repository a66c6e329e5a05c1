"""Measures of a ranking against graded judgments, defined as in trec_eval."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral

from pytest_evalgate.records.case import Case, Output, ranking_of
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, check_switches, make_spec

# Each takes the grades of the ranked documents, then those of all the relevant ones.
# A document that is not relevant has grade 0.
Measure = Callable[[list[int], list[int]], float]


def ndcg(k: int | None = 10, *, name: str | None = None, advisory: bool = False) -> Metric:
    """Sum of grade / log2(rank + 1) over the top k, as a share of the best possible sum."""

    def measure(ranked: list[int], relevant: list[int]) -> float:
        ideal = sorted(relevant, reverse=True)[:k]
        return _discounted_gain(ranked) / _discounted_gain(ideal)

    return _ranking_metric("ndcg", measure, k, None, name, advisory)


def recall(
    k: int | None = 10, *, min_grade: int = 1, name: str | None = None, advisory: bool = False
) -> Metric:
    """Share of all the relevant documents that are in the top k."""

    def measure(ranked: list[int], relevant: list[int]) -> float:
        return len(_hit_ranks(ranked)) / len(relevant)

    return _ranking_metric("recall", measure, k, min_grade, name, advisory)


def precision(
    k: int | None = 10, *, min_grade: int = 1, name: str | None = None, advisory: bool = False
) -> Metric:
    """Relevant documents in the top k, divided by k even when fewer came back."""

    def measure(ranked: list[int], relevant: list[int]) -> float:
        return len(_hit_ranks(ranked)) / (k or len(ranked))

    return _ranking_metric("precision", measure, k, min_grade, name, advisory)


def mrr(
    k: int | None = 10, *, min_grade: int = 1, name: str | None = None, advisory: bool = False
) -> Metric:
    """One over the rank of the first relevant document, or 0 if none is in the top k."""

    def measure(ranked: list[int], relevant: list[int]) -> float:
        return max((1 / rank for rank in _hit_ranks(ranked)), default=0.0)

    return _ranking_metric("mrr", measure, k, min_grade, name, advisory)


def map(
    k: int | None = 10, *, min_grade: int = 1, name: str | None = None, advisory: bool = False
) -> Metric:
    """Precision at each relevant document in the top k, summed, over all the relevant ones."""

    def measure(ranked: list[int], relevant: list[int]) -> float:
        return sum(hits / rank for hits, rank in enumerate(_hit_ranks(ranked), 1)) / len(relevant)

    return _ranking_metric("map", measure, k, min_grade, name, advisory)


def hit_rate(
    k: int | None = 10, *, min_grade: int = 1, name: str | None = None, advisory: bool = False
) -> Metric:
    """1 if any relevant document is in the top k, else 0."""

    def measure(ranked: list[int], relevant: list[int]) -> float:
        return float(any(ranked))

    return _ranking_metric("hit_rate", measure, k, min_grade, name, advisory)


def _discounted_gain(grades: Iterable[int]) -> float:
    return math.fsum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def _hit_ranks(grades: Iterable[int]) -> list[int]:
    return [rank for rank, grade in enumerate(grades, 1) if grade]


def _ranking_metric(
    kind: str,
    measure: Measure,
    k: int | None,
    min_grade: int | None,
    name: str | None,
    advisory: bool,
) -> Metric:
    if k is not None and not _is_count(k):
        raise InputError(
            f"{kind}(): k must be a whole number, 1 or more, not {k!r}. "
            "Use k=None to score the whole ranking."
        )
    if min_grade is not None and not _is_count(min_grade):
        raise InputError(
            f"{kind}(): min_grade must be a whole number, 1 or more, not {min_grade!r}."
        )
    check_switches(kind, advisory=advisory)
    if name is None:
        name = kind if k is None else f"{kind}@{k}"
    settings = {"kind": kind, "k": k, "min_grade": min_grade}
    spec = make_spec(name, reads="ranking", advisory=advisory, settings=settings)

    def score(case: Case, output: Output) -> float | None:
        if not case.relevant:
            return None
        # Several chunks of one document take one place, at the best of their ranks.
        top = list(dict.fromkeys(ranking_of(output, spec.name)))[:k]
        grades = _relevant_grades(case.relevant, min_grade or 0)
        if not top or not grades:
            return 0.0
        return measure([grades.get(document, 0) for document in top], list(grades.values()))

    return Metric(spec=spec, function=score, builtin=True, quality=True)


def _relevant_grades(judgments: Mapping[str, int], min_grade: int) -> dict[str, int]:
    return {
        str(document): grade
        for document, grade in judgments.items()
        if grade > 0 and grade >= min_grade
    }


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1
