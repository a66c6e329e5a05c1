import re
from collections import defaultdict
from statistics import fmean

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate import Case, Output, metrics

CUT = {
    "ndcg_cut": metrics.ndcg,
    "recall": metrics.recall,
    "P": metrics.precision,
    "map_cut": metrics.map,
    "success": metrics.hit_rate,
}
UNCUT = {
    "ndcg": metrics.ndcg,
    "set_recall": metrics.recall,
    "set_P": metrics.precision,
    "map": metrics.map,
    "recip_rank": metrics.mrr,
}
FACTORIES = [*CUT.values(), metrics.mrr]


def score(metric, ranking, relevant):
    return metric(Case(id="1", input="?", relevant=relevant), Output(ranking=ranking))


def counterpart(measure, min_grade):
    """Our metric for a trec_eval measure such as P_5, or None."""
    cut = re.fullmatch(r"(\w+)_(\d+)", measure)
    factory, k = (CUT.get(cut[1]), int(cut[2])) if cut else (UNCUT.get(measure), None)
    if factory is None:
        return None
    return factory(k) if factory is metrics.ndcg else factory(k, min_grade=min_grade)


def oracle(measures, ranking, relevant, min_grade):
    evaluator = pytrec_eval.RelevanceEvaluator({"q": relevant}, measures, relevance_level=min_grade)
    return evaluator.evaluate({"q": {doc: -float(rank) for rank, doc in enumerate(ranking)}})["q"]


documents = st.sampled_from([f"d{number}" for number in range(25)])


@given(
    ranking=st.lists(documents, min_size=1, unique=True),
    relevant=st.dictionaries(documents, st.integers(0, 4), min_size=1),
    k=st.integers(1, 30),
    min_grade=st.integers(1, 3),
)
def test_agrees_with_pytrec_eval(ranking, relevant, k, min_grade):
    expected = oracle({*UNCUT, *(f"{name}.{k}" for name in CUT)}, ranking, relevant, min_grade)
    ours = {name: score(counterpart(name, min_grade), ranking, relevant) for name in expected}
    assert len(ours) == 10
    assert ours == pytest.approx(expected, abs=1e-9)
    cut = oracle({"recip_rank"}, ranking[:k], relevant, min_grade)["recip_rank"]
    assert score(metrics.mrr(k, min_grade=min_grade), ranking, relevant) == pytest.approx(cut)


def rows(path):
    return [line.split() for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("output", "qrels", "results", "depth", "min_grade", "figures"),
    [
        ("out.test.aq", "qrels.test", "results.test", None, 1, 176),
        ("out.test.aqc", "qrels.test", "results.trunc", None, 1, 176),
        ("out.test.aqcM", "qrels.test", "results.trunc", 100, 1, 176),
        ("out.test.aql", "qrels.rel_level", "results.test", None, 2, 176),
        ("out.test.meas_params", "qrels.test", "results.test", None, 1, 44),
    ],
)
def test_reaches_trec_evals_outputs(public_data, output, qrels, results, depth, min_grade, figures):
    folder = public_data("trec")
    judged, scored = defaultdict(dict), defaultdict(list)
    for topic, _, doc, grade in rows(folder / qrels):
        judged[topic][doc] = int(grade)
    for topic, _, doc, _, value, *_ in rows(folder / results):
        scored[topic].append((float(value), doc))
    ranked = {t: [doc for _, doc in sorted(scored[t], reverse=True)][:depth] for t in judged}

    expected, ours = {}, {}
    for measure, topic, value, *_ in rows(folder / output):
        if metric := counterpart(measure, min_grade):
            topics = judged if topic == "all" else [topic]
            ours[measure, topic] = fmean(score(metric, ranked[t], judged[t]) for t in topics)
            expected[measure, topic] = float(value)
    assert len(ours) == figures
    assert ours == pytest.approx(expected, abs=0.0000501)


def test_the_ideal_ranking_comes_from_all_judgments():
    relevant = dict.fromkeys(["d1", "d2", "d3", "d4"], 1)
    assert score(metrics.ndcg(), ["d1"], relevant) == pytest.approx(0.39038, abs=1e-5)


def test_repeats_are_dropped_before_the_cut():
    assert score(metrics.recall(2), ["a", "a", "a", "b"], {"a": 1, "b": 1}) == 1
    assert score(metrics.precision(3), ["a", "a", "a"], {"a": 1}) == 1 / 3


@pytest.mark.parametrize("k", [10, None])
@pytest.mark.parametrize("factory", FACTORIES)
def test_edges(factory, k):
    assert score(factory(k), [], {"a": 1}) == 0
    assert score(factory(k), ["a", "b"], {"a": 0, "b": -1}) == 0
    assert score(factory(k), ["a"], {}) is None
    with pytest.raises(ValueError, match=r"output\.ranking.*Output\(ranking="):
        score(factory(k), None, {"a": 1})


def test_names():
    names = ["ndcg@10", "recall@10", "precision@10", "map@10", "hit_rate@10", "mrr@10"]
    assert [factory().name for factory in FACTORIES] == names
    assert metrics.map(None).name == "map"
