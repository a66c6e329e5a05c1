"""Built-in metrics. A factory only records its settings, so it is cheap to call in a marker."""

from typing import TYPE_CHECKING

from pytest_evalgate import _import_on_first_use

if TYPE_CHECKING:
    from pytest_evalgate.metrics.answers import contains, exact_match, token_f1
    from pytest_evalgate.metrics.choices import choice
    from pytest_evalgate.metrics.formats import json_schema, regex
    from pytest_evalgate.metrics.judged.criteria import judged_refusal, rubric
    from pytest_evalgate.metrics.judged.preferring import preference
    from pytest_evalgate.metrics.judged.rag import (
        answer_correctness,
        answer_relevancy,
        context_precision,
        context_recall,
        faithfulness,
    )
    from pytest_evalgate.metrics.local.factories import (
        embedding_relevancy,
        entailment,
        semantic_similarity,
    )
    from pytest_evalgate.metrics.overlap import context_overlap
    from pytest_evalgate.metrics.quantities import numeric
    from pytest_evalgate.metrics.ranking import hit_rate, map, mrr, ndcg, precision, recall
    from pytest_evalgate.metrics.spending import calls, cost, latency, tokens
    from pytest_evalgate.metrics.tools import tool_arguments, tool_order, tools_called
    from pytest_evalgate.metrics.whole_set import macro_f1, percentile
    from pytest_evalgate.metrics.wrapping import wrap

__all__ = [
    "answer_correctness",
    "answer_relevancy",
    "calls",
    "choice",
    "contains",
    "context_overlap",
    "context_precision",
    "context_recall",
    "cost",
    "embedding_relevancy",
    "entailment",
    "exact_match",
    "faithfulness",
    "hit_rate",
    "json_schema",
    "judged_refusal",
    "latency",
    "macro_f1",
    "map",
    "mrr",
    "ndcg",
    "numeric",
    "percentile",
    "precision",
    "preference",
    "recall",
    "regex",
    "rubric",
    "semantic_similarity",
    "token_f1",
    "tokens",
    "tool_arguments",
    "tool_order",
    "tools_called",
    "wrap",
]

_import_on_first_use(
    globals(),
    {
        "answers": ["contains", "exact_match", "token_f1"],
        "formats": ["json_schema", "regex"],
        "judged.criteria": ["judged_refusal", "rubric"],
        "judged.rag": [
            "answer_correctness",
            "answer_relevancy",
            "context_precision",
            "context_recall",
            "faithfulness",
        ],
        "local.factories": ["embedding_relevancy", "entailment", "semantic_similarity"],
        "choices": ["choice"],
        "overlap": ["context_overlap"],
        "judged.preferring": ["preference"],
        "whole_set": ["macro_f1", "percentile"],
        "wrapping": ["wrap"],
        "quantities": ["numeric"],
        "ranking": ["hit_rate", "map", "mrr", "ndcg", "precision", "recall"],
        "spending": ["calls", "cost", "latency", "tokens"],
        "tools": ["tool_arguments", "tool_order", "tools_called"],
    },
)
