"""`evalgate record` does what --evalgate-update does, from a result file."""
# ruff: noqa: F811

import shlex

import pytest

from pytest_evalgate import Output, controls, metrics
from pytest_evalgate.cli import main
from tests.project import ECHO, ECHO_TEST, GATE_FILE, GATE_ID, knows, questions, slow, strict_json
from tests.repository import commands, empty_repo, repo  # noqa: F401

pytestmark = pytest.mark.slow

WORSE = knows(wrong=range(15), refuses=[20], raises=[21])


@pytest.fixture
def record(project, monkeypatch, capsys):
    def run(*options, cwd="."):
        capsys.readouterr()
        monkeypatch.chdir(project.root / cwd)
        status = main(["record", "-v", *(options or [str(project.result_file)])])
        said = "".join(capsys.readouterr())
        print(said)
        return status, said

    return run


@pytest.mark.parametrize("store", [slow("none"), "text", slow("full")])
@pytest.mark.parametrize("mode", ["--evalgate", "--evalgate-update"])
def test_it_writes_the_same_bytes_as_an_update_also_after_a_red_run(
    repo, project, record, store, mode
):
    project.gate(lambda case: Output(WORSE(case), contexts=["a passage"]), store_outputs=store)
    project.gate(controls=[controls.swap_answers()], early_stop=False, config={"top_k": 1})
    project.record()
    updated = project.baseline.read_bytes()
    repo.git("restore", "baselines")
    assert repo.check(mode).verdict == ("regressed" if mode == "--evalgate" else "pass")
    repo.git("restore", "baselines")
    assert record(cwd="evals")[0] == 0
    assert project.baseline.read_bytes() == updated


def test_a_control_that_stopped_early_has_no_effect_to_record(repo, project, record):
    assert project.check(controls=[controls.swap_answers()]).control["stopped_early"]
    status, said = record()
    assert (status, strict_json(project.baseline).get("effects", {})) == (0, {})
    assert "swap_answers is not recorded" in said


def test_it_prints_its_own_command_for_a_reason(repo, project, record):
    project.check(WORSE)
    (command,) = commands(record()[1])
    assert record(*shlex.split(command)[2:])[0] == 0
    updated = project.baseline.read_bytes()
    assert repo.check().status == 0
    repo.accept("why")
    assert project.baseline.read_bytes() == updated


def test_a_run_that_only_the_old_baseline_made_invalid_is_recorded(repo, project, record):
    assert project.check(cases=questions(20), metrics=[metrics.token_f1()]).verdict == "invalid"
    assert record()[0] == 0
    assert project.check().status == 0


def judge(case, output):
    return output.text == case.expected


UNFIT = {
    "stopped": (["--evalgate-fast"], {"task": knows(wrong=range(39))}),
    "smoke": (["--evalgate-smoke=8"], {}),
    "smoke of all": (["--evalgate-smoke=99"], {"task": knows()}),
    "shard": (["--evalgate-shard=1/2"], {}),
    "outage": ([], {"task": knows(raises=range(20))}),
    "control": ([], {"controls": [controls.gold_answer()]}),
    "set-up": ([], {"metrics": []}),
    "dead judge": ([], {"metrics": [metrics.exact_match(), lambda case, output: 1.0]}),
}


@pytest.mark.parametrize("kind", UNFIT)
def test_a_run_that_proves_nothing_is_refused(repo, project, record, kind):
    options, settings = UNFIT[kind]
    project.record(metrics=[metrics.exact_match(), lambda case, output: judge(case, output)])
    before = project.baseline.read_bytes()
    project.gate(**settings)
    project.run("--evalgate", *options)
    status, said = record()
    assert (status, project.baseline.read_bytes()) == (3, before)
    assert "nothing was recorded" in said


def test_one_gate_can_be_picked(project, record):
    project.write(GATE_FILE, ECHO, ECHO_TEST, ECHO_TEST.replace("test_bot", "test_other"))
    project.record()
    for path in project.baselines:
        path.unlink()
    assert record(str(project.result_file), "--gate", "test_bot")[0] == 2
    assert record(str(project.result_file), "--gate", GATE_ID)[0] == 0
    assert strict_json(project.baseline)["id"] == GATE_ID


@pytest.mark.parametrize("target", ["pyproject.toml", "../{name}"])
def test_a_result_cannot_name_another_file_to_write(repo, project, record, target):
    file = project.check(knows()).gate["place"]["baseline_file"]
    text = project.result_file.read_text().replace(file, target.format(name=project.baseline.name))
    project.result_file.write_text(text)
    before = project.files()
    assert record()[0] == 3
    assert project.files() == before
    assert not (project.root.parent / project.baseline.name).exists()


def test_a_case_line_holds_only_what_it_needs(repo, project):
    case = strict_json(project.baseline)["cases"][0]
    assert set(case) == {"id", "trials", "hash", "calls_for_answer"}
    assert set(case["trials"][0]) == {"scores", "output"}
    assert case["trials"][0]["output"] == {"text": "mistake0"}
