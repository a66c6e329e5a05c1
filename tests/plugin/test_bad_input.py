"""Bad input gets one message with file, line and fix, and changes no file."""

import json

import pytest

from pytest_evalgate import metrics
from tests.project import knows, questions

pytestmark = pytest.mark.slow  # dozens of whole pytest runs

ROWS = "".join(f"{json.dumps(case)}\n" for case in questions(10))
CONFLICT = "<<<<<<< HEAD\n=======\n>>>>>>> main\n"


@pytest.fixture
def recorded(project):
    project.write("cases.jsonl", ROWS)
    project.record_once(__name__, knows(), cases="cases.jsonl", metrics=[metrics.exact_match()])
    return project


def own_files(project):
    return {name: data for name, data in project.files().items() if ".evalgate_cache" not in name}


def refused(project, option, *phrases):
    calls = []
    project.gate(calls.append)
    before = own_files(project)
    ran = project.run(option)
    assert (ran.status, ran.verdict, len(ran.gate["reasons"])) == (1, "invalid", 1)
    assert (calls, own_files(project)) == ([], before)
    assert "Traceback" not in ran.output
    assert "".join(phrases[0].split()) in "".join(ran.report.split())  # a long path may be wrapped
    assert ran.says(*phrases[1:])


@pytest.mark.parametrize(
    ("name", "text", "phrases"),
    [
        ("case.jsonl", None, ["case.jsonl", "cases.jsonl"]),
        ("bad.jsonl", "", ["bad.jsonl", "no cases"]),
        ("bad.jsonl", ROWS + '{"id": "x",\n', ["bad.jsonl:11", "JSON"]),
        ("bad.jsonl", ROWS + ROWS, ["bad.jsonl:11", "'q00'", "line 1"]),
        ("bad.jsonl", ROWS + CONFLICT, ["bad.jsonl:11", "conflict"]),
        ("bad.yaml", "- input: a\n- input: [b\n", ["bad.yaml:", "YAML"]),
        ("bad.csv", "id,wording\n1,a\n", ["bad.csv:", "columns="]),
        ("bad.csv", "id,input,must_pass\n1,a,yes\n2,b,maybe\n", ["bad.csv:3", "maybe"]),
    ],
    ids=["missing", "empty", "json", "duplicate", "conflict", "yaml", "column", "value"],
)
def test_cases(recorded, name, text, phrases):
    if text is not None:
        recorded.write(name, text)
    recorded.gate(cases=name)
    refused(recorded, "--evalgate-update", *phrases)


DAMAGE = {
    "conflict": (lambda text: text.replace('{"id": "q03"', CONFLICT + '{"id": "q03"'), "conflict"),
    "cut short": (lambda text: text[: text.index('"q03"')], "--evalgate-update"),
    "text score": (lambda text: text.replace('match": 1.0', 'match": "high"'), "number"),
    "out of range": (lambda text: text.replace('match": 1.0', 'match": 7'), "exact_match"),
    "nan": (lambda text: text.replace('match": 1.0', 'match": NaN'), "--evalgate-update"),
    "duplicate": (lambda text: text.replace('"q04"', '"q03"'), "q03"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_baseline_is_named_with_its_line_and_recording_mends_it(recorded, kind):
    damage, phrase = DAMAGE[kind]
    good = recorded.baseline.read_text()
    bad = damage(good)
    recorded.baseline.write_text(bad)
    same = [a == b for a, b in zip(good.splitlines(), bad.splitlines(), strict=False)]
    refused(recorded, "--evalgate", f"{recorded.baseline.name}:{same.index(False) + 1}", phrase)
    recorded.record(knows())
    assert recorded.baseline.read_text() == good


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": 1}', "\0\0"], ids=repr)
def test_a_file_that_is_no_baseline(recorded, text):
    recorded.baseline.write_text(text)
    refused(recorded, "--evalgate", recorded.baseline.name, "--evalgate-update")


@pytest.mark.parametrize("option", ["--evalgate", "--evalgate-update"])
def test_a_baseline_from_a_newer_version_is_left_alone(recorded, option):
    newer = recorded.baseline.read_text().replace('"format": 1', '"format": 99')
    recorded.baseline.write_text(newer)
    refused(recorded, option, recorded.baseline.name, "99", "pgrade")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True).encode(),
        lambda text: text.replace("1.0", "1").encode(),
    ],
    ids=["windows", "formatter", "whole numbers"],
)
def test_a_baseline_that_a_tool_saved_again_gives_the_same_result(recorded, save):
    clean = recorded.check(knows(wrong=range(5))).gate["metrics"]
    recorded.baseline.write_bytes(save(recorded.baseline.read_text()))
    assert recorded.check().gate["metrics"] == clean


def test_a_result_that_cannot_be_written_is_red_and_says_why(recorded):
    ran = recorded.run("--evalgate", "--evalgate-json=cases.jsonl/result.json", json=False)
    assert ran.status == 1
    assert ran.says("result.json")
    assert "Traceback" not in ran.output
