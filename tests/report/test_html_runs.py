"""Pages of real runs, in a browser. The first screen must name the cause."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from pytest_evalgate import Output, controls, metrics
from pytest_evalgate.files.results import read_result
from tests.conftest import ROOT
from tests.project import GATE_FILE, knows, number, questions
from tests.report.browser import chromium, ids, in_view, show  # noqa: F401
from tests.watch.bot import GATE, Bot, knowing
from tests.watch.providers import Provider, ToolCall

# ruff: noqa: F811 (the fixtures are imported)
pytestmark = pytest.mark.browser

STORED = sorted(ROOT.glob("tests/stored/*/project/results/*.json"))


@pytest.fixture
def server():
    with Provider(knowing()) as provider:
        yield provider


@pytest.fixture
def last(project, show):
    return lambda: show(result=read_result(project.result_file))


def missing(page, *phrases):
    seen = in_view(page)
    return [phrase for phrase in phrases if phrase not in seen] and seen


def test_a_changed_prompt(project, server, last):
    bot = Bot(server.url)
    project.record(bot, **GATE, replay=True)
    project.check(replace(bot, system=bot.system.replace("quote it", "be brief")))
    page = last()
    assert not missing(page, "exact_match fell", "system prompt", "be brief")
    assert page.locator(".summary del").all_text_contents() == ["quote it"]


def test_a_changed_prompt_in_the_config_and_what_an_ablation_says(project, last):
    def task(case, arm):
        return case.expected if "quote it" in arm.config["prompt"] else "no"

    prompt = "You are a careful clerk. " * 30 + "Read what was found, and {}."
    project.record(task, **GATE, config={"prompt": prompt.format("quote it"), "top_k": 3})
    project.gate(config={"prompt": prompt.format("be brief"), "top_k": 5})
    project.run("--evalgate", "--evalgate-ablate")
    page = last()
    assert not missing(page, "It was prompt", "be brief", "top_k 3")
    assert page.locator(".pair ins").all_text_contents() == ["be brief"]


def test_a_wrecked_retriever(project, last):
    def reader(wrecked):
        def task(case):
            found = "Our shop opens at nine." if wrecked else case.evidence[0]
            return Output(found, contexts=[found])

        return task

    facts = [f"Parcel {n} reaches you within nine days." for n in range(20)]
    cases = [
        {"id": f"q{n}", "input": "When?", "expected": f, "evidence": [f]}
        for n, f in enumerate(facts)
    ]
    project.record(reader(False), cases=cases, metrics=[metrics.exact_match()])
    project.check(reader(True))
    page = last()
    assert not missing(page, "20 lacked the right context", "context missing")
    page.locator(".worst a").click()
    page.locator("[aria-expanded=true]").wait_for()
    assert not missing(page, "look at the retriever", "no context has all of it", "Context 1")


def test_a_broken_parser(project, server, last):
    bot = Bot(server.url)
    project.record(bot, **GATE, replay=True)
    project.check(replace(bot, parse=lambda text: json.dumps({"content": text})))
    page = last()
    assert not missing(page, "exact_match fell", "such as a parser", '{"content": "')


def test_one_broken_case_among_flaky_ones(project, last):
    def flaky(broken):
        tries = Counter()

        def task(case):
            tries[case.id] += 1
            slips = number(case) < 12 and (tries[case.id] + number(case)) % 3 == 0
            print("looked up", case.id)
            return "wrong" if slips or case.id == broken else case.expected

        return task

    project.record(flaky(None), cases=questions(60), metrics=GATE["metrics"], repeats="auto")
    assert project.check(flaky("q40")).gate["broken"] == ["q40"]
    page = last()
    assert not missing(page, "q40", "4 of 4", "0 of 8")
    page.locator("tbody button").first.click()
    assert (ids(page)[0], page.locator(".log dd").inner_text()[:13]) == ("q40", "looked up q40")


def test_an_outage(project, last):
    def down(case):
        raise ConnectionError("no route to the model")

    project.record(knows(), **GATE, retries=0)
    project.check(down)
    page = last()
    assert not missing(page, "INVALID", "raise ConnectionError", "no route to the model")
    assert page.locator("section").first.locator(".trace").count()
    assert (page.locator("svg").count(), "0.000" in page.locator("main").inner_text()) == (0, False)


def test_a_blind_judge(project, last):
    def judge(case, output):
        return blind or output.text == case.expected

    def task(case, arm):
        found = arm.contexts(lambda: [case.expected if number(case) % 2 else "other"])
        return Output(found[0] if found else "nothing", contexts=found)

    blind = False
    project.record(task, cases=questions(30), metrics=[judge], controls=[controls.drop_contexts()])
    blind = True
    project.check()
    assert not missing(last(), "INVALID", "judge", "drop_contexts", "do not rely on")


def test_an_agent_that_leaves_its_path(project, server, last):
    def model(*tools):
        def answer(seen):
            step = len(seen.tool_results)
            return ToolCall(tools[step], {"order": 7}) if tools[step:] else "Done."

        return answer

    bot, server.answer = Bot(server.url), model("find", "cancel")
    cases = questions(20, expected_tools=["find", "cancel"])
    project.record(
        lambda case: bot.with_tools(case.input, str), cases=cases, metrics=[metrics.tools_called()]
    )
    server.answer = model("find", "transfer")
    project.check()
    page = last()
    assert not missing(page, "2. cancel (order=7)", "2. transfer (order=7)")
    before, now = (page.locator(f".worst {tag}").bounding_box() for tag in ("del", "ins"))
    assert before["y"] == now["y"]


@pytest.mark.parametrize(
    ("option", "word"), [("case=q03", "CASES"), ("smoke=5", "SMOKE"), ("shard=1/2", "SHARD")]
)
def test_part_of_a_run(project, last, option, word):
    project.record(knows(), **GATE)
    project.gate(knows(wrong=[3]))
    project.run("--evalgate", f"--evalgate-{option}")
    page = last()
    assert in_view(page).startswith(f" {word}")
    opened = page.locator("[aria-expanded=true]").all_text_contents()
    assert opened == (["q03"] if word == "CASES" else [])


def test_marked_tests(project, last):
    source = """
        import pytest

        @pytest.mark.evalcase
        @pytest.mark.parametrize("n", range(12))
        def test_bot(n):
            assert n != {}, "it said fourteen days"
        """
    project.write(GATE_FILE, source.format(99))
    project.record()
    project.write(GATE_FILE, source.format(5))
    project.check()
    assert not missing(last(), "Worst test", "test_bot[5]", "it said fourteen days")


def test_results_of_every_kind_from_the_first_release(show):
    results = list(map(read_result, STORED))
    assert len(results) > 15
    for script in (True, False):
        page = show(*(gate for result in results for gate in result.gates), script=script)
        folds = page.locator("main > details")
        page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
        gates = [gate for result in results for gate in result.gates]
        with_cases = sum(bool(gate.runs and gate.runs.candidate.cases) for gate in gates)
        rows = ".case-table tbody" if script else ".listed"
        folds.filter(has=page.locator(rows)).nth(with_cases - 1).wait_for()
        assert folds.count() == len(gates)
        assert page.evaluate("document.documentElement.scrollWidth") == 1280
