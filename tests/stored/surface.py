"""Describes the public surface as data: names, arguments, fields, options and commands."""

import argparse
import contextlib
import dataclasses
import inspect
import json
from types import SimpleNamespace
from unittest import mock

import pytest_evalgate
from pytest_evalgate import cli, controls, metrics, plugin
from pytest_evalgate.records.settings import Settings
from tests.conftest import ROOT


def _default(value):
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "..."


def _parameters(function):
    """One that can be given by position is pinned to its place."""
    described = {}
    for place, (name, p) in enumerate(inspect.signature(function).parameters.items()):
        at = "" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f" at {place}"
        default = "required" if p.default is p.empty else _default(p.default)
        described[name] = f"{p.kind.name.lower()}{at}, {default}"
    return described


def _class(kind):
    members = {
        name: _parameters(member) if inspect.isfunction(member) else "attribute"
        for name, member in vars(kind).items()
        if not name.startswith("_")
    }
    return members | ({"()": _parameters(kind)} if dataclasses.is_dataclass(kind) else {})


def names():
    found = {}
    for module in (pytest_evalgate, metrics, controls):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                describe = _class if inspect.isclass(value) else _parameters
                found[f"{module.__name__}.{name}"] = describe(value)
    return found


def fingerprints():
    """A baseline's scores are compared only while their metric keeps its fingerprint."""
    found = {}
    for name in metrics.__all__:
        factory = getattr(metrics, name)
        if all(p.default is not p.empty for p in inspect.signature(factory).parameters.values()):
            found[name] = f"{factory().name} {factory().spec.fingerprint}"
    return found


def settings():
    return {f.name: _default(getattr(Settings(), f.name)) for f in dataclasses.fields(Settings)}


def options():
    found = {}

    def add(name, **how):
        stores_one = how.get("action", "store") == "store"
        found[name] = how["type"].__name__ if stores_one else how["action"]

    plugin.pytest_addoption(
        SimpleNamespace(getgroup=lambda *_: SimpleNamespace(addoption=add), addini=mock.Mock())
    )
    return found


def _parser(*arguments):
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse,
        contextlib.suppress(SystemExit),
    ):
        parse.side_effect = SystemExit
        cli.main(arguments)
    return parse.call_args.args[0]


def commands():
    def subparsers(*arguments):
        return next(a.choices for a in _parser(*arguments)._actions if isinstance(a.choices, dict))

    return {
        command: {
            name: {"takes": str(action.nargs), "choices": dict.fromkeys(action.choices or (), "")}
            for action in subparsers(command)[command]._actions
            for name in action.option_strings or [action.metavar or action.dest]
        }
        for command in subparsers("--help")
    }


def file_fields():
    found = {}
    for name in ("baseline", "result"):
        path = ROOT / "pytest_evalgate" / "schemas" / f"{name}.schema.json"
        schema = json.loads(path.read_text("utf-8"))
        for record, own in {"": schema, **schema["$defs"]}.items():
            found[f"{name} {record}".strip()] = dict.fromkeys(own["properties"], "")
    return found


PARTS = [names, fingerprints, settings, options, commands, file_fields]
