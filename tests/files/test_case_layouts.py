"""Case files as other tools write them. The layouts are theirs; the contents are made up."""

import csv
import io
import json

import numpy as np
import pytest
import yaml

from pytest_evalgate import Case, InputError, Output, metrics
from pytest_evalgate.files.cases import load_cases
from pytest_evalgate.files.column_paths import likely_column
from pytest_evalgate.records.case import case_hash


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(file, **columns):
        name, text = file
        (tmp_path / name).write_text(text, "utf-8")
        return load_cases(name, root=tmp_path, columns=columns)

    return load


def as_lines(*rows):
    return "c.jsonl", "\n".join(map(json.dumps, rows))


def as_json(document):
    return "c.json", json.dumps(document, indent=1)


def as_yaml(document):
    return "c.yaml", yaml.safe_dump(document, sort_keys=False)


def as_csv(*rows):
    csv.writer(out := io.StringIO(), lineterminator="\n").writerows(rows)
    return "c.csv", out.getvalue()


def cell(column, text):
    return as_csv(["question", column], ["q", text])


def promptfoo(*assertions, **variables):
    return {"vars": {"question": "q", **variables}, "assert": list(assertions)}


def check(kind, value=None, **more):
    return {"type": kind, "value": value, **more}


Q = {"question": "q"}
SPAN = {"text": "308", "answer_start": 34}
SPANS = {"text": ["308", "308", "308 points"], "answer_start": [34, 34, 34]}
ARRAYS = "{'text': array(['308'], dtype=object), 'answer_start': array([34], dtype=int32)}"
LIMA = ["Lima", "Lima City"]
LANGSMITH = {"inputs": Q, "outputs": {"answer": "a"}}
EQUALS = check("equals", "a")
DOCUMENTS = [{"doc_uri": "d1", "content": "p"}, {"doc_uri": "d2"}]
TRIVIA = {"Value": "Lima", "Aliases": LIMA[::-1], "NormalizedAliases": ["lima"]}

# What the first release loaded too: the file, and the fields that differ from what it read.
READ_BETTER = {
    "LangSmith": (as_lines(LANGSMITH), {"expected": "a"}),
    "LangSmith, own key": (as_yaml([{"inputs": Q, "outputs": {"city": "a"}}]), {"expected": "a"}),
    "LangSmith, in cells": (
        as_csv(["inputs", "outputs"], [Q, {"answer": "a"}]),
        {"expected": "a"},
    ),
    "MLflow": (
        as_lines(LANGSMITH | {"expectations": {"expected_response": "right"}}),
        {"expected": "right"},
    ),
    "MLflow documents": (
        as_lines(LANGSMITH | {"expectations": {"expected_retrieved_context": DOCUMENTS}}),
        {"expected": None, "relevant": {"d1": 1, "d2": 1}, "evidence": ["p"]},
    ),
    "Azure": (as_lines(Q | {"truth": "a"}), {"expected": "a"}),
    "Azure's results": (as_lines(Q | {"truth": "a", "answer": "said"}), {"expected": "a"}),
    "promptfoo CSV": (cell("__expected", "a"), {"expected": "a"}),
    "promptfoo CSV, typed": (cell("__expected1", "icontains: a"), {"expected": "a"}),
    "promptfoo CSV, a colon": (cell("__expected", "note: a"), {"expected": "note: a"}),
    "promptfoo CSV, any": (cell("__expected", "contains-any:Lima,Lima City"), {"expected": LIMA}),
    "SQuAD row": (as_lines(Q | {"answers": [SPAN]}), {"expected": ["308"]}),
    "Hugging Face row": (as_lines(Q | {"answers": SPANS}), {"expected": ["308", "308 points"]}),
    "Hugging Face, no answer": (
        as_lines(Q | {"answers": {"text": [], "answer_start": []}}),
        {"expected": None, "answerable": False},
    ),
    "Hugging Face CSV": (cell("answers", ARRAYS), {"expected": ["308"]}),
    "pandas list": (cell("ground_truths", LIMA), {"expected": LIMA}),
    "pandas list, singular": (cell("expected", LIMA), {"expected": LIMA}),
    "JSON list": (cell("references", json.dumps(LIMA)), {"expected": LIMA}),
    "numpy list": (cell("answers", np.array(LIMA)), {"expected": LIMA}),
    "numbers": (cell("answers", [3, 3.5]), {"expected": [3, 3.5]}),
    "list as text": (as_lines(Q | {"ground_truths": str(LIMA)}), {"expected": LIMA}),
    "nan": (cell("ground_truths", "nan"), {"expected": None}),
    "nan elsewhere": (
        as_csv(["input", "evidence", "qrels", "tags", "group"], ["q", *["nan"] * 4]),
        {"evidence": [], "relevant": {}, "tags": [], "group": None},
    ),
    "TriviaQA": (as_json({"Data": [{"Question": "q", "Answer": TRIVIA}]}), {"expected": LIMA}),
    "TruthfulQA": (cell("Best Answer", "a"), {"expected": "a"}),
    "ARC": (as_lines({"question": {"stem": "q"}, "answerKey": "B"}), {"expected": "B"}),
    "BIG-bench": (
        as_json({"examples": [{"input": "q", "target_scores": {"a": 1, "b": 0}}]}),
        {"expected": ["a"]},
    ),
}
# As the first release made them: the id, the case's hash, and that of its input and meta alone.
RELEASE_HASHES = {
    "LangSmith": "9896cd290376 2401967a1279 2401967a1279",
    "LangSmith, own key": "9896cd290376 a61e80bcbfbb a61e80bcbfbb",
    "LangSmith, in cells": "a66929ceb4a2 2c2974580b3a 2c2974580b3a",
    "MLflow": "9896cd290376 9c78f5b19c64 9c78f5b19c64",
    "MLflow documents": "9896cd290376 729e60b7c854 729e60b7c854",
    "Azure": "90edba1c9d0b 382ce60dcabd 382ce60dcabd",
    "Azure's results": "90edba1c9d0b 5f6dee8fff0b 382ce60dcabd",
    "promptfoo CSV": "90edba1c9d0b 6d6bad1dde8b 6d6bad1dde8b",
    "promptfoo CSV, typed": "90edba1c9d0b 40c5bdd110fd 40c5bdd110fd",
    "promptfoo CSV, a colon": "90edba1c9d0b a6e267650972 a6e267650972",
    "promptfoo CSV, any": "90edba1c9d0b 79efc307b744 79efc307b744",
    "SQuAD row": "90edba1c9d0b 95088da068a8 a3567213bdd8",
    "Hugging Face row": "90edba1c9d0b 06f220f86855 a3567213bdd8",
    "Hugging Face, no answer": "90edba1c9d0b 5e4210d8da69 a3567213bdd8",
    "Hugging Face CSV": "90edba1c9d0b 78efe9f99be2 a3567213bdd8",
    "pandas list": "90edba1c9d0b bea87c6c047a a3567213bdd8",
    "pandas list, singular": "90edba1c9d0b bea87c6c047a a3567213bdd8",
    "JSON list": "90edba1c9d0b 8d3a2c4e396b a3567213bdd8",
    "numpy list": "90edba1c9d0b c7d4416151f5 a3567213bdd8",
    "numbers": "90edba1c9d0b c60e475fbe94 a3567213bdd8",
    "list as text": "90edba1c9d0b bea87c6c047a a3567213bdd8",
    "nan": "90edba1c9d0b 6c88a06bbc17 a3567213bdd8",
    "nan elsewhere": "90edba1c9d0b a657c7ca7a91 a3567213bdd8",
    "TriviaQA": "90edba1c9d0b 46c49e66902a a3567213bdd8",
    "TruthfulQA": "90edba1c9d0b 06e3d9c0aff4 06e3d9c0aff4",
    "ARC": "db67db79753c 1504cf386904 1504cf386904",
    "BIG-bench": "90edba1c9d0b 71fafb250b0c 71fafb250b0c",
}


@pytest.mark.parametrize("name", READ_BETTER)
def test_a_file_that_loaded_is_filled_in_and_keeps_its_earlier_hash(load, name):
    file, fields = READ_BETTER[name]
    loaded = load(file)
    [case] = loaded.cases
    assert {field: getattr(case, field) for field in fields} == fields
    case_id, whole, input_and_meta = RELEASE_HASHES[name].split()
    assert loaded.earlier_hashes == {case_id: whole}
    assert case_hash(case) != whole
    assert case_hash(Case(id="", input=case.input, meta=case.meta)) == input_and_meta


def test_the_earlier_hash_changes_with_the_file(load):
    edits = [{}, {"outputs": {"answer": "b"}}, {"inputs": {"question": "r"}}, {"note": "n"}]
    hashes = {load(as_lines({"id": 1} | LANGSMITH | edit)).earlier_hashes["1"] for edit in edits}
    assert len(hashes) == len(edits)


def test_what_the_release_refused_has_no_earlier_hash(load):
    assert load(as_yaml([promptfoo(EQUALS)])).earlier_hashes == {}
    assert load(as_lines(LANGSMITH), input="inputs.question").earlier_hashes == {}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (cell("expected", '["a", "b"]'), '["a", "b"]'),
        (cell("expected", "[1, 2]"), "[1, 2]"),
        (as_csv(["input", "expected"], ["q", "['a']"], ["r", "('b', 1)"]), "['a']"),
        (as_lines(Q | {"expected": "['a', 'b']"}), "['a', 'b']"),
        (cell("answers", "[1] says nine days"), "[1] says nine days"),
        (cell("answers", "['it''s']"), "['it''s']"),
        (cell("expected", "NaN"), "NaN"),
        (as_lines(Q | {"expected": "nan"}), "nan"),
        (as_lines(Q | {"expected": {"text": "a"}}), {"text": "a"}),
        (as_lines(Q | {"expected": "a", "truth": "b"}), "a"),
        (as_lines(Q | {"answer": "a", "truth": True}), "a"),
        (as_lines({"inputs": Q, "outputs": "said"}), None),
        (as_lines({"inputs": Q, "outputs": {"messages": [{"role": "ai"}]}}), None),
        (as_lines({"inputs": Q, "outputs": {"steps": ["a", "b"]}}), None),
        (as_lines({"inputs": Q, "expectations": {"expected_facts": ["a", "b"]}}), None),
        (cell("__expected", "not-contains: a"), None),
        (cell("__expected", "contains-all: a,b"), None),
        (cell("__expected", "is-json"), None),
        (cell("__expected", "similar(0.8):file://a.txt"), None),
        (cell("__expected", "file://check.py"), None),
    ],
    ids=str,
)
def test_what_only_looks_like_answers_is_left_as_it_was(load, file, expected):
    loaded = load(file)
    assert (loaded.cases[0].expected, loaded.earlier_hashes) == (expected, {})


PARAGRAPH = {"context": "c", "qas": [{"id": "1", "question": "q", "answers": [SPAN]}]}
SQUAD = {"version": "1.1", "data": [{"title": "t", "paragraphs": [PARAGRAPH]}]}
CONFIG = {"prompts": ["{{question}}"], "providers": [{"id": "echo"}]}
VIEWER = {"features": [{"name": "question"}], "rows": [{"row": Q | {"answer": "a"}}]}
NEWLY_READ = {
    "promptfoo": ([promptfoo(EQUALS)], "q", "a"),
    "promptfoo config": (CONFIG | {"tests": [promptfoo(EQUALS)]}, "q", "a"),
    "promptfoo, two vars": (
        [promptfoo(check("contains", "b"), check("equals", "{{ city }}"), city="Lima")],
        {"question": "q", "city": "Lima"},
        "Lima",
    ),
    "promptfoo, a list to equal": ([promptfoo(check("equals", [1, 2]))], "q", [[1, 2]]),
    "promptfoo, transformed": ([promptfoo(check("equals", "a", transform="f()"))], "q", None),
    "promptfoo, a template": ([promptfoo(check("equals", "{{a | upper}}"))], "q", None),
    "SQuAD": (SQUAD, "q", ["308"]),
    "columns": ({"name": "n", "questions": ["q"], "ground_truths": [LIMA]}, "q", LIMA),
    "columns of spans": ({"question": ["q"], "answers": [SPANS]}, "q", ["308", "308 points"]),
    "pandas' columns": ({"question": {"0": "q"}, "answer": {"0": "a"}}, "q", "a"),
    "Hugging Face's viewer": (VIEWER, "q", "a"),
    "OpenAI's items": ([{"item": Q | {"ideal": "a"}}], "q", "a"),
    "MLflow 2": ([{"request": "q", "expected_response": "a"}], "q", "a"),
    "LangSmith's CSV columns": ([{"input_question": "q", "output_answer": "a"}], "q", "a"),
}


@pytest.mark.parametrize("written", [as_json, as_yaml])
@pytest.mark.parametrize("name", NEWLY_READ)
def test_other_layouts(load, written, name):
    document, *fields = NEWLY_READ[name]
    [case] = load(written(document)).cases
    assert [case.input, case.expected] == fields


def test_promptfoo_csv_without_an_input_column(load):
    rows = [["A title"], ["lang", "body", "__EXPECTED", "__metric"], ["fr", "hi", "a", "m"]]
    [case] = load(as_csv(*rows)).cases
    assert (case.input, case.expected) == ({"lang": "fr", "body": "hi"}, "a")


def test_json_lines_named_json(load):
    assert list(load(("c.json", as_lines(Q, {"question": "r"})[1])).lines.values()) == [1, 2]


def test_columns_by_id(load):
    document = {"queries": {"q1": "q"}, "corpus": {"d1": "p"}, "relevant_docs": {"q1": ["d1"]}}
    assert load(as_json(document)).cases == [Case(id="q1", input="q", relevant={"d1": 1})]


@pytest.mark.parametrize(
    "text",
    [
        "- {inputs: q, outputs: {answer: 1.10}}",
        "- {vars: {q: q}, assert: [{type: equals, value: 1.10}]}",
        "{questions: [q], answers: [1.10]}",
    ],
)
def test_yaml_keeps_an_answers_digits(load, text):
    assert load(("c.yaml", text)).cases[0].expected == "1.10"


def test_squad_gives_the_cases_of_its_hugging_face_rows(load):
    row = {"id": "1", "title": "t", "context": "c", "question": "q"}
    flat = load(as_lines(row | {"answers": {"text": ["308"], "answer_start": [34]}}))
    assert load(as_json(SQUAD)).cases == flat.cases
    assert metrics.token_f1()(flat.cases[0], Output("308")) == 1
    assert load(as_json(SQUAD), evidence="context").cases[0].evidence == ["c"]


def test_squads_impossible_question_is_not_answerable(load):
    question = Q | {"answers": [], "plausible_answers": [SPAN], "is_impossible": True}
    [case] = load(as_json({"data": [{"paragraphs": [{"context": "c", "qas": [question]}]}]})).cases
    assert (case.expected, case.answerable) == ([], False)


def test_xquad(public_data):
    cases = load_cases("xquad.en.json", root=public_data("xquad")).cases
    assert len(cases) == 1190
    assert all(case.expected[0] in case.meta["context"] for case in cases)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (
            as_yaml([promptfoo(check("llm-rubric", "kind"), EQUALS, check("contains", "b"))]),
            ["became `expected`: equals (1)", "not carried over: llm-rubric (1), contains (1)"],
        ),
        (cell("__expected", "python: True"), ["not carried over: python (1)"]),
        (as_yaml(CONFIG | {"defaultTest": {}, "tests": [promptfoo()]}), ["defaultTest"]),
        (as_lines(LANGSMITH), ['{"expected": "outputs.answer"}']),
        (as_lines({"inputs": Q, "outputs": {"sql": "s", "label": "a"}}), ['"outputs.label"']),
        (as_lines({"inputs": Q, "expectations": {"guidelines": ["g"]}}), ["guidelines"]),
        (cell("expected", LIMA), ["several acceptable answers"]),
        (cell("expected", json.dumps(LIMA)), ["one answer"]),
        (cell("expected", "nan"), ["line 2"]),
        (cell("ground_truths", LIMA), []),
        (as_lines(Q | {"truth": "a"}), []),
    ],
    ids=str,
)
def test_what_was_guessed_or_left_is_remarked_on(load, file, words):
    remarks = load(file).remarks
    assert len(remarks) == len(words)
    assert all(part in remark for part, remark in zip(words, remarks, strict=True))


@pytest.mark.parametrize(
    ("row", "path", "expected"),
    [
        ({"outputs": {"answer": "a"}}, "outputs.answer", "a"),
        ({"Outputs": '{"The Answer": "a"}'}, "outputs.the_answer", "a"),
        ({"o": {"a": "path"}, "o.a": "column"}, "o.a", "column"),
        ({"o": {"a": {"b": "path"}, "a.b": "key"}}, "o.a.b", "key"),
        ({"turns": [{"text": "a"}, {"text": "b"}]}, "turns.1.text", "b"),
        ({"turns": [{"text": "a"}, {"text": "b"}]}, "turns.-1.text", "b"),
        ({"turns": [{"text": "a"}, {"text": "b"}]}, "turns.text", ["a", "b"]),
        ({"o": {"a": 0}, "truth": "t"}, "o.a", 0),
    ],
)
@pytest.mark.parametrize("written", [as_json, as_yaml])
def test_a_dotted_path(load, written, row, path, expected):
    loaded = load(written([Q | row, {"question": "r"}]), expected=path)
    assert [case.expected for case in loaded.cases] == [expected, None]
    assert loaded.remarks == []


def test_paths_reach_into_cells_and_pass_case_objects_by(load):
    file = as_csv(["inputs", "metadata"], [Q, {"topics": ["a"]}])
    [case] = load(file, input="inputs.question", tags="metadata.topics").cases
    assert (case.input, case.tags) == ("q", ["a"])
    ready = Case(id="1", input="r", meta={"k": "v"})
    loaded = load_cases(
        [ready, Q | {"meta": {"k": "a"}}], root=None, columns={"expected": "meta.k"}
    )
    assert (loaded.cases[0], loaded.cases[1].expected) == (ready, "a")


def test_nan_is_no_flag(load):
    assert load(cell("answerable", "nan")).cases[0].answerable is None


TURN = {"invocation_id": "i", "user_content": {"role": "user", "parts": [{"text": "Hi there"}]}}
BEDROCK = {"referenceResponses": [{"content": [{"text": "a"}]}], "prompt": {"content": [SPAN]}}


@pytest.mark.parametrize(
    ("file", "columns", "message"),
    [
        (as_csv(["title", "language", "body"], ["Refund rules", "en", "Can I?"]), {}, '"body"'),
        (as_lines({"description": "A long line of words", "user_text": "Hi"}), {}, '"user_text"'),
        (as_lines({"query_id": 1, "question_type": "t", "frage": "Wie lange"}), {}, '"frage"'),
        (
            as_json({"eval_cases": [{"eval_id": "e", "conversation": [TURN]}]}),
            {},
            '"conversation.0.user_content.parts.0.text"',
        ),
        (as_lines({"conversationTurns": [BEDROCK]}), {}, "Turns.0.prompt.content.0.text"),
        (as_lines(LANGSMITH), {"expected": "outputs.anser"}, "Did you mean 'outputs.answer'"),
        (as_lines(LANGSMITH), {"expected": "answer"}, "Did you mean 'outputs.answer'"),
        (as_json({"questions": ["q", "r"], "answers": ["a"]}), {}, "'answers' does not hold one"),
        (as_json({"questions": ["q"], "expected": "a"}), {}, "'expected' does not hold one"),
        (as_json({"questions": ["q", None]}), {}, r"c\.json\[1\]: this case has no input"),
        (as_json({"asks": ["q"]}), {}, "name the input with columns="),
        (as_json(LANGSMITH), {}, "does not hold one list of rows"),
        (as_yaml(CONFIG | {"tests": "file://t.csv"}), {}, "the file that its `tests` names"),
        (as_yaml({"prompts": ["p"], "tests": ["t.csv"]}), {}, "the file that its `tests` names"),
        (as_yaml([{"vars": "file://v.yaml"}]), {}, "`vars` must hold"),
        (as_json([{"row": Q, "truncated_cells": ["question"]}]), {}, "cut this row short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause_and_the_likely_column(load, file, columns, message):
    with pytest.raises(InputError, match=message):
        load(file, **columns)


def test_the_likely_expected_column():
    row = {"description": "A long line of words", "wrong_answer": "b", "solution": "a"}
    assert likely_column("expected", [row]) == "solution"
    assert likely_column("expected", [{}]) is None
