"""`evalgate report RESULT.json`"""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from pytest_evalgate.files.results import read_result, result_text
from pytest_evalgate.files.text import file_error, write_atomically
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Result
from pytest_evalgate.report.annotations import annotations
from pytest_evalgate.report.case_csv import case_csv
from pytest_evalgate.report.console import AddParser, print_lines
from pytest_evalgate.report.html.render import html_report
from pytest_evalgate.report.junit import junit_report
from pytest_evalgate.report.markdown import markdown_report
from pytest_evalgate.report.publish import comment_on_github, on_github, to_github
from pytest_evalgate.report.terminal import terminal_report


def _joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _text(result: Result, verbose: bool = False) -> str:
    return _joined(line.text for line in terminal_report(result, verbose))


def _github(result: Result) -> str:
    return _joined(to_github(result, comment=False) if on_github() else annotations(result))


_FORMATS: dict[str, Callable[[Result], str]] = {
    "text": _text,
    "markdown": markdown_report,
    "html": html_report,
    "csv": case_csv,
    "junit": junit_report,
    "github": _github,
    "json": result_text,
}
_BY_SUFFIX = {".md": "markdown", ".html": "html", ".csv": "csv", ".xml": "junit", ".json": "json"}


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "report",
        help="render a result file in any format",
        description="Render the file that pytest --evalgate-json wrote. Nothing is run again.",
        epilog="Exit status: 0 rendered, whatever the verdict; 2 bad input or usage.",
    )
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT.json")
    add(
        "--format",
        choices=list(_FORMATS),
        help="github is annotations and the job summary (default: by PATH's extension, or text)",
    )
    add("-o", "--output", type=Path, metavar="PATH", help="(default: standard output)")
    add("--comment", action="store_true", help="in GitHub Actions, comment on the pull request")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.comment and not on_github():
        raise InputError(
            "--comment works only in GitHub Actions. Elsewhere, use --format markdown."
        )
    result = read_result(options.result)
    output: Path | None = options.output
    name = options.format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    render: Callable[..., str] = _FORMATS[name]
    if name in ("text", "markdown"):
        render = partial(render, verbose=options.verbose)
    if output is not None:
        if output.resolve() == options.result.resolve():
            raise file_error(output, None, "this is the result file itself. Give -o another path.")
        write_atomically(output, render(result))
    elif name == "text":
        print_lines(terminal_report(result, options.verbose))
    else:  # these formats are UTF-8, whatever the terminal is
        sys.stdout.buffer.write(render(result).encode())
        sys.stdout.buffer.flush()
    if options.comment:
        sys.stderr.write(_joined(comment_on_github(result)))
    return 0
