import json
from dataclasses import replace
from itertools import product

import pytest

from pytest_evalgate import compare_runs
from pytest_evalgate.cli import explain as command
from pytest_evalgate.cli import main
from pytest_evalgate.files.results import write_result
from pytest_evalgate.records.result import make_result
from tests.diagnose.built import (
    INVENTED,
    POLICY,
    answered,
    cell,
    diagnosed,
    ranked,
    reviewed,
    strict_judge,
)


@pytest.fixture
def explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EVALGATE_JUDGE_MODEL", raising=False)
    (tmp_path / "pyproject.toml").touch()

    def run(gates, *arguments, status=0):
        if gates is not None:
            write_result(tmp_path / "result.json", make_result(gates))
            arguments = ("result.json", *arguments)
        assert main(["explain", *arguments]) == status
        out, err = capsys.readouterr()
        assert all(len(line) <= 80 for line in out.splitlines())
        return " ".join((out + err).split())

    return run


def bot(invented=INVENTED):
    return diagnosed(answered([POLICY] * 12), answered([invented] * 8 + [POLICY] * 4))


def test_it_recomputes_the_diagnosis(explain):
    said = explain([replace(bot(), diagnosis=None)])
    assert "HALLUCINATION: a sentence overlaps them too little 8 8" in said


def test_it_gives_the_interaction(explain):
    cells = [cell([k * p / 10] * 6, k=k, p=p) for k, p in product([1, 2], [1, 5])]
    said = explain([diagnosed(None, cells[0].run, cells)])
    assert "k=2 x p=5 +0.400" in said


def test_with_no_file_it_reads_the_last_run_from_any_folder(explain, tmp_path, monkeypatch):
    assert "Run pytest --evalgate" in explain(None, status=2)
    write_result(tmp_path / ".evalgate_cache" / "last-result.json", make_result([bot()]))
    (tmp_path / "evals").mkdir()
    monkeypatch.chdir(tmp_path / "evals")
    assert explain(None).startswith("REGRESSED")


def test_a_gate_is_picked_by_its_id_or_a_part_of_it(explain):
    gates = [replace(bot(), id=name) for name in ("a.py::bot", "a.py::bot2")]
    assert "bot2" not in explain(gates, "--gate", "a.py::bot")
    assert explain(gates, "--gate", "bot2").count("REGRESSED:") == 1
    assert "Did you mean 'a.py::bot2'?" in explain(gates, "--gate", "b.py::bot2", status=2)


def test_one_answer(explain):
    said = explain([bot()], "--case", "c00001")
    for phrase in (f"Flagged {INVENTED}", f"Before {POLICY}", "baseline 1.000 now 0.000"):
        assert phrase in said
    assert "no case 'c1' was run" in explain([bot()], "--case", "c1", status=2)


def test_one_query(explain):
    before, after = (ranked({"q": ({"g": 1}, order, order)}) for order in (["g"], ["x", "g"]))
    said = explain([diagnosed(before, after)], "--case", "q")
    assert "Class hit, but worse" in said
    assert "baseline: g at 1 now: g at 2" in said


def test_a_models_text_forges_no_command(explain):
    said = explain([bot(f"{INVENTED} ##[error]x \x1b[2J")], "--case", "c00001")
    assert "##[" not in said
    assert "\x1b" not in said


def test_saved_reviews_are_kept(explain, tmp_path):
    gate = reviewed(bot(), tmp_path, judge=strict_judge)
    assert "confirmed 8 and overturned 0" in explain([gate], "--review")


def test_review_asks_the_projects_judge(explain, monkeypatch):
    assert "EVALGATE_JUDGE_MODEL" in explain([bot()], "--review", status=2)
    asked = []

    def judge(messages, schema):
        asked.append(messages)
        return strict_judge(messages, schema)

    monkeypatch.setattr(command, "project_settings", lambda root: [("test", {"judge": judge})])
    assert "Review confirmed. I checked." in explain([bot()], "--review", "--case", "c00001")
    assert len(asked) == 1
    assert "confirmed 8 and overturned 0" in explain([bot()], "--review")


def test_score_files_have_nothing_to_break_down(explain):
    before, after = ([{"id": n, "correct": n % m > 0} for n in range(20)] for m in (20, 2))
    assert "nothing to break down" in explain([compare_runs(current=after, baseline=before)])


def test_a_damaged_setting_is_one_message(explain, tmp_path):
    explain([bot()])
    data = json.loads((tmp_path / "result.json").read_text())
    data["gates"][0]["settings"] |= {"alpha": "five", "from_a_later_version": 1}
    (tmp_path / "result.json").write_text(json.dumps(data))
    assert "result.json: alpha must be" in explain(None, "result.json", status=2)
