import json
import re
import urllib.request

import pytest

from pytest_evalgate import Case, InputError, Output, Score, metrics

PERSON = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


def score(metric, text):
    return metric(Case(id="1", input="?"), Output(text))


def test_regex_searches_the_raw_text():
    assert score(metrics.regex(r"\[\d+\]"), "Nine days [2].") == 1
    assert score(metrics.regex("nine"), "Nine days") == 0
    assert score(metrics.regex("nine", flags=re.I), "Nine days") == 1
    assert score(metrics.regex(re.compile("nine", re.I)), "Nine days") == 1


def test_regex_as_a_guard():
    guard = metrics.regex(r"\w@\w", absent=True)
    assert [score(guard, "Write to a@example.com"), score(guard, "Write to us")] == [0, 1]


@pytest.mark.parametrize(
    "text",
    ["null", " [1] ", "```json\n{}\n```", "```\r\n1\r\n```", "```json{}```", "~~~JSON\n[]\n~~~"],
)
def test_any_json_is_valid_without_a_schema(text):
    assert score(metrics.json_schema(), text) == Score(1)


@pytest.mark.parametrize(
    "text", ["", "```", "{'a': 1}", "[NaN]", "Sure: {}", "{} {}", "```json\n{}", "[" * 9999]
)
def test_broken_json_scores_zero(text):
    result = score(metrics.json_schema(), text)
    assert result.value == 0
    assert result.reason.startswith("not JSON: ")


def test_a_violation_is_located():
    person = metrics.json_schema(PERSON)
    assert score(person, '{"age": 3}') == Score(1)
    assert score(person, '{"age": "3"}') == Score(0, "$.age: '3' is not of type 'integer'")


def test_a_schema_file_is_read_once_at_first_use_from_the_nearest_parent(tmp_path, monkeypatch):
    person = metrics.json_schema("person.json")
    (tmp_path / "project/evals").mkdir(parents=True)
    (tmp_path / "person.json").write_text("{}")
    (tmp_path / "project/person.json").write_text(json.dumps(PERSON))
    monkeypatch.chdir(tmp_path / "project/evals")
    assert score(person, "{}").value == 0
    (tmp_path / "project/person.json").unlink()
    assert score(person, "{}").value == 0


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "s.json: no such schema file"),
        ('{\n"type": }', "s.json:2: "),
        ("[]", "must be an object"),
        ('{"type": "text"}', r"\$.type is not valid JSON Schema"),
    ],
)
def test_a_bad_schema_is_an_error_not_a_score(tmp_path, contents, message):
    if contents:
        (tmp_path / "s.json").write_text(contents)
    with pytest.raises(InputError, match=message):
        score(metrics.json_schema(tmp_path / "s.json"), "not even JSON")


def test_a_local_ref_is_followed():
    people = metrics.json_schema({"items": {"$ref": "#/$defs/p"}, "$defs": {"p": PERSON}})
    assert score(people, "[{}]") == Score(0, "$[0]: 'age' is a required property")


def test_a_remote_ref_is_never_fetched(monkeypatch):
    requests = []
    monkeypatch.setattr(urllib.request, "urlopen", requests.append)
    with pytest.raises(InputError, match="nothing is fetched"):
        score(metrics.json_schema({"$ref": "https://schemas.invalid/person.json"}), "{}")
    assert requests == []
