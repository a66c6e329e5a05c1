from dataclasses import replace

import pytest

from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.report.annotations import annotations
from tests.report.samples import commands_in, excused, green, invalid, red, result_of


def annotated(*gates, **more):
    return commands_in("\n".join(annotations(result_of(*gates, **more))))


def test_a_red_gate_is_an_error_on_its_test_and_ends_with_what_to_do():
    gate = red("t.py::test[a,b%]")
    error = annotated(gate)[0]
    assert error.level == "error"
    assert error.properties == {"file": "evals/t.py", "line": "7", "title": f"evalgate: {gate.id}"}
    lines = error.message.split("\n")
    assert lines[0] == f"REGRESSED: {gate.headline}"
    assert "Worst cases: q29, q28, q27, q26, q25." in lines
    assert lines[-1].startswith("pytest --evalgate-update")


def test_the_worst_cases_are_warnings_on_their_own_lines():
    _, *warnings = annotated(red())
    assert [(w.level, w.properties["file"], w.properties["line"]) for w in warnings] == [
        ("warning", "evals/cases.jsonl", str(line)) for line in (30, 29, 28, 27, 26)
    ]
    assert "Before: old answer 29\nNow: new answer 29\nWhy: reason 29" in warnings[0].message


@pytest.mark.parametrize("file", [None, "../out.jsonl", "/a/c.jsonl", "C:/c.jsonl", "beir/scifact"])
def test_a_case_file_that_github_cannot_show_gets_no_annotation(file):
    gate = red()
    gate = replace(gate, place=replace(gate.place, cases_file=file))
    assert [command.level for command in annotated(gate)] == ["error"]


@pytest.mark.parametrize("gate", [green(), *excused()], ids=lambda gate: gate.id)
def test_a_gate_that_is_not_red_has_none(gate):
    assert annotated(gate) == []


def test_a_dead_metric_is_a_warning_ahead_of_the_cases():
    dead = with_findings(green(), [Finding.of("warning", Kind.DEAD, "recall is always 1")])
    first = annotated(red(), dead)[1]
    assert (first.level, first.message) == ("warning", "recall is always 1.")
    assert first.properties["file"] == "evals/t.py"


def test_ten_of_a_kind_are_shown_worst_first_and_a_notice_names_the_rest():
    gates = [*(invalid(f"i{n}") for n in range(4)), *(red(f"r{n}") for n in range(8))]
    found = annotated(*gates, reasons=["a file could not be collected"])
    assert [c.level for c in found] == ["error"] * 10 + ["warning"] * 10 + ["notice"]
    titles = [c.properties["title"].removeprefix("evalgate: ") for c in found]
    assert titles[:10] == ["the run", *(f"r{n}" for n in range(8)), "i0"]
    assert titles[10:20] == ["case q29"] * 8 + ["case q28"] * 2
    assert "Left out 3 of 13 errors: i1, i2 and i3." in found[-1].message
    assert "Left out 30 of 40 warnings" in found[-1].message


@pytest.mark.parametrize(("findings", "length"), [(1, 50_000), (200, 300)])
def test_a_long_message_fits_and_keeps_its_command(findings, length):
    long = [Finding.of("invalid", Kind.TASK_ERRORS, f"{n}" + "x" * length) for n in range(findings)]
    error = annotated(replace(with_findings(invalid(), long), headline="y" * 9000))[0]
    assert len(error.message) <= 4096
    assert error.message.endswith("...\nAfter a fix, run it again.\npytest --evalgate t.py::unset")
