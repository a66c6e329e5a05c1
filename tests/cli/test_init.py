import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

from pytest_evalgate.cli import main
from tests.project import questions
from tests.watch.bot import knowing, paid
from tests.watch.providers import Provider

pytestmark = pytest.mark.slow

WORKFLOW = ".github/workflows/evalgate.yml"
MY_APP = """\
from openai import OpenAI

client = OpenAI()

def ask(question):
    messages = [{"role": "user", "content": question}]
    reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def python_m(*arguments, **env):
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-pevalgate"} | env
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", check=False)


def test_three_commands_lead_from_an_empty_folder_to_a_red_gate():
    assert "CHUNK_WORDS=6 pytest --evalgate" in python_m("pytest_evalgate", "init").stdout
    recorded = python_m("pytest", "--evalgate-update")
    assert (recorded.returncode, "Under drop_contexts" in recorded.stdout) == (0, True)
    red = python_m("pytest", "--evalgate", CHUNK_WORDS="6")
    assert red.returncode == 1
    for phrase in ("REGRESSED: contains fell", "chunk_words 40 -> 6", "asked", "before"):
        assert phrase in red.stdout
    assert python_m("pytest", "--evalgate", "evals").returncode == 0


def gate_own_app(folder):
    """Does what the starter's docstring says, and gives the lines that it took from there."""
    starter = folder / "evals/test_starter.py"
    text = starter.read_text()
    lines = re.search(r"^    @pytest.*?\n\n", text, re.S | re.M)[0]
    head = text.partition("\n@pytest")[0]
    starter.write_text(f"{head}import my_app\n\n{textwrap.dedent(lines)}")
    (folder / "my_app.py").write_text(MY_APP)
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, questions(12))))
    return lines


def test_init_prints_the_lines_for_an_own_app_that_the_starter_holds(capsys):
    main(["init"])
    lines = gate_own_app(Path())
    assert "replay=True" in lines
    assert lines in capsys.readouterr().out


def test_those_lines_take_over_from_a_recorded_starter():
    main(["init"])
    assert python_m("pytest", "--evalgate-update", "evals").returncode == 0
    gate_own_app(Path())
    with Provider(knowing()) as server:
        env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "placeholder"}
        recorded = python_m("pytest", "--evalgate-update", "evals", **env)
        assert (recorded.returncode, ".replies.jsonl" in recorded.stdout) == (0, True)
        checked, calls = paid(server, python_m, "pytest", "--evalgate", "evals", **env)
    assert (checked.returncode, calls) == (0, 0), checked.stdout


def test_nothing_is_overwritten(capsys):
    assert main(["init"]) == 0
    assert ".evalgate_cache/" in Path(".gitignore").read_text()
    for name in contents():
        Path(name).write_text("mine")
    Path(WORKFLOW).unlink()
    capsys.readouterr()
    assert main(["init"]) == 0
    assert [name for name, data in contents().items() if data != b"mine"] == [WORKFLOW]
    assert capsys.readouterr().out.count("Kept") == 3


def test_a_folder_inside_a_repository(capsys):
    Path(".git").mkdir()
    assert main(["init", "my bot"]) == 0
    assert all(name.startswith("my bot/") for name in contents())
    job = yaml.safe_load(Path("my bot", WORKFLOW).read_text())["jobs"]["gate"]
    assert job["defaults"]["run"]["working-directory"] == "my bot"
    assert job["env"]["CACHE_FOLDER"] == ".evalgate_cache"
    said = capsys.readouterr().out
    assert ("cd 'my bot'" in said, "top of the repository" in said) == (True, True)


@pytest.mark.parametrize(("folder", "message"), [("evals", "is a file"), (".", "can't be written")])
def test_a_file_in_the_way_is_bad_input(capsys, folder, message):
    Path("evals").write_text("mine")
    assert main(["init", folder]) == 2
    assert message in capsys.readouterr().err
    assert contents() == {"evals": b"mine"}
