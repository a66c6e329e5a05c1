"""The examples give the verdicts that they promise, against their committed baselines."""

import os
import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.project import Ran, strict_json

pytestmark = pytest.mark.slow


def python(*args, **env):
    command = [sys.executable, *args]
    env = os.environ | {"PYTHONUTF8": "1"} | env
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, encoding="utf-8")


def gate(folder, tmp_path, **env):
    result = tmp_path / "result.json"
    done = python("-m", "pytest", "--evalgate", folder, f"--evalgate-json={result}", **env)
    print(done.stdout, done.stderr)
    return Ran(done.returncode, done.stdout, strict_json(result))


def test_the_demo_shows_its_six_verdicts():
    done = python("-m", "examples.support.demo")
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = re.findall(r"^(PASS|REGRESSED|INVALID): ", done.stdout, re.M)
    assert verdicts == ["PASS", "REGRESSED", "INVALID", "REGRESSED", "PASS", "REGRESSED"]
    _, unchanged, chunks, cache, strict, shop, parser = re.split(r"### \d of 6", done.stdout)
    assert "Under gold_answer" in unchanged
    assert "chunk_words 100 -> 20" in chunks
    assert "gold_answer was not detected" in cache
    assert "answer_rate fell" in strict
    assert "Warning" not in done.stdout + done.stderr
    assert "token_f1 fell" in parser
    for report in (shop, parser):
        assert set(re.findall(r"(\d+) model calls?", report)) == {"0"}


def test_the_demo_baseline_is_what_the_bot_scores_today(tmp_path):
    ran = gate("examples/support", tmp_path)
    assert {(found["worse"], found["better"]) for found in ran.gate["metrics"]} == {(0, 0)}
    assert (ran.gate["warnings"], ran.gate["cases"] >= 60) == ([], True)


@pytest.mark.parametrize(
    ("fields", "status", "verdict", "ndcg"),
    [("title,text", 0, "pass", 0.66), ("title", 1, "regressed", 0.42)],
)
def test_bm25_on_scifact(public_data, tmp_path, fields, status, verdict, ndcg):
    public_data("scifact")
    ran = gate("examples/scifact", tmp_path, SCIFACT_FIELDS=fields)
    assert (ran.status, ran.verdict, ran.control["outcome"]) == (status, verdict, "detected")
    found = ran.metric("ndcg@10")
    assert (found["n"], found["current_mean"]) == (300, pytest.approx(ndcg, abs=0.01))
    assert bool(ran.gate["worst"]) is (verdict == "regressed")
    assert all(ran.says(case["id"]) for case in ran.gate["worst"][:1])
