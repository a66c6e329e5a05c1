import pytest

from pytest_evalgate import InputError
from pytest_evalgate.agreement.labels import read_labels
from pytest_evalgate.records.case import supplied

GRADED = "output,label\na,4.0\nb,Good\nc,1\nd,\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="labels.csv", columns=None, **values):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_labels(tmp_path / name, columns or {}, **values)

    return from_text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Mine\n\nQuestion;Answer;Contexts;Label\nq;No;"[""c""]";PASS\nr;;c;0\n'),
        (
            "a.jsonl",
            '{"input": "q", "output": "No", "contexts": ["c"], "label": true}\n'
            '{"input": "r", "output": null, "contexts": "c", "label": "no"}\n',
        ),
        (
            "a.yaml",
            "- {prompt: q, response: No, context: [c], label: yes}\n"
            "- {prompt: r, response: , context: c, label: no}\n",
        ),
    ],
)
def test_every_format_gives_the_same_rows(read, name, text):
    rows = [
        (r.case.input, r.output.text, r.output.contexts, r.label) for r in read(text, name).rows
    ]
    assert rows == [("q", "No", ["c"], True), ("r", "", ["c"], False)]


def test_chosen_columns_win_and_the_rest_is_meta(read):
    labels = read("answer,text,ok\na,b,y\nc,d,n\n", columns={"output": "text", "label": "ok"})
    first = labels.rows[0]
    assert (first.output.text, first.case.meta, first.line) == ("b", {"answer": "a"}, 2)
    assert not supplied(first.output.contexts)


@pytest.mark.parametrize(
    ("values", "meanings", "left_out"),
    [
        ({"yes": ["4", "good"]}, [True, True, False], 1),
        ({"no": ["good"]}, [True, False, True], 1),
        ({"yes": ["4"], "no": ["1"]}, [True, False], 2),
    ],
)
def test_yes_and_no_say_what_labels_mean(read, values, meanings, left_out):
    labels = read(GRADED, **values)
    assert ([row.label for row in labels.rows], labels.left_out) == (meanings, left_out)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (GRADED, {}, r"labels.csv:2: 'label' holds '4'.*--yes VALUE"),
        (GRADED, {"yes": ["god"]}, "no row has 'god'.*Did you mean 'good'"),
        (GRADED, {"yes": ["1"], "no": ["1.0"]}, "both --yes and --no"),
        (GRADED, {"columns": {"lable": "x"}}, "Did you mean 'label'"),
        (GRADED, {"columns": {"contexts": "x"}}, "there is no column 'x'"),
        ("output,verdict\na,yes\n", {}, "labels.csv:1: no label column.*--column label=NAME"),
        ("output,label\na,yes\n", {}, "no row is labelled no"),
        ("output,label\n", {}, "there are no rows"),
        ('output,contexts,label\na,"[""c",yes\n', {}, "labels.csv:2: 'contexts' holds"),
        (
            '{"output": "", "label": 1}\n{"label": 0}',
            {"name": "a.jsonl"},
            ":2: 'output' is missing",
        ),
    ],
)
def test_bad_input_names_the_place_and_the_fix(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)
