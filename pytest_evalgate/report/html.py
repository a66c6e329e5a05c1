"""The report as one page that needs no network."""

from html import escape

from pytest_evalgate.records.result import Result
from pytest_evalgate.report.terminal import terminal_report


def html_report(result: Result) -> str:
    text = "\n".join(line.text for line in terminal_report(result))
    return f'<!doctype html><meta charset="utf-8"><title>evalgate</title><pre>{escape(text)}</pre>'
