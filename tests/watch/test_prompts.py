import json
import random
from dataclasses import replace

import pytest

from pytest_evalgate.records.codec import decode, encode
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.prompts import Prompt
from pytest_evalgate.records.result import Kind
from pytest_evalgate.watch.prompts import MOST_KINDS, changes, prompts_of

SYSTEM = "You answer questions about refund rules. Read what was found, and quote it."
TEMPLATE = "Context:\n{context}\n\nQuestion: {question}"
SEARCH = {"name": "search", "description": "Finds passages."}
both_ways = pytest.mark.parametrize("keep_text", [True, False])


def words(rng, n):
    return " ".join("".join(rng.choices("zqxjkv", k=5)) for _ in range(n))


PASSAGES = [
    f"The {words(random.Random(n), 6)}. So {words(random.Random(-n), 5)}." for n in range(30)
]
INPUTS = {f"c{n}": f"What is {words(random.Random(100 + n), 3)}?" for n in range(16)}


def chat(system, user, *more, model="gpt-4o", reply="Fine.", tools=(), **sampling):
    turns = [{"role": "system", "content": system}] * bool(system)
    request = {"model": model, "messages": [*turns, {"role": "user", "content": user}, *more]}
    request |= {"tools": [{"type": "function", "function": t} for t in tools]} if tools else {}
    return ModelCall(api="openai.chat", model=model, request=request | sampling, reply=reply)


def rag(system=SYSTEM, template=TEMPLATE, label="{text}", top=3, corpus=PASSAGES, **settings):
    def app(question, rng):
        found = enumerate(rng.sample(corpus, top), 1)
        slots = {"context": "\n\n".join(label.format(n=n, text=text) for n, text in found)}
        slots |= {"question": question, "minute": rng.randrange(2)}
        return [chat(system.format(**slots), template.format(**slots), **settings)]

    return app


def rewriter(template="Rewrite as a query: {}", answerer=None):
    def app(question, rng):
        first = chat(SYSTEM, template.format(question), reply=words(rng, 2), temperature=0)
        embedding = ModelCall(api="openai.embeddings", model="small", request={"input": question})
        return [first, embedding, *(answerer or rag())(first.reply, rng)]

    return app


def agent(tools=(SEARCH, {"name": "lookup"})):
    def app(question, rng):
        more, calls = [], [chat(SYSTEM, question, tools=tools)]
        for _ in range(rng.randrange(4)):
            more += [{"role": "assistant", "content": "Hm."}, {"role": "tool", "content": "OK"}]
            calls.append(chat(SYSTEM, question, *more, tools=tools, tool_choice="auto"))
        return calls

    return app


def router(billing="You handle billing. Be exact."):
    def app(question, rng):
        route = billing if question in list(INPUTS.values())[:6] else "You fix devices. Be calm."
        return [chat("Pick a team.", question, reply="team"), chat(route, question)]

    return app


def run(app, seed=0, inputs=INPUTS):
    return {i: app(question, random.Random(f"{seed}{i}")) for i, question in inputs.items()}


def told(before, after, keep_text=True, ids=INPUTS):
    calls = {i: made for i, made in run(after, seed=1).items() if i in ids}
    return [f.what for f in changes(prompts_of(run(before), INPUTS, keep_text), calls, INPUTS)]


@pytest.mark.parametrize(
    ("app", "system", "template"),
    [
        (rag(), SYSTEM, "Context: … Question: …"),
        (rag(label="[{n}] {text}"), SYSTEM, "Context: … Question: …"),
        (rag(label="Passage {n}:\n{text}"), SYSTEM, "Context: … Question: …"),
        (rag(label="<doc>{text}</doc>"), SYSTEM, "Context: … Question: …"),
        (rag(corpus=PASSAGES[:3]), SYSTEM, "Context: … Question: …"),
        (rag("Use this:\n{context}\nBe kind.", "{question}"), "Use this: … Be kind.", "…"),
        (rag("", "Say {question} in French"), "", "Say … in French"),
        (rag("", "{context}\n{question}", top=1, corpus=PASSAGES[:4]), "", "…"),
        (rag("It is 10:0{minute}. Be kind.", "{question}"), "It is … . Be kind.", "…"),
        (rag("", "资料：{context}\n请回答：{question}"), "", "资料： … 请回答： …"),
        (rag("", "{context}\nMind the rules.\n{context}"), "", "… Mind the rules. …"),
    ],
)
def test_only_what_the_app_wrote_is_shared(app, system, template):
    expected = Prompt(model="gpt-4o", system=system, template=template)
    assert prompts_of(run(app), INPUTS, True) == [expected]


APPS = [
    rag(label="[{n}] {text}"),
    rag("Use:\n{context}", "{question}"),
    rewriter(),
    agent(),
    router(),
]


@both_ways
@pytest.mark.parametrize("app", APPS)
def test_an_unchanged_app_keeps_its_prompts_and_gets_no_finding(app, keep_text):
    before = prompts_of(run(app), INPUTS, keep_text)
    assert [decode(Prompt, json.loads(json.dumps(encode(p)))) for p in before] == before
    again = dict(reversed(run(app, seed=1).items()))
    assert prompts_of(again, INPUTS, keep_text) == before
    for n in (0, 1, 2, 5, 16):
        assert changes(before, dict(list(again.items())[:n]), INPUTS) == []


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("app", [*APPS, rag(top=1), rag(corpus=PASSAGES[:4])])
def test_any_part_of_the_cases_gives_no_finding(app, keep_text):
    rng = random.Random(0)
    for seed in range(60):
        before = prompts_of(run(app, seed), INPUTS, keep_text)
        part = {i: INPUTS[i] for i in rng.sample(list(INPUTS), rng.randint(1, 16))}
        assert changes(before, run(app, -seed, part), INPUTS) == [], seed


@both_ways
@pytest.mark.parametrize("app", APPS)
@pytest.mark.parametrize("recorded", [1, 2, 8])
def test_added_cases_give_no_finding(app, recorded, keep_text):
    first = dict(list(INPUTS.items())[:recorded])
    before = prompts_of(run(app, inputs=first), first, keep_text)
    assert changes(before, run(app), INPUTS) == []


@both_ways
@pytest.mark.parametrize(
    "retriever", [{"top": 0}, {"top": 1}, {"top": 6}, {"top": 1, "corpus": PASSAGES[:1]}]
)
def test_a_changed_retriever_is_no_changed_template(retriever, keep_text):
    label = "Passage {n}: {text}"
    assert told(rag(label=label), rag(label=label, **retriever), keep_text) == []


def test_one_case_alone_leaves_no_text():
    one = {"c0": INPUTS["c0"]}
    found = prompts_of(run(rag(temperature=0, stop=[INPUTS["c0"]]), inputs=one), one, True)
    sampling = {"stop": "…", "temperature": 0}
    assert found == [Prompt(model="gpt-4o", sampling=sampling, system=None, template=None)]


def test_what_all_inputs_share_is_not_the_template():
    inputs = {i: {"text": f"Dear shop. {text}", "more": ["Thanks."]} for i, text in INPUTS.items()}
    calls = {i: [chat("", f"Mail: {v['text']}\nThanks.")] for i, v in inputs.items()}
    assert prompts_of(calls, inputs, True)[0].template == "Mail: …"


def test_an_input_that_is_also_a_word_of_the_prompt_changes_nothing():
    inputs = {**INPUTS, "short": "refund"}
    expected = prompts_of(run(rag()), INPUTS, True)
    assert prompts_of(run(rag(), inputs=inputs), inputs, True) == expected


def test_without_keep_text_no_words_are_stored():
    app = rag(tools=[SEARCH], temperature=0, stop=["the end"], response_format={"a": "secret" * 9})
    [prompt] = prompts_of(run(app), INPUTS, False)
    stored = json.dumps(encode(prompt))
    assert not [w for w in ("refund", "Context", "Finds", "the end", "secret") if w in stored]
    assert (prompt.sampling["temperature"], list(prompt.tools)) == (0, ["search"])


CHANGES = [
    (rag(), rag(model="gpt-4o-mini"), "model gpt-4o -> gpt-4o-mini", None),
    (rag(temperature=0), rag(temperature=0.7), "temperature 0 -> 0.7", None),
    (rag(), rag(max_tokens=5), "max_tokens unset -> 5", None),
    (rag(stop=["a b"]), rag(stop=["a c"]), 'stop ["a b"] -> ["a c"]', "stop changed"),
    (
        rag(),
        rag(SYSTEM.replace("quote it", "be brief")),
        'system prompt: "...Read what was found, and [-quote it-]{+be brief+}."',
        "the system prompt changed",
    ),
    (rag("Hi."), rag("Hi. Bye."), 'system prompt: "Hi.{+ Bye.+}"', "the system prompt changed"),
    (rag("Hi."), rag(""), 'system prompt: "[-Hi.-]"', "the system prompt changed"),
    (
        rewriter(),
        rewriter("Rewrite as a poem: {}"),
        'template: "Rewrite as a [-query-]{+poem+}: …"',
        "the template changed",
    ),
    (
        router(),
        router("You handle money. Be exact."),
        'system prompt: "You handle [-billing-]{+money+}. Be exact."',
        "the system prompt changed",
    ),
    (agent(), agent([SEARCH]), "tool lookup removed", None),
    (
        agent([{"name": "a", "description": "Old"}]),
        agent([{"name": "a", "description": "New"}]),
        'tool a: "...{"description": "[-Old-]{+New+}", "name": "a"}, "type":..."',
        "tool a changed",
    ),
]


@both_ways
@pytest.mark.parametrize(("before", "after", "words", "hashed"), CHANGES)
def test_a_change_is_named_even_from_one_case(before, after, words, hashed, keep_text):
    expected = [words if keep_text else hashed or words]
    assert told(before, after, keep_text) == expected
    assert told(before, after, keep_text, ids=["c0"]) == expected


def test_text_added_beside_a_gap_shows_where_all_cases_ran():
    longer = rag(template=f"{TEMPLATE}\nAnswer:")
    assert told(rag(), longer) == ['template: "Context: … Question: …{+ Answer:+}"']
    assert told(rag(), longer, keep_text=False) == ["the template changed"]


def test_a_new_and_a_vanished_kind_of_call():
    def checked(question, rng):
        return [*rag()(question, rng), chat("Check the answer.", "Fine.")]

    assert told(rag(), checked) == ['a new kind of call, to gpt-4o: "Check the answer."']
    assert told(checked, rag()) == ['a kind of call is gone, to gpt-4o: "Check the answer."']
    assert told(checked, rag(), keep_text=False) == ["a kind of call is gone, to gpt-4o"]


def test_another_embedding_model():
    def larger(question, rng):
        calls = rewriter()(question, rng)
        return [replace(c, model="large") if c.model == "small" else c for c in calls]

    assert told(rewriter(), larger) == ["model small -> large"]


def test_a_hash_comes_with_the_way_to_see_the_words():
    [found] = changes(prompts_of(run(rag()), INPUTS, False), run(rag("Hi.")), INPUTS)
    assert (found.level, found.kind) == ("note", Kind.CONFIG_CHANGED)
    assert "replay=True" in found.advice


def test_a_setting_that_differs_from_case_to_case_is_no_change():
    def seeded(question, rng):
        return rag(seed=rng.randrange(10**6))(question, rng)

    assert told(seeded, seeded) == []


def test_the_number_of_kinds_is_capped():
    def many(question, rng):
        return [chat(SYSTEM, question, model=f"m{n}") for n in range(2 * MOST_KINDS + 5)]

    inputs = dict(list(INPUTS.items())[:2])
    before = prompts_of(run(many, inputs=inputs), inputs, True)
    assert len(before) == MOST_KINDS
    assert changes(before, run(many, inputs=inputs), inputs) == []
