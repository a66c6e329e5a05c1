import pytest

from pytest_evalgate.cli import main
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.report.publish import write_files
from tests.report.samples import commands_in, green, invalid, red, result_of

RESULT = result_of(green(), red(), invalid())


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(RESULT, {"json": tmp_path / "result.json"})


@pytest.mark.parametrize(
    ("name", "suffix", "start"),
    [
        ("text", ".txt", "REGRESSED: score fell"),
        ("markdown", ".md", "## evalgate: REGRESSED"),
        ("html", ".HTML", "<!doctype html>"),
        ("csv", ".csv", "\ufeffgate,case"),
        ("junit", ".xml", "<?xml"),
        ("json", ".json", '{"format": 1'),
    ],
)
def test_a_format_is_chosen_by_name_or_by_extension(tmp_path, capsys, name, suffix, start):
    assert main(["report", "result.json", "--format", name]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith(start)
    assert main(["report", "result.json", "-o", f"new/out{suffix}"]) == 0
    assert (tmp_path / f"new/out{suffix}").read_text("utf-8") == printed


@pytest.mark.parametrize("name", ["html", "csv", "json"])
def test_rendering_later_gives_the_same_file_as_the_run(tmp_path, name):
    write_files(RESULT, {name: tmp_path / "direct"})
    main(["report", "result.json", "--format", name, "-o", "later"])
    assert (tmp_path / "later").read_bytes() == (tmp_path / "direct").read_bytes()


def test_the_github_format_annotates_and_writes_the_summary(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert main(["report", "result.json", "--format", "github", "--comment"]) == 0
    out, err = capsys.readouterr()
    assert [command.level for command in commands_in(out)] == ["error"] * 2 + ["warning"] * 5
    assert [command.level for command in commands_in(err)] == ["notice"]
    assert (tmp_path / "summary.md").read_text("utf-8").startswith("## evalgate: REGRESSED")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["result.json", "-o", "./result.json"], "the result file itself"),
        (["result.json", "-o", "."], "can't be written"),
        (["result.json", "--comment"], "only in GitHub Actions"),
        (["absent.json"], "absent.json"),
    ],
)
def test_bad_usage_is_one_line_and_changes_nothing(tmp_path, capsys, arguments, said):
    before = (tmp_path / "result.json").read_bytes()
    assert main(["report", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert (tmp_path / "result.json").read_bytes() == before


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1, "gates": [', '{"format": 99}', '{"format": 1, "gates": 3}']
)
def test_a_file_that_is_no_result_is_named(tmp_path, capsys, text):
    (tmp_path / "bad.json").write_text(text)
    assert main(["report", "bad.json"]) == 2
    assert capsys.readouterr().err.startswith("evalgate: bad.json")


def test_one_path_that_cannot_be_written_does_not_cost_the_others(tmp_path):
    with pytest.raises(InputError, match=r"page\.html.*can't be written"):
        write_files(RESULT, {"html": tmp_path / "result.json/page.html", "csv": tmp_path / "c"})
    assert (tmp_path / "c").exists()
