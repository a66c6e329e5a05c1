"""The diagnosis of whole projects, run by pytest."""

import json
import os
import subprocess
import sys

import pytest

from pytest_evalgate import Output, metrics
from pytest_evalgate.cli import main
from tests.conftest import ROOT
from tests.diagnose.built import INVENTED, POLICY, strict_judge
from tests.project import number, questions


@pytest.mark.slow
def test_the_demos_harmful_setting_is_traced(tmp_path):
    result = tmp_path / "result.json"
    options = ["--evalgate", "--evalgate-ablate", f"--evalgate-json={result}"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "examples/support", *options],
        cwd=ROOT,
        env=os.environ | {"DEMO_CHANGE": "two-settings"},
        capture_output=True,
        text=True,
        check=False,
    )
    (gate,) = json.loads(result.read_text("utf-8"))["gates"]
    diagnosis = gate["diagnosis"]
    assert (done.returncode, diagnosis["changed"]) == (1, ["top_k", "chunk_words"])
    traced = [one["culprits"] for one in diagnosis["ablations"] if one["cause"]]
    assert traced == [["chunk_words"], ["chunk_words"]]
    assert "It was chunk_words" in done.stdout


def breaks_on(setting):
    def task(case, arm):
        return "wrong" if arm.config.get(setting) and number(case) < 15 else case.expected

    return task


def test_a_red_run_is_ablated_and_then_explained(project, monkeypatch, capsys):
    old, new = {"a": 0, "b": 0}, {"a": 1, "b": 1}
    project.record(breaks_on("b"), cases=questions(20), metrics=[metrics.exact_match()], config=old)
    assert project.check(config=new).says("no single one can be blamed", "--evalgate-ablate")
    assert project.run("--evalgate", "--evalgate-ablate", json=False).says("It was b")
    monkeypatch.chdir(project.root)
    capsys.readouterr()
    assert main(["explain"]) == 0
    assert "b alone 1.000 0.250 -0.750" in " ".join(capsys.readouterr().out.split())


def test_a_new_setting_is_not_cleared_by_an_ablation_that_skipped_it(project):
    cases, scored = questions(20), [metrics.exact_match()]
    project.record(breaks_on("new"), cases=cases, metrics=scored, config={"a": 0})
    project.gate(config={"a": 1, "new": 1})
    ran = project.run("--evalgate", "--evalgate-ablate")
    assert ran.says("Not a: with the old values too", "Look at new, which could not be put back")


def test_factors_print_on_a_recording(project):
    ran = project.record(
        breaks_on("b"),
        cases=questions(20),
        metrics=[metrics.exact_match()],
        factors={"a": [0, 1], "b": [0, 1], "seed": range(2)},
        random_factors=["seed"],
    )
    assert ran.says("b=1 -0.750", "a=1 x b=1 0.000", "2 values of seed")


def test_the_ledger_reads_the_ranks_that_a_baseline_kept(project):
    def ranker(lost):
        def task(case):
            ranking = ["a", "b", "gold"] if number(case) in lost else ["gold", "a", "b"]
            return Output(ranking=ranking, candidates=sorted(ranking))

        return task

    def late(case, output):
        return number(case) >= 8

    cases = questions(20, relevant={"gold": 1})
    project.record(ranker([0]), cases=cases, metrics=[metrics.ndcg(k=5)], slices=[late])
    ran = project.check(ranker(range(8, 20)))
    assert ran.says("12 queries lost and 1 won against the baseline", "12 cases tagged late=yes")
    assert ran.gate["diagnosis"]["ledger"]["achieved"] == ran.metric("ndcg@5")["current_mean"]


def test_a_judge_reviews_in_the_run(project):
    def bot(invents):
        return lambda case: Output(
            INVENTED if number(case) < invents else POLICY, contexts=[POLICY]
        )

    cases = questions(20, expected=POLICY)
    settings = {"attribution": "judge", "judge": strict_judge}
    project.record(bot(0), cases=cases, metrics=[metrics.token_f1()], **settings)
    assert project.check(bot(9)).says("flagged 9 answers", "confirmed 9 and overturned 0")
