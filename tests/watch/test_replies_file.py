import json
import random
from pathlib import Path

import pytest

from pytest_evalgate.files.text import NewerFormatError
from pytest_evalgate.watch.packing import checksum
from pytest_evalgate.watch.replies_file import Damage, Read, from_lines, to_lines

HEADER = '{"format": 1, "gate": "g"}'


def prose(rng, sentences, end=". "):
    def word():
        return "".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8)))

    return "".join(" ".join(word() for _ in range(14)) + end for _ in range(sentences)).strip()


def call(*messages, body="{}", **request):
    turns = [{"role": "user", "content": text} for text in messages]
    return {"request": {"model": "m", "messages": turns, **request}, "body": body}


def size(cases):
    lines = to_lines("g", cases)
    assert from_lines(lines) == Read(cases)
    return len("\n".join(lines).encode())


def rag_cases(n, seed=0):
    rng = random.Random(seed)
    system, passages = prose(rng, 8), [prose(rng, 4) for _ in range(10)]
    return {
        f"c{i:03}": [call(system, "\n\n".join(rng.sample(passages, 3)), body=prose(rng, 1))]
        for i in range(n)
    }


def sealed(fields):
    text = json.dumps(fields)[:-1]
    return f'{text},"sum":"{checksum(text)}"}}'


AWKWARD = [
    *["", "@", "@@", "@text", "@list", "@events", "@0123456789abcdef", "\\", '\\"', '"', "\\n"],
    *["\ud83d", "\ude00", "😀", "\u2028", "\x85", "\0", "\r\n", "\n", "\n\n", "\ufeff", "退货。"],
    *[
        ',"sum":',
        "\n<<<<<<< HEAD\n",
        "data: ",
        "A sentence of some length, which comes again. " * 3,
    ],
]


def anything(rng, seen, depth=0):
    def text(most):
        return "".join(rng.choices(AWKWARD, k=rng.randint(0, most)))

    match rng.randrange(7 if depth < 3 else 5):
        case 0:
            value = rng.choice([None, True, False, 0, 1, 1.0, -0.0, 2**70, float("nan")])
        case 1:
            value = rng.choice(seen)
        case 2:
            end = rng.choice(["\n", "\n\n", "\r\n\r\n"])
            cells = [json.dumps(text(2), ensure_ascii=False) for _ in range(rng.randint(0, 9))]
            value = "".join(f'data: {{"n":{n},"t":{c}}}{end}' for n, c in enumerate(cells))
        case 3 | 4:
            value = text(rng.choice([2, 40]))
        case 5:
            value = [anything(rng, seen, depth + 1) for _ in range(rng.randint(0, 9))]
            value = rng.choice([value, value * 3])
        case _:
            value = {key: anything(rng, seen, depth + 1) for key in rng.sample(AWKWARD, 2)}
    seen.append(value)
    return value


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 800), marks=pytest.mark.slow)])
def test_any_json_comes_back_exactly(seeds):
    for seed in seeds:
        rng, seen = random.Random(seed), [""]
        cases = {
            case_id: [{"b": anything(rng, seen), "a": anything(rng, seen)} for _ in range(n)]
            for n, case_id in enumerate(sorted(rng.sample(AWKWARD, 4)))
        }
        stored = "\n".join(to_lines("g", cases)).encode()
        read = from_lines(stored.decode().splitlines())
        assert (repr(read.cases), read.damage) == (repr(cases), None), seed


def test_the_order_of_the_cases_does_not_change_the_bytes():
    cases = rag_cases(20)
    lines = to_lines("g", cases)
    assert lines == to_lines("g", dict(reversed(cases.items())))
    assert lines[0] == HEADER
    assert [json.loads(line)["case"] for line in lines[-20:]] == sorted(cases)


def test_a_new_case_touches_few_lines_even_if_it_quotes_shared_text():
    cases = rag_cases(60)
    system, passages = (turn["content"] for turn in cases["c000"][0]["request"]["messages"])
    more = {**cases, "new": [call(system.replace(". ", ". Be brief. ", 1), body=passages[:250])]}
    before, after = set(to_lines("g", cases)), set(to_lines("g", more))
    assert 1 <= len(after - before) <= 12
    assert sum(line.startswith('{"case"') for line in before - after) <= 1


@pytest.mark.parametrize("end", [". ", "\n", " ", "。"])
def test_a_template_on_the_questions_own_line_is_stored_once(end):
    rng = random.Random(1)
    start, close = prose(rng, 20, end), prose(rng, 20, end)
    cases = {f"c{i}": [call(f"{start} {prose(rng, 1)} {close}")] for i in range(40)}
    assert size(cases) < len(start + close) * 2 + 40 * 900


@pytest.mark.parametrize("between", ["\n\n", "\n", " "])
def test_passages_that_recur_are_stored_once(between):
    rng = random.Random(2)
    passages = [prose(rng, 15) for _ in range(10)]
    cases = {f"c{i}": [call(between.join(rng.sample(passages, 4)))] for i in range(100)}
    assert size(cases) < len(json.dumps(cases)) / 5


def test_tools_and_repeats_are_stored_once():
    rng = random.Random(3)
    tools = [{"name": f"tool{n}", "description": prose(rng, 2)} for n in range(20)]
    once = {f"c{i}": [call(prose(rng, 20), tools=tools)] for i in range(10)}
    assert size(once) < len(json.dumps(tools)) + 10 * 2000
    again = {i: [{**calls[0], "repeat": n} for n in range(4)] for i, calls in once.items()}
    assert size(again) < size(once) + 10 * 4 * 80


@pytest.mark.parametrize("send", [lambda turns: call(*turns), lambda turns: call("\n".join(turns))])
def test_a_conversation_that_is_sent_again_at_each_turn_grows_in_line_with_it(send):
    rng = random.Random(4)
    turns = [prose(rng, 4) for _ in range(100)]
    half, whole = (size({"c": [send(turns[: n + 1]) for n in range(m)]}) for m in (50, 100))
    assert whole < 2.3 * half
    assert whole < 2.5 * len("".join(turns))


@pytest.mark.parametrize(
    "event",
    [
        'data: {"id":"chatcmpl-1","choices":[{"index":0,"delta":{"content":WORD}}]}\n\n',
        'event: output_text.delta\r\ndata: {"sequence_number":NUMBER,"delta":WORD}\r\n\r\n',
        '{"model":"llama","created_at":"2026-01-01T10:00:00.NUMBERZ","response":WORD}\n',
    ],
)
def test_a_streams_envelope_is_stored_once_and_its_reply_can_be_found(event):
    words = [f" {word}" for word in prose(random.Random(5), 30).split()]
    body = "".join(
        event.replace("NUMBER", str(n)).replace("WORD", json.dumps(word))
        for n, word in enumerate(words)
    )
    cases = {"c": [call("hi", body=body)]}
    assert size(cases) < len("".join(words)) + 9 * len(words) + 400
    assert "".join(words) in to_lines("g", cases)[-1]


def test_shared_text_is_one_string_in_memory():
    first, second = from_lines(to_lines("g", rag_cases(2))).cases.values()
    assert first[0]["request"]["messages"][0] is second[0]["request"]["messages"][0]


@pytest.mark.parametrize("tries", [150, pytest.param(5000, marks=pytest.mark.slow)])
def test_damage_is_reported_and_never_gives_a_wrong_reply(tries):
    cases, rng = rag_cases(8), random.Random(6)
    lines = to_lines("g", cases)
    for _ in range(tries):
        n = rng.randrange(1, len(lines))
        line, at = lines[n], rng.randrange(1, len(lines[n]))
        flipped = chr(ord(line[at]) ^ 1 << rng.randrange(7))
        broken = line[:at] + rng.choice(["", line[at + 1 :], flipped + line[at + 1 :]])
        read = from_lines([*lines[:n], broken, *lines[n + 1 :]])
        assert read.cases.items() <= cases.items()
        assert (read.damage.line <= n + 1, read.damage.conflict) == (True, False)
        if line.startswith('{"case"'):
            assert (len(read.cases), read.damage) == (7, Damage(n + 1, False, 1))


def test_a_renamed_case_is_not_replayed():
    lines = to_lines("g", {"a": [call("x")], "b": [call("y")]})
    lines[1] = lines[1].replace('"case":"a"', '"case":"c"')
    assert from_lines(lines) == Read({"b": [call("y")]}, Damage(2, False, 1))


def test_a_lost_shared_line_costs_only_the_cases_that_use_it():
    text = prose(random.Random(7), 3)
    cases = {"a": [call(text)], "b": [call(text)], "c": [call("alone")]}
    header, _, *rest = to_lines("g", cases)
    assert from_lines([header, *rest]) == Read({"c": cases["c"]}, Damage(2, False, 2))


def test_a_bom_crlf_and_blank_lines_are_no_damage():
    cases = rag_cases(5)
    text = "\ufeff" + "\r\n\r\n".join(to_lines("g", cases)) + "\r\n"
    assert from_lines(text.splitlines(keepends=True)) == Read(cases)


def test_other_spaces_and_escapes_are_no_damage():
    cases = {**rag_cases(5), "z": [call("café\u2028")]}
    assert from_lines(json.dumps(json.loads(line)) for line in to_lines("g", cases)) == Read(cases)


def test_a_missing_header_is_reported_and_costs_nothing():
    cases = rag_cases(2)
    assert from_lines(to_lines("g", cases)[1:]) == Read(cases, Damage(1, False, 0))
    assert from_lines([]) == Read({})


def test_a_later_format_is_refused():
    with pytest.raises(NewerFormatError, match=r"replies\.jsonl:1: the file has format 2"):
        from_lines(['{"format": 2, "gate": "g"}'], path=Path("replies.jsonl"))


def test_a_merge_conflict_keeps_both_sides_but_not_a_case_that_they_disagree_on():
    ours = {"both": [call("same")], "ours": [call("o")], "torn": [{"n": 1}]}
    theirs = {"both": [call("same")], "theirs": [call("t")], "torn": [{"n": True}]}
    sides = [*to_lines("g", ours)[1:], "=======", *to_lines("g", theirs)[1:]]
    read = from_lines([HEADER, "<<<<<<< HEAD", *sides, ">>>>>>> main"])
    assert sorted(read.cases) == ["both", "ours", "theirs"]
    assert read.damage == Damage(2, True, 2)


def test_shards_read_as_one_file_even_where_they_overlap():
    cases = rag_cases(30)
    ids = list(cases)
    shards = [{i: cases[i] for i in part} for part in (ids[:1], ids[:9], ids[9:])]
    assert from_lines(line for shard in shards for line in to_lines("g", shard)) == Read(cases)


@pytest.mark.parametrize(
    "double",
    [
        lambda name: {"@text": [name, name]},
        lambda name: {"@list": [[name], [name]]},
        lambda name: [name, name],
        lambda name: {"a": name, "b": name},
        lambda name: {"@events": [name, ["", "0 " * 999 + "0"]]},
        lambda name: ["@60"],
    ],
)
def test_references_that_expand_without_bound_are_damage(double):
    laughs = [{"shared": str(n), "is": double(f"@{n - 1}") if n else "ha"} for n in range(61)]
    cases = [{"case": f"c{n}", "calls": [{"body": "@60"}]} for n in range(100)]
    read = from_lines([HEADER, *map(sealed, [*laughs, *cases, {"case": "ok", "calls": [{}]}])])
    assert read == Read({"ok": [{}]}, Damage(63, False, 100))


@pytest.mark.parametrize(
    "body",
    ["@", {"@": 1}, {"@zip": []}, {"@text": [1]}, {"@list": 1}, {"@events": ["a", ["b", "9"]]}],
)
def test_an_intact_line_of_the_wrong_shape_is_damage(body):
    lines = [sealed({"case": "a", "calls": [{"body": body}]}), sealed({"case": "b", "calls": [1]})]
    assert from_lines([HEADER, *lines, "[" * 10_000, "7"]) == Read({}, Damage(2, False, 4))
