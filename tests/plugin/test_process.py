"""What only a process of its own can show: Ctrl-C, a hung thread and a terminal."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.project import ECHO, ECHO_TEST, GATE_FILE

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="needs a pty, SIGINT")]

PYTEST = [sys.executable, "-B", "-m", "pytest", "-pevalgate", "-pno:cacheprovider"]
HANGING = """
import asyncio, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"

def sync_task(case):
    if case.id == "q05":
        print("hanging", flush=True)
        time.sleep(3600)
    return "changed" if case.id == "q00" else case.expected

async def async_task(case):
    if case.id == "q05":
        print("hanging", flush=True)
        await asyncio.sleep(3600)
    return sync_task(case)
"""
SYNC_TEST = "@gate\ndef test_bot(evalgate): evalgate.run({})"
ASYNC_TEST = "@gate\n@pytest.mark.asyncio\nasync def test_bot(evalgate): await evalgate.arun({})"


@pytest.fixture
def recorded(project):
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    project.record()
    return project


@pytest.mark.parametrize(
    "test",
    [
        SYNC_TEST.format("sync_task"),
        SYNC_TEST.format("sync_task, concurrency=4"),
        SYNC_TEST.format("async_task"),
        SYNC_TEST.format("async_task, concurrency=4"),
        ASYNC_TEST.format("async_task, concurrency=4"),
    ],
    ids=["sync", "threads", "async", "async lanes", "async test"],
)
def test_ctrl_c_stops_the_run_and_keeps_the_baseline(recorded, test):
    recorded.write(GATE_FILE, ECHO, HANGING, test)
    before = recorded.baseline.read_bytes()
    command = [*PYTEST, "-pasyncio", "-s", "--evalgate-update"]
    with subprocess.Popen(command, cwd=recorded.root, stdout=subprocess.PIPE, text=True) as run:
        try:
            next(line for line in run.stdout if "hanging" in line)
            run.send_signal(signal.SIGINT)
            output, _ = run.communicate(timeout=60)
        finally:
            run.kill()
    assert run.returncode == pytest.ExitCode.INTERRUPTED
    assert "PASS" not in output
    assert [path.read_bytes() for path in recorded.baseline.parent.iterdir()] == [before]


def test_a_hung_task_does_not_keep_the_process_alive(recorded):
    recorded.write(GATE_FILE, ECHO, HANGING, SYNC_TEST.format("sync_task, timeout=1"))
    ran = recorded.run("--evalgate", process=True)
    assert (ran.status, ran.metric()["current_mean"]) == (0, 18 / 20)


def on_a_terminal(project, **env):
    ours, theirs = os.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | env
    command, shown = [*PYTEST, "--evalgate"], b""
    with subprocess.Popen(command, cwd=project.root, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_the_progress_bar_says_why_more_calls_are_made(recorded):
    recorded.write("pyproject.toml", '[tool.evalgate]\nrepeats = "auto"\n')
    recorded.record()
    assert "broken or flaky?" in on_a_terminal(recorded, TERM="xterm", BROKEN="1")


def test_the_progress_bar_shows_on_a_terminal_only(recorded):
    shown = on_a_terminal(recorded, TERM="xterm")
    assert "━" in shown
    assert "20/20" in shown
    assert shown.count("\x1b[?25l") == shown.count("\x1b[?25h")  # the cursor is back
    piped = recorded.run("--evalgate", process=True).output
    assert "━" not in piped
    assert "\x1b" not in piped
