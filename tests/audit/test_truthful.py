"""Every kind of result that the product writes is accepted, and a bad file is named as such."""

import json
import shutil
import subprocess
import sys

import pytest

from pytest_evalgate import Output, audit, controls, metric, metrics
from pytest_evalgate.cli import main
from tests.audit.forging import audit_file, audit_in, claim_a_pass_throughout, forged
from tests.audit.generated import generated
from tests.project import knows, questions, strict_json


def accepted(project, result):
    audited = audit_in(project.root, result, "--same-commit")
    assert audited.status == 0, audited.output
    assert "Not checked:" in audited.output
    return result["gates"][0] if result["gates"] else None


@pytest.fixture
def recorded(project):
    listed = [metrics.exact_match(), metrics.latency()]
    ran = project.record(
        knows(wrong=[0], refuses=[1]),
        cases=questions(40, tags=["faq"]),
        metrics=listed,
        controls=[controls.swap_answers()],
    )
    assert accepted(project, ran.result)["recorded"]
    return project


def test_early_stops(recorded):
    assert accepted(recorded, recorded.check().result)["controls"][0]["stopped_early"]
    assert accepted(recorded, recorded.check(early_stop=True).result)["test_alpha"] < 0.05
    assert accepted(recorded, recorded.check(knows(wrong=range(35))).result)["runs"]["not_run"]


def test_runs_that_give_no_verdict(recorded):
    smoke = ("--evalgate", "--evalgate-smoke=5")
    assert accepted(recorded, recorded.run(*smoke).result)["partial"] == "smoke"
    assert accepted(recorded, recorded.run("--evalgate", "-k", "nothing").result) is None
    recorded.gate(knows(raises=range(40)), floors={"exact_match": 0.9})
    assert accepted(recorded, recorded.run(*smoke).result)["partial"] is None
    assert not accepted(recorded, recorded.run("--evalgate-update").result)["recorded"]
    assert accepted(recorded, recorded.check(cases="missing.jsonl").result)["runs"] is None


@pytest.mark.parametrize("mode", ["--evalgate", "--evalgate-update"])
def test_shards_and_their_merge(recorded, monkeypatch, mode):
    recorded.gate(knows(wrong=range(20)))
    for index in (1, 2):
        accepted(recorded, recorded.run(mode, f"--evalgate-shard={index}/2").result)
        recorded.result_file.rename(recorded.root / f"{index}.json")
    monkeypatch.chdir(recorded.root)
    for parts, cases in ((["1.json"], 0), (["1.json", "2.json"], 40)):
        main(["merge", *parts, "-o", "merged.json"])
        assert accepted(recorded, strict_json(recorded.root / "merged.json"))["cases"] == cases


def test_comparisons_with_the_base_branch_and_the_anchor(recorded):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-qb", "main"], ["add", "."], [*identity, "commit", "-qm", "Record"]):
        subprocess.run(["git", *command], cwd=recorded.root, check=True)
    recorded.run("--evalgate-anchor")
    recorded.record(knows(wrong=range(20)))
    for flags, reference in ((["--evalgate-base=main"], "main"), ([], "the anchor")):
        result = recorded.run("--evalgate", *flags).result
        assert accepted(recorded, result)["headline"].startswith(f"against {reference}")
        assert audit_in(recorded.root, forged(result, claim_a_pass_throughout)).status == 1


def test_a_baseline_that_was_scored_again_and_a_metric_that_died(project):
    def right(version, score=lambda case, output: output.text == case.expected):
        return [metric(name="right", version=version)(score), metrics.token_f1()]

    project.record(knows(wrong=[0]), cases=questions(20), metrics=right(1), store_outputs="full")
    assert accepted(project, project.check(metrics=right(2)).result)["verdict"] == "pass"
    project.gate(metrics=right(1, lambda case, output: 1.0))
    assert accepted(project, project.run("--evalgate-update").result)["verdict"] == "invalid"


def test_compare(tmp_path, capsys):
    for name, every in (("before.csv", 9), ("after.csv", 2)):
        rows = [f"{i},g{i % 8},{int(i % every > 0)},{i * every},1\n" for i in range(40)]
        (tmp_path / name).write_text("id,group,correct,latency,flat\n" + "".join(rows))
    main(["compare", str(tmp_path / "before.csv"), str(tmp_path / "after.csv"), "--format=json"])
    audited = audit_in(tmp_path, json.loads(capsys.readouterr().out))
    assert audited.status == 0, audited.output


def test_text_stays_text_and_survives_the_hash(project):
    odd = "退款\ud83d\n::error::x ##[error]\x1b[2J"
    project.record(
        lambda case: case.expected + odd, cases=questions(9), metrics=[metrics.token_f1()]
    )
    result = project.check().result
    accepted(project, result)
    audited = audit_in(project.root, forged(result, lambda gate: gate.update(id=odd, broken=[odd])))
    assert audited.status == 1
    assert "退款" in audited.output
    assert not any(active in audited.output for active in ("\n::", "##[", "\x1b"))


def test_a_copy_of_the_file_runs_by_itself(tmp_path):
    shutil.copy(audit.__file__, tmp_path / "audit.py")
    for status, result in enumerate([generated(1), generated(1) | {"verdict": "fine"}, []]):
        (tmp_path / "result.json").write_text(json.dumps(result))
        command = [sys.executable, "-I", "-S", "audit.py", "result.json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_that_was_saved_again(tmp_path, encoding):
    text = json.dumps(generated(1), indent=2, sort_keys=True, ensure_ascii=False)
    (tmp_path / "result.json").write_text(text, encoding=encoding, newline="\r\n")
    assert audit_file(tmp_path / "result.json").status == 0


UNREADABLE = {
    "No such file": None,
    "line 1": b"",
    "decode": b"\x80\x81\x82\x83",
    "recursion": b"[" * 100_000,
    "no list of gates": b'{"format": 1, "dataset_hash": "0"}',
    "reads format 1, not 2": b'{"format": 2, "gates": []}',
    "NaN is not JSON": b'{"format": NaN}',
    "given twice": b'{"format": 1, "verdict": "pass", "verdict": "invalid"}',
    "'reasons' is missing": b'{"format": 1, "gates": []}',
}


@pytest.mark.parametrize("problem", UNREADABLE)
def test_a_file_that_cannot_be_read(tmp_path, problem):
    if UNREADABLE[problem] is not None:
        (tmp_path / "result.json").write_bytes(UNREADABLE[problem])
    audited = audit_file(tmp_path / "result.json")
    assert (audited.status, audited.output.count("\n")) == (2, 1)
    assert problem in audited.output


def test_a_second_look(project):
    listed = {"cases": questions(20), "metrics": [metrics.exact_match()]}
    accepted(project, project.record(knows(wrong=[0]), repeats="auto", **listed).result)
    result = project.check(knows(wrong=[0, 1]), max_broken=0).result
    assert accepted(project, result)["tallies"][0]["runs"] == 8

    def pose_as_the_first_release(gate):
        del gate["settings"]["repeats"], gate["runs"]["baseline"]["strictness"]

    assert "DIFFERS" in audit_in(project.root, forged(result, pose_as_the_first_release)).output

    def paid(case):
        usage = {"input_tokens": 1, "output_tokens": 1}
        return Output(knows(wrong=[0, 1])(case), usage=usage)

    assert accepted(project, project.check(paid, budget={"calls": 25}).result)["cases"] == 20
