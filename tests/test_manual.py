"""The manual's examples run, its reports are real, and its links lead somewhere."""

import ast
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_evalgate
from pytest_evalgate import controls, metrics
from tests.conftest import ROOT
from tests.llm.loopback import by_substring
from tests.watch.providers import Provider
from tools import make_reference

README, DOCS = ROOT / "README.md", ROOT / "docs"
TUTORIAL = DOCS / "tutorial.md"
MANUAL = sorted(DOCS.glob("*.md"))
PAGES = [README, ROOT / "CONTRIBUTING.md", *MANUAL]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)
MOST_WORDS = 22_000


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text("utf-8")) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def shell(folder, server):
    """Runs commands as a reader would, and stops at the first that fails."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "OPENAI_API_KEY": "key-0123456789-of-a-reader",
        "EVALGATE_JUDGE_MODEL": "judge",
        "COLUMNS": "80",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "-p evalgate -p asyncio",
        "GIT_CONFIG_GLOBAL": os.devnull,
    }

    def run(commands, status=0):
        done = subprocess.run(
            ["sh", "-ec", commands], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def clerk(seen):
    """The tutorial's model. Unless it is told to quote, it is vague on all but days."""
    policy, question = seen.user.split("Question: ")
    asked = set(re.findall(r"\w{5,}", question.lower()))
    sentences = re.findall(r"\w[^.]*\.", policy)
    best = max(sentences, key=lambda sentence: len(asked & set(sentence.lower().split())))
    return best if "Quote" in seen.system or "days" in best else re.sub(r"\d+", "a few", best)


@pytest.mark.slow
def test_the_tutorial_prints_the_reports_that_it_shows(tmp_path):
    app, gate = blocks(TUTORIAL, "python")
    init, record, check, change = blocks(TUTORIAL, "sh")
    (tmp_path / "my_app.py").write_text(app)
    with Provider(clerk) as server:
        run = shell(tmp_path, server)
        run("git init -qb main; git config user.name t; git config user.email t@example.com")
        run(init)
        (tmp_path / "evals/cases.csv").write_text(*blocks(TUTORIAL, "csv"))
        (tmp_path / "evals/test_bot.py").write_text(gate)
        printed = [run(record)]
        paid = len(server.requests)
        printed.append(run(check))
        assert len(server.requests) == paid
        printed.append(run(change, status=1))
        (explain,) = re.findall(r"`(evalgate explain.*?)`", prose(TUTORIAL))
        assert "Batteries are covered for a few years." in run(explain)
    reports = [re.search(r"= evalgate =+\n(.*?)^=", out, re.S | re.M)[1] for out in printed]
    assert reports == blocks(TUTORIAL, "text")
    assert reports[-1:] == blocks(README, "text")


def reader(seen):
    """The other pages' model repeats what it is shown in brackets, and is also their judge."""
    if seen.json["model"] == "judge":
        return by_substring(seen.json).body["choices"][0]["message"]["content"]
    shown = re.search(r"\[([\w ]+)\]", seen.user)
    return shown[1] if shown else "something else"


def write_inputs(folder):
    """The files that the examples name."""
    (agent_case,) = map(json.loads, blocks(DOCS / "agents.md", "json"))
    rows = {
        "cases.jsonl": [
            {
                "input": f"question {n}",
                "expected": f"answer{n}",
                "evidence": [f"[answer{n}]"],
                "relevant": [f"doc{n}"],
                "tags": ["billing"] * (n % 2),
            }
            for n in range(24)
        ],
        "agent.jsonl": [agent_case] * 6,
        "intents.jsonl": [
            {"input": "my money", "expected": "refund"},
            {"input": "hello", "expected": "other"},
        ]
        * 6,
    }
    for name, cases in rows.items():
        lines = (json.dumps({"id": str(n)} | case) for n, case in enumerate(cases))
        (folder / name).write_text("\n".join(lines))
    for name in ("before.csv", "after.csv"):
        (folder / name).write_text("id,f1\n" + "".join(f"q{n},0.{n}\n" for n in range(8)))
    (folder / "pytest.ini").write_text("[pytest]\n")
    (protocol,) = blocks(DOCS / "studies.md", "yaml")
    pin = hashlib.sha256((folder / "cases.jsonl").read_bytes()).hexdigest()
    (folder / "study.yaml").write_text(protocol.replace("HASH", pin))
    shutil.copy(ROOT / "tests/manual_app/my_app.py", folder)


def unused_functions(code):
    nodes = list(ast.walk(ast.parse(code)))
    named = {getattr(node, "id", None) or getattr(node, "arg", None) for node in nodes}
    defined = {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}
    return {name for name in defined - named if not name.startswith("test_")}


@pytest.mark.slow
def test_every_other_python_block_runs_and_its_gates_pass(tmp_path):
    """Each is a test module, after the imports that the page of concepts says are left out."""
    prelude = blocks(DOCS / "concepts.md", "python")[-1]
    examples = {
        f"test_{page.stem.lower()}_{number}.py": code
        for page in PAGES
        if page != TUTORIAL
        for number, code in enumerate(blocks(page, "python"))
    }
    study = examples["test_studies_0.py"].replace("cases=", 'protocol="study.yaml", cases=')
    examples["test_study.py"] = study
    write_inputs(tmp_path)
    for name, code in examples.items():
        assert not unused_functions(code), f"{name} defines what nothing would run"
        (tmp_path / name).write_text(prelude + code)
    with Provider(reader) as server:
        run = shell(tmp_path, server)
        run("evalgate protocol lock study.yaml")
        run("python -m pytest --evalgate-update")
        run("python -m pytest --evalgate --evalgate-json=result.json")
    gates = json.loads((tmp_path / "result.json").read_text("utf-8"))["gates"]
    verdicts = sorted((gate["id"].partition("::")[0], gate["verdict"]) for gate in gates)
    assert verdicts == sorted(
        (name, "pass") for name, code in examples.items() for _ in re.findall("def test_", code)
    )


def test_no_block_escapes_under_another_name():
    kinds = {kind for page in PAGES for kind, _ in FENCE.findall(page.read_text("utf-8"))}
    assert kinds <= {"python", "sh", "console", "text", "csv", "json", "toml", "yaml"}
    assert [page.name for page in PAGES if re.search("```|~~~|>>> ", prose(page))] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def leads(file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    assert [link for link in links if not leads(*link)] == []


def test_the_readme_links_every_page():
    linked = re.findall(r"\]\(([^)#]*)", prose(README))
    assert [p.name for p in PAGES[1:] if p.relative_to(ROOT).as_posix() not in linked] == []


def test_the_reference_is_that_of_the_code():
    assert make_reference.PAGE.read_text("utf-8") == make_reference.page_text(), "make reference"


def test_the_manual_names_all_that_is_public_and_no_option_that_is_gone():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    public = [*pytest_evalgate.__all__, *metrics.__all__, *controls.__all__]
    assert [name for name in public if not re.search(rf"[`.@]{name}[`(]", text)] == []
    options = re.compile(r"--evalgate[\w-]*")
    assert set(options.findall(text)) == set(options.findall(make_reference.page_text()))


def test_the_manual_is_short():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) <= MOST_WORDS
