from dataclasses import replace
from statistics import fmean

import pytest

from pytest_evalgate.records.case import Output
from pytest_evalgate.records.runs import Trial
from pytest_evalgate.report.case_csv import case_csv
from tests.report.samples import csv_rows, invalid, judged, red, result_of, run_of


def rows_of(*gates):
    return csv_rows(case_csv(result_of(*gates)))


def with_case(run, index, **changes):
    cases = [replace(case, **changes) if i == index else case for i, case in enumerate(run.cases)]
    return replace(run, cases=cases)


def test_a_row_has_both_answers_and_the_reason():
    text = case_csv(result_of(red()))
    assert text.startswith("\ufeffgate,case,state,score.before,score.now,score.change,score.reason")
    rows = csv_rows(text)
    assert [row["state"] for row in rows[:3]] == ["better", "same", "worse"]
    said = [rows[2][name] for name in ("question", "answer_before", "answer_now", "score.reason")]
    assert said == ["question 2", "old answer 2", "new answer 2", "reason 2"]


def test_the_changes_average_to_the_gates_own_with_errors_refusals_and_repeats():
    before, after = run_of([0.9, 0.8, 0.7] * 10, "old"), run_of([0.5, 0.8, 1.0] * 10, "new")
    repeats = [Trial(scores={"score": s}, output=Output(f"got {s}")) for s in (0.9, 0.1)]
    after = with_case(after, 0, trials=[Trial(error="Timeout")])
    after = with_case(after, 1, calls_for_answer=True, trials=[replace(repeats[0], refused=True)])
    after = with_case(after, 2, trials=repeats)
    after = with_case(after, 3, trials=[Trial(metric_errors={"score": "no JSON"})])
    gate = judged(before, after)
    rows = rows_of(gate)
    changes = [float(row["score.change"]) for row in rows if row["score.change"]]
    assert (len(changes), fmean(changes)) == (29, pytest.approx(gate.metrics[0].delta))
    assert (rows[0]["error"], rows[1]["refused"]) == ("Timeout", "true")
    assert (rows[2]["score.now"], rows[2]["answer_now"]) == ("0.5", "got 0.1")
    assert (rows[3]["state"], rows[3]["score.reason"]) == ("not compared", "no JSON")


def test_a_rise_is_worse_where_lower_is_better():
    runs = (run_of([score] * 6, "", direction="lower") for score in (0.2, 0.4))
    assert {row["state"] for row in rows_of(judged(*runs))} == {"worse"}


def test_unpaired_cases_say_why_and_have_no_change():
    before = with_case(run_of([0.5] * 30, "old"), 1, hash="a")
    after = with_case(with_case(run_of([0.4] * 28, "new"), 1, hash="b"), 0, id="fresh")
    rows = rows_of(judged(before, after, not_run=["q29", "never"]))
    assert {row["case"]: row["state"] for row in rows if not row["score.change"]} == {
        "fresh": "added",
        "q1": "edited",
        "q29": "not run",
        "never": "not run",
        "q0": "removed",
        "q28": "removed",
    }


def test_a_changed_metric_is_not_called_the_same():
    runs = (run_of([0.2, 0.4] * 5, "", fingerprint=mark) for mark in "ab")
    assert {row["state"] for row in rows_of(judged(*runs))} == {"not compared"}


def test_a_gated_slice_adds_no_column_and_a_gate_with_no_records_keeps_a_row():
    gate = red()
    part = replace(gate.metrics[0], name="score[odd]", slice="odd")
    rows = rows_of(replace(gate, metrics=[*gate.metrics, part]), invalid())
    assert not any("odd" in column for column in rows[0])
    assert (len(rows), rows[-1]["gate"]) == (31, "unset")


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((formula, f"'{formula}") for formula in ("=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1")),
        ("a;=1", "a;'=1"),
        ("\t=1", "\\t=1"),
        ("1-1=0", "1-1=0"),
        pytest.param("x" * 40_000, "x" * 32_764 + "...", id="too long for Excel"),
    ],
)
def test_a_spreadsheet_finds_no_formula_but_negative_scores_stay_numbers(text, cell):
    after = with_case(run_of([0.25] * 6, "new"), 0, question=text)
    row = rows_of(judged(run_of([0.5] * 6, "old"), after))[0]
    assert (row["question"], row["score.change"]) == (cell, "-0.25")
