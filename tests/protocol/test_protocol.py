"""A protocol binds a gate: its lock, amendments, pins, budget and split."""

import datetime
import gzip
import hashlib
import json

import pytest

from pytest_evalgate.cli import main
from tests.project import questions, strict_json
from tests.protocol.protocol_study import CASES, HELD, ORDINARY, PROTOCOL, Study

TODAY = datetime.date.today().isoformat()
EDITED = PROTOCOL.replace("0.1", "0.05")
AMENDED = f"{EDITED}amendments:\n  - {{date: {TODAY}, reason: A smaller gain pays too.}}\n"


@pytest.fixture
def study(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return Study(project)


def refused(study, *phrases):
    study.asked.clear()
    ran = study.project.run("--evalgate-update")
    return (ran.verdict, study.asked) == ("invalid", []) and ran.says(*phrases)


def test_an_unlocked_protocol_runs_nothing(study):
    assert refused(study, "not locked", "evalgate protocol lock study.yaml")


def test_ordinary_runs_never_reach_the_confirmation_cases(study, project):
    assert (study.lock(), study.lock(), study.events) == (0, 0, ["lock"])
    project.record()
    assert project.run("--evalgate-smoke=40").status == 0
    ran = project.check()
    assert (ran.verdict, set(study.asked), study.events) == ("pass", set(ORDINARY), ["lock"])
    assert not any(case in project.baseline.read_text() for case in HELD)
    found = ran.gate["study"]
    assert (found["split"], found["use"], found["confirmation_ids"]) == ("exploration", None, HELD)
    assert found["sha256"] == hashlib.sha256(PROTOCOL.encode()).hexdigest()
    assert (found["outcome"], ran.found("note", "hypothesis", "exploration")) == ("supported", True)
    assert "hypothesis" not in ran.gate["headline"]


def test_an_edit_needs_a_new_amendment_and_a_new_lock(study, project, capsys):
    study.lock()
    assert study.lock(EDITED) == 2
    assert "no new amendment" in capsys.readouterr().err
    assert refused(study, "no new amendment", "Undo the edit")
    study.file.write_text(AMENDED)
    assert refused(study, "amendment is not locked")
    assert study.lock() == 0
    assert project.record().found("note", "amendment", TODAY, "A smaller gain pays too.")
    study.file.write_text(AMENDED.replace("0.05", "0.01"))
    assert refused(study, "no new amendment")
    study.file.write_text(PROTOCOL)
    assert refused(study, "a locked amendment was changed or removed")


@pytest.mark.parametrize("date", ["2020-01-01", "2999-01-01"])
def test_an_amendment_is_dated_between_the_last_lock_and_today(study, capsys, date):
    study.lock()
    assert (study.lock(AMENDED.replace(TODAY, date)), study.events) == (2, ["lock"])
    assert f"is dated {date}" in capsys.readouterr().err


def test_files_as_windows_saves_them_keep_their_hashes(study, project):
    study.lock()
    clean = project.record().gate["study"]
    for path in (study.file, study.lock_file):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    study.lock_file.write_bytes(study.lock_file.read_bytes().rstrip())
    assert project.check().gate["study"] == clean
    assert (study.confirm().verdict, len(study.lock_file.read_bytes().splitlines())) == ("pass", 3)


def test_data_must_match_its_hash(study, project, monkeypatch):
    corpus = project.write("elsewhere/corpus.gz")
    corpus.write_bytes(gzip.compress(b"facts"))
    pinned = (
        f"{PROTOCOL}data:\n  ${{CORPUS:-here}}/corpus.gz: {hashlib.sha256(b'facts').hexdigest()}"
    )
    assert study.lock(pinned) == 2
    monkeypatch.setenv("CORPUS", str(corpus.parent))
    assert study.lock() == 0
    project.record()
    corpus.write_bytes(gzip.compress(b"other facts"))
    assert refused(study, "does not match its hash", "Restore the file")


def test_a_case_file_must_be_pinned(study, project):
    file = project.write("cases.jsonl", "".join(json.dumps(case) + "\n" for case in CASES))
    project.gate(cases="cases.jsonl")
    study.lock()
    assert refused(study, "the case file is not pinned")
    pin = hashlib.sha256(file.read_bytes()).hexdigest()
    assert study.lock(f"{AMENDED}data: {{cases.jsonl: {pin}}}") == 0
    assert project.record().gate["cases"] == 20


def test_a_models_pin_must_be_in_the_gates_settings(study, project):
    study.lock(f"{PROTOCOL}models: {{writer: 0012345}}")
    assert refused(study, "writer is pinned to 0012345")
    assert project.record(config={"prompt": "new", "writer": "writer@0012345"}).verdict == "pass"


@pytest.mark.parametrize(("pinned", "own"), [(0, 1000), (1000, 0)])
def test_the_smaller_budget_binds(study, project, pinned, own):
    study.lock(f"{PROTOCOL}budget: {{seconds: {pinned}}}")
    project.gate(budget={"seconds": own})
    ran = project.run("--evalgate-update")
    assert (ran.verdict, ran.found("invalid", "budget", "seconds = 0")) == ("invalid", True)


def test_a_share_is_drawn_by_the_hash_of_the_group(study, project):
    cases = [case | {"group": f"g{i // 2}"} for i, case in enumerate(questions(60))]
    study.lock(PROTOCOL.replace("tag: held", "share: 0.4"))
    held = project.record(cases=cases).gate["study"]["confirmation_ids"]

    def draw(group):
        return hashlib.sha256(f"evalgate-confirmation:{group}".encode()).digest()[:4]

    assert held == [c["id"] for c in cases if int.from_bytes(draw(c["group"])) / 2**32 < 0.4]
    assert set(study.asked) == {case["id"] for case in cases} - set(held)


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"configs": {"old": {}, "oldr": {}}}, "references names 'older'"),
        ({"metrics": [lambda case, output: 1]}, "primary_metric names 'exact_match'"),
        ({"cases": CASES[:22]}, "split holds 2 cases of 22"),
        ({"cases": CASES[20:]}, "every case is in the confirmation split"),
        ({"cases": [c | {"group": c["id"][-1]} for c in CASES]}, "group '0' has cases on both"),
        ({"protocol": "studie.yaml"}, "Did you mean study.yaml?"),
    ],
)
def test_a_gate_that_does_not_fit_its_protocol_is_invalid(study, project, settings, phrase):
    study.lock()
    project.gate(**settings)
    assert refused(study, phrase)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "study.yaml: the file is empty"),
        ("- a", "study.yaml:1: a protocol must be lines of"),
        ("a: b: c", "study.yaml:1: not valid YAML"),
        ("[" * 5000, "nested more than"),
        (PROTOCOL.replace("[old, older]", "[]"), "there is no references"),
        (PROTOCOL.replace("0.1", "nan"), "study.yaml:3: smallest_change must be a number above 0"),
        (PROTOCOL.replace("held", "held, share: 0.5"), "study.yaml:5: confirmation must be either"),
        (PROTOCOL + "smallest_change: 1", "study.yaml:6: the key 'smallest_change' is given twice"),
        (PROTOCOL + "budgett: {}", "Did you mean 'budget'?"),
        (PROTOCOL + "data: {a.csv: abc}", "study.yaml:6: a.csv must be a SHA-256"),
        (PROTOCOL + "amendments: [{reason: x}]", "must be a date and a reason"),
        (PROTOCOL + "amendments: [{date: May, reason: x}]", "date must be a day"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_protocol_is_not_locked(study, capsys, text, message):
    assert (study.lock(text), study.lock_file.exists()) == (2, False)
    assert message in capsys.readouterr().err


def test_a_damaged_lock_is_not_written_over(study):
    study.lock()
    study.lock_file.write_text(damaged := study.lock_file.read_text() + '{"event": "use"}\n')
    assert (study.lock(), study.lock_file.read_text()) == (2, damaged)
    assert refused(study, "study.yaml.lock:2: this line is damaged")


def test_shards_merge_to_the_study_of_one_process(study, project, tmp_path):
    study.lock()
    project.record()
    whole = project.check().gate
    parts = [str(tmp_path / f"{i}.json") for i in (1, 2)]
    for i, part in enumerate(parts, 1):
        assert project.run(f"--evalgate-shard={i}/2", f"--evalgate-json={part}").status == 0
    assert main(["merge", *parts, "-o", str(tmp_path / "all.json")]) == 0
    (merged,) = strict_json(tmp_path / "all.json")["gates"]
    assert (merged["study"], merged["findings"]) == (whole["study"], whole["findings"])
