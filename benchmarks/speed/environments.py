"""A virtual environment for each tool, and one timed process in it."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".models" / "bench"
OURS = "pytest-evalgate"
PEERS = {
    "pydantic-evals": "pydantic-evals==2.82.0",
    "pytest-evals": "pytest-evals==0.3.4",
    "inspect-ai": "inspect-ai==0.3.298",
}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LOGFIRE_IGNORE_NO_CONFIG": "1",
    "OTEL_SDK_DISABLED": "true",
}


class Process(NamedTuple):
    seconds: float
    mebibytes: float
    output: str


def _pip(python: Path, *arguments: str) -> None:
    command = [python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True)


@cache
def python_of(tool: str) -> Path:
    """Besides the tools, "bare" is our dependencies without us."""
    python = HOME / tool / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / tool], check=True)
    _pip(python, "install", PEERS.get(tool, str(ROOT)))
    if tool == "bare":
        _pip(python, "uninstall", "--yes", OURS)
    return python


def run(tool: str, folder: Path, *arguments: str, allowed: int = 0, **variables: object) -> Process:
    """The whole process, from its start to its exit, with its peak resident memory."""
    unset = ("PYTHON", "PYTEST", "GITHUB")  # so that bytecode is cached, as on a user's machine
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    environment = inherited | NO_TELEMETRY | {name: str(v) for name, v in variables.items()}
    command = [python_of(tool), *arguments]
    with TemporaryFile("w+") as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if child.returncode not in (0, allowed):
        raise SystemExit(f"{tool} failed:\n{output[-3000:]}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Process(seconds, usage.ru_maxrss / unit, output)
