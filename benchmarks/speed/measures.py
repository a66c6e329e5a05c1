"""Each measure prints its raw figures, and yields ratios to hold against the targets."""

import json
import random
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.speed.environments import OURS, Process, python_of, run

WORKLOADS = Path(__file__).with_name("workloads")
PYTEST = ("-m", "pytest", "-q")
COMMANDS = {
    OURS: (*PYTEST, "--evalgate", "with_evalgate.py"),
    "pydantic-evals": ("with_pydantic_evals.py",),
    "pytest-evals": (*PYTEST, "--run-eval", "--run-eval-analysis", "with_pytest_evals.py"),
    "inspect-ai": ("with_inspect.py",),
    "bare": ("with_asyncio.py",),
}
RECORD = (*PYTEST, "--evalgate-update")
ROUNDS = 9
SECONDS_FOR_ONE_ROUND_ONLY = 30
START_UP_ROUNDS = 100


class Row(NamedTuple):
    measure: str
    ratio: float
    target: float

    @property
    def met(self) -> bool:
        return self.ratio <= self.target


@contextmanager
def _project() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        shutil.copytree(WORKLOADS, folder, dirs_exist_ok=True)
        Path(folder, "pytest.ini").touch()
        yield Path(folder)


def _in_turns(runs: Mapping[str, Callable[[], Process]], rounds: int) -> dict[str, list[Process]]:
    """Shuffled turns spread a drift of the machine over all. A very slow one runs once."""
    done: dict[str, list[Process]] = {name: [] for name in runs}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name, once in shuffler.sample(list(runs.items()), len(runs)):
            if not done[name] or done[name][0].seconds < SECONDS_FOR_ONE_ROUND_ONLY:
                done[name].append(once())
    return done


def _typical(name: str, runs: list[Process]) -> Process:
    typical = Process(median(r.seconds for r in runs), median(r.mebibytes for r in runs), "")
    print(f"  {name}: {typical.seconds:.3f} s, {typical.mebibytes:.0f} MiB, of {len(runs)} runs")
    return typical


def _printed(name: str, process: Process) -> float:
    return float(re.findall(rf"{name}=([\d.]+)", process.output)[-1])


def throughput() -> Iterator[Row]:
    print("10,000 instant cases", flush=True)
    with ExitStack() as stack:
        # A folder each, or we would read the 10,000 test ids that pytest caches for pytest-evals.
        folders = {t: stack.enter_context(_project()) for t in COMMANDS if t != "bare"}
        run(OURS, folders[OURS], *RECORD, "with_evalgate.py", CASES=10_000)
        runs = {t: partial(run, t, f, *COMMANDS[t], "-s", CASES=10_000) for t, f in folders.items()}
        runs["pydantic-evals, by default"] = partial(runs["pydantic-evals"], DEFAULTS=1)
        done = _in_turns(runs, ROUNDS)
    for tool, processes in done.items():
        assert _printed("mean", processes[0]) == 0.8, f"{tool} did not do the same work"
    typical = {tool: _typical(tool, processes) for tool, processes in done.items()}
    ours = typical.pop(OURS)
    fastest = min(typical, key=lambda tool: typical[tool].seconds)
    yield Row(f"Time, against {fastest}", _ratio(done[OURS], done[fastest]), 1 / 3)
    yield Row(f"Memory, against {fastest}", ours.mebibytes / typical[fastest].mebibytes, 1)


def _ratio(ours: list[Process], theirs: list[Process]) -> float:
    """Round by round, since the machine drifts."""
    return median(a.seconds / b.seconds for a, b in zip(ours, theirs, strict=True))


def fresh_ci() -> Iterator[Row]:
    print("With no bytecode but pip's: 10,000 instant cases, and 10", flush=True)
    for rewritten in python_of(OURS).parents[1].rglob("*-pytest-*.pyc"):
        rewritten.unlink()
    with _project() as folder:
        fresh = partial(run, PYTHONDONTWRITEBYTECODE=1)
        for size in (10, 10_000):
            fresh(OURS, folder, *RECORD, "with_evalgate.py", CASES=size)
        peer = "pydantic-evals"
        runs = {t: partial(fresh, t, folder, *COMMANDS[t], CASES=10_000) for t in (OURS, peer)}
        runs["10 cases"] = partial(runs[OURS], CASES=10)
        runs["imports alone"] = partial(fresh, OURS, folder, "-c", "import pytest, scipy.special")
        done = _in_turns(runs, ROUNDS)
    for name, processes in done.items():
        _typical(name, processes)
    yield Row(f"Time with no bytecode, against {peer}", _ratio(done[OURS], done[peer]), 1 / 3)


def async_overhead() -> Iterator[Row]:
    print("500 async cases of 100 ms, 50 at a time, first call to last", flush=True)
    with _project() as folder:
        load = {"CASES": 500, "DELAY": 0.1}
        run(OURS, folder, *RECORD, "with_evalgate.py", **load)
        tools = [tool for tool in COMMANDS if tool != "pytest-evals"]  # it has no async runner
        done = _in_turns(
            {t: partial(run, t, folder, *COMMANDS[t], "-s", **load) for t in tools}, ROUNDS
        )
    spans = {tool: median(_printed("span", p) for p in runs) for tool, runs in done.items()}
    print("".join(f"  {tool}: {span:.3f} s\n" for tool, span in spans.items()), end="")
    yield Row("Async cases, against bare asyncio", spans[OURS] / spans["bare"], 1.05)


def start_up() -> Iterator[Row]:
    print("A pytest run of one plain test", flush=True)
    with _project() as folder:
        Path(folder, "test_plain.py").write_text("def test_plain():\n    assert True\n")
        runs = {tool: partial(run, tool, folder, *PYTEST) for tool in (OURS, "bare")}
        runs["bare, less anyio's plugin"] = partial(run, "bare", folder, *PYTEST, "-pno:anyio")
        done = _in_turns(runs, START_UP_ROUNDS)
    for name, processes in done.items():
        _typical(name, processes)
    yield Row("Start-up, against not having the plugin", _ratio(done[OURS], done["bare"]), 1.03)


def early_stopping() -> Iterator[Row]:
    def shares(arm: str, **variables: object) -> list[float]:
        options = ("--evalgate", "--evalgate-json=result.json", "stopping.py")
        run(OURS, folder, *PYTEST, *options, allowed=1, **variables)
        gates = json.loads(Path(folder, "result.json").read_text("utf-8"))["gates"]
        verdicts = [gate["verdict"] for gate in gates]
        print(f"  {arm}: {verdicts.count('regressed')} of {len(gates)} gates regressed")
        return [c["runs"] / 300 for gate in gates for c in gate["costs"] if c["arm"] == arm]

    print("Task calls on 300 cases", flush=True)
    with _project() as folder:
        run(OURS, folder, *RECORD, "stopping.py", RUN=0)
        candidate, control = shares("candidate", RUN=1, DZ=1), shares("gold_answer", RUN=1)
    print(f"  the most of a full run: candidate {max(candidate):.3f}, control {max(control):.3f}")
    yield Row("Calls to flag a drop of dz 1, against a full run", fmean(candidate), 0.15)
    yield Row("Calls that a strong control adds", fmean(control), 0.15)


def growth() -> Iterator[Row]:
    print("100,000 cases against 10,000", flush=True)
    sizes = (10_000, 100_000)
    with _project() as folder:
        for size in sizes:
            run(OURS, folder, *RECORD, "with_evalgate.py", CASES=size)
        runs = {f"{n:,}": partial(run, OURS, folder, *COMMANDS[OURS], CASES=n) for n in sizes}
        small, large = (_typical(*item) for item in _in_turns(runs, 3).items())
    yield Row("Time for 100,000 cases, against 10,000", large.seconds / small.seconds, 12)
    yield Row("Memory for 100,000 cases, in GiB", large.mebibytes / 1024, 1)


def many_gates() -> Iterator[Row]:
    print("Red gates of 300 cases with long contexts", flush=True)
    files = [f"--evalgate-{kind}=out.{kind}" for kind in ("json", "html", "csv")]
    with _project() as folder:
        run(OURS, folder, *RECORD, "many_gates.py", GATES=20, CASES=300)
        check = partial(run, OURS, folder, *PYTEST, "--evalgate", "many_gates.py", allowed=1)
        for label, options in (("no file", []), ("JSON, page and CSV", files)):
            few, many = (
                _typical(f"{n} gates, {label}", [check(*options, GATES=n, CASES=300, WORSE=1)])
                for n in (2, 20)
            )
            yield Row(
                f"Memory for 20 gates against 2, {label}", many.mebibytes / few.mebibytes, 1.5
            )
        for path in sorted(folder.glob("out.*")):
            print(f"  {path.name}: {path.stat().st_size / 1e6:.0f} MB")
