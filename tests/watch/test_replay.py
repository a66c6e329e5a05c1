"""`replay=True`: what is paid for, and that nothing worse gets through."""

import itertools
import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pytest

from pytest_evalgate import cli, controls, metrics
from pytest_evalgate.watch.requests import identity
from tests.project import GATE_FILE, questions, slow
from tests.watch.bot import GATE, HTTP, KEY, audited, bill, knowing, number_in, paid
from tests.watch.providers import Fault, Provider
from tests.watch.test_watching import agent, agent_model

pytestmark = pytest.mark.slow

REPLAY = GATE | {"replay": True}


def forget(project):
    """As in a fresh clone."""
    shutil.rmtree(project.root / ".evalgate_cache")


def replies(project):
    return project.baseline.with_suffix(".replies.jsonl")


@pytest.fixture
def recorded(project, bot):
    project.record(bot, **REPLAY)
    forget(project)
    return project


def flaky(numbers):
    """Wrong on every second request for these questions."""
    turns = {n: itertools.cycle([n % 2, 1 - n % 2]) for n in numbers}
    return lambda seen: knowing([n for n in turns if n == number_in(seen.user) and next(turns[n])])(
        seen
    )


def test_an_unchanged_app_and_a_broken_parser_cost_nothing(recorded, server, bot):
    with Provider() as other_port:
        ran = audited(recorded, recorded.check(replace(bot, url=other_port.url, key="another")))
    assert (ran.verdict, other_port.requests, bill(ran)["cached"]) == ("pass", [], 20)
    assert ran.says("20 replayed")
    ran, calls = paid(
        server, recorded.check, replace(bot, parse=str.upper), metrics=GATE["metrics"]
    )
    assert calls == 0
    assert recorded.check(replace(bot, parse=lambda text: text[1:])).verdict == "regressed"
    assert len(server.requests) == 20


def test_a_change_pays_for_the_cases_that_it_reaches_and_only_once(recorded, server, bot):
    server.answer = knowing(wrong=range(20))
    ran, calls = paid(server, recorded.check, replace(bot, reworded=range(8)))
    assert (ran.verdict, calls) == ("regressed", 8)
    assert ran.found("note", "new_requests", "8", "q00", "Think first")
    server.answer = knowing()  # a second roll of the dice would now pass
    ran, calls = paid(server, recorded.check)
    assert (ran.verdict, calls) == ("regressed", 0)


def test_an_update_pays_for_new_requests_and_changes_nothing_else(recorded, server):
    before = recorded.files()
    assert paid(server, recorded.record)[1] == 0
    forget(recorded)
    assert recorded.files() == before
    assert paid(server, recorded.record, cases=questions(23)[2:])[1] == 3
    assert ('"q01"' in (text := replies(recorded).read_text()), '"q22"' in text) == (False, True)


@pytest.mark.parametrize("option", ["--evalgate-live", slow("--evalgate-no-cache")])
def test_a_live_run_sees_drift_and_can_refresh_the_replies(project, server, bot, option):
    project.record(bot, **REPLAY)
    server.answer = knowing(wrong=range(10))
    assert project.check().verdict == "pass"
    assert project.run("--evalgate", option).verdict == "regressed"
    project.run("--evalgate-update", option)
    assert "mistake3" in replies(project).read_text()


def test_replayed_cases_take_every_recorded_round_and_the_others_few(project, server, bot):
    server.answer = flaky(range(10))
    project.record(bot, **REPLAY, repeats="auto")
    forget(project)
    ran, calls = paid(server, project.check, replace(bot, reworded=[18, 19]))
    trials = [
        len(case["trials"]) for case in audited(project, ran).gate["runs"]["candidate"]["cases"]
    ]
    assert (trials, calls, ran.metric()["delta"]) == ([4] * 18 + [1] * 2, 2, 0)
    breaks = replace(bot, parse=lambda text: text.replace("answer15", "lost"))
    ran, calls = paid(server, project.check, breaks, max_broken=0)
    assert (audited(project, ran).verdict, ran.gate["broken"], calls) == ("regressed", ["q15"], 0)


def test_a_plausible_drop_takes_live_rounds_of_the_changed_cases_alone(project, server, bot):
    server.answer = flaky(range(10, 20))
    project.record(bot, **REPLAY, repeats="auto")
    server.answer, before = flaky(range(5)), len(server.requests)
    ran = audited(project, project.check(replace(bot, reworded=range(5))))
    assert {number_in(seen.user) for seen in server.requests[before:]} == set(range(5))
    assert {len(case["trials"]) for case in ran.gate["runs"]["candidate"]["cases"]} == {4}


def test_a_must_pass_case_fails_on_its_recorded_reply(project, server, bot):
    project.record(bot, **REPLAY | {"cases": questions(20, must_pass=True)})
    breaks = replace(bot, parse=lambda text: text.replace("answer15", "lost"))
    ran, calls = paid(server, project.check, breaks)
    assert (ran.found("regressed", "must_pass", "q15"), calls) == (True, 0)


def test_with_no_key_the_report_names_the_request_that_changed(recorded, server, bot):
    server.key = KEY

    def swallowing(case):
        try:
            return replace(bot, key="placeholder", reworded=[7])(case)
        except Exception:
            return case.expected

    ran = audited(recorded, recorded.check(swallowing))
    assert ran.verdict == "invalid"
    assert ran.found("invalid", "needs_key", "q07", "Think first")


@pytest.fixture
def forged(empty_repo, server, bot):
    """A branch with a worse prompt, whose replies came from a kinder model."""
    project = empty_repo.project
    project.record(bot, **REPLAY)
    empty_repo.start()
    server.answer = lambda seen: f"answer{number_in(seen.user)}"
    project.record(worse := replace(bot, system="Please be brief."))
    server.answer, server.key = knowing(), KEY
    return empty_repo, worse


def test_a_branch_does_not_supply_its_own_evidence(forged):
    repo, _ = forged
    repo.git("add", "-f", ".evalgate_cache")
    assert repo.check().verdict == "regressed"


@pytest.mark.parametrize("server_is_up", [True, slow(False)])
def test_with_no_key_the_first_line_says_whose_replies_they_are(forged, server, server_is_up):
    repo, worse = forged
    forget(repo.project)
    if not server_is_up:
        server.__exit__()
    repo.project.gate(replace(worse, key="placeholder"))
    ran, calls = paid(server, repo.check)
    assert (ran.verdict, calls) == ("pass", server_is_up)
    assert ran.findings("replies_of_branch")[0]["what"] in ran.gate["headline"]


def test_a_branch_cannot_mask_its_own_change(recorded, bot):
    worse = replace(bot, system=f"{bot.system} And be brief.")
    assert recorded.check(worse, replay={"mask": [r" And be brief\."]}).verdict == "regressed"


def test_a_clock_is_named_and_the_mask_that_is_offered_works(project, server, bot):
    ticks = itertools.count(100)

    def task(case):
        tick = next(ticks)
        return bot.say(f"It is 2031-05-06 10:{tick // 60:02}:{tick % 60:02}. {case.input}")

    (finding,) = project.record(task, **REPLAY, repeats=2).findings("never_matches")
    assert project.check().found("warning", "never_matches", "q00")
    offered = json.loads(finding["advice"].partition("replay=")[2].rstrip("."))
    assert project.record(replay=offered).findings("never_matches") == []
    forget(project)
    assert paid(server, project.check)[1] == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line.replace("answer7", "answer8"),
        slow(lambda line: line[: len(line) // 2]),
        lambda line: f"<<<<<<< HEAD\n{line[:9]}\n=======\n>>>>>>> other",
    ],
)
def test_damage_costs_calls_and_never_a_verdict(recorded, server, damage):
    lines = replies(recorded).read_text().splitlines()
    (at,) = [at for at, line in enumerate(lines) if '"q07"' in line]
    replies(recorded).write_text("\n".join([*lines[:at], damage(lines[at]), *lines[at + 1 :]]))
    ran, calls = paid(server, recorded.check)
    assert (ran.verdict, ran.metric()["delta"], calls) == ("pass", 0, 1)
    assert ran.found("warning", "replies_damaged", f"jsonl:{at + 1}", "pytest --evalgate-")
    recorded.record()
    assert recorded.check().findings("replies_damaged") == []


def test_failed_and_cut_replies_are_not_stored(project, server, bot):
    faults = {3: [Fault(500), Fault(429)], 4: [Fault(cut=True)]}

    def answer(seen):
        waiting = faults.get(number_in(seen.user))
        return waiting.pop() if waiting else knowing()(seen)

    def retrying(case):
        for _ in range(3):
            try:
                return bot(case)
            except Exception:
                continue
        return "gave up"

    server.answer = answer
    project.record(retrying, **REPLAY)
    forget(project)
    ran, calls = paid(server, project.check)
    assert (ran.metric()["current_mean"], calls) == (1, 0)


def test_the_same_request_twice_in_a_case_gets_each_of_its_replies(project, server, bot):
    server.answer = lambda seen: str(len(server.requests))
    said = []
    project.record(lambda c: said.append((bot(c), bot(c))) or c.expected, **REPLAY)
    forget(project)
    project.check()
    assert (said[:20], len({*itertools.chain(*said)})) == (said[20:], 40)


def test_a_stream_that_the_app_closed_serves_only_as_far_as_it_went(project, server, bot):
    server.answer = lambda seen: f"{knowing()(seen)} " + "and so on " * 400

    def first_word(case):
        return next(filter(None, stream := bot.stream(case.input))).strip(), stream.close()

    project.record(lambda case: first_word(case)[0], **REPLAY | {"cases": questions(5)})
    assert paid(server, project.check)[1] == 0
    whole = []
    project.check(lambda case: whole.append("".join(bot.stream(case.input))) or case.expected)
    assert whole[-1] == server.answer(server.requests[-1])


def test_a_reply_that_names_state_is_not_followed_by_a_live_call(project, server, bot):
    def asking(then):
        def task(case):
            url, body = f"{bot.url}/v1/responses", {"model": "gpt-4o", "input": case.input}
            first = HTTP.post(url, json=body).raise_for_status().json()
            body = {**body, "input": f"{then} {case.input}", "previous_response_id": first["id"]}
            HTTP.post(url, json=body).raise_for_status()
            return case.expected

        return task

    project.record(asking("Sure about"), **REPLAY)
    server.requests.clear()
    assert (project.check().verdict, server.requests) == ("pass", [])
    assert project.check(asking("Certain of")).verdict == "pass"
    named = [seen.json["previous_response_id"] for seen in server.requests[1::2]]
    assert named == [json.loads(seen.reply)["id"] for seen in server.requests[::2]]
    assert (len(named), paid(server, project.check)[1]) == (20, 0)


def test_a_tool_loop_is_replayed_until_a_tool_answers_otherwise(project, server, bot):
    server.answer = agent_model("find")
    project.record(agent(bot), **REPLAY)
    forget(project)
    assert paid(server, project.check)[1] == 0
    ran, calls = paid(server, project.check, lambda c: bot.with_tools(c.input, lambda _: "gone"))
    assert (ran.verdict, calls) == ("regressed", 20)


def test_the_judge_and_a_users_metric_are_replayed_and_billed(project, server, bot, monkeypatch):
    def answer(seen):
        if "response_format" in seen.json:
            data = json.loads(seen.user)
            verdict = "correct" if data["answer"] in data["expected"] else "incorrect"
            return json.dumps({"answer_correctness": {"reason": "so", "verdict": verdict}})
        return knowing()(seen)

    def graded(case, output):
        return bot.say(f"What is right for {case.input}?") == output.text

    server.answer = answer
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    judge = {"model": "gpt-4o", "base_url": f"{server.url}/v1"}
    scorers = [graded, metrics.answer_correctness()]
    settings = REPLAY | {"metrics": scorers, "controls": [controls.swap_replies()]}
    ran = project.record(bot, **settings, judge=judge, repeats="auto")
    assert bill(ran, role="judge")["calls"] == 2 * 2 * 20
    assert sum(c["task"]["calls"] + c["judge"]["calls"] for c in ran.gate["costs"]) == len(
        server.requests
    )
    forget(project)
    ran = project.check(judge={"base_url": "http://localhost:9/v1", "model": "gpt-4o"})
    assert (ran.verdict, ran.control["outcome"]) == ("pass", "detected")
    assert [cost["judge"]["calls"] for cost in ran.gate["costs"]] == [0] * len(ran.gate["costs"])


INDEXED = """
import os
import pytest
from pytest_evalgate import metrics
from tests.project import questions
from tests.watch.bot import Bot

bot = Bot(os.environ["URL"])

@pytest.fixture(scope="session")
def index():
    texts = [f"passage {n}" for n in range(int(os.environ["PASSAGES"]))][::-1]
    return dict(zip(texts, bot.embed(texts)))

@pytest.mark.evalgate(cases=questions(20), metrics=[metrics.exact_match()], replay=True)
def test_bot(evalgate, index):
    def task(case):
        assert bot.embed(["passage 3"]) == [index["passage 3"]]
        return bot(case)

    evalgate.run(task)
"""


def test_an_index_in_a_fixture_pays_only_for_new_passages(project, server):
    project.write(GATE_FILE, INDEXED)
    project.run("--evalgate-update", env={"URL": server.url, "PASSAGES": "30"})
    ran = project.run("--evalgate", env={"URL": server.url, "PASSAGES": "32"})
    embedded = [seen.inputs for seen in server.requests if seen.inputs]
    assert (len(embedded[0]), embedded[1:]) == (30, [["passage 31", "passage 30"]])
    assert (ran.verdict, bill(ran, "outside any case")["input_tokens"]) == ("pass", 4)
    assert "passage" not in replies(project).read_text()


def test_the_projects_root_is_masked(project, server, bot, tmp_path):
    def task(case):
        return bot.say(f"{case.input} in {project.root}/docs/a.md")

    project.record(task, **REPLAY)
    forget(project)
    assert str(project.root) not in "".join(map(bytes.decode, project.files().values()))
    project.root = shutil.copytree(project.root, tmp_path / "elsewhere")
    assert paid(server, project.check)[1] == 0


def in_processes():
    return ProcessPoolExecutor(2, get_context("spawn"))


@pytest.mark.parametrize("make", [ThreadPoolExecutor, slow(in_processes)])
def test_on_an_executor(project, server, bot, make, monkeypatch, request):
    monkeypatch.setattr(sys, "path", [str(request.config.rootpath), *sys.path])
    with make() as executor:
        ran = project.record(bot, **REPLAY, executor=executor, controls=[controls.swap_replies()])
        assert (bill(ran)["calls"], ran.control["outcome"]) == (20, "detected")
        forget(project)
        assert paid(server, project.check, replace(bot, reworded=[1, 2]))[1] == 2
        ran = project.check(replace(bot, parse=int, reworded=[1, 2, 3]))
        assert (bill(ran)["calls"], ran.gate["errors"]) == (1, 20)


@pytest.mark.parametrize("shards", [slow(1), 2])
def test_replies_are_recorded_from_a_result_or_from_shards(
    project, server, bot, shards, monkeypatch
):
    project.gate(bot, **REPLAY, controls=[controls.swap_replies()])
    parts = [str(project.root.parent / f"{n}.json") for n in range(shards)]
    for n, part in enumerate(parts):
        how = ["--evalgate-update", f"--evalgate-shard={n + 1}/2"] if shards > 1 else ["--evalgate"]
        project.run(*how, f"--evalgate-json={part}", json=False)
    monkeypatch.chdir(project.root)
    assert cli.main(["merge" if shards > 1 else "record", *parts]) == 0
    forget(project)
    written = replies(project).read_bytes()
    ran, calls = paid(server, project.check)
    assert (ran.verdict, calls, ran.findings("config_changed")) == ("pass", 0, [])
    project.record()
    assert replies(project).read_bytes() == written


@pytest.mark.parametrize("reworded", [(), slow([3])])
def test_recording_the_last_run_keeps_every_reply(recorded, server, bot, monkeypatch, reworded):
    recorded.gate(replace(bot, reworded=reworded))
    recorded.run("--evalgate", json=False)
    monkeypatch.chdir(recorded.root)
    assert cli.main(["record", ".evalgate_cache/last-result.json"]) == 0
    forget(recorded)
    assert paid(server, recorded.check)[1] == 0


def test_a_resumed_recording_pays_nothing_twice_and_lacks_no_reply(project, server, bot):
    def interrupted(case):
        if case.id == "q12" and len(server.requests) == 12 and not stops:
            stops.append(case)
            raise KeyboardInterrupt
        return bot(case)

    stops = []
    project.gate(interrupted, **REPLAY, controls=[controls.swap_replies()])
    with pytest.raises(KeyboardInterrupt):
        project.run("--evalgate-update", "--evalgate-live")
    ran = project.run("--evalgate-update", "--evalgate-live", "--evalgate-resume")
    assert (len(server.requests), ran.control["targets"][0]["n"]) == (20, 20)
    forget(project)
    assert paid(server, project.check)[1] == 0


def test_the_file_goes_with_its_gate_or_its_setting(recorded):
    path, before = replies(recorded), recorded.files()
    recorded.record(store_outputs="none")
    assert (path.exists(), (recorded.root / ".evalgate_cache" / path.name).exists()) == (
        False,
        True,
    )
    path.write_bytes(before[f"baselines/{path.name}"])
    recorded.write(GATE_FILE, "def test_other(): pass")
    recorded.run("--evalgate-prune")
    assert list(path.parent.iterdir()) == []


def test_latency_gates_only_a_live_run(project, bot):
    scorers = [metrics.exact_match(), metrics.latency(advisory=False, name="wait")]
    project.record(bot, **REPLAY | {"metrics": scorers})
    assert not project.check().metric("wait")["gated"]
    assert project.run("--evalgate", "--evalgate-live").metric("wait")["gated"]


@pytest.mark.parametrize(
    ("settings", "fact"),
    [
        ({"watch": False}, "watch=False"),
        ({"replay": {"mask": ["("]}}, "'('"),
        ({"replay": "yes"}, "mask"),
    ],
)
def test_settings_that_cannot_work(project, server, bot, settings, fact):
    ran = project.check(bot, **REPLAY | settings)
    assert (ran.found("invalid", "set_up", fact), server.requests) == (True, [])


URL, BODY = (
    "https://api.example/v1/chat?v=1",
    {"model": "m", "n": 1, "x": {"properties": {"a": 1, "b": 2}}},
)


@pytest.mark.parametrize(
    ("url", "body", "same"),
    [
        ("https://user:word@API.example:443/v1/chat?key=k&v=1&X-Amz-Date=2", BODY, True),
        (URL, dict(reversed(BODY.items())) | {"n": 1.0}, True),
        (URL.replace("v=1", "v=2"), BODY, False),
        (URL.replace("api.", "eu."), BODY, False),
        (URL.replace("/v1", ":8443/v1"), BODY, False),
        (URL, BODY | {"n": True}, False),
        (URL, BODY | {"x": {"properties": {"b": 2, "a": 1}}}, False),
    ],
)
def test_when_two_requests_are_the_same(url, body, same):
    assert (identity(url, body, ()) == identity(URL, BODY, ())) == same


@pytest.mark.parametrize("replay", [True, False])
def test_a_judged_gate_that_replays_is_not_left_out_for_want_of_a_key(project, bot, replay):
    project.gate(bot, **GATE | {"metrics": [metrics.faithfulness()], "replay": replay})
    ran = project.run("--collect-only", "-q", "-m", "not evalgate_judge")
    assert (f"{GATE_FILE}::test_bot" in ran.output) == replay
