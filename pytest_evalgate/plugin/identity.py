"""A gate's id, place and settings, from its test."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import pytest

from pytest_evalgate.files.project import in_repository, project_root, project_settings
from pytest_evalgate.files.text import shown
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.result import Place


def root_of(item: pytest.Item) -> Path:
    if item.config.getoption("rootdir"):
        return item.config.rootpath
    return project_root(item.path, item.config.invocation_params.dir)


def _path_within(item: pytest.Item, folder: Path) -> str:
    """Not the node id, which moves with the rootdir and gains a suffix under xdist's loadgroup."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([Path(os.path.relpath(item.path, folder)).as_posix(), *classes, item.name])


def gate_id(item: pytest.Item, keywords: Mapping[str, Any]) -> str:
    """A marker's name gains the test's parameters; one given to `run` is taken as it is."""
    if isinstance(keywords.get("name"), str):
        return str(keywords["name"])
    for marker in item.iter_markers("evalgate"):
        if isinstance(name := marker.kwargs.get("name"), str):
            callspec = getattr(item, "callspec", None)
            return f"{name}[{callspec.id}]" if callspec else name
    return _path_within(item, root_of(item))


def place_of(item: pytest.Item) -> Place:
    file, line, _ = item.reportinfo()
    return Place(
        test=_path_within(item, item.config.invocation_params.dir),
        node=_path_within(item, root_of(item)),
        file=in_repository(Path(file), root_of(item)),
        line=None if line is None else line + 1,
    )


def setting_layers(
    item: pytest.Item, keywords: Mapping[str, Any]
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield from project_settings(root_of(item))
    where = f"{shown(item.path)}:{place_of(item).line}"
    for marker in reversed(list(item.iter_markers("evalgate"))):
        if marker.args:
            raise InputError(f"{where}: the evalgate marker takes keywords, such as cases=...")
        if isinstance(cases := marker.kwargs.get("cases"), Iterator):
            # Parametrized gates share one marker, and a generator can be read only once.
            cast(dict[str, Any], marker.kwargs)["cases"] = list(cases)
        yield where, marker.kwargs
    yield where, keywords
