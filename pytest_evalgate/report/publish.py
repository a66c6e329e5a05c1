"""Sends a result wherever it was asked for. The plugin and the commands share this."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pytest_evalgate.files.results import result_text
from pytest_evalgate.files.text import write_atomically
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Result
from pytest_evalgate.report.annotations import annotations, notice
from pytest_evalgate.report.case_csv import case_csv
from pytest_evalgate.report.html.render import html_report
from pytest_evalgate.report.markdown import markdown_report


def write_files(
    result: Result,
    *,
    json_path: Path | None = None,
    html_path: Path | None = None,
    csv_path: Path | None = None,
    markdown_path: Path | None = None,
) -> None:
    """Writes all that it can, and then raises one InputError for any that it could not."""
    wanted: list[tuple[Path | None, Callable[[Result], str]]] = [
        (json_path, result_text),
        (html_path, html_report),
        (csv_path, case_csv),
        (markdown_path, markdown_report),
    ]
    problems = []
    for path, render in wanted:
        try:
            if path is not None:
                write_atomically(path, render(result))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(" ".join(problems))


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def to_github(result: Result, *, comment: bool) -> list[str]:
    """Writes the job summary and the comment. Returns the workflow commands to print."""
    if not on_github():
        return []
    from pytest_evalgate.report.github import GitHubError, append_summary

    commands = list(annotations(result))
    try:
        append_summary(partial(markdown_report, result))
    except GitHubError as error:
        commands.append(notice("no job summary", str(error)))
    return commands + (comment_on_github(result) if comment else [])


def comment_on_github(result: Result) -> list[str]:
    """Returns a notice to print if there could be no comment."""
    from pytest_evalgate.report.github import GitHubError, put_comment

    try:
        put_comment(partial(markdown_report, result))
    except GitHubError as error:
        return [notice("no comment", f"{error} The verdict is unchanged.")]
    return []
