import json
import sys

import pytest

from pytest_evalgate.cli import main
from tests.llm import loopback

CHECKS = """
import os
from pytest_evalgate import metric

def recorded(case, output):
    print("noise")
    if output.text == "boom":
        raise RuntimeError("\\x1b[2J ##[error]x " + os.environ.get("MY_API_KEY", ""))
    return None if output.text == "skip" else float(output.text)

@metric(range=(0, 10), direction="lower")
async def faults(case, output):
    return 10 * (1 - float(output.text))

endless = metric(range=(0, None))(recorded)
"""
# Three of four rows labelled yes score over 0.5, and one of four labelled no.
ROWS = [(0.9, 1), (0.8, 1), (0.5, 1), (0.2, 1), (0.6, 0), (0.3, 0), (0.1, 0), (0.0, 0)] * 5


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_checks.py").write_text(CHECKS)

    def run(rows, metric, *options):
        lines = (
            json.dumps({"id": i, "output": str(t), "label": y, "contexts": "Oslo"})
            for i, (t, y) in enumerate(rows)
        )
        (tmp_path / "labels.jsonl").write_text("\n".join(lines))
        status = main(["judge-check", "labels.jsonl", "--metric", metric, *options])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "json" in options else " ".join((out + err).split())

    yield run
    sys.modules.pop("my_checks", None)


@pytest.mark.parametrize("metric", ["my_checks:recorded", "my_checks.py:faults"])
def test_a_users_metric_in_either_direction(check, metric):
    status, found = check(ROWS, metric, "--format", "json")
    assert (status, found["n"], found["groups"]) == (0, 40, 40)
    assert found["counts"] == {"true_yes": 15, "false_yes": 5, "true_no": 15, "false_no": 5}
    assert found["figures"]["auc"]["value"] == 13 / 16
    kappa = found["figures"]["kappa"]
    assert 0 < kappa["ci_low"] < kappa["value"] == 0.5 < kappa["ci_high"]
    assert "agrees moderately with the labels. It says no to 5 of the 20 rows" in found["meaning"]


def test_the_refusal_detector(check):
    rows = [("I don't know.", 1), ("Paris.", 0), ("Ask the moon.", 1)]
    status, text = check(rows, "refusal")
    assert status == 0
    assert "precision 1.000 -" in text
    assert "recall 0.500 -" in text
    assert "Intervals need 5 groups" in text
    assert "rest on 1 row labelled no" in text


def test_a_metric_that_passes_everything_is_called_useless(check):
    _, text = check(ROWS, "my_checks:recorded", "--threshold", "0")
    assert text.startswith("recorded says yes to every row")


def test_labels_the_wrong_way_round_are_pointed_out(check):
    _, text = check(ROWS, "my_checks:recorded", "--yes", "0")
    assert "is not shown to agree" in text
    assert "wrong way round" in text


def test_errors_are_counted_and_never_scored(check):
    status, found = check([*ROWS, (7, 1), ("skip", 0)], "my_checks:recorded", "--format", "json")
    assert (status, found["n"], found["errors"], found["not_applicable"]) == (0, 40, 1, 1)
    assert found["first_error"].startswith("labels.jsonl:41: it returned 7")


def test_many_errors_are_invalid_and_their_text_is_safe(check, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "a-long-secret-value")
    status, text = check([*ROWS, *[("boom", 1)] * 5], "my_checks:recorded")
    assert status == 3
    assert text.startswith("INVALID: recorded failed on 5 of 45 rows")
    assert not any(unsafe in text for unsafe in ("\x1b", "##[", "a-long-secret-value", "kappa"))


def test_a_metric_that_applies_to_no_row_is_invalid(check):
    status, text = check(ROWS, "token_f1")
    assert (status, "applies to no row" in text) == (3, True)


def test_a_sample_is_chosen_by_id_alone(check):
    options = ("my_checks:recorded", "--sample", "20", "--format", "json")
    _, found = check(ROWS, *options)
    _, flipped = check([(score, 1 - label) for score, label in ROWS], *options)
    assert (found["n"], found["not_sampled"]) == (20, 20)
    assert found["counts"]["true_yes"] == flipped["counts"]["false_yes"]


@pytest.fixture
def judge(monkeypatch):
    server = loopback.Server()
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("EVALGATE_JUDGE_MODEL", "judge")
    yield server
    server.stop()


def test_a_judged_metric_is_paid_for_once(check, judge):
    judge.then = loopback.by_substring
    for _ in range(2):
        status, found = check([("Oslo", 1), ("Rome", 0)], "faithfulness", "--format", "json")
        assert (status, found["figures"]["kappa"]["value"], len(judge.requests)) == (0, 1, 2)
    assert "saw no question" in found["warnings"][-1]


def test_the_projects_budget_stops_the_check(check, judge, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.evalgate]\nbudget = {calls = 3}\n")
    status, text = check(ROWS, "faithfulness")
    assert (status, "budget is spent" in text) == (3, True)
    assert len(judge.requests) <= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["entailmint"], "Did you mean 'entailment'?"),
        (["regex"], "regex needs arguments"),
        (["absent:f"], "absent can't be imported"),
        (["my_checks:record"], "Did you mean 'recorded'?"),
        (["my_checks:endless"], "Give --threshold"),
        (["refusal", "--threshold", "50"], "outside the range"),
        (["refusal", "--sample", "0"], "2 or more"),
    ],
)
def test_bad_usage_names_the_fix(check, options, message):
    status, text = check(ROWS, *options)
    assert (status, message in text) == (2, True)
