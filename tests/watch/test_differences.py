import random
import re

import pytest

from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.text.differences import edits, word_diff
from pytest_evalgate.watch.differences import first_departure, request_difference


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            "You answer questions about the shop. Read what was found, and quote it.",
            "You answer questions about the shop. Read what was found, and be brief.",
            "...Read what was found, and [-quote it-]{+be brief+}.",
        ),
        ("same", "same", ""),
        ("", "new", "{+new+}"),
        ("Do not guess.", "Do guess.", "Do[- not-] guess."),
        ("It is 10:31 now", "It is 10:32 now", "It is [-10:31-]{+10:32+} now"),
        ("请用中文简短回答。", "请用英文简短回答。", "请用[-中-]{+英+}文简短回答。"),
        ("a b", "a  b", "a[- -]{+  +}b"),
        ("a\nb", "a\r\nb", r"a[-\n-]{+\r\n+}b"),
        ("one two three four", "1 two three 4", "[-one-]{+1+} two three [-four-]{+4+}"),
    ],
)
def test_word_diff(before, after, expected):
    assert word_diff(before, after) == expected


def test_edits_add_up_to_both_texts_and_the_diff_fits_its_room():
    rng = random.Random(0)
    words = ["a ", "the ", "cat ", "\n", "退", "x" * 70, ". ", " "]
    for _ in range(200):
        before = rng.choices(words, k=rng.randint(0, 120))
        after = [rng.choice(words) if rng.random() < 0.1 else word for word in before] + ["!"]
        before, after = "".join(before), "".join(after)
        assert ["".join(side) for side in zip(*edits(before, after), strict=True)] == [
            before,
            after,
        ]
        diff = word_diff(before, after, 100)
        assert len(diff) <= 100
        assert "[-" in diff or "{+" in diff


def test_far_changes_in_a_megabyte_show_the_first_and_say_that_more_follows():
    text = " ".join(f"w{n}" for n in range(150_000))
    diff = word_diff(text, text.replace(" w70 ", " new ").replace(" w140000 ", " "), 80)
    assert "w69 [-w70-]{+new+} w71" in diff
    assert diff.endswith("...")


def body(user="Hi", *more, system="Be kind.", **rest):
    turns = [{"role": "system", "content": system}, {"role": "user", "content": user}, *more]
    return {"model": "gpt-4o", "messages": turns, **rest}


def tools(*names, description="Finds it."):
    return [
        {"type": "function", "function": {"name": n, "description": description}} for n in names
    ]


def result(text):
    return {"role": "tool", "tool_call_id": "call_1", "content": text}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (body(), body(model="o3"), "model gpt-4o -> o3"),
        (body(temperature=0), body(temperature=0.7), "temperature 0 -> 0.7"),
        (body(), body(seed=1), "seed unset -> 1"),
        (body(), body("Hello"), 'user message: "[-Hi-]{+Hello+}"'),
        (body(), body(system="Be brief."), 'system prompt: "Be [-kind-]{+brief+}."'),
        (body("", result("1 hit")), body("", result("2 hit")), 'tool result: "[-1-]{+2+} hit"'),
        (body(), body("Hi", result("none")), '1 message more: tool result "none"'),
        (body("Hi", result("none")), body(), '1 message fewer: tool result "none"'),
        (body(tools=tools("a", "b")), body(tools=tools("a")), "tool b removed"),
        (body(metadata={"run": "a"}), body(metadata={"run": "b"}), "metadata.run a -> b"),
        (body("dog bites man."), body("man bites dog."), None),
        (body("At 10:31 say yes"), body("At 10:32 say no"), None),
        (body("Order 1234"), body("Order 1235"), None),
    ],
)
def test_a_real_difference_is_named_and_is_not_volatile(before, after, expected):
    found = request_difference("openai.chat", before, after)
    assert found == (expected or found.text, None, None)


def test_equal_requests_have_no_difference():
    assert request_difference("openai.chat", body(), dict(reversed(body().items()))) is None


@pytest.mark.parametrize("api", [None, "openai.embeddings"])
def test_a_request_with_no_turns_is_compared_by_its_fields(api):
    assert request_difference(api, {"input": ["a"]}, {"input": ["b"]}).text == "input[0] a -> b"


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("10:31", "10:32", "clock"),
        ("2026-01-31T23:59:59.123+00:00", "2026-02-01T00:00:01.5+00:00", "clock"),
        ("Monday, March 30, 2026", "Wednesday, April 1, 2026", "clock"),
        ("2026年1月2日", "2026年1月3日", "clock"),
        ("1767225600.25", "1767225611.5", "clock"),
        ("3f2b8c1e-9d4a-4b6f-8a21-0c5d7e9f1a3b", "a1b2c3d4-0000-4b6f-8a21-ffffffffffff", "id"),
        ("req_9f86d081884c7d65 at 9:00", "req_2c26b46b68ffc68f at 9:01", "id"),
    ],
)
def test_a_clock_or_an_id_comes_with_a_mask_that_makes_both_sides_equal(before, after, kind):
    found = request_difference("openai.chat", body(f"Note {before}."), body(f"Note {after}."))
    assert found.volatile == kind
    assert re.sub(found.mask, "", before) == re.sub(found.mask, "", after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (body("Tags are red, green, blue."), body("Tags are blue, red, green.")),
        (body("First passage\nSecond one"), body("Second one\nFirst passage")),
        (body(tools=tools("a", "b")), body(tools=tools("b", "a"))),
        (body(stop=["a", "b"]), body(stop=["b", "a"])),
    ],
)
def test_the_same_items_in_another_order(before, after):
    assert request_difference("openai.chat", before, after)[1:] == ("order", None)


def asks(*names, **arguments):
    return ModelCall(tool_calls=[{"name": name, "arguments": arguments} for name in names])


ANSWER = ModelCall(reply="Done.")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([ANSWER], [ANSWER, ANSWER], None),
        ([asks("a", "b", x=1, y=2), ANSWER], [asks("b", "a", y=2, x=1), ModelCall()], None),
        ([ModelCall(api="openai.embeddings"), asks("a")], [asks("a")], None),
        (
            [asks("a"), asks("lookup_order", id=7)],
            [asks("a"), asks("search", query="refund")],
            'call 2 asked for search(query="refund"), where it had asked for lookup_order(id=7)',
        ),
        ([asks("a"), ANSWER], [ANSWER], "call 1 answered, where it had asked for a()"),
        ([ANSWER], [asks("a"), ANSWER], "call 1 asked for a(), where it had answered"),
        ([asks("a"), ANSWER], [asks("a")], "there was no call 2, where it had answered"),
        ([asks("a")], [asks("a"), asks("b")], "call 2 asked for b(), where it had stopped"),
        (
            [asks("a", q="word " * 30, top=1)],
            [asks("a", q="word " * 30, top=2)],
            'call 1 asked for ...word word word word ", top=[-1-]{+2+})',
        ),
    ],
)
def test_first_departure(before, after, expected):
    assert first_departure(before, after) == expected
