"""A tiny whole project to run pytest on.

    project.gate(knows(), cases=questions(20), metrics=[metrics.exact_match()])
    project.record()
    ran = project.check(knows(wrong=range(10)))
    assert (ran.status, ran.verdict) == (1, "regressed")
    assert ran.found("regressed", "drop", metrics=["exact_match"])

`gate` hands live objects to a run in this process. For a run in a process of its own, `write` the
test as source, such as `ECHO`, and pass `process=True`.
"""

import gc
import json
import os
import pkgutil
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import SimpleNamespace

import pytest

import pytest_evalgate.plugin
from pytest_evalgate.records.result import Kind

GATE_FILE = "evals/test_bot.py"
GATE_ID = f"{GATE_FILE}::test_bot"

# A gate as source. It answers wrongly while the environment has BROKEN=1.
ECHO = """\
import os
import pytest
from pytest_evalgate import Output, controls, metric, metrics

CASES = [{"id": f"q{i:02}", "input": f"question {i}", "expected": f"answer{i}"} for i in range(20)]
gate = pytest.mark.evalgate(cases=CASES, metrics=[metrics.exact_match()])

def answer(case):
    return "wrong" if os.environ.get("BROKEN") == "1" else case.expected
"""
ECHO_TEST = """
@gate
def test_bot(evalgate):
    evalgate.run(answer)
"""

_LIVE_TEST = """\
import pytest
from live_gate import settings, task

@pytest.mark.evalgate(**settings)
def test_bot(evalgate):
    evalgate.run(task)
"""
# Starting and stopping pytest's own plugins costs more than a small gate does.
_UNUSED = """cacheprovider unraisableexception faulthandler doctest legacypath pastebin stepwise
setuponly setupplan unittest recwarn subtests"""
_QUICK = ["--assert=plain", *(f"-pno:{name}" for name in _UNUSED.split())]


def slow(*values):
    """A parameter that is left to CI, as a table or its neighbours cover the rule."""
    return pytest.param(*values, marks=pytest.mark.slow)


def questions(count, **fields):
    return [
        {"id": f"q{i:02}", "input": f"question {i}", "expected": f"answer{i}", **fields}
        for i in range(count)
    ]


def number(case):
    return int(case.id[1:])


def knows(wrong=(), refuses=(), raises=()):
    """A task that gives the expected answer, except on the cases with these numbers."""

    def task(case):
        if number(case) in raises:
            raise ValueError(f"cannot handle {case.id}")
        if number(case) in refuses:
            return "I don't know."
        return f"mistake{number(case)}" if number(case) in wrong else case.expected

    return task


def _not_json(constant):
    raise AssertionError(f"{constant} is not strict JSON")


def strict_json(path):
    return json.loads(path.read_text("utf-8"), parse_constant=_not_json)


@dataclass(repr=False)
class Ran:
    status: int
    output: str
    result: dict | None

    def __repr__(self):
        return f"<exit {self.status}>"

    @property
    def verdict(self):
        return self.result["verdict"]

    @property
    def gate(self):
        (only,) = self.result["gates"]
        return only

    def metric(self, name="exact_match"):
        return {metric["name"]: metric for metric in self.gate["metrics"]}[name]

    @property
    def control(self):
        (only,) = self.gate["controls"]
        return only

    @property
    def report(self):
        """Our section of the terminal summary."""
        found = re.search(r"^=+ evalgate =+\n(.*?)(?=^=+ |\Z)", self.output, re.M | re.S)
        return found[1] if found else ""

    def says(self, *phrases):
        """Whether the report has every phrase, wherever its lines were wrapped."""
        unwrapped = " ".join(self.report.split())
        return all(phrase in unwrapped for phrase in phrases)

    def findings(self, kind):
        """Those of this kind, in every gate."""
        assert Kind(kind) == kind, f"no finding has the kind {kind!r}"
        return [f for gate in self.result["gates"] for f in gate["findings"] if f["kind"] == kind]

    def found(self, level, kind, *facts, metrics=None):
        """Whether there is such a finding with each fact in its text, and the report shows it.

        A fact is an id, a file, a figure, a setting or a command. It is never our own wording.
        """
        shown = "".join(self.report.split()).lower()
        return any(
            finding["level"] == level
            and metrics in (None, finding["metrics"])
            and all(fact in f"{finding['what']}. {finding['advice']}" for fact in facts)
            and all("".join(t.split()).lower() in shown for t in (finding["what"], *facts))
            for finding in self.findings(kind)
        )


@cache
def _import_once():
    """Pytester forgets what a run imported, and numpy and scipy can't be imported twice."""
    for module in pkgutil.walk_packages(pytest_evalgate.__path__, "pytest_evalgate."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    for name in ("numpy.random", "scipy.special", "jsonschema", "yaml", "anyio._backends._asyncio"):
        import_module(name)
    gc.freeze()  # or hundreds of small runs keep paying to scan these modules


_RECORDED = {}


class Project:
    def __init__(self, pytester, monkeypatch):
        self._pytester = pytester
        self._monkeypatch = monkeypatch
        self._live = SimpleNamespace(task=None, settings={})
        self.root = pytester.mkdir("project")
        self.result_file = pytester.path / "result.json"
        self.write("pyproject.toml", "[tool.pytest.ini_options]\n")
        monkeypatch.setitem(sys.modules, "live_gate", self._live)
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        monkeypatch.setenv("COLUMNS", "80")
        for name in ("CI", "FORCE_COLOR", "PY_COLORS", "PYTEST_XDIST_WORKER"):
            monkeypatch.delenv(name, raising=False)

    def write(self, name, *parts):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(map(textwrap.dedent, parts)), encoding="utf-8")
        return path

    def gate(self, task=None, **settings):
        """Write the project's one gate, or change its task or some of its settings."""
        self._live.task = task or self._live.task
        self._live.settings = self._live.settings | settings
        self.write(GATE_FILE, _LIVE_TEST)

    def record(self, task=None, **settings):
        """Record the baselines, which must succeed."""
        if task or settings:
            self.gate(task, **settings)
        ran = self.run("--evalgate-update")
        assert ran.status == 0, ran.output
        return ran

    def record_once(self, key, task=None, **settings):
        """`record` for a fixture: later tests get a copy of the baselines, which saves a run.

        The same key and files must always come with the same task and settings.
        """
        if task or settings:
            self.gate(task, **settings)
        key = (key, *sorted(self.files().items()))
        if key not in _RECORDED:
            self.record()
            _RECORDED[key] = {path.name: path.read_bytes() for path in self.baselines}
        (self.root / "baselines").mkdir(exist_ok=True)
        for name, data in _RECORDED[key].items():
            (self.root / "baselines" / name).write_bytes(data)

    def check(self, task=None, **settings):
        if task or settings:
            self.gate(task, **settings)
        return self.run("--evalgate")

    def run(self, *args, plugins=(), env=None, cwd=".", process=False, json=True, verbose=True):
        """Run pytest. `plugins` names others to load: xdist, asyncio, anyio, rerunfailures.

        The report is the whole one, as under -v, while pytest's own output stays as it is.
        """
        self.result_file.unlink(missing_ok=True)
        args = [*_QUICK, *(f"-p{name}" for name in plugins), *args]
        args += ["-o", "verbosity_evalgate=1"] * (verbose and "no:evalgate" not in args)
        if json and {"--evalgate", "--evalgate-update"} & set(args):
            args.append(f"--evalgate-json={self.result_file}")
        with self._monkeypatch.context() as patch:
            patch.chdir(self.root / cwd)
            # Bytecode would outlive an edit of the same size within the same second.
            patch.setattr(sys, "dont_write_bytecode", True)
            patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            status, output = self._in_own_process(args) if process else self._in_process(args)
        result = strict_json(self.result_file) if self.result_file.exists() else None
        return Ran(status, output, result)

    def _in_process(self, args):
        done = self._pytester.runpytest_inprocess(*args, plugins=[pytest_evalgate.plugin])
        return int(done.ret), "\n".join([*done.outlines, *done.errlines, ""])

    def _in_own_process(self, args):
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-pevalgate", *args],
            env=os.environ | {"PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=120,
            check=False,
        )
        print(done.stdout)
        return done.returncode, done.stdout

    @property
    def baselines(self):
        return sorted((self.root / "baselines").glob("*.json"))

    @property
    def baseline(self):
        (only,) = self.baselines
        return only

    def files(self):
        """Every file's bytes, to show that a run changed nothing."""
        paths = (p for p in self.root.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def project(request, monkeypatch):
    _import_once()  # before pytester notes which modules to keep
    return Project(request.getfixturevalue("pytester"), monkeypatch)
