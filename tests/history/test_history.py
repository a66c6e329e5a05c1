import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from pytest_evalgate import cli
from pytest_evalgate.baseline.file import Acceptance, baseline_name, baseline_text, make_baseline
from pytest_evalgate.history.page import plot_of
from pytest_evalgate.history.timeline import Timeline, Version
from pytest_evalgate.records.metric import MetricSpec
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial

GATE = "evals/test_bot.py::test_bot"
F1 = MetricSpec(name="f1", fingerprint="one")


class Repository:
    def __init__(self, top, capsys):
        self.top, self._capsys = top, capsys

    def git(self, *arguments):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        subprocess.run(["git", *who, *arguments], cwd=self.top, check=True, capture_output=True)

    def commit(self, subject="Change"):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", subject)

    def path(self, gate=GATE, folder="baselines"):
        return self.top / folder / baseline_name(gate)

    def record(self, right, cases=20, specs=(F1,), why=None, subject="Change", **where):
        def case(n):
            scores = {s.name: float(n) if s.statistic else float(n < right) for s in specs}
            return CaseRun(id=f"q{n}", hash="h", trials=[Trial(scores=scores)])

        run = ArmRun(metrics=specs, cases=[case(n) for n in range(cases)])
        made = make_baseline(where.get("gate", GATE), run, "none")
        made = replace(made, accepted=why and Acceptance(reason=why, stamp="s"))
        self.path(**where).parent.mkdir(parents=True, exist_ok=True)
        self.path(**where).write_text(baseline_text(made), "utf-8")
        self.commit(subject)

    def history(self, *arguments, status=0):
        assert cli.main(["history", *arguments]) == status
        return "".join(self._capsys.readouterr())

    def gates(self, *arguments):
        return json.loads(self.history("--format=json", *arguments))["gates"]

    def column(self, field, *arguments):
        (gate,) = self.gates(*arguments)
        return [v["figures"].get("f1") if field == "f1" else v[field] for v in gate["versions"]]


@pytest.fixture
def repo(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "no-config"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    made = Repository(tmp_path / "project", capsys)
    made.top.mkdir()
    monkeypatch.chdir(made.top)
    made.git("init", "-b", "main")
    return made


def test_each_figure_by_commit_and_a_reason_only_where_it_was_given(repo):
    repo.record(18, subject="Add the gate")
    repo.commit("Touch no baseline")
    repo.record(12, why="a cheaper model")
    repo.record(12, folder="baselines/anchors")
    repo.record(13, why="a cheaper model")
    assert repo.column("f1") == [0.9, 0.6, 0.65]
    assert repo.column("accepted") == [None, "a cheaper model", None]
    assert repo.column("accepted", "--last=1") == [None]
    lines = repo.history().splitlines()
    assert (lines[0], lines[2].split()[2:]) == (GATE, ["20", "0.900", "Add", "the", "gate"])
    assert lines[4].strip() == "Accepted: a cheaper model"
    assert "--last 3" in repo.history("--last=2")


def test_a_merged_branch_is_one_step(repo):
    repo.record(18)
    repo.git("switch", "-c", "change")
    repo.record(2)
    repo.record(16, why="on purpose")
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "change", "-m", "Merge")
    assert (repo.column("f1"), repo.column("accepted")) == ([0.9, 0.8], [None, "on purpose"])


def test_a_changed_metric_or_set_of_cases_is_marked(repo):
    other = MetricSpec(name="other")
    repo.record(10)
    repo.record(10, specs=[F1, other])
    repo.record(10, specs=[replace(F1, fingerprint="two"), other])
    repo.record(10, specs=[replace(F1, fingerprint="two", revision=1), other])
    repo.record(10, cases=10, specs=[replace(F1, fingerprint="two", revision=1), other])
    assert repo.column("not_comparable") == [[], [], ["f1"], ["f1"], ["f1", "other"]]
    assert "1.000*" in repo.history()
    assert "* 10 cases removed" in repo.history()


def test_renamed_damaged_and_deleted(repo):
    repo.record(18)
    repo.path().unlink()
    repo.record(17, gate="bot", folder="evals/baselines")
    path = repo.path("bot", "evals/baselines")
    for text in ("<<<<<<< HEAD\n", "[]", '{"format": 99}'):
        path.write_text(text)
        repo.commit()
    repo.record(8, cases=10, gate="bot", folder="evals/baselines")
    path.unlink()
    (repo.top / "manifest-0123abcd.json").write_text("{}")
    repo.commit()
    assert repo.column("f1") == [0.9, 0.85, None, None, None, 0.8, None]
    words = ["", GATE, "damaged", "damaged", "later release", "10 cases removed", "deleted"]
    assert all(word in "".join(n) for word, n in zip(words, repo.column("notes"), strict=True))


def test_a_percentile_is_no_mean_and_a_relative_metric_has_no_history(repo):
    p95 = MetricSpec(name="p95", high=None, statistic="p95")
    repo.record(10, specs=[p95, MetricSpec(name="preference", relative=True)])
    assert repo.column("figures") == [{"p95": pytest.approx(np.percentile(range(20), 95))}]


def test_one_project_and_one_gate_are_picked(repo, monkeypatch):
    for project, gate in (("a", "one"), ("a", "one more"), ("b", "other")):
        repo.record(10, gate=gate, folder=f"{project}/baselines")
        (repo.top / project / "pyproject.toml").touch()
    monkeypatch.chdir(repo.top / "a")
    picked = [{gate["id"] for gate in repo.gates(*part)} for part in ([], ["one"], ["more"])]
    assert picked == [{"one", "one more"}, {"one"}, {"one more"}]
    assert "Did you mean" in repo.history("one mroe", status=2)


def test_a_shallow_clone_says_so(repo, tmp_path, monkeypatch):
    repo.record(18)
    repo.record(10)
    assert "shallow" not in repo.history()
    repo.git("clone", "--depth=1", repo.top.as_uri(), str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    assert (repo.column("f1"), "git fetch --unshallow" in repo.history()) == ([0.5], True)


def test_no_baseline_no_repository_and_no_git(repo, tmp_path, monkeypatch):
    assert "--evalgate-update" in repo.history(status=2)
    (tmp_path / "plain").mkdir()
    monkeypatch.chdir(tmp_path / "plain")
    assert "no git repository" in repo.history(status=2)
    monkeypatch.setenv("PATH", "")
    assert "git was not found" in repo.history(status=2)


def test_text_stays_text(repo):
    hostile = '::error::"><script>\x1b[2J ##[error]'
    repo.record(10, gate=hostile, why=hostile, subject=hostile, specs=[MetricSpec(name=hostile)])
    printed = repo.history("--html=h.html") + repo.history("--format=json")
    page = (repo.top / "h.html").read_text("utf-8")
    assert not any(line.lstrip().startswith("::") for line in printed.splitlines())
    assert [bad for bad in ("\x1b", "##[") if bad in printed + page] == []
    assert ("<script" in page, "&lt;script&gt;" in page, page.count("<circle")) == (False, True, 1)
    assert repo.column("accepted") == [hostile]


def test_a_plot_joins_only_figures_that_can_be_compared():
    steps = [(0.9, ()), (0.5, ()), (0.7, ["f1"]), (None, ()), (0.6, ()), (0.6, ())]
    versions = [
        Version(commit=str(n), date="", subject="", figures={"f1": value}, not_comparable=marked)
        for n, (value, marked) in enumerate(steps)
    ]
    plot = plot_of(Timeline(id="", path="", metrics={}, versions=versions, earlier=0), "f1")
    assert [(a.version.commit, b.version.commit) for a, b in plot.joins] == [("0", "1"), ("4", "5")]
    high, low, middle = plot.points[:3]
    assert high.y < low.y
    assert (middle.y, low.x < plot.breaks[0] < middle.x) == ((high.y + low.y) / 2, True)
