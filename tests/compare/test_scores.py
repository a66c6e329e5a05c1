from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from pytest_evalgate.compare.score_table import read_score_table
from pytest_evalgate.records.case import Output
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.runs import CaseRun, Trial


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, name="s.csv", **options):
        Path(name).write_text(text, encoding="utf-8")
        return read_score_table(Path(name), **options)

    return read


def column(table, name):
    return [trial.scores[name] for case in table.run.cases for trial in case.trials]


def test_repeats_groups_and_ignored_columns(read):
    table = read(
        ",ID,Group,trial, F1 ,ok,answer,note\n"
        "0,a,g,0,0.5,PASS,42,fine\n"
        "1,b,,0,,no,7,\n"
        "2,a,g,1,NaN,true,42,odd\n"
    )
    assert (table.name, table.columns) == ("s.csv", ["f1", "ok"])
    assert (table.ignored, table.findings) == (["trial", "answer", "note"], [])
    first = Trial(scores={"f1": 0.5, "ok": 1.0}, output=Output("42"))
    failed = Trial(
        scores={"ok": 1.0}, output=Output("42"), metric_errors={"f1": "the score is NaN"}
    )
    assert table.run.cases == [
        CaseRun(id="a", group="g", trials=[first, failed]),
        CaseRun(id="b", trials=[Trial(scores={"f1": None, "ok": 0.0}, output=Output("7"))]),
    ]


def test_dicts_with_numpy_scalars_and_gaps():
    rows = [
        {"id": np.int64(1), "f1": np.float32(0.5), "ok": np.bool_(True)},
        {"id": "1", "ok": False},
        {"id": 1.0, "f1": None, "ok": 1},
    ]
    table = read_score_table(iter(rows), name="current")
    assert (table.name, [case.id for case in table.run.cases]) == ("current", ["1"])
    assert (column(table, "f1"), column(table, "ok")) == ([0.5, None, None], [1.0, 0.0, 1.0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "id;f1\na;0,007\nb;1,250\n"),
        ("s.csv", 'id,f1\na,"0,007"\nb,"1,25"\n'),
        ("s.csv", "id,f1\na,0.7%\nb,125 %\n"),
        ("s.csv", "Nightly run\n\nid\tf1\na\t7E-3\nid\tf1\nb\t+1.25\n"),
        ("s.jsonl", '{"id": "a", "f1": "0.007"}\n{"ID": "b", "F1": 1.25}'),
        ("s.json", '[{"id": "a", "f1": 0.007}, {"id": "b", "f1": 1.25}]'),
    ],
)
def test_numbers_as_people_write_them(read, name, text):
    assert column(read(text, name), "f1") == [0.007, 1.25]


def test_a_text_column_with_a_few_numbers_is_text(read):
    said = ["42", "no", *(f"city {letter}" for letter in "abcdefgh")]
    table = read("id,f1,said\n" + "".join(f"{n},1,{text}\n" for n, text in enumerate(said)))
    assert (table.columns, table.ignored, table.findings) == (["f1"], ["said"], [])


def test_a_doubtful_column_is_ignored_aloud(read):
    table = read("id,f1,judge\na,1,0.5\nb,1,unsure\nc,1,unsure\n")
    assert "'judge' was ignored as text, though 1 of its 3 cells" in table.findings[0].what


def test_metrics_picks_columns(read):
    text = "id,f1,answer,broken\na,0.5,3,1\nb,1,4,oops\n"
    table = read(text, metrics=["Answer", "f1"])
    assert (table.columns, table.ignored) == (["f1", "answer"], ["broken"])
    with pytest.raises(InputError, match="Did you mean 'answer'"):
        read(text, metrics=["anser"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,f1\na,0.5\nb,oops\n", ":3: column 'f1' holds 'oops'.*leave the cell blank"),
        ("id,ok,f1\na,1,n/a\nb,1,ERROR 500\nc,1,1\n", ":2: column 'f1' holds 'n/a'"),
        ("id,ok,cost\na,1,$0.12\n", ":2: column 'cost' .*currency sign"),
        ("id;ms\na;1,234\n", ":2: column 'ms' .*thousands separator"),
        ("id;f1;ms\na;0,5;1.234\n", ":2: column 'ms' .*decimal comma"),
        ("id,f1\na,0,5\nb,1\n", ":2: .*decimals with a point"),
        ("id,f1\na,50%\nb,0.5\n", ":3: .*among percentages"),
        ("id,group,f1\na,g,1\na,h,1\n", ":3: id 'a' has group 'h' here but 'g' at line 2"),
        ("model,id,f1\nx,a,1\nx,b,1\ny,a,0\n", ":4: .*Split the file"),
        ("id,f1\na,1\nb,0\nMean,0.5\n", ":4: 'Mean' looks like a summary row"),
        ("id,f1\n,1\n", ":2: this row has no id"),
        ("name,f1\na,1\n", ":1: no id column among 'name', 'f1'"),
        ("id,f1,F1\na,1,1\n", ":1: two columns are named 'f1'"),
        ("id,note\na,fine\n", ":1: no column of scores"),
        ("id,f1\n", ": there are no scores"),
    ],
)
def test_a_bad_table_gets_its_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=f"^s.csv{message}"):
        read(text)


def test_real_repeats(public_data):
    table = read_score_table(public_data("scores") / "repeats_taubench_airline.csv")
    assert (table.columns, table.ignored) == (["score"], ["system", "trial"])
    assert [len(case.trials) for case in table.run.cases] == [4] * 50
    assert fmean(column(table, "score")) == pytest.approx(0.42)


def test_a_real_leaderboard_must_be_split(public_data):
    with pytest.raises(InputError, match="one for each system"):
        read_score_table(public_data("scores") / "systems_swebench_verified.csv.gz")
