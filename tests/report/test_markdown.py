import re
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_evalgate.report import figures
from pytest_evalgate.report.markdown import markdown_report as any_report
from pytest_evalgate.report.markdown_text import fenced, inline, table
from pytest_evalgate.text.sections import Section
from tests.report.samples import HOSTILE, excused, green, invalid, red, rendered, result_of, shown

MARKS = [*"\\`*_{}[]()<>#+-.!|~&=:@$ a1\n", "&amp;", "www.", "http://", "---", "    "]
texts = st.sampled_from(HOSTILE) | st.lists(st.sampled_from(MARKS), min_size=1).map("".join)

# The brief one is tested in test_brief.py.
markdown_report = partial(any_report, verbose=True)


def test_it_has_the_verdict_the_figures_the_cases_and_the_command():
    gate = red()
    report = markdown_report(result_of(gate))
    assert report.startswith(f"### ❌ REGRESSED: {gate.headline}\n")
    page = rendered(report)
    assert {"table", "details", "pre"} <= page.tags
    for said in (f"{gate.metrics[0].delta:.3f}", "Before: old answer 29", "Why: reason 29"):
        assert said in page.text
    assert "pytest --evalgate t.py::bot" in page.text


def test_red_gates_come_first_under_one_heading():
    report = markdown_report(result_of(green(), *excused(), invalid(), red()))
    assert report.startswith("## evalgate: REGRESSED (6 gates: 1 regressed, 1 invalid, 1 smoke")
    assert re.findall("^in (.*)", report, re.M)[:2] == ["bot", "unset"]


@pytest.mark.parametrize(("index", "word"), [(0, "PASS"), (1, "SMOKE"), (2, "SHARD")])
def test_a_green_check_does_not_read_as_red(index, word):
    report = markdown_report(result_of(green(), excused()[index]))
    assert report.startswith(f"## evalgate: {word} ")
    assert not {"❌", "⚠"} & set(report)


def test_a_run_with_no_gate_says_why():
    text = rendered(markdown_report(result_of(reasons=["check -k"]))).text
    assert text == "evalgate: INVALID (no gate ran)\nINVALID: check -k\n"


@settings(max_examples=300)
@given(texts)
def test_text_renders_as_itself_wherever_it_stands(text):
    want, cell = shown(text).strip(), inline(text)
    for markdown, tags in [
        (cell, {"p"}),
        (f"### {cell}", {"h3"}),
        (f"- {cell}", {"ul", "li"}),
        (table([cell], [], range(0)), {"table", "thead", "tr", "th"}),
    ]:
        page = rendered(markdown)
        assert page.text.strip() == want
        assert page.tags <= tags | {"code"}
        assert not re.search(r"[@#$]|://|www\.|:\w+:", page.prose)


@given(texts)
def test_no_text_ends_a_fence(text):
    page = rendered(fenced(text.split("\n")) + "\n\nafter")
    assert page.prose.strip() == "after"


@pytest.fixture(scope="module")
def many():
    gate = red()
    wordy = replace(gate, worst=[replace(case, text_after="答" * 900) for case in gate.worst])
    return result_of(*[green()] * 20, *(replace(wordy, id=f"red{n}") for n in range(20)))


@pytest.mark.parametrize("limit", [-1, 20, 100, 520, 700, 3000, 20_000, 65_536])
def test_it_fits_any_limit_in_bytes_and_says_that_it_was_cut(many, limit):
    report = markdown_report(many, limit)
    assert len(report.encode()) <= max(limit, 0)
    assert report.count("<details>") == report.count("</details>")
    assert report.count("```") % 2 == 0
    assert ("REGRESSED" in report and "Cut to fit" in report) or (limit <= 20 and not report)


def test_every_red_gate_keeps_its_verdict_and_command_before_any_keeps_its_cases(many):
    report = markdown_report(many, 20_000)
    assert report.count("### ❌") == report.count("pytest --evalgate t.py") == 20
    lost = 20 - report.count("**Worst cases**")
    assert f"worst cases of {lost} gates" in report.splitlines()[-1]


def test_a_report_that_fits_is_whole(many):
    assert markdown_report(many, 2**20) == markdown_report(many)


def test_a_long_table_says_how_many_rows_it_left_out(monkeypatch):
    long = Section(title="Slices", header=["Tag", "n"], rows=[["a", "1"]] * 57)
    monkeypatch.setattr(figures, "diagnosis_sections", lambda gate: [long])
    report = markdown_report(result_of(red()))
    assert report.count("| a | 1 |") == 50
    assert "7 more rows" in report
