import json
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats

from examples.scores import pair
from pytest_evalgate import InputError, compare_runs, metric
from pytest_evalgate.baseline.file import make_baseline, write_baseline
from pytest_evalgate.cli import main
from pytest_evalgate.records.metric import make_spec
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from tests.project import strict_json

GOOD = [0.9, 0.8, 0.95, 0.7, 0.85, 0.9, 0.75, 0.8]
BAD = [0.5, 0.6, 0.4, 0.65, 0.3, 0.7, 0.5, 0.45]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def compare(capsys):
    """Gives the exit status, and all that was printed with its lines unwrapped."""

    def compare(*arguments):
        status = main(["compare", *map(str, arguments)])
        return status, " ".join("".join(capsys.readouterr()).split())

    return compare


def table(name, **columns):
    rows = [[f"q{n}", *cells] for n, cells in enumerate(zip(*columns.values(), strict=True))]
    lines = [",".join(map(str, row)) for row in [["id", *columns], *rows]]
    Path(name).write_text("\n".join(lines), encoding="utf-8")
    return name


def baseline(name, spec, values):
    cases = [
        CaseRun(id=f"q{n}", trials=[Trial(scores={spec.name: v})]) for n, v in enumerate(values)
    ]
    write_baseline(Path(name), make_baseline("gate", ArmRun(metrics=[spec], cases=cases), "text"))
    return name


@pytest.mark.parametrize(
    ("before", "after", "status", "verdict"),
    [
        (GOOD, GOOD, 0, "PASS"),
        (BAD, GOOD, 0, "PASS"),
        (GOOD, BAD, 1, "REGRESSED"),
        (GOOD[:3], BAD[:3], 3, "INVALID"),
        (GOOD, GOOD[:5], 3, "INVALID"),
        ([1] * 20, [1] * 20, 0, "PASS"),
        ([1] * 20, [0] * 20, 1, "REGRESSED"),
        ([0] * 20, [0] * 20, 3, "INVALID"),
    ],
)
def test_exit_status(compare, before, after, status, verdict):
    exited, said = compare(table("a.csv", f1=before), table("b.csv", f1=after))
    assert (exited, said.partition(":")[0]) == (status, verdict)


def test_json_from_python_m_has_the_figures_of_a_paired_t_test():
    files = table("a.csv", f1=GOOD), table("b.csv", f1=BAD)
    with Path("out.json").open("w") as out:
        command = [sys.executable, "-m", "pytest_evalgate", "compare", *files, "--format", "json"]
        assert subprocess.run(command, stdout=out, check=False).returncode == 1
    result = strict_json(Path("out.json"))
    (found,), oracle = result["gates"][0]["metrics"], stats.ttest_rel(BAD, GOOD)
    assert (result["format"], result["verdict"], found["n"]) == (1, "regressed", 8)
    expected = [oracle.pvalue, *oracle.confidence_interval()]
    assert [found["p_value"], found["ci_low"], found["ci_high"]] == pytest.approx(expected)


def test_the_report_says_how_it_read_each_column(compare):
    columns = {
        "group": "abcdefgh",
        "f1": GOOD,
        "stars": range(8),
        "note": "x" * 8,
        "trial": [0] * 8,
    }
    slow = table("b.csv", **columns, latencyMs=range(900, 908))
    status, said = compare(table("a.csv", **columns, latencyMs=range(8)), slow)
    assert status == 0
    assert (
        "f1: higher is better, 0 to 1; stars: higher is better; latencyms: lower is better, "
        "advisory. Both sides: table, paired by id, clustered by group. Ignored: note and trial."
    ) in said


@pytest.mark.parametrize(
    ("name", "is_cost"),
    [
        *((n, True) for n in ("cost", "api_calls", "totalTokens", "response_time", "output_chars")),
        *((n, False) for n in ("token_f1", "tool_calls_correct", "time_awareness")),
    ],
)
def test_cost_columns_are_advisory(name, is_cost):
    rows = [{"id": n, name: value} for n, value in enumerate(GOOD)]
    (found,) = compare_runs(current=rows, baseline=rows).metrics
    assert (found.gated, found.direction) == ((False, "lower") if is_cost else (True, "higher"))


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 1),
        ("--metric steady", 0),
        ("--metric F1", 1),
        ("--metric f1:lower", 0),
        ("--metric f1:advisory --metric steady", 0),
        ("--metric cost --metric steady", 0),
        ("--metric cost:gated", 1),
        ("--metric f1:0..5", 1),
        ("--metric steady --floor steady=0.9", 1),
        ("--min-delta 0.5", 0),
        ("--min-paired-samples 9", 3),
    ],
)
def test_options(compare, options, status):
    before = table("a.csv", f1=GOOD, steady=GOOD, cost=BAD)
    after = table("b.csv", f1=BAD, steady=GOOD, cost=GOOD)
    assert compare(before, after, *options.split())[0] == status


def test_correction_none_gives_the_bare_rule(compare):
    slightly = [v - d for v, d in zip(GOOD, [0.1, 0.1, 0.1, 0.1, 0, 0, 0, 0], strict=True)]
    assert 0.025 < stats.ttest_rel(slightly, GOOD).pvalue < 0.05
    files = table("a.csv", f1=GOOD, other=GOOD), table("b.csv", f1=slightly, other=GOOD[::-1])
    assert (compare(*files)[0], compare(*files, "--correction", "none")[0]) == (0, 1)


def test_a_name_that_sounds_bad_is_questioned_until_settled(compare):
    files = table("a.csv", error_rate=BAD), table("b.csv", error_rate=GOOD)
    assert "--metric error_rate:lower" in compare(*files)[1]
    assert "suggests" not in compare(*files, "--metric", "error_rate:higher")[1]


def test_worst_cases_show_the_text_of_a_table(compare):
    before = table("a.csv", f1=GOOD, question=["Why?"] * 8, response=["Because"] * 8)
    after = table("b.csv", f1=BAD, response=["::error::x"] * 8, f1_reason=["off topic"] * 8)
    said = compare(before, after)[1]
    assert 'asked "Why?" before "Because"' in said
    assert "why off topic" in said


def test_a_baseline_lends_its_direction_and_spelling_to_a_table(compare):
    recorded = baseline("a.json", make_spec("Risk", direction="lower"), BAD)
    status, said = compare(recorded, table("b.csv", Risk=GOOD), "--metric", "risk")
    assert (status, "Risk: lower is better" in said) == (1, True)
    assert "Baseline: baseline, paired by id. Current: table" in said


def test_baselines_of_different_metric_versions_are_not_compared(compare):
    old = baseline("a.json", make_spec("f1"), GOOD)
    assert compare(old, baseline("b.json", make_spec("f1"), BAD))[0] == 1
    assert compare(old, baseline("b.json", make_spec("f1", version=2), BAD))[0] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv b.csv", "b.csv: no such file. Did you mean a.csv?"),
        ("a.csv .", "this is a folder"),
        ("a.csv result.json", "result.json: this is a result"),
        ("a.csv result.json#2", "only promptfoo's results have parts"),
        ("a.csv a.csv --metric f2", "Did you mean 'f1'?"),
        ("old.json old.json --metric f2", "old.json: there is no metric 'f2'"),
        ("a.csv a.csv --metric f1:1..5", "case 'q0' has f1 0.9, outside its range, 1 to 5"),
        ("a.csv a.csv --metric f1:5..1", "from lowest to highest"),
        ("a.csv a.csv --alpha 5", "alpha must be a number between 0 and 1"),
        ("a.csv a.csv --floor f2=1", "floors names 'f2'"),
    ],
)
def test_bad_input_exits_2_with_one_message(capsys, arguments, message):
    table("a.csv", f1=GOOD)
    baseline("old.json", make_spec("f1"), GOOD)
    Path("result.json").write_text('{"format": 1, "verdict": "pass", "gates": []}')
    assert main(["compare", *arguments.split(), "--format", "json"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.parametrize("arguments", ["a.csv", "a.csv b.csv --floor f1", "a b --format xml"])
def test_bad_usage_exits_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["compare", *arguments.split()])


def test_compare_runs_pairs_by_id_and_takes_a_declared_metric():
    @metric(range=(1, 5), direction="lower")
    def effort(case, output): ...

    before = [{"id": n, "effort": 1 + n % 4} for n in range(8)]
    after = [{"id": str(n), "effort": 2 + n % 4} for n in reversed(range(8))]
    result = compare_runs(current=after, baseline=before, metrics=[effort])
    assert (result.verdict, result.metric("effort").worse) == ("regressed", 8)
    with pytest.raises(InputError, match="repeats is for a gate that pytest runs"):
        compare_runs(current=after, baseline=before, repeats=3)


def cut(monkeypatch, path, *systems):
    monkeypatch.setattr(sys, "argv", ["pair", str(path), *systems, "."])
    pair.main()
    return {"baseline": "baseline.csv", "current": "current.csv"}


def test_two_real_models(public_data, monkeypatch):
    path = public_data("scores") / "systems_humaneval_plus.csv.gz"
    files = cut(monkeypatch, path, "claude-3-opus-20240229", "claude-3-haiku-20240307")
    found = compare_runs(**files).metric("score")
    assert (found.status, found.n, found.worse, found.better) == ("regressed", 164, 21, 7)
    assert found.mcnemar_p == pytest.approx(stats.binomtest(7, 28).pvalue)


def test_a_real_leaderboard_with_groups_and_costs(public_data, monkeypatch):
    path = public_data("scores") / "systems_swebench_verified.csv.gz"
    result = compare_runs(**cut(monkeypatch, path, *sorted(pair.rows_by_system(path))[:2]))
    read = [(found.name, found.gated, found.groups) for found in result.metrics]
    assert read == [("score", True, 12), ("cost", False, 12), ("api_calls", False, 12)]


def test_real_repeats_give_the_published_means(public_data, compare):
    files = [public_data("scores") / f"repeats_cruxeval_{task}.csv" for task in ("input", "output")]
    (found,) = json.loads(compare(*files, "--format", "json")[1])["gates"][0]["metrics"]
    assert [found["baseline_mean"], found["current_mean"]] == pytest.approx([0.3595, 0.342125])
