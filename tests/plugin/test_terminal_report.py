"""What an engineer reads in the log."""

import re
import shlex

import pytest
from rich.cells import cell_len

from pytest_evalgate import Output, Score, controls, metric, metrics
from tests.project import ECHO, ECHO_TEST, GATE_FILE, knows, number, questions


@pytest.fixture
def recorded(project):
    project.record_once(__name__, knows(), cases=questions(20), metrics=[metrics.exact_match()])
    return project


def test_a_pass_gives_the_smallest_visible_drop_and_says_unproven(recorded):
    ran = recorded.check()
    first = ran.report.splitlines()[0]
    assert first.startswith("PASS")
    assert f"{ran.metric()['mde']:.3f}" in first
    assert "unproven" in first


def test_a_red_report_has_verdict_table_worst_cases_and_next_step_in_order(recorded):
    ran = recorded.check(knows(wrong=range(10)))
    parts = [
        r"\AREGRESSED: exact_match fell 0\.500",
        r"^exact_match +1\.000 0\.500 -0\.500 \[-0\.740, -0\.260\] +\[-*o-*\] +\| +REGRESSED$",
        r"^Worst +q0\d.*answer\d.*mistake\d",
        r"^Next.*pytest --evalgate .*pytest --evalgate-update",
    ]
    assert re.search(".*".join(parts), ran.report, re.M | re.S)
    assert ran.output.count("95% interval") == 1
    assert "pytest_evalgate/" not in ran.output


def test_notes_do_not_contradict_the_table(recorded):
    ran = recorded.check(knows(raises=[0]))
    assert ran.metric()["current_mean"] == 0.95
    assert not ran.says("1.000 on every case.")


def test_a_metrics_reason_stands_beside_the_worst_case(project):
    def judge(case, output):
        return Score(output.text == case.expected, reason=f"it says {output.text}")

    project.record(knows(), cases=questions(20), metrics=[judge])
    assert project.check(knows(wrong=range(10))).says("it says mistake")


def test_the_next_command_runs_that_gate_as_printed(project):
    test = "@pytest.mark.parametrize('model', ['my model', 'it\\'s $HOME'])\n@gate\n"
    project.write(GATE_FILE, ECHO, test, "def test_bot(evalgate, model): evalgate.run(answer)")
    commands = re.findall(r"^ +pytest (.*)", project.check().report, re.M)
    assert [project.run(*shlex.split(command)).status for command in commands] == [0, 0]
    assert project.check().verdict == "pass"


@pytest.mark.parametrize(
    ("name", "scale", "text"),
    [
        ("quality", 1, "word " * 500),
        ("answer_is_supported_by_the_retrieved_passages", 1, "x" * 500),
        ("tokens_saved", 250_000, "a\nb\tc\x1b[2Jd\re"),
        ("回答质量", 1, "退款需要九天。" * 50),
    ],
    ids=["long text", "long name", "large numbers", "wide characters"],
)
def test_the_report_fits_80_columns_with_no_control_characters(project, name, scale, text):
    @metric(name=name, range=(0, scale))
    def scorer(case, output):
        return Score(scale * (output.text == case.expected), reason=text)

    def task(case):
        if number(case) == 19:
            raise ValueError(text)
        return Output(text) if number(case) < 10 else knows(refuses=[10])(case)

    cases = [case | {"input": text} for case in questions(20)]
    project.gate(config={"prompt": "short"}, controls=[controls.swap_answers()])
    project.record(knows(), cases=cases, metrics=[scorer, metrics.token_f1()])
    ran = project.check(task, config={"prompt": text})
    assert ran.verdict == "regressed"
    # Commands and paths stay whole, so that they can be copied.
    lines = [line for line in ran.report.split("\n") if not re.match(" +(pytest|File) ", line)]
    assert [line for line in lines if cell_len(line) > 80 or not line.isprintable()] == []
    assert len(lines) < 60


@pytest.mark.slow
def test_the_report_survives_a_console_that_is_not_utf8(project):
    project.write(GATE_FILE, ECHO, ECHO_TEST)
    project.record()
    project.write(GATE_FILE, ECHO, "def answer(case): return '退款'", ECHO_TEST)
    ran = project.run("--evalgate", env={"PYTHONIOENCODING": "ascii"}, process=True)
    assert (ran.status, ran.says("REGRESSED", "Next")) == (1, True)


@pytest.mark.parametrize(("broken", "errors"), [("0", 0), ("1", 1)])
def test_github_gets_an_annotation_on_the_line_of_a_red_gate(project, broken, errors):
    lines = project.write(GATE_FILE, ECHO, ECHO_TEST).read_text().splitlines()
    project.record()
    ran = project.run("--evalgate", env={"BROKEN": broken, "GITHUB_ACTIONS": "true"})
    found = re.findall(rf"^::error file={GATE_FILE},line=(\d+),.*exact_match", ran.output, re.M)
    assert [lines[int(line) - 1] for line in found] == ["@gate"] * errors
    assert "::error" not in project.run("--evalgate", env={"BROKEN": broken}).output
