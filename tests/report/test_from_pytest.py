"""The outputs as a pytest run gives them."""

import json
from xml.etree import ElementTree

import pytest

from tests.project import ECHO, ECHO_TEST, questions
from tests.report.samples import Page, commands_in, csv_rows

ON_GITHUB = {"GITHUB_ACTIONS": "true", "BROKEN": "1"}


def record_in_a_subproject(project, test=ECHO_TEST):
    (project.root / ".git").mkdir()
    project.write("app/pyproject.toml", "[tool.pytest.ini_options]\n")
    project.write("app/data/cases.jsonl", "\n", "\n".join(map(json.dumps, questions(20))))
    source = ECHO.replace("cases=CASES", 'cases="data/cases.jsonl"')
    file = project.write("app/evals/test_bot.py", source, test)
    assert project.run("--evalgate-update", cwd="app").status == 0
    return file


@pytest.mark.parametrize("cwd", [".", "app", "app/evals"])
def test_annotations_name_files_from_the_top_of_the_repository(project, cwd):
    file = record_in_a_subproject(project)
    error, case, *_ = commands_in(project.run("--evalgate", cwd=cwd, env=ON_GITHUB).output)
    assert error.properties["file"] == "app/evals/test_bot.py"
    assert file.read_text().splitlines()[int(error.properties["line"]) - 1] == "@gate"
    lines = (project.root / case.properties["file"]).read_text().splitlines()
    named = json.loads(lines[int(case.properties["line"]) - 1])["id"]
    assert case.properties["title"] == f"evalgate: case {named}"


def test_an_xfail_is_not_annotated(project):
    record_in_a_subproject(project, "\n@pytest.mark.xfail" + ECHO_TEST)
    ran = project.run("--evalgate", env=ON_GITHUB)
    assert (ran.status, ran.verdict, commands_in(ran.output)) == (0, "regressed", [])


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_every_output_has_each_gate_once(project, workers):
    record_in_a_subproject(project, ECHO_TEST + ECHO_TEST.replace("test_bot", "test_other"))
    out = project.root / "out"
    out.mkdir()
    ran = project.run(
        *["--evalgate", "--evalgate-comment", f"-n{workers}", "--junitxml=../out/junit.xml"],
        *["--evalgate-html=../out/page.html", "--evalgate-csv=../out/cases.csv"],
        plugins=["xdist"],
        env=ON_GITHUB | {"GITHUB_STEP_SUMMARY": str(out / "summary.md")},
        cwd="app",
        process=bool(workers),
        json=False,
    )
    assert ran.status == 1
    levels = [command.level for command in commands_in(ran.output)]
    assert levels == ["error"] * 2 + ["warning"] * 10 + ["notice"]  # there is no pull request
    assert (out / "summary.md").read_text("utf-8").count("### ❌ REGRESSED") == 2
    assert len(Page((out / "page.html").read_text("utf-8")).cases) == 40
    assert len(csv_rows((out / "cases.csv").read_text("utf-8"))) == 40
    deltas = ".//testcase//property[@name='evalgate.metric.exact_match.delta']"
    found = ElementTree.parse(out / "junit.xml").findall(deltas)
    assert [element.get("value") for element in found] == ["-1.0"] * 2


@pytest.mark.parametrize(("option", "word"), [("smoke=3", "SMOKE"), ("shard=1/2", "SHARD")])
def test_a_partial_run_is_red_in_no_output(project, option, word):
    record_in_a_subproject(project)
    ran = project.run(
        *["--evalgate", f"--evalgate-{option}", "--junitxml=j.xml", "--evalgate-html=page.html"],
        "--evalgate-csv=cases.csv",
        env=ON_GITHUB | {"GITHUB_STEP_SUMMARY": "summary.md"},
    )
    assert (ran.status, commands_in(ran.output)) == (0, [])
    written = {name: (project.root / name).read_text("utf-8") for name in project.files()}
    assert written["summary.md"].startswith(f"### ⚪ {word}: no verdict")
    assert Page(written["page.html"]).all("header")[0]["class"] == f"verdict {word.lower()}"
    assert "removed" not in {row["state"] for row in csv_rows(written["cases.csv"])}
    (suite,) = ElementTree.fromstring(written["j.xml"])
    assert (suite.get("failures"), suite.get("errors")) == ("0", "0")
