import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate.text.words import without_reasoning

PIECES = ["<think>", "</think>", "[THINK]", "[/THINK]", '"', "`", "```", "\n", "\\", ": ", "x", "}"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>Lima?</think>\n\nCusco", "Cusco"),
        ("<thinking>Lima?</thinking>Cusco", "Cusco"),
        ("<Thought>Lima?</Thought>Cusco", "Cusco"),
        ("[THINK]Lima?[/THINK]Cusco", "Cusco"),
        ("Lima?</think>Cusco", "Cusco"),
        ("Lima?[/THINK]Cusco", "Cusco"),
        (" <thinking>Lima, or", ""),
        ("Let me see.\n<think>Lima, or", "Let me see."),
        ("<think>Lima</think>", ""),
        ("<think>a</think>I will search.<think>Lima?</think>Cusco", "Cusco"),
        ("Cusco <thinking>or Lima?</thinking>\n", "Cusco"),
        ("<think>a</think>Lima?</think>Cusco", "Cusco"),
        ('<think>so: "Lima</think>Cusco", I say', 'Cusco", I say'),
        ("<think>```Lima</think>```\nCusco\n```", "```\nCusco\n```"),
        ("```Lima</think>```json\n1\n```", "```json\n1\n```"),
        ("<think>`</think>` ends it. Lima?</think>`Cusco`", "`Cusco`"),
        ('<think>Lima?</think>{"tag": "</think>"}', '{"tag": "</think>"}'),
    ],
)
def test_reasoning_is_cut(text, said):
    assert without_reasoning(text) == said
    assert without_reasoning(said) is said


@pytest.mark.parametrize(
    "text",
    [
        " 1 < 2 ",
        '{"tag": "</think>"}',
        '["<think>a \\" b</think>"]',
        "End it with `</think>`.",
        "```xml\n<thought>a</thought>\n```",
        "~~~\n<think>\n~~~",
        "The <think> tag opens it.",
    ],
)
def test_a_tag_that_is_only_quoted_is_no_reasoning(text):
    assert without_reasoning(text) is text


@given(st.dictionaries(TEXTS, TEXTS | st.lists(TEXTS, max_size=2), max_size=2))
def test_json_is_never_cut(value):
    text = json.dumps(value)
    assert without_reasoning(text) is text
    assert without_reasoning(f'<think>say: "`</think>{text}') == text
