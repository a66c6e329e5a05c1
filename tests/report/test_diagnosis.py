from dataclasses import replace
from itertools import product

from rich.cells import cell_len

from pytest_evalgate.diagnose.summary import diagnosis_lines, diagnosis_sections
from pytest_evalgate.records.codec import decode, encode
from pytest_evalgate.records.result import GateResult, make_result
from pytest_evalgate.report.html.render import html_report
from pytest_evalgate.report.markdown import markdown_report
from pytest_evalgate.text.sections import Section, section_lines
from tests.diagnose.built import POLICY, answered, cell, config, diagnosed, printed, ranked, tagged
from tests.scored import run_of


def ranking(order, tag="a"):
    return tagged(ranked({f"q{i}": ({"g": 1}, order, order) for i in range(8)}), [[tag]] * 8)


def study(name="first"):
    return diagnosed(
        ranking(["g"]), ranking(["g"], name), [config(name, ranking(["x", "g"]))], reference=name
    )


def test_a_pass_prints_nothing_more_but_the_page_has_it_all():
    gate = diagnosed(*[tagged(answered([POLICY] * 6), [["a"]] * 6)] * 2)
    assert list(diagnosis_lines(gate)) == []
    titles = [section.title for section in diagnosis_sections(gate)]
    assert titles == ["Attribution", "Slices of score, against the baseline"]


def test_plain_scores_have_no_diagnosis():
    assert diagnosed(run_of([1] * 6), run_of([0] * 6)).diagnosis is None


def test_a_study_prints_its_tables():
    report = " ".join(printed(study()).split())
    for phrase in ("arithmetic, not causal", "8 won, 0 tied, 0 lost", "exploratory"):
        assert phrase in report
    assert "first -> default 0.631 1.000 +0.369" in report


def test_a_regression_prints_leads_and_no_table():
    before = replace(ranking(["g"]), config={"a": 0, "b": 0})
    lines = [line.text for line in diagnosis_lines(diagnosed(before, ranking(["x"])))]
    assert [line.split()[0] for line in lines if line[0] != " "] == ["Cause", "Ranking", "More"]
    assert "8 of 8 have no relevant candidate" in " ".join(" ".join(lines).split())


def test_long_names_fit():
    assert max(map(cell_len, printed(study("很长" * 60)).splitlines())) <= 80


def test_users_words_stay_text():
    gate = study("::error::<script>\x1b[2J##[x]")
    report, result = printed(gate), make_result([gate])
    assert not any(line.lstrip().startswith("::") for line in report.splitlines())
    assert "\x1b" not in report
    assert "##[" not in report
    for page in (markdown_report(result, verbose=True), html_report(result)):
        assert "Ranking ledger" in page
        assert "error::<script>" not in page


def test_a_diagnosis_survives_the_result_file():
    gate = study()
    assert decode(GateResult, encode(gate)).diagnosis == gate.diagnosis


def test_the_plot_has_a_line_for_each_level_of_the_second_factor():
    cells = [cell([k * p / 10] * 6, k=k, p=p) for k, p in product([1, 2], [1, 5])]
    plot = diagnosis_sections(diagnosed(None, cells[0].run, cells))[1].plot
    assert (plot.x_title, plot.x_labels) == ("k", ["1", "2"])
    assert {name: [round(v, 9) for v in line] for name, line in plot.lines.items()} == {
        "p=1": [0.1, 0.2],
        "p=5": [0.5, 1.0],
    }


def test_a_table_lines_up_wide_characters_and_counts_what_it_leaves_out():
    rows = [["退款", "1"], ["a", "22"], ["b", "3"]]
    lines = section_lines(Section(title="T", header=["Tag", "n"], rows=rows), most_rows=2)
    expected = ["T", "  Tag    n", "  退款   1", "  a     22", "  and 1 more row"]
    assert [line.text for line in lines] == expected
