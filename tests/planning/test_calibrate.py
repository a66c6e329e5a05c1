import json
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

from pytest_evalgate import compare_runs
from pytest_evalgate.baseline.file import make_baseline, write_baseline
from pytest_evalgate.cli import main
from pytest_evalgate.files.results import write_result
from pytest_evalgate.planning import calibration as calibrating
from pytest_evalgate.records.result import make_result
from tests.scored import gate, run_of

FLAKY = np.random.default_rng(0).integers(2, size=(20, 4))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calibrating, "MOST_RESHUFFLES", 200)


@pytest.fixture
def calibrate(capsys):
    def calibrate(*arguments):
        assert main(["calibrate", *map(str, arguments), "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)

    return calibrate


@pytest.fixture
def printed(capsys):
    def printed(*arguments, status=0):
        assert main(["calibrate", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        assert all(len(line) <= 80 for line in out.splitlines())
        return " ".join((out + err).split())

    return printed


def table(scores, name="runs.csv", column="score"):
    """`scores` is (case, repeat)."""
    rows = [f"c{case:05},{value}" for case, values in enumerate(scores) for value in values]
    Path(name).write_text("\n".join([f"id,{column}", *rows]))
    return name


def baseline(run, name="base.json"):
    write_baseline(Path(name), make_baseline("gate", run, "none"))
    return name


def test_the_thresholds_rate_is_the_exact_one(calibrate, monkeypatch):
    monkeypatch.setattr(calibrating, "MOST_RESHUFFLES", 2000)
    flips = [passed * (4 - passed) / 12 for passed in FLAKY.sum(axis=1)]
    total = reduce(np.convolve, ([flip, 1 - 2 * flip, flip] for flip in flips))
    found = calibrate(table(FLAKY))
    assert found["threshold"]["low"] < total[:20].sum() < found["threshold"]["high"]
    assert 0.005 < found["gate"]["rate"] < 0.035
    assert found["any_broken"]["rate"] == pytest.approx(1 - np.prod(1 - np.array(flips)), abs=0.01)


def test_files_of_any_kind_give_what_their_repeats_in_one_file_do(calibrate):
    write_result(Path("result.json"), make_result([gate(np.ones(20), FLAKY[:, 2])]))
    files = [table(FLAKY[:, :1], "a.csv"), baseline(run_of(FLAKY[:, 1])), "result.json"]
    assert calibrate(*files) == calibrate(table(FLAKY[:, :3]))


def test_drift_of_a_whole_run_is_not_shuffled_away(calibrate, printed):
    scores = np.random.default_rng(0).uniform(0.4, 0.6, (30, 3)) - [0, 0, 0.2]
    files = [table(scores[:, [run]], f"{run}.csv") for run in range(3)]
    verdicts = [compare_runs(baseline=a, current=b).verdict for a in files for b in files]
    assert calibrate(*files)["gate"]["as_run"] == verdicts.count("regressed") == 2
    assert printed(*files).startswith("DRIFT: whole runs differ in score; the gate blocks 2 of 6")


def test_a_group_is_reshuffled_as_one(calibrate):
    # Within each group the changes cancel, and they only do so if its cases take the same runs.
    run = run_of([[0, 1], [1, 0]] * 10, np.arange(20) // 2)
    assert calibrate(baseline(run))["threshold"]["rate"] == 0


def test_the_noisiest_come_first(calibrate, printed):
    file = table([[0.5, 0.5]] * 5 + [[0.4, 0.5], [0.1, 0.9], [0.3, 0.6]])
    assert [case["id"] for case in calibrate(file)["noisiest"]] == ["c00006", "c00007", "c00005"]
    text = printed(file)
    assert text.startswith("FALSE ALARMS: the gate blocks 0.0% of unchanged runs (0.0% to 1.8%)")
    assert "(3 of 8 vary)" in text


def test_a_deterministic_system_is_told_of_max_broken(printed):
    text = printed(table([[1, 1], [0, 0]] * 5))
    assert text.startswith("NO NOISE: all 10 cases scored the same in 2 runs")
    assert "max_broken=0" in text


def test_uneven_and_many_repeats(calibrate):
    rng = np.random.default_rng(0)
    found = calibrate(table([rng.random(repeats) for repeats in (1, 2, 3, 12, 12, 12, 12, 12)]))
    assert (found["cases"], found["runs"], found["pairs"]) == (7, 12, 22)
    assert found["notes"] == ["Left out: 1 case with only one run, or edited between runs."]


def test_an_eager_test_is_found_out(printed):
    Path("pyproject.toml").write_text('[tool.evalgate]\ntest = "bootstrap"\n')
    scores = np.random.default_rng(0).random((5, 10))
    assert printed(table(scores)).startswith("TOO MANY FALSE ALARMS")


def test_one_gate_of_a_result_is_picked(calibrate, printed):
    gates = [replace(gate(FLAKY, FLAKY[:n]), id=name) for name, n in (("bot", 20), ("search", 9))]
    write_result(Path("result.json"), make_result(gates))
    assert "--gate ID. It has bot and search." in printed("result.json", status=2)
    assert calibrate("result.json", "--gate", "search")["cases"] == 9


def test_what_auto_records_is_enough(calibrate, printed):
    Path("pyproject.toml").write_text('[tool.evalgate]\nrepeats = "auto"\n')
    found = calibrate(baseline(run_of(FLAKY)))
    assert (found["runs"], found["gate"]) == (4, calibrate(table(FLAKY))["gate"])
    assert "one run a case" in found["notes"][0]
    write_result(Path("result.json"), make_result([gate(FLAKY, FLAKY[:, :1], repeats="auto")]))
    assert "the baseline has them" in printed("result.json", status=2)


def test_bad_input(printed):
    once = table(FLAKY[:, :1], "once.csv")
    assert "no case was run twice" in printed(once, status=2)
    assert "given twice" in printed(once, once, status=2)
    assert "needs 5 scored cases" in printed(table(FLAKY[:3]), status=2)
    assert "score is missing" in printed(once, table(FLAKY, column="f1"), status=2)
    assert "no metric is gated" in printed(table(FLAKY, column="latency"), status=2)
    versions = [baseline(run_of(FLAKY, fingerprint=v), f"{v}.json") for v in "ab"]
    assert "is not scored as in a.json" in printed(*versions, status=2)
