import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pytest_evalgate.cli import main
from pytest_evalgate.files.project import CACHE_FOLDER
from pytest_evalgate.llm.cache import Cache
from pytest_evalgate.llm.meter import BudgetSpent
from pytest_evalgate.llm.running import RunningCall, as_part_of
from pytest_evalgate.records.errors import RunStopped
from tests.llm.asking import NO, ask, spend
from tests.llm.loopback import completion, error

KEY = "a-key-that-must-stay-secret"


def test_the_key_is_the_request_the_repeat_and_the_endpoint_but_not_the_api_key(
    server, start, monkeypatch
):
    def paid(answer="a", repeat=0, **judge):
        services = start(judge=judge)
        ask(services, answer, repeat=repeat)
        return spend(services).calls

    assert [paid(), paid(), paid(timeout=9, concurrency=2)] == [1, 0, 0]
    assert paid("b") == paid(repeat=1) == paid(model="other") == paid(seed=1) == 1
    assert paid(base_url=f"{server.url}/other") == 1
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert paid() == 0


def test_identical_concurrent_requests_are_paid_once(server, start):
    services = start(use_cache=False, prices={"judge": {"input": 2, "output": 10}})
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: ask(services), range(32)))
    assert (len(server.requests), spend(services).calls, spend(services).cached) == (1, 1, 0)
    assert spend(services).money == pytest.approx(0.0003)
    control = RunningCall("control")
    assert as_part_of(control, ask, services) is as_part_of(control, ask, services) is True
    assert [(call.arm, call.replayed) for call in control.model_calls] == [("control", True)]
    assert (spend(services).calls, spend(services).cached) == (1, 1)


def test_without_the_cache_a_changed_judge_shows_and_is_kept(server, start):
    assert ask(start()) is True
    server.then = NO
    assert [ask(start()), ask(start(use_cache=False)), ask(start())] == [True, False, False]


def test_a_budget_holds_across_threads_and_cached_replies_are_free(server, start):
    services = start(budget={"calls": 3})
    with ThreadPoolExecutor(8) as pool:
        calls = {answer: pool.submit(ask, services, answer) for answer in "abcdefgh"}
    judged = [answer for answer, call in calls.items() if not call.exception()]
    assert len(judged) == len(server.requests) == 3
    assert sum(isinstance(call.exception(), BudgetSpent) for call in calls.values()) == 5
    assert all(ask(start(budget={"calls": 0}), answer) for answer in judged)


def test_a_task_sends_its_own_parameters_and_keeps_its_first_latency(server, start):
    server.then = completion("Hello", finish="length")
    replies = [
        start(judge={"seed": 1}).chat("Hi", repeat=0, max_tokens=1, extra_body={"top_k": 2})
        for _ in range(2)
    ]
    messages = [{"role": "user", "content": "Hi"}]
    assert server.requests == [
        {"model": "judge", "messages": messages, "max_tokens": 1, "top_k": 2}
    ]
    assert [(reply.text, reply.cached) for reply in replies] == [("Hello", False), ("Hello", True)]
    assert replies[0].seconds == replies[1].seconds > 0


def test_a_tasks_empty_reply_is_not_kept_and_its_parameters_are_never_dropped(server, start):
    server.script = [completion(None), completion("Hi"), error(400, param="temperature")]
    services = start()
    assert [services.chat("?", repeat=0).text for _ in range(3)] == [None, "Hi", "Hi"]
    assert (spend(services, "task").calls, spend(services, "task").cached) == (2, 1)
    with pytest.raises(RunStopped, match="temperature in the task's call"):
        services.chat("?", repeat=0, temperature=0)


def test_no_key_reaches_the_disk(server, start, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ask(start(), KEY)
    server.then = completion(f"The key is {KEY}.")
    assert KEY in start().chat("Tell me.", repeat=0).text
    assert KEY.encode() not in (tmp_path / CACHE_FOLDER / "cache.sqlite3").read_bytes()


def test_a_damaged_cache_only_warns_and_clearing_mends_it(
    server, start, tmp_path, monkeypatch, capsys
):
    (tmp_path / CACHE_FOLDER).mkdir()
    (tmp_path / CACHE_FOLDER / "cache.sqlite3").write_text("not a database" * 99)
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    services = start()
    assert ask(services) is True
    assert "evalgate cache --clear" in repr(services.findings())
    services.close()
    assert (main(["cache"]), main(["cache", "--clear"])) == (2, 0)
    assert "--clear" in capsys.readouterr().err
    services = start()
    assert (ask(services), services.findings()) == (True, [])


def test_a_damaged_entry_is_asked_for_again(server, start, tmp_path):
    ask(start())
    with closing(sqlite3.connect(tmp_path / CACHE_FOLDER / "cache.sqlite3")) as db, db:
        db.execute("UPDATE entries SET value = x'ff00'")
    server.then = NO
    assert ask(start()) is False


def test_the_command_shows_and_clears_the_projects_cache(tmp_path, monkeypatch, capsys):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "evals").mkdir()
    monkeypatch.chdir(tmp_path / "evals")

    def command(*arguments):
        status = main(["cache", *arguments])
        printed = capsys.readouterr()
        return status, " ".join((printed.out + printed.err).split())

    assert command() == (0, f"{tmp_path / CACHE_FOLDER} is empty.")
    assert not (tmp_path / CACHE_FOLDER).exists()
    with closing(Cache(tmp_path / CACHE_FOLDER)) as cache:
        cache.put_many("judge", {"a": bytes(1000), "b": bytes(500)})
        cache.put_many("task", {"a": bytes(100)})
    assert command()[1].endswith("kind entries kB judge 2 1.5 task 1 0.1")
    assert command("--clear", "jugde") == (
        2,
        "evalgate: The cache holds no 'jugde'. Did you mean 'judge'?",
    )
    assert command("--clear", "judge")[1].endswith("kB task 1 0.1")
    assert command("--clear")[1].endswith("is empty.")


WRITER = """
import itertools, pathlib, sys, time
from pytest_evalgate.llm.cache import Cache
cache = Cache(pathlib.Path(sys.argv[1]))
for n in itertools.count():
    cache.put_many("judge", {f"{sys.argv[2]}-{n}": bytes(20_000)})
    print(cache.problem or n, flush=True)
    time.sleep(0.002)  # SQLite's lock is not fair, and writers that never pause starve the third
"""


@pytest.mark.slow
def test_writers_in_many_processes_lose_nothing_when_killed(tmp_path):
    writers = {
        name: subprocess.Popen(
            [sys.executable, "-c", WRITER, tmp_path, name], stdout=subprocess.PIPE, text=True
        )
        for name in "abc"
    }
    keys = []
    for name, writer in writers.items():
        with writer:
            keys += [f"{name}-{writer.stdout.readline().strip()}" for _ in range(30)]
            writer.kill()
    with closing(Cache(tmp_path)) as cache:
        assert cache.get_many("judge", keys) == dict.fromkeys(keys, bytes(20_000))
        assert (len(set(keys)), cache.problem) == (90, None)
