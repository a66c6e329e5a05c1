import csv
import gzip
import io
import json
import subprocess
import sys
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate.files.cases import FIELDS, load_cases
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.errors import InputError

ROWS = [
    {"id": "1", "input": 'Say "hi",\nplease', "expected": "hi", "tags": ["a", "b"]},
    {"id": "q2", "input": "Où?", "relevant": {"d1": 2}, "must_pass": True, "topic": "x"},
]
CASES = [
    Case(id="1", input='Say "hi",\nplease', expected="hi", tags=["a", "b"]),
    Case(id="q2", input="Où?", relevant={"d1": 2}, must_pass=True, meta={"topic": "x"}),
]
CSV = (
    "id,input,expected,tags,relevant,must_pass,topic\n"
    '1,"Say ""hi"",\nplease",hi,"a, b",,,\n'
    'q2,Où?,,,"{""d1"": 2}",YES,x\n'
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(name, text, **options):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return load_cases(name, root=tmp_path, **options)

    return load


def one(row, **options):
    return load_cases([row], root=None, **options).cases[0]


def delimited(delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(csv.reader(io.StringIO(CSV)))
    return out.getvalue()


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("c.jsonl", "\n\n".join(map(json.dumps, ROWS)), [1, 3]),
        ("c.NDJSON", "\r\n".join(map(json.dumps, ROWS)), [1, 2]),
        ("c.json", json.dumps(ROWS, indent=1), [2, 11]),
        ("c.json", json.dumps({"note": "[{", "seen": [1], "data": ROWS}, indent=1), [7, 16]),
        ("c.yaml", yaml.safe_dump({"cases": ROWS}), [2, 10]),
        ("c.yml", yaml.safe_dump_all(ROWS), [1, 10]),
        ("c.csv", CSV, [2, 4]),
        ("c.tsv", delimited("\t"), [2, 4]),
        ("c.csv", delimited("\t"), [2, 4]),
        ("c.csv", "\ufeffsep=;\r\n" + delimited(";"), [3, 5]),
        ("c.csv", "Support cases, March;;\n\n" + delimited(";") + ";;;\n", [4, 6]),
        ("c.csv", delimited(",").replace("\r\n", ",,\r\n"), [2, 4]),
        ("c.csv", CSV.replace("id,input,expected", "ID ,Question,Ground Truth"), [2, 4]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("c.") else "",
)
def test_every_format_gives_the_same_cases_and_their_lines(
    load, tmp_path, name, text, lines, packed
):
    loaded = load(name + packed, text)
    assert loaded.cases == CASES
    assert loaded.lines == dict(zip(["1", "q2"], lines, strict=True))
    assert loaded.path == str(tmp_path / (name + packed))


def test_dicts_and_case_objects_mix():
    loaded = load_cases(iter([CASES[0], {"id": 7, "q": "?"}]), root=None, columns={"input": "q"})
    assert loaded.cases == [CASES[0], Case(id="7", input="?")]
    assert (loaded.path, loaded.lines) == (None, {})


def test_ids_come_from_the_input_and_not_from_position():
    forward, backward = (load_cases([{"input": x} for x in xs], root=None) for xs in ("ab", "ba"))
    assert forward.cases == backward.cases[::-1]
    assert forward.cases[0].id == "ac8d8342bbb2"


def test_a_ragas_answer_is_not_the_expected_one():
    rows = [{"question": "a", "answer": "said", "ground_truth": "right"}]
    rows.append({"question": "b", "answer": "said"})
    cases = load_cases(rows, root=None).cases
    assert [(c.expected, c.meta) for c in cases] == [
        ("right", {"answer": "said"}),
        (None, {"answer": "said"}),
    ]


def test_rows_may_differ_in_their_names():
    rows = [{"input": "a", "expected": 1}, {"Question": "b", "answer": 0}]
    cases = load_cases(rows, root=None).cases
    assert [(case.input, case.expected) for case in cases] == [("a", 1), ("b", 0)]


def test_columns_win_over_own_names_which_win_over_aliases():
    row = {"id": 1, "input": "a", "question": "b", "prompt": "c", "metadata": {"k": 1}}
    assert one(row) == Case(id="1", input="a", meta={"question": "b", "prompt": "c", "k": 1})
    picked = one(row, columns={"input": "Prompt"})
    assert (picked.input, picked.meta) == ("c", {"input": "a", "question": "b", "k": 1})


@pytest.mark.parametrize(
    ("field", "written", "read"),
    [
        ("id", 3.0, "3"),
        ("id", np.int64(3), "3"),
        ("expected", "", ""),
        ("expected", ["a", 1], ["a", 1]),
        ("expected", float("nan"), None),
        ("evidence", "[1] One, two.", ["[1] One, two."]),
        ("evidence", '["a", "b"]', ["a", "b"]),
        ("evidence", "['a', \"it's\"]", ["a", "it's"]),
        ("evidence", np.array(["a", "b"]), ["a", "b"]),
        ("tags", "[a, b]", ["a", "b"]),
        ("tags", {"lang": ["en", "fr"], "hard": True}, ["lang=en", "lang=fr", "hard=true"]),
        ("relevant", [1, "d2"], {"1": 1, "d2": 1}),
        ("relevant", "d1; d2", {"d1": 1, "d2": 1}),
        ("relevant", {1: "2", "d": 0.0}, {"1": 2, "d": 0}),
        ("answerable", "No", False),
        ("answerable", " ", None),
        ("must_pass", 1, True),
        ("group", 0, "0"),
    ],
)
def test_fields_accept_the_forms_people_write(field, written, read):
    assert getattr(one({"input": "q", field: written}), field) == read


@pytest.mark.parametrize("typed", ["007", "no", "1.10", "12:30", "2024-01-31", "1_000", "0x1F"])
def test_yaml_keeps_what_was_typed(load, typed):
    text = "- {id: X, input: X, expected: [X], group: X, tags: [X], relevant: {X: 1}}"
    assert load("c.yaml", text.replace("X", typed)).cases == [
        Case(
            id=typed, input=typed, expected=[typed], group=typed, tags=[typed], relevant={typed: 1}
        )
    ]


@pytest.mark.parametrize("c_parser", [True, False])
def test_yaml_numbers_booleans_and_merges(load, monkeypatch, c_parser):
    if not c_parser:
        monkeypatch.delattr(yaml, "CBaseLoader", raising=False)
    text = """
    shared: &shared {answerable: no, heat: 0.50, expected: x}
    cases:
      - {<<: *shared, id: true, input: {n: '1'}, expected: [42, 0.5, true, ~]}
    """
    expected = [42, 0.5, True, None]
    assert load("c.yaml", text).cases == [
        Case(id="true", input={"n": "1"}, expected=expected, answerable=False, meta={"heat": 0.5})
    ]


def test_yaml_anchors_may_be_reused_and_reach_later_documents(load):
    text = "- {id: 1, input: &a x}\n- {id: 2, input: &a [*a]}\n---\n- {id: 3, input: *a}"
    assert [case.input for case in load("c.yaml", text).cases] == ["x", ["x"], ["x"]]


def test_a_yaml_case_that_is_an_alias_has_its_own_line(load):
    assert load("c.yaml", "one: &a {id: a, input: x}\ncases:\n- *a").lines == {"a": 3}


def test_yaml_tags_decide_what_is_text(load):
    text = "- {input: q, expected: [! 1, !!str 1, !!int '1', ! ~], '<<': x}"
    (case,) = load("c.yaml", text).cases
    assert (case.expected, case.meta) == (["1", "1", 1, "~"], {"<<": "x"})


def test_yaml_merges_may_chain_past_the_depth_limit_and_the_first_wins(load):
    chain = "".join(f"a{n + 1}: &a{n + 1} {{<<: *a{n}}}\n" for n in range(1200))
    text = f"a0: &a0 {{input: x}}\n{chain}cases: [{{<<: [*a1200, {{input: y}}]}}]"
    assert load("c.yaml", text).cases[0].input == "x"


def test_csv_cells_stay_text_except_chat_messages(load):
    text = ',id,messages,answer\n0,007,"[{""role"": ""user""}]",42\n'
    assert load("c.csv", text).cases == [Case(id="007", input=[{"role": "user"}], expected="42")]


def test_csv_typed_with_spaces_after_commas(load):
    text = 'id, input, expected\n1, "a, b", c \n'
    assert load("c.csv", text).cases == [Case(id="1", input="a, b", expected="c")]


def test_a_long_cell_is_read_and_the_csv_limit_restored(load):
    limit = csv.field_size_limit()
    assert len(load("c.csv", "input\n" + "x" * 300_000).cases[0].input) == 300_000
    assert csv.field_size_limit() == limit


ALIAS_TOWER = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12)
)
ALIAS_CHAIN = "- a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(150))
BAD_FILES = [
    ("c.jsonl", '{"id":1,"input":"a"}\n{"id":"1","input":"b"}', ":2: duplicate id.* on line 1"),
    ("c.jsonl", '{"input":"a"}\n{"input":"a"}', ":2: duplicate input.*give every case an id"),
    ("c.jsonl", '{"id":1,"input":"a"}\n{"input":"b"}', ":2: this case has no id"),
    ("c.jsonl", '{"input":"a"}\n{"input":', ":2: not valid JSON"),
    ("c.jsonl", '{"input":"a"}\n{"input":"a","input":"b"}', ":2: the key 'input' is given twice"),
    ("c.jsonl", '{"input":"a"}\n"b"', ":2: 'b' is not an object"),
    ("c.jsonl", '[{"input":"a"}]', ":1: .*name the file .json"),
    ("c.jsonl", "\n", ": there are no cases"),
    ("c.json", '{"cases": []}', ": there are no cases"),
    ("c.json", '{"train": [{}], "test": [{}]}', ":1: .*one list"),
    ("c.json", '[{"input":"a"},\n{"input":"b","must_pass":"?"}]', ":2: 'must_pass'.*true or false"),
    ("c.csv", "id,input\n1,\n", ":2: this case has no input"),
    ("c.csv", "id,ask\n1,a\n", ':1: no input column.*columns={"input": "ask"}'),
    ("c.csv", "question,prompt\na,b\n", ':1: both .*columns={"input": "prompt"}'),
    ("c.csv", "input,Input\na,b\n", ":1: both 'input' and 'Input'"),
    ("c.csv", "input,x,x\na,b,c\n", ":1: two columns are named 'x'"),
    ("c.csv", "id,input,x\n1,a,b\n2,a, b,\n", ":3: this row has 4 cells, and the header 3"),
    ("c.csv", "id,input,x\n1,a\n", ":2: this row has 2 cells"),
    ("c.csv", "id,input,\n1,a,b\n", ":2: column 3 holds 'b' but has no name"),
    ("c.csv", 'id,input\n1,"a\n2,b\n', ":2: a quote"),
    ("c.csv", 'id,input\n1,"a\n2,"b"\n', ":2: a quote"),
    ("c.csv", "input,evidence\na,['x' ... 'y']\n", ":2: 'evidence' .*not valid JSON"),
    ("c.csv", "input,relevant\na,d1:2\n", ":2: 'relevant' .*ids with grades"),
    ("c.yaml", "- input: a\n  input: b\n", ":2: the key 'input' is given twice"),
    ("c.yaml", "- input: a\n- input: b: c\n", ":2: not valid YAML"),
    ("c.yaml", '- input: "a\n- input: b\n', ":1: not valid YAML"),
    ("c.yaml", "- input: é\n- input: \x07\n", ":2: .*U\\+0007"),
    ("c.yaml", "- input: {{name}}\n", ":1: a key must be text"),
    ("c.yaml", "- input: !!python/name:len ''\n", ":1: the YAML tag"),
    ("c.yaml", "- &a {input: *a}\n", ":1: the alias"),
    ("c.yaml", "[" * 100_000, ":1: .*nested more than 100"),
    ("c.yaml", "- " * 100_000, ":1: values are nested more than 100"),
    ("c.yaml", "- input: a\n  <<: b\n", ":2: << needs a mapping"),
    ("c.yaml", ALIAS_CHAIN, ":1: .*nested more than 100"),
    ("c.yaml", ALIAS_TOWER, ":8: aliases repeat more than"),
    ("c.xlsx", "", ": .*Save it as .csv"),
]


@pytest.mark.parametrize(("name", "text", "message"), BAD_FILES, ids=[bad[2] for bad in BAD_FILES])
def test_a_bad_file_gets_its_line_and_cause(load, name, text, message):
    with pytest.raises(InputError, match=f"^{name}{message}"):
        load(name, text)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (["a"], {}, r"cases\[0\]: 'a' is not an object"),
        ({"input": "a"}, {}, "Give a path or a list of dicts"),
        ([{"input": "a"}, {"input": "a"}], {}, r"cases\[1\]: .*at index 0"),
        ([{"input": "a", "k": 1, "meta": {"k": 2}}], {}, r"second value for meta\['k'\]"),
        ([{"ask": "a"}], {"columns": {"input": "aks"}}, "Did you mean 'ask'"),
        ([{"ask": "a"}], {"columns": {"inptu": "ask"}}, "Did you mean 'input'"),
        ([{"ask": "a"}], {"columns": {"ask": "input"}}, "The field comes first"),
        ([{"input": "a"}], {"split": "dev"}, "only to a BEIR folder"),
    ],
)
def test_a_bad_argument_gets_its_cause(source, options, message):
    with pytest.raises(InputError, match=message):
        load_cases(source, root=None, **options)


def test_a_long_file_keeps_its_line_numbers(load):
    text = json.dumps([{"id": n, "input": "q"} for n in range(4000)], indent=1)
    assert load("c.json", text).lines["3999"] == 4 * 4000 - 2


def test_yaml_is_imported_only_for_a_yaml_file():
    code = "import sys, pytest_evalgate.files.cases; sys.exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


SCHEMA = json.loads((files("pytest_evalgate") / "schemas" / "case.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
WORD = st.text("ab1é", min_size=1)
VALUE = st.recursive(WORD | st.integers() | st.booleans(), st.lists, max_leaves=3)
CANONICAL = st.fixed_dictionaries(
    {"input": VALUE},
    optional={
        "id": WORD,
        "expected": VALUE,
        "evidence": st.lists(WORD),
        "relevant": st.dictionaries(WORD, st.integers(-1, 4)),
        "group": WORD,
        "tags": st.lists(WORD),
        "answerable": st.booleans(),
        "must_pass": st.booleans(),
        "meta": st.dictionaries(WORD, VALUE),
    },
)


def test_the_schema_lists_the_loaders_fields():
    VALIDATOR.check_schema(SCHEMA)
    assert tuple(SCHEMA["properties"]) == FIELDS == tuple(Case.__dataclass_fields__)


@given(CANONICAL)
def test_what_the_schema_allows_loads_unchanged(row):
    VALIDATOR.validate(row)
    case = one(row)
    assert {field: getattr(case, field) for field in row} == row


@pytest.mark.parametrize("field", [field for field in FIELDS if field not in ("id", "input")])
def test_schema_and_loader_both_take_null_as_left_out(field):
    VALIDATOR.validate({"input": "q", field: None})
    assert one({"input": "q", field: None}) == one({"input": "q"})


@pytest.mark.parametrize(
    "wrong",
    [
        {"input": None},
        {"id": " "},
        {"id": True},
        {"id": [1]},
        {"evidence": [{"text": "a"}]},
        {"relevant": {"d": 0.5}},
        {"group": {}},
        {"tags": [["a"]]},
        {"answerable": "maybe"},
        {"must_pass": 2},
    ],
    ids=str,
)
def test_schema_and_loader_both_refuse(wrong):
    assert not VALIDATOR.is_valid({"input": "q"} | wrong)
    with pytest.raises(InputError):
        one({"input": "q"} | wrong)
