"""`evalgate init [FOLDER]`"""

import argparse
import json
import os
import shlex
from pathlib import Path

from pytest_evalgate.files.project import CACHE_FOLDER as CACHE
from pytest_evalgate.files.project import in_repository, project_root
from pytest_evalgate.files.text import file_error, shown, write_atomically
from pytest_evalgate.report.console import AddParser, print_lines
from pytest_evalgate.text.layout import Line
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line

_TEMPLATES = Path(__file__).parents[1] / "starter"
_SUITE = "evals/test_starter.py"
_WORKFLOW = ".github/workflows/evalgate.yml"
_OWN_APP = """\
    @pytest.mark.evalgate(cases="cases.jsonl", metrics=[metrics.contains()],
        controls=[controls.swap_replies()], repeats="auto", replay=True)
    def test_bot(evalgate):
        evalgate.run(lambda case: my_app.ask(case.input))"""


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "init",
        help="write a first gate, its cases and a workflow",
        description="Write a working gate, its cases and a GitHub workflow. "
        "A file that exists is left as it is.",
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="(default: here)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    folder: Path = options.folder.resolve()
    if folder.exists() and not folder.is_dir():
        raise file_error(folder, None, "this is a file. Give a folder.")
    for name, text in _files(folder).items():
        path = folder / name
        exists = os.path.lexists(path)
        if not exists:
            write_atomically(path, text)
        _say(f"Kept   {shown(path)}, which exists" if exists else f"Wrote  {shown(path)}")
    _say("", "Next, record a baseline, then see a bad change turn the gate red:")
    if folder != Path.cwd():
        _say(f"  cd {shlex.quote(shown(folder))}")
    _say(
        "  pytest --evalgate-update evals",
        "  CHUNK_WORDS=6 pytest --evalgate evals",
        "",
        f"Then gate your own app, as it is. In {_SUITE}, import it and write:",
        "",
        *_OWN_APP.splitlines(),
        "",
        "Record with `python -m pytest --evalgate-update evals`, and commit baselines/,",
        "which then holds prompts and replies. Only changed requests are paid for again.",
        "",
        "The workflow replays on pull requests, and asks the model anew once a week. Give",
        "it the secret OPENAI_API_KEY, and list pytest-evalgate in requirements.txt, by",
        "path or git URL.",
    )
    if in_repository(folder, folder) != ".":
        _say(f"GitHub reads workflows only at the top of the repository: move {_WORKFLOW} there.")
    return 0


def _files(folder: Path) -> dict[str, str]:
    def template(name: str) -> str:
        return (_TEMPLATES / name).read_text(encoding="utf-8")

    workflow = template("workflow.yml")
    cache = project_root(folder / _SUITE, folder) / CACHE
    for mark, path in (('"@FOLDER@"', folder), ('"@CACHE@"', cache)):
        from_top = in_repository(path, folder)
        workflow = workflow.replace(mark, json.dumps(from_top, ensure_ascii=False))
    return {
        _SUITE: template("test_starter.py.txt").replace("@OWN_APP@", _OWN_APP),
        "evals/starter_cases.jsonl": template("starter_cases.jsonl"),
        _WORKFLOW: workflow,
        # Where one exists, no line is added: the cache folder also ignores itself.
        ".gitignore": f"{CACHE}/\n__pycache__/\n",
    }


def _say(*lines: str) -> None:
    print_lines(Line(escape_ci_commands(one_line(line))) for line in lines)
