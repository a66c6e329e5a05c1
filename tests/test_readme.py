"""The README's gate and the starter run from a real install."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.conftest import ROOT
from tests.project import questions
from tests.watch.bot import knowing
from tests.watch.providers import Provider

README = (ROOT / "README.md").read_text("utf-8")
MY_APP = """
import openai

client = openai.OpenAI(base_url="{url}/v1", api_key="none")

def ask(question):
    messages = [dict(role="user", content=question)]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.S)


def sh(command, folder, path=os.environ["PATH"]):
    environment = os.environ | {"PATH": path, "PYTHONPATH": "", "COLUMNS": "80"}
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )


def succeed(*arguments):
    done = sh(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """The PATH of a new environment. It borrows this one's dependencies, and not its checkout."""
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT / "pytest_evalgate", source / "pytest_evalgate")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if request.param == "wheel":
        succeed(f"{sys.executable} -m build --wheel", source)
        (package,) = source.glob("dist/*.whl")
    else:
        commit = "git -c user.name=test -c user.email=test@example.com commit -qm all"
        succeed(f"git init -q && git add . && {commit}", source)
        package = f"git+{source.as_uri()}"
    succeed(f"{sys.executable} -m venv --without-pip {venv}", tmp_path)
    succeed(f"{sys.executable} -m pip --python {venv} install --no-deps {package}", tmp_path)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (venv / "bin" / "pytest").write_text(f'#!/bin/sh\nexec {venv}/bin/python -m pytest "$@"\n')
    (venv / "bin" / "pytest").chmod(0o755)
    shutil.rmtree(source)
    return f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.tool
def test_the_starter_and_the_example_run_once_installed(installed, tmp_path):
    (first := tmp_path / "first").mkdir()
    where = sh("python -c 'import pytest_evalgate as p; print(p.__file__)'", first, installed)
    assert where.stdout.startswith(str(tmp_path))
    succeed("evalgate init && pytest --evalgate-update", first, installed)
    red = sh("CHUNK_WORDS=6 pytest --evalgate", first, installed)
    assert (red.returncode, "REGRESSED: contains fell" in red.stdout) == (1, True)

    (own := tmp_path / "own").mkdir()
    (own / "test_bot.py").write_text(blocks("python")[0])
    (own / "cases.jsonl").write_text("\n".join(map(json.dumps, questions(10))))
    with Provider(knowing()) as server:
        (own / "my_app.py").write_text(MY_APP.format(url=server.url))
        assert "no baseline" in sh("pytest --evalgate", own, installed).stdout
        succeed("pytest --evalgate-update", own, installed)
    succeed("rm -r .evalgate_cache && pytest --evalgate --evalgate-html=a.html", own, installed)
