"""Does SIGKILL ever leave a damaged baseline or cache, or a file that git would show?

    python -m benchmarks.kill [--kills 100] [--seed 0]

A judged gate runs against a server on loopback, with new outputs each time, so that every run
writes to the cache and every update to the baseline. Most kills wait for a sign on the disk that a
write is under way. Where a kill landed is read from what it left behind.
"""

import argparse
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from pytest_evalgate.baseline.file import read_baseline
from pytest_evalgate.files.results import read_result
from pytest_evalgate.records.errors import InputError
from tests.llm.loopback import Server, completion, data_of, fitting, schema_of

CASES = 30
GATE = f"""\
import os, time
import pytest
from pytest_evalgate import metrics

CASES = [{{"id": f"q{{i}}", "input": "which?", "expected": f"yes {{i}}"}} for i in range({CASES})]

@pytest.mark.evalgate(cases=CASES, metrics=[metrics.answer_correctness()])
def test_bot(evalgate):
    def answer(case):
        time.sleep(0.002)
        said = "no" if case.id == "q0" else case.expected
        return f"{{said}} {{'and more ' * 2000}}round {{os.environ['ROUND']}}"

    evalgate.run(answer)
"""
AIMS = ("baseline", "cache", "outputs", "baseline", "cache", "result", "any moment")
GIT = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]


def judge(request):
    right = data_of(request)["answer"].startswith("yes")
    return completion(json.dumps(fitting(schema_of(request), right)), usage=None)


class Project:
    def __init__(self, root, server):
        self.root, self.cache, self.round = root, root / ".evalgate_cache", 0
        self.server = server
        (root / "test_bot.py").write_text(GATE)
        (root / "pyproject.toml").write_text("[tool.pytest.ini_options]\n")
        (root / ".gitignore").write_text("__pycache__/\n/out/result.json\n")
        started = time.monotonic()
        if self.start("--evalgate-update").wait():
            raise SystemExit("The first baseline could not be recorded.")
        self.seconds = time.monotonic() - started
        (self.baseline,) = root.glob("baselines/*.json")
        for arguments in (["init"], ["add", "-A"], ["commit", "-m", "start"]):
            self.git(*arguments)

    def git(self, *arguments):
        return subprocess.check_output(
            [*GIT, *arguments], cwd=self.root, text=True, stderr=subprocess.DEVNULL
        )

    def start(self, *flags):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB", "OPENAI"))}
        own = {"OPENAI_BASE_URL": self.server.url, "EVALGATE_JUDGE_MODEL": "judge"}
        command = ["pytest", "-pevalgate", "-pno:cacheprovider", "--evalgate-json=out/result.json"]
        return subprocess.Popen(
            [sys.executable, "-m", *command, *flags],
            cwd=self.root,
            env=inherited | own | {"ROUND": str(self.round), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdout=subprocess.DEVNULL,
        )

    def partial_files(self, folder):
        return set((self.root / folder).glob(".*.tmp"))

    def in_transaction(self):
        """When SQLite last wrote to its rollback journal, which exists only during a write."""
        try:
            return (self.cache / "cache.sqlite3-journal").stat().st_mtime_ns
        except OSError:
            return None

    def outputs_kept(self):
        try:
            journal = next(self.cache.glob("outputs-*")).read_bytes()
        except (OSError, StopIteration):
            return 0
        return journal.count(f'round {self.round}"'.encode())


def kill_once(project, aim, rng):
    """Returns what the process was doing, or None if it finished first."""
    project.round += 1
    project.server.requests.clear()
    if rng.random() < 0.1:  # so that some kills meet a cache that is being set up
        shutil.rmtree(project.cache, ignore_errors=True)
    stale = {folder: project.partial_files(folder) for folder in ("baselines", "out")}
    transactions, before = {None, project.in_transaction()}, project.in_transaction()
    nth, deadline = rng.randint(1, CASES // 2), time.monotonic() + rng.uniform(0, project.seconds)

    def writing(folder):
        return bool(project.partial_files(folder) - stale[folder])

    def in_nth_transaction():
        transactions.add(project.in_transaction())
        return len(transactions - {None, before}) >= nth

    is_time = {
        "baseline": lambda: writing("baselines"),
        "result": lambda: writing("out"),
        "cache": in_nth_transaction,
        "outputs": lambda: project.outputs_kept() >= nth,
        "any moment": lambda: time.monotonic() >= deadline,
    }[aim]
    updating = rng.random() < 0.5 or aim == "baseline"
    delay = rng.uniform(0, 0.001)
    process = project.start("--evalgate-update" if updating else "--evalgate")
    judged = {"baseline": CASES, "result": CASES, "cache": 1}.get(aim, 0)
    while process.poll() is None and not is_time():  # look often only when it may be near
        time.sleep(0.0001 if 0 < judged <= len(project.server.requests) else 0.005)
    time.sleep(delay)
    process.kill()
    if process.wait() != -signal.SIGKILL:
        return None
    phases = {
        "writing the baseline": writing("baselines"),
        "writing the result": writing("out"),
        "in a cache transaction": project.in_transaction() not in (None, before),
        "running the task, and journalling": 0 < project.outputs_kept() < CASES,
        "judging or deciding": project.outputs_kept() == CASES,
        "starting or finishing": True,
    }
    return "update" if updating else "run", next(name for name in phases if phases[name])


def damage(project, old_baseline, updating):
    try:
        texts = [case.trials[0].output.text for case in read_baseline(project.baseline).cases]
        read_result(project.root / "out/result.json")
    except InputError as error:
        yield str(error)
        return
    is_new = [text.endswith(f"round {project.round}") for text in texts] == [True] * CASES
    if project.baseline.read_bytes() != old_baseline and not (updating and is_new):
        yield "the baseline is neither the old one nor the new one"
    status = project.git("status", "--porcelain", "--untracked-files=all").splitlines()
    for line in (line for line in status if line != f" M baselines/{project.baseline.name}"):
        yield f"git shows {line}"
    if (project.cache / "cache.sqlite3").exists():
        yield from cache_damage(project.cache)


def cache_damage(folder):
    """On a copy, so that the next run meets the unfinished transaction itself."""
    with tempfile.TemporaryDirectory() as copy:
        for file in folder.glob("cache.sqlite3*"):
            shutil.copy(file, copy)
        try:
            with closing(sqlite3.connect(Path(copy, "cache.sqlite3"))) as database:
                if database.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                    yield "the cache fails SQLite's integrity check"
                if database.execute("SELECT * FROM sqlite_master").fetchall():
                    for (value,) in database.execute("SELECT value FROM entries"):
                        json.loads(value)
        except (sqlite3.Error, ValueError) as error:
            yield f"the cache can't be read: {error}"


def failure_to_resume(project):
    status = project.start("--evalgate-resume").wait()
    (gate,) = read_result(project.root / "out/result.json").gates
    if status or gate.warnings:
        yield f"the next run said: {[*gate.reasons, *gate.warnings]}"


def kill_test(kills, seed):
    """How many kills landed in each phase, and all that was wrong afterwards."""
    rng, landed, faults = random.Random(seed), Counter(), []
    server = Server()
    server.then = judge
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), server)
        while (done := landed.total()) < kills:
            old_baseline = project.baseline.read_bytes()
            if where := kill_once(project, AIMS[done % len(AIMS)], rng):
                landed[where] += 1
                found = list(damage(project, old_baseline, updating=where[0] == "update"))
                if done % 10 == 9 or done == kills - 1:
                    found += failure_to_resume(project)
                faults += [f"kill {done + 1}, {where[1]}: {fault}" for fault in found]
                project.git("clean", "-fdq")  # so that a stray file counts once
    server.stop()
    return landed, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    landed, faults = kill_test(options.kills, options.seed)
    print("| The process was | In a run | In an update |\n|---|---|---|")
    for phase in sorted({phase for _, phase in landed}):
        print(f"| {phase} | {landed['run', phase]} | {landed['update', phase]} |")
    print(f"\n{landed.total()} kills, {len(faults)} faults", *faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
