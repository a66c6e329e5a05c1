"""Writes docs/reference.md from the settings, pytest's options and the commands' parsers."""

import argparse
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from pytest_evalgate import cli, plugin
from pytest_evalgate.records.settings import PerMetric, Settings

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
_TEMPLATE = """\
# Settings, options and commands

<!-- Written by `make reference` from the code. Edit the help texts there. -->

## Settings

A later source wins: the defaults, `[tool.evalgate]` in `pyproject.toml`, markers from the module
down to the function, and keywords of `run`. Tables merge by key. Paths and `pyproject.toml` are
those of the project's root: the nearest folder above the test with a pytest configuration file or
`.git`. A nearer `pytest.ini` hides the settings above it, with a warning. A setting marked †
takes one number, or a table by metric name.

{settings}

## Options of pytest

Write values with `=`: after a space, pytest may take a path for a test. pytest exits 1 if a gate
regressed or was invalid, or if none ran; `verdict` in the JSON says which. `-v`, or the ini setting
`verbosity_evalgate = 1`, prints whole reports. `-p no:evalgate` turns the plugin off.

{options}

## Commands

Run these as `evalgate` or `python -m pytest_evalgate`. {exits}
Exceptions are given.

{commands}
"""


def page_text() -> str:
    parser = _parser()
    return _TEMPLATE.format(
        settings="\n".join(_settings()),
        options="\n".join(_options()),
        exits=parser.epilog,
        commands="\n".join(_commands(parser)).strip(),
    )


def _settings() -> Iterator[str]:
    for field in dataclasses.fields(Settings):
        value = field.default
        shown = json.dumps(value) if isinstance(value, str) else value
        default = "" if value in (None, (), dataclasses.MISSING) else f"={shown}"
        mark = "†" if field.type == PerMetric else ""
        yield f"- `{field.name}{default}`{mark}: {field.metadata['help']}"


def _options() -> Iterator[str]:
    for suffix, value, text in (*plugin._RUNNING, *plugin._OTHER):
        yield f"- `--evalgate{suffix}{f'={value}' if value else ''}`: {text}"


def _parser() -> argparse.ArgumentParser:
    """The one that `main` builds, caught as it is about to parse."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        cli.main([])
    parser: argparse.ArgumentParser = parse.call_args.args[0]
    return parser


def _commands(parser: argparse.ArgumentParser) -> Iterator[str]:
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    for summary in commands._choices_actions:
        command = commands.choices[summary.dest]
        actions = [action for action in command._actions if action.dest != "help"]
        given = [_operand(action) for action in actions if not action.option_strings]
        exits = "" if command.epilog in (None, parser.epilog) else f" {command.epilog}"
        yield f"**`{' '.join([summary.dest, *given])}`**: {summary.help}.{exits}\n"
        options = [action for action in actions if action.option_strings]
        for action in options:
            value = "" if action.nargs == 0 else f" {_operand(action)}"
            text = f": {action.help % vars(action)}" if action.help else ""
            yield f"- `{action.option_strings[-1]}{value}`{text}"
        if options:
            yield ""


def _operand(action: argparse.Action) -> str:
    name = str(action.metavar or "|".join(action.choices or ()) or action.dest.upper())
    return {"?": f"[{name}]", "+": f"{name}..."}.get(str(action.nargs), name)


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
