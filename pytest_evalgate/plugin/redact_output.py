"""What pytest prints again from a task holds no API key and forges no workflow command."""

import os

import pytest

from pytest_evalgate.text.sanitize import escape_ci_commands, redactor


def _safe(text: str) -> str:
    return escape_ci_commands(redactor(os.environ)(text))


def redact_report(report: pytest.TestReport) -> None:
    report.sections = [(title, _safe(text)) for title, text in report.sections]
    if report.failed and (safe := _safe(report.longreprtext)) != report.longreprtext:
        report.longrepr = safe


def redact_warnings(config: pytest.Config) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for warning in reporter.stats.get("warnings", ()) if reporter else ():
        warning.message = _safe(warning.message)
