"""What a plain run loads and calls, traced in a process of its own."""

import json

from tests.conftest import ROOT
from tests.project import GATE_FILE, questions

FEATURES = ("agreement", "chosen", "compare", "history", "planning", "protocol", "shards", "smoke")
GATE = """
import os
import pytest
from pytest_evalgate import Output, controls, metrics

@pytest.mark.evalgate(
    cases="cases.jsonl", metrics=[metrics.token_f1()], controls=[controls.drop_contexts()]
)
def test_bot(evalgate):
    def answer(case, arm):
        contexts = arm.contexts(lambda: [case.expected])
        wrong = "BROKEN" in os.environ and int(case.id[1:]) % 2
        return Output("a guess" if wrong else " ".join(contexts), contexts=contexts)

    evalgate.run(answer)
"""
TRACER = """
import atexit, inspect, json, pathlib, sys

called = set()

def note(frame, event, _):
    if event == "call" and frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # no module or class body
        called.add(frame.f_globals.get("__name__", "") * frame.f_code.co_filename.endswith(".py"))

def write():
    ours = [name for name in sys.modules if name.startswith("pytest_evalgate.")]
    rewritten = [name for name in ours if "@pytest_ar" in vars(sys.modules[name])]
    found = dict(loaded=list(sys.modules), called=list(called), rewritten=rewritten)
    pathlib.Path("traced.json").write_text(json.dumps(found))

sys.setprofile(note)
atexit.register(write)
"""


def ours(names):
    return [name for name in names if name.partition(".")[0] == "pytest_evalgate"]


def test_a_plain_red_run_goes_through_a_small_core(project):
    project.write("cases.jsonl", "\n".join(map(json.dumps, questions(20))))
    project.write(GATE_FILE, GATE)
    project.record()
    project.write("conftest.py", TRACER)
    # As pytest does for a plugin that was installed from a wheel.
    project.write("whole.py", 'import pytest\npytest.register_assert_rewrite("pytest_evalgate")')
    options = ("--assert=rewrite", "-pwhole", "--evalgate")
    ran = project.run(*options, env={"BROKEN": "1"}, process=True, json=False, verbose=False)
    traced = json.loads((project.root / "traced.json").read_text())
    assert (ran.status, "REGRESSED" in ran.report) == (1, True)
    assert 50 < len(ours(traced["loaded"])) <= 110
    assert 50 < len(ours(traced["called"])) <= 70
    assert not [name for name in ours(traced["loaded"]) if name.split(".")[-1] in FEATURES]
    assert not {"jinja2", "jsonschema", "openai", "scipy.stats", "yaml"} & set(traced["loaded"])
    assert set(traced["rewritten"]) <= {"pytest_evalgate.plugin"}


def test_no_file_but_the_audit_is_long():
    files = (ROOT / "pytest_evalgate").rglob("*.py")
    long = [path for path in files if len(path.read_text("utf-8").splitlines()) > 500]
    assert long == [ROOT / "pytest_evalgate" / "audit.py"]
