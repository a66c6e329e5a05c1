"""Sends a result wherever it was asked for. Each format is imported when it is used."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from pytest_evalgate.files.results import IN_THE_RESULT, Records, result_pieces
from pytest_evalgate.files.text import write_atomically
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Result


def write_files(
    result: Result, paths: Mapping[str, Path], records: Records = IN_THE_RESULT
) -> None:
    """Writes each format that it can, and then raises one InputError for any that it could not."""
    problems = []
    for name, path in paths.items():
        try:
            write_atomically(path, _pieces(name, result, records))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(" ".join(problems))


def _pieces(name: str, result: Result, records: Records) -> Iterator[str]:
    if name == "html":
        from pytest_evalgate.report.html.render import html_pieces

        return html_pieces(result, records)
    if name == "csv":
        from pytest_evalgate.report.case_csv import csv_pieces

        return csv_pieces(result, records)
    return result_pieces(result, records)


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def to_github(result: Result, *, comment: bool) -> list[str]:
    """Writes the job summary and the comment. Returns the workflow commands to print."""
    if not on_github():
        return []
    from pytest_evalgate.report.annotations import annotations, notice
    from pytest_evalgate.report.github import GitHubError, append_summary
    from pytest_evalgate.report.markdown import markdown_report

    commands = list(annotations(result))
    try:
        append_summary(partial(markdown_report, result))
    except GitHubError as error:
        commands.append(notice("no job summary", str(error)))
    return commands + (comment_on_github(result) if comment else [])


def comment_on_github(result: Result) -> list[str]:
    """Returns a notice to print if there could be no comment."""
    from pytest_evalgate.report.annotations import notice
    from pytest_evalgate.report.github import GitHubError, put_comment
    from pytest_evalgate.report.markdown import markdown_report

    try:
        put_comment(partial(markdown_report, result))
    except GitHubError as error:
        return [notice("no comment", f"{error} The verdict is unchanged.")]
    return []
