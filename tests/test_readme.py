"""The README's example runs from a real install, and the manual's links lead somewhere."""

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
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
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
def test_the_first_commands_and_the_example_run_once_installed(installed, tmp_path):
    (first := tmp_path / "first").mkdir()
    where = sh("python -c 'import pytest_evalgate as p; print(p.__file__)'", first, installed)
    assert where.stdout.startswith(str(tmp_path))
    *_, init, record, change = blocks("sh")[0].splitlines()
    succeed(f"{init}\n{record}", first, installed)
    red = sh(change, first, installed)
    assert red.returncode == 1
    quoted = (line.removeprefix("Worst").strip() for line in blocks("text")[0].splitlines())
    assert [line for line in quoted if line not in red.stdout] == []

    (own := tmp_path / "own").mkdir()
    (own / "test_bot.py").write_text(blocks("python")[0])
    (own / "cases.jsonl").write_text("\n".join(map(json.dumps, questions(10))))
    with Provider(knowing()) as server:
        (own / "my_app.py").write_text(MY_APP.format(url=server.url))
        assert "no baseline" in sh("pytest --evalgate", own, installed).stdout
        succeed("pytest --evalgate-update", own, installed)
    succeed("rm -r .evalgate_cache && pytest --evalgate --evalgate-html=a.html", own, installed)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_links_every_page():
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in README
    ] == []
