"""Built-in metrics. A factory only records its settings, so it is cheap to call in a marker."""

from pytest_evalgate.metrics.answers import contains, exact_match, token_f1
from pytest_evalgate.metrics.cost import latency
from pytest_evalgate.metrics.formats import json_schema, regex
from pytest_evalgate.metrics.quantities import numeric
from pytest_evalgate.metrics.ranking import hit_rate, map, mrr, ndcg, precision, recall

__all__ = [
    "contains",
    "exact_match",
    "hit_rate",
    "json_schema",
    "latency",
    "map",
    "mrr",
    "ndcg",
    "numeric",
    "precision",
    "recall",
    "regex",
    "token_f1",
]
