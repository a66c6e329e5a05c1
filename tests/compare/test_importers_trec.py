from pathlib import Path

import pytest

from pytest_evalgate import InputError, compare_runs, metrics
from pytest_evalgate.cli import main

QRELS = "".join(f"q{n} 0 good 2\nq{n} 0 fair 1\n" for n in range(6))


def run(*documents, queries=range(6)):
    return "".join(
        f"q{n} Q0 {document} 1 {score} mine\n" for n in queries for document, score in documents
    )


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def compare(current, qrels=QRELS, **options):
        for name, text in {"a.run": run(("good", 2)), "b.run": current, "qrels": qrels}.items():
            Path(name).write_text(text, encoding="utf-8")
        return compare_runs(baseline="a.run", current="b.run", qrels="qrels", **options)

    return compare


def test_order_is_by_score_then_by_id_descending(compare, capsys):
    result = compare(run(("good", 1), ("junk", 1), ("abc", 10), ("abc", 9)), metrics=["mrr"])
    assert (result.verdict, result.metric("mrr").current_mean) == ("regressed", 1 / 3)
    assert result.worst[0].reason == "Relevant at rank 3."
    assert main(["compare", "a.run", "b.run", "--qrels", "qrels"]) == 1
    assert main(["compare", "a.run", "b.run"]) == 2
    assert "Give its judgments with --qrels" in capsys.readouterr().err


def test_a_judged_query_with_no_results_scores_0_and_an_unjudged_one_is_left_out(compare):
    result = compare(run(("good", 1), queries=[0, 1, 2, 99]), metrics=["hit_rate@1"])
    assert (result.cases, result.metric("hit_rate@1").current_mean) == (6, 0.5)
    assert "no results for 3 of the 6 judged queries" in " ".join(result.warnings)


def test_beir_judgments_and_a_metric_with_settings(compare):
    beir = "query-id\tcorpus-id\tscore\n" + QRELS.replace(" 0 ", "\t")
    result = compare(run(("fair", 1)), beir, metrics=[metrics.recall(k=5, min_grade=2)])
    found = result.metric("recall@5")
    assert (found.baseline_mean, found.current_mean) == (1, 0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"current": "q0 Q0 d 1 1 r\nq0 d 1\n"}, "b.run:2: this line has 3 fields"),
        ({"current": "q0 Q0 d 1 nan r\n"}, "b.run:1: the score 'nan' is not a number"),
        ({"current": "other Q0 d 1 1 r\n"}, "b.run: none of its queries is judged"),
        ({"qrels": "q0 0 d high\n"}, "qrels:1: this line holds the grade 'high'"),
        ({"qrels": "q0 0 d 1\nq0 0 d 2\n"}, "qrels:2: .*another grade"),
        ({"qrels": run(("d", 1))}, "qrels:1: this line has 6 fields"),
        ({"qrels": ""}, "qrels: there are no judgments"),
        ({"metrics": ["P_10"]}, "a TREC run has no measure 'P_10'"),
    ],
)
def test_bad_input(compare, given, message):
    with pytest.raises(InputError, match=f"^{message}"):
        compare(**{"current": run(("d", 1))} | given)


def test_the_means_of_trec_eval(public_data):
    folder = public_data("trec")
    names = {"map": "map", "ndcg@10": "ndcg_cut_10", "recall@100": "recall_100"}
    names |= {"mrr": "recip_rank", "precision@10": "P_10", "hit_rate@5": "success_5"}
    files = {"baseline": "results.test", "current": "results.trunc", "qrels": "qrels.test"}
    result = compare_runs(**{key: folder / name for key, name in files.items()}, metrics=[*names])
    for side, output in (("baseline_mean", "out.test.aq"), ("current_mean", "out.test.aqc")):
        lines = map(str.split, (folder / output).read_text().splitlines())
        reported = {fields[0]: fields[2] for fields in lines if fields[1] == "all"}
        ours = [f"{getattr(result.metric(name), side):.4f}" for name in names]
        assert ours == [reported[name] for name in names.values()]
