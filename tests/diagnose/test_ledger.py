import hashlib
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate import Output
from pytest_evalgate.diagnose.ledger import ledger
from pytest_evalgate.records.diagnosis import RankMoves
from pytest_evalgate.records.runs import Trial
from tests.diagnose.built import config, diagnosed, ranked

DOCUMENTS = list("abcdefgh")


@st.composite
def query(draw):
    relevant = draw(st.dictionaries(st.sampled_from(DOCUMENTS), st.integers(0, 3), min_size=1))
    candidates = draw(st.lists(st.sampled_from(DOCUMENTS), min_size=1, unique=True))
    return (
        relevant,
        candidates,
        draw(st.permutations(candidates)),
        draw(st.permutations(candidates)),
    )


def trec_ndcg(relevant, ranking, k):
    judge = pytrec_eval.RelevanceEvaluator({"q": relevant}, {f"ndcg_cut.{k}"})
    scores = {document: -float(rank) for rank, document in enumerate(ranking)}
    return judge.evaluate({"q": scores})["q"][f"ndcg_cut_{k}"]


def both_sides(queries, k):
    before = ranked({f"q{i}": (q[0], q[1], q[2]) for i, q in enumerate(queries)}, k)
    after = ranked({f"q{i}": (q[0], q[1], q[3]) for i, q in enumerate(queries)}, k)
    return ledger(after, before)


@given(st.lists(query(), min_size=1, max_size=8), st.integers(1, 5))
def test_the_gaps_add_up_to_what_was_lost(queries, k):
    found = both_sides(queries, k)
    best = [sorted(pool, key=lambda d, r=rel: -r.get(d, 0)) for rel, pool, _, _ in queries]
    oracle = fmean(trec_ndcg(q[0], order, k) for q, order in zip(queries, best, strict=True))
    achieved = fmean(trec_ndcg(q[0], q[3], k) for q in queries)
    assert (found.oracle, found.achieved) == pytest.approx((oracle, achieved))
    assert found.candidate_gap + found.ranking_gap == pytest.approx(1 - achieved)
    assert min(found.candidate_gap, found.ranking_gap) >= -1e-12


@given(st.lists(query(), min_size=1, max_size=8), st.integers(1, 5))
def test_each_query_is_in_exactly_one_class(queries, k):
    found = both_sides(queries, k)
    for index, (relevant, pool, before, after) in enumerate(queries):
        reachable = any(relevant.get(d, 0) > 0 for d in pool)
        hit = any(relevant.get(d, 0) > 0 for d in after[:k])
        change = round(trec_ndcg(relevant, after, k) - trec_ndcg(relevant, before, k), 9)
        fits = {
            "no_candidate": not reachable,
            "below_k": reachable and not hit,
            "worse": hit and change < 0,
            "improved": hit and change > 0,
            "tied": hit and change == 0,
        }
        assert [kind for kind in fits if fits[kind]] == [found.classes[f"q{index}"]]
    assert +Counter(found.counts) == Counter(found.classes.values())
    assert sum(found.counts.values()) == found.wins + found.ties + found.losses == len(queries)


def at(rank):
    """A query whose one relevant document is ranked here."""
    ranking = [*DOCUMENTS[: rank - 1], "gold", *DOCUMENTS[rank - 1 :]]
    return {"gold": 1}, ranking, ranking


def test_rank_moves_and_a_loss_that_left_the_top():
    before = ranked({"out": at(1), "in": at(5), "up": at(3), "same": at(2), "low": at(6)}, k=3)
    after = ranked({"out": at(4), "in": at(3), "up": at(1), "same": at(2), "low": at(7)}, k=3)
    found = ledger(after, before)
    assert found.moves == RankMoves(up=2, same=1, down=2, into_top=1, out_of_top=1)
    assert (found.k, found.wins, found.ties, found.losses) == (3, 2, 2, 1)
    assert found.classes["out"] == "below_k"


def test_the_example_has_the_smallest_hash():
    run = ranked({f"q{i}": at(1) for i in range(30)})
    hashes = {hashlib.sha256(f"evalgate-example:q{i}".encode()).hexdigest(): i for i in range(30)}
    assert ledger(run, run).examples == {"tied": f"q{hashes[min(hashes)]}"}


def test_a_named_reference_replaces_the_baseline():
    runs = {rank: ranked({f"q{i}": at(rank) for i in range(6)}) for rank in (1, 2, 3)}
    gate = diagnosed(runs[3], runs[2], [config("first", runs[1])], reference="first")
    assert gate.diagnosis.ledger.counts["worse"] == 6
    assert diagnosed(runs[3], runs[2]).diagnosis.ledger.counts["improved"] == 6


def test_a_recording_has_gaps_but_no_wins():
    found = diagnosed(None, ranked({f"q{i}": at(3) for i in range(6)})).diagnosis.ledger
    assert (found.ranking_gap, found.counts["no_reference"], found.ties) == (0.5, 6, 0)


def test_repeats_are_averaged_and_errors_are_counted_apart():
    run = ranked({"first": at(1), "third": at(3)})
    first, third = run.cases
    error = Trial(error="down")
    cases = [
        replace(first, trials=[*first.trials, *third.trials, error]),
        replace(third, trials=[error]),
    ]
    found = ledger(replace(run, cases=cases), run)
    assert (found.n, found.errors, found.achieved) == (1, 1, 0.75)


def test_a_ranked_document_counts_as_a_candidate():
    found = ledger(ranked({"q": ({"gold": 1}, ["a"], ["a", "b", "gold"])}), None)
    assert (found.oracle, found.achieved) == (1, 0.5)


def test_there_is_no_ledger_without_candidates():
    run = ranked({"q": at(1)})
    trial = replace(run.cases[0].trials[0], output=Output(ranking=["gold"]))
    assert ledger(replace(run, cases=[replace(run.cases[0], trials=[trial])]), run) is None
