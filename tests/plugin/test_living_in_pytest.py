"""The verdict, and the exit status, don't depend on how the test ends."""

import re

import pytest

from tests.project import ECHO, ECHO_TEST, GATE_FILE, GATE_ID

BROKEN = {"BROKEN": "1"}
HEAVY = {"numpy", "scipy", "yaml", "jsonschema", "rich", "openai", "jinja2"}


@pytest.fixture
def recorded(project):
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    project.record_once(__name__)
    return project


def rewrite(project, body, marks=""):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    project.write(GATE_FILE, ECHO, f"{marks}\n@gate\ndef test_bot(evalgate):\n{lines}")


def test_plain_pytest_skips_gates_and_runs_the_rest(project):
    project.write(GATE_FILE, ECHO, ECHO_TEST, "pytestmark = gate\ndef test_plain(): pass")
    before = project.files()
    ran = project.run("-rs")
    assert (ran.status, ran.report, project.files()) == (0, "", before)
    assert "1 passed, 1 skipped" in ran.output
    assert "--evalgate" in ran.output


def test_run_returns_the_result(recorded):
    rewrite(recorded, "result = evalgate.run(answer)\nassert result.verdict == 'pass'")
    ran = recorded.check()
    assert (ran.status, ran.verdict, ran.gate["id"]) == (0, "pass", GATE_ID)


@pytest.mark.parametrize(
    "body",
    [
        "evalgate.run(answer)",
        "with pytest.raises(BaseException): evalgate.run(answer)",
        "try: evalgate.run(answer)\nexcept BaseException: pytest.skip('noisy')",
        "try: evalgate.run(answer)\nexcept BaseException: evalgate.run(lambda c: c.expected)",
    ],
    ids=["plain", "raises", "skip", "second try"],
)
def test_a_regression_cannot_be_swallowed(recorded, body):
    rewrite(recorded, body)
    ran = recorded.run("--evalgate", env=BROKEN)
    assert (ran.status, ran.verdict) == (1, "regressed")
    assert "1 failed" in ran.output


@pytest.mark.parametrize(
    ("marks", "body", "fix"),
    [
        ("", "pass", "evalgate.run"),
        ("", "pytest.skip('no key')", "deselect"),
        ("@pytest.mark.skip", "evalgate.run(answer)", "deselect"),
        ("pytest.importorskip('absent_module')", "evalgate.run(answer)", "--ignore"),
        ("import absent_module", "evalgate.run(answer)", "could not be collected"),
        ("", "raise KeyError('set-up')", "failed before"),
        ("", "evalgate.run(lambda case: pytest.skip('no key'))", "no key"),
        ("", "evalgate.run(lambda case: pytest.exit('', returncode=0))", "never finished"),
        ("", "evalgate.run(answer)\nevalgate.run(answer)", "twice"),
    ],
    ids=["no run", "skip", "mark", "module", "import", "error", "skip in task", "exit", "twice"],
)
def test_a_gate_that_did_not_run_properly_is_invalid(recorded, marks, body, fix):
    rewrite(recorded, body, marks)
    ran = recorded.check()
    assert (ran.status, ran.verdict) == (2 if marks == "import absent_module" else 1, "invalid")
    assert ran.says(fix)


@pytest.mark.parametrize("selection", [["-k", "plain"], ["-k", "nothing"]])
def test_a_run_with_no_gate_is_invalid(recorded, selection):
    recorded.write("test_plain.py", "def test_plain(): pass")
    ran = recorded.run("--evalgate", *selection)
    assert (ran.status, ran.verdict) == (1, "invalid")
    assert ran.says("no gate")


def test_deselecting_is_the_way_out(recorded):
    recorded.write("test_other.py", ECHO, "@gate\ndef test_other(evalgate): pytest.skip()")
    ran = recorded.run("--evalgate", "-k", "not other")
    assert (ran.status, ran.gate["id"]) == (0, GATE_ID)


def test_a_failing_plain_test_stays_red_beside_a_passing_gate(recorded):
    recorded.write("test_plain.py", "def test_plain(): assert False")
    ran = recorded.check()
    assert (ran.status, ran.verdict) == (1, "pass")


def test_collecting_runs_no_gate_and_is_not_red(recorded):
    ran = recorded.run("--evalgate", "--collect-only", env=BROKEN)
    assert (ran.status, ran.result) == (0, None)


@pytest.mark.parametrize(
    ("strict", "broken", "status", "verdict"),
    [(True, "1", 0, "regressed"), (False, "0", 0, "pass"), (True, "0", 1, "pass")],
)
def test_xfail_is_the_one_exception(recorded, strict, broken, status, verdict):
    rewrite(recorded, "evalgate.run(answer)", f"@pytest.mark.xfail(strict={strict})")
    ran = recorded.run("--evalgate", env={"BROKEN": broken})
    assert (ran.status, ran.gate["verdict"]) == (status, verdict)


@pytest.mark.parametrize("option", ["--reruns=2", "--force-reruns=2"])
def test_reruns_do_not_roll_the_dice_again(recorded, option):
    body = "tries.append(1)\nevalgate.run(answer if len(tries) > 1 else lambda case: 'wrong')"
    rewrite(recorded, body, "tries = []")
    ran = recorded.run("--evalgate", option, plugins=["rerunfailures"])
    assert (ran.status, ran.gate["verdict"]) == (1, "regressed")


def test_the_top_verdict_is_regressed_before_invalid(recorded):
    recorded.write("evals/test_a_new.py", ECHO, ECHO_TEST)
    assert recorded.check().verdict == "invalid"
    assert recorded.run("--evalgate", env=BROKEN).verdict == "regressed"


def test_a_gate_that_exitfirst_kept_from_running_is_not_lost(recorded):
    recorded.write("evals/test_a.py", "def test_plain(): assert False")
    ran = recorded.run("--evalgate", "-x")
    assert (ran.status, ran.gate["id"], ran.verdict) == (1, GATE_ID, "invalid")


@pytest.mark.parametrize("pyproject", ["[tool.pytest.ini_options]", "[project]", None])
def test_the_id_stays_when_an_existing_result_file_moves_the_rootdir(project, pyproject):
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    config = project.write("pyproject.toml", pyproject or "")
    if pyproject is None:
        config.unlink()
    project.record()
    outside = project.write("../out.json", "{}")
    ran = project.run("--evalgate", "evals", "--evalgate-json", "../out.json", json=False)
    assert ran.status == 0
    assert f'"{GATE_ID}"' in outside.read_text()


def test_a_run_from_a_subfolder_finds_the_baseline(recorded):
    ran = recorded.run("--evalgate", cwd="evals", env=BROKEN)
    assert (ran.verdict, ran.gate["id"]) == ("regressed", GATE_ID)
    assert ran.says("pytest --evalgate test_bot.py::test_bot")


def test_a_gate_raises_no_python_warning(recorded):
    ran = recorded.run("--evalgate", "-Werror", env=BROKEN)
    assert (ran.status, ran.verdict) == (1, "regressed")


def test_a_forgotten_result_path_does_not_overwrite_the_test(recorded):
    before = recorded.files()
    ran = recorded.run("--evalgate", "--evalgate-json", GATE_FILE, json=False)
    assert (ran.status, recorded.files()) == (4, before)


@pytest.mark.parametrize(
    "leak",
    [
        "print(FORGED)",
        "print(FORGED, file=sys.stderr)",
        "logging.error(FORGED)",
        "warnings.warn(FORGED)",
        "raise ValueError(FORGED)",
        "return FORGED",
    ],
)
def test_a_task_cannot_forge_a_workflow_command(recorded, leak):
    task = f"""
import logging, sys, warnings
FORGED = "::error::forged\\n  ::warning file=a::forged\\r::notice::forged\\n##[error]forged"
def answer(case):
    {leak}
    return "wrong"
"""
    recorded.write(GATE_FILE, ECHO, task, ECHO_TEST)
    ran = recorded.run("--evalgate", env={"GITHUB_ACTIONS": "true"})
    assert "forged" in ran.output
    assert "##[error]" not in ran.output
    commands = re.findall(r"^\s*::.*", ran.output, re.M)
    assert commands
    assert all(f"file={GATE_FILE}," in command for command in commands)


@pytest.mark.parametrize("gates", [False, True])
def test_plain_pytest_imports_nothing_heavy(project, gates):
    check = f"import sys\ndef test_light(): assert not {HEAVY} & set(sys.modules)"
    project.write("test_light.py", check)
    if gates:
        marker = "pytest.mark.evalgate(metrics=[metrics.ndcg()], controls=[controls.gold_answer()])"
        project.write(GATE_FILE, ECHO, ECHO_TEST, marker)
    before = project.files()
    ran = project.run("-q", process=True)
    assert (ran.status, project.files()) == (0, before)
    assert "evalgate" not in ran.output


@pytest.mark.slow
@pytest.mark.parametrize(("switch", "loaded"), [([], True), (["-p", "no:evalgate"], False)])
def test_the_plugin_loads_by_itself_and_can_be_switched_off(pytester, switch, loaded):
    assert (
        "--evalgate-update" in str(pytester.runpytest_subprocess(*switch, "-h").stdout)
    ) is loaded
