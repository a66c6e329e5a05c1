"""--evalgate-resume redoes only what is missing, and only on the same tree."""

import os
import signal
import subprocess
from dataclasses import dataclass

import pytest

from benchmarks.kill import kill_test
from pytest_evalgate import Output, controls, metrics
from tests.project import ECHO, GATE_FILE, number, questions

pytestmark = pytest.mark.slow

RESUME = ("--evalgate", "--evalgate-resume")


class Bot:
    """Raises `fault` from its call number `after` on."""

    def __init__(self, fault=None, after=12, output=lambda case, arm: Output(case.expected)):
        self.calls, self.fault, self.after, self.output = [], fault, after, output

    def __call__(self, case, arm):
        if self.fault and len(self.calls) >= self.after:
            raise self.fault
        self.calls.append(case.id)
        return self.output(case, arm)


def git(folder, *arguments):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)


def commit(folder):
    for arguments in (["init"], ["add", "-A"], ["commit", "--allow-empty", "-m", "start"]):
        git(folder, *arguments)


@pytest.fixture
def recorded(project):
    project.record_once(__name__, Bot(), cases=questions(20), metrics=[metrics.exact_match()])
    return project


def interrupt(project, **bot):
    project.gate(Bot(pytest.exit.Exception("stop"), **bot))
    assert project.run("--evalgate", "--tb=no").status == 2


def resume(project, **bot):
    """Leaves the test's file as it is, which `project.gate` would write again."""
    project._live.task = task = Bot(**bot)
    ran = project.run(*RESUME)
    return ran, task.calls


def test_after_an_outage_only_the_errored_cases_run(recorded):
    assert recorded.check(Bot(ValueError("down"))).verdict == "invalid"
    ran, calls = resume(recorded)
    assert (ran.verdict, calls) == ("pass", [f"q{i}" for i in range(12, 20)])
    assert ran.found("note", "resumed", "12")
    ran, calls = resume(recorded)
    assert (len(calls), ran.found("note", "not_resumed")) == (20, True)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_after_a_signal(project, name):
    test = """
        import signal

        @gate
        def test_bot(evalgate):
            signal.signal(signal.SIGINT, signal.default_int_handler)

            def task(case):
                if case.id == "q15" and "SIGNAL" in os.environ:
                    signal.raise_signal(int(os.environ["SIGNAL"]))
                return answer(case)

            evalgate.run(task)
    """
    project.write(GATE_FILE, ECHO, test)
    stopped = project.run(
        "--evalgate-update", env={"SIGNAL": f"{signal.Signals[name]:d}"}, process=True
    )
    assert (stopped.status, project.baselines) == ({"SIGINT": 2, "SIGKILL": -9}[name], [])
    ran = project.run("--evalgate-update", "--evalgate-resume")
    assert (ran.status, ran.gate["costs"][0]["runs"], len(project.baselines)) == (0, 5, 1)


def test_each_resume_has_a_fresh_budget_and_old_outputs_cost_nothing(recorded):
    def output(case, arm):
        return Output(case.expected, usage={"total_tokens": 9}, latency=number(case))

    assert recorded.check(Bot(output=output), budget={"calls": 7}).verdict == "invalid"
    assert resume(recorded, output=output)[0].verdict == "invalid"
    ran, calls = resume(recorded, output=output)
    assert (ran.verdict, len(calls), ran.gate["costs"][0]["task"]["calls"]) == ("pass", 4, 4)
    cases = ran.gate["runs"]["candidate"]["cases"]
    assert [case["trials"][0]["output"].get("latency") for case in cases] == list(range(20))


def test_an_ordinary_run_never_reuses_an_output(recorded):
    interrupt(recorded)
    recorded._live.task = task = Bot()
    assert (recorded.check().verdict, len(task.calls)) == ("pass", 20)


@dataclass
class Document:
    text: str


@pytest.mark.parametrize(
    ("control", "kind"), [(controls.drop_contexts(), Document), (controls.swap_contexts(), str)]
)
def test_a_control_goes_on_where_it_was(recorded, control, kind):
    def output(case, arm):
        found = arm.contexts(lambda: [kind(case.expected)])
        return Output(getattr(found[0], "text", found[0]) if found else "mistake")

    whole = recorded.check(Bot(output=output), controls=[control])
    interrupt(recorded, after=24, output=output)
    ran, calls = resume(recorded, output=output)
    assert (len(calls), ran.control) == (6, whole.control)


def test_an_output_that_json_would_change_is_made_again(recorded):
    def output(case, arm):
        return Output(case.expected, meta={"span": (1, 2)} if number(case) == 3 else {})

    interrupt(recorded, output=output)
    assert resume(recorded)[1] == ["q03", *(f"q{i}" for i in range(12, 20))]


def test_half_a_line_loses_one_output(recorded):
    interrupt(recorded)
    (journal,) = recorded.root.glob(".evalgate_cache/outputs-*")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert len(resume(recorded)[1]) == 9


@pytest.mark.parametrize("key", ['pässword"of-the-team', "sk-" + "Ab1" * 10])
def test_no_key_reaches_the_journal(recorded, monkeypatch, key):
    if not key.startswith("sk-"):
        monkeypatch.setenv("VENDOR_API_KEY", key)
    interrupt(recorded, output=lambda case, arm: f"key:\n{key}" if case.id == "q03" else "fine")
    (journal,) = recorded.root.glob(".evalgate_cache/outputs-*")
    assert "fine" in journal.read_text()
    assert not any(key[-10:].encode() in data for data in recorded.files().values())


EDITS = {
    "prompt.txt": lambda root: (root / "prompt.txt").write_text("be rude!"),
    ".prompts/a.txt": lambda root: (root / ".prompts/a.txt").write_text("be rude!"),
    ".env": lambda root: (root / ".env").write_text("MODEL=b"),
    "baselines/notes.py": lambda root: (root / "baselines/notes.py").write_text(""),
    "gone.txt": lambda root: (root / "gone.txt").unlink(),
    "moved.txt": lambda root: (root / ".hypothesis/old.txt").rename(root / "moved.txt"),
}


@pytest.mark.parametrize("in_git", [False, True])
@pytest.mark.parametrize("edited", [list(EDITS)[:3], list(EDITS)[3:]], ids=["contents", "names"])
def test_any_edit_runs_every_case_again(recorded, in_git, edited):
    for name in ("prompt.txt", ".prompts/a.txt", ".env", "gone.txt", ".hypothesis/old.txt"):
        recorded.write(name, "be nice!")
    if in_git:
        recorded.write(".gitignore", ".env\n.hypothesis/\n")
        commit(recorded.root)
    interrupt(recorded)
    for name in edited:
        EDITS[name](recorded.root)
    ran, calls = resume(recorded)
    assert (len(calls), ran.found("warning", "not_resumed", *edited)) == (20, True)


def test_a_commit_or_an_edit_elsewhere_in_the_repository_counts(recorded):
    top = recorded.root.parent
    (top / ".gitignore").write_text("result.json\n")
    (top / "library.py").write_text("A = 1")
    commit(top)
    interrupt(recorded)
    assert len(resume(recorded)[1]) == 8
    interrupt(recorded)
    (top / "library.py").write_text("A = 2")
    assert resume(recorded)[0].found("warning", "not_resumed", "../library.py")
    interrupt(recorded)
    git(top, "commit", "--allow-empty", "-m", "more")
    assert resume(recorded)[0].found("warning", "not_resumed", "commit")


def test_a_project_that_its_repository_ignores_is_still_watched(recorded):
    (recorded.root.parent / ".gitignore").write_text("project/\n")
    commit(recorded.root.parent)
    interrupt(recorded)
    recorded.write("bot.py", "")
    assert resume(recorded)[0].found("warning", "not_resumed", "bot.py")


def test_another_config_counts_and_a_file_that_the_run_wrote_does_not(recorded):
    def output(case, arm):
        recorded.write(f"traces/{case.id}.json", "{}")
        return case.expected

    interrupt(recorded, output=output)
    assert len(resume(recorded)[1]) == 8
    interrupt(recorded)
    recorded._live.settings["config"] = {"model": "other"}
    assert resume(recorded)[0].found("warning", "not_resumed", "config")


def test_what_a_killed_write_left_behind_is_no_edit(recorded):
    interrupt(recorded)
    recorded.write("out/.evalgate-af55a46075445bb7.tmp/.git", "{")
    assert len(resume(recorded)[1]) == 8


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_kill_in_the_middle_of_a_write_damages_nothing():
    landed, faults = kill_test(kills=6, seed=0)
    assert (landed.total(), faults) == (6, [])
