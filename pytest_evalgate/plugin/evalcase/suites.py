"""Finds the marked functions, classes and modules, and makes the item that stands in for each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pytest

from pytest_evalgate.plugin import EVALCASE, is_gate
from pytest_evalgate.plugin.evalcase.settings import layers_of
from pytest_evalgate.plugin.fixture import LAYERS, NAMES, RESULT, conclude

Node = pytest.Item | pytest.Collector
# A file, and the classes and function in it. pytest may collect a file twice, into other nodes.
Key = tuple[Path, tuple[str, ...]]


class Suite(pytest.Item):
    """The gate of a marked function, class or module."""

    def __init__(self, *, owner: Node, tests: Mapping[Key, pytest.Item], **given: Any) -> None:
        super().__init__(**given)
        self.owner = owner  # the node that has the marker
        self.stash[NAMES] = _key(owner, family=True)[1]
        outer = len(self.stash[NAMES]) - isinstance(owner, pytest.Item)
        # All that were collected, named as pytest prints them, less the file and the marked class.
        self.tests = {"::".join(names[outer:]): test for (_, names), test in tests.items()}
        self.selected: set[pytest.Item] = set()
        self.whole = True
        self.stash[LAYERS] = lambda: self._layers
        # An outer marker lends its settings, but its name is its own gate's.
        names = [m.kwargs.get("name") for m in owner.own_markers if m.name == EVALCASE]
        self.add_marker(pytest.mark.evalgate(name=next(filter(None, names), None)))
        if self.config.pluginmanager.has_plugin("timeout"):  # its limit is for one test
            self.add_marker(pytest.mark.timeout(0))
        if group := owner.get_closest_marker("xdist_group"):
            self.own_markers.append(group)
        used = (getattr(test, "fixturenames", ()) for test in tests.values())
        self.fixturenames = ["evalgate_proxy"] * any("evalgate_proxy" in names for names in used)

    @cached_property
    def _layers(self) -> Sequence[tuple[str, Mapping[str, Any]]]:
        return list(layers_of(self, self.owner, list(self.tests.values())))

    def iter_markers_with_node(self, name: str | None = None) -> Iterator[tuple[Any, pytest.Mark]]:
        """A `skip`, `xfail` or `flaky` on the class or module is meant for its tests."""
        return ((self, mark) for mark in self.own_markers if name in (None, mark.name))

    def reportinfo(self) -> tuple[Any, int | None, str]:
        if isinstance(self.owner, pytest.Module):
            return self.path, 0, self.name
        file, line, _ = cast(pytest.Item, self.owner).reportinfo()
        return file, line, ".".join(self.stash[NAMES])

    def runtest(self) -> None:
        """The worker fails a red gate's report. An exception would start --pdb, in our code."""
        __tracebackhide__ = True
        if not (result := self.stash[RESULT]).fails:
            conclude(self, result)

    @property
    def lines_of_progress(self) -> int:
        """What its tests add to pytest's count, which goes by node id."""
        return sum(test.nodeid != self.nodeid for test in self.selected)


def _key(node: Node, *, family: bool = False) -> Key:
    """With `family`, all the parameter sets of a function have one key."""
    names = [outer.name for outer in node.listchain() if isinstance(outer, pytest.Class)]
    if isinstance(node, pytest.Item):
        names.append(function_name(node) if family else node.name)
    return node.path, tuple(names)


def function_name(test: pytest.Item) -> str:
    return str(getattr(test, "originalname", test.name))


def _owner(test: pytest.Item) -> Node | None:
    """The nearest marker makes the gate. One further out than a module makes one of each."""
    found = next(test.iter_markers_with_node(EVALCASE), None)
    if found is None or is_gate(test):
        return None
    owner = cast(Node, found[0])
    in_its_file = (cast(Node, node) for node in test.listchain() if node.path == test.path)
    return owner if owner.path == test.path else next(in_its_file)


def find_suites(
    children: Mapping[pytest.Collector, Sequence[Node]],
    offered: Iterable[pytest.Item],
    selected: Sequence[pytest.Item],
) -> list[Suite]:
    """`children` is all that was collected, and `offered` what --lf and node ids left of it."""
    found = [node for nodes in children.values() for node in nodes]
    owners: dict[Key, Node] = {}
    members: defaultdict[Key, dict[Key, pytest.Item]] = defaultdict(dict)
    homes: dict[pytest.Item, Key] = {}
    for test in dict.fromkeys([*selected, *found]):
        if isinstance(test, pytest.Item) and (owner := _owner(test)):
            owners.setdefault(home := _key(owner, family=True), owner)
            members[home].setdefault(_key(test), test)
            homes[test] = home
    suites = {home: _suite(owners[home], tests) for home, tests in members.items()}
    for test in filter(homes.__contains__, selected):
        test.stash[SUITE] = suites[homes[test]]
    chosen = set(selected)
    unseen = _unseen(found, children, {*offered, *homes})
    for home, suite in suites.items():
        hidden = any(path == home[0] and names[: len(home[1])] == home[1] for path, names in unseen)
        suite.selected = chosen.intersection(suite.tests.values())
        suite.whole = len(suite.selected) == len(suite.tests) and not hidden
    return list(suites.values())


SUITE = pytest.StashKey[Suite]()  # on each of its selected tests


def _unseen(
    found: Sequence[Node], opened: Iterable[pytest.Collector], judged: Set[pytest.Item]
) -> set[Key]:
    """Where a gate may have more tests: a class that was not opened, or a test no hook has seen."""
    shut = {
        _key(node)
        for node in found
        if isinstance(node, pytest.Class) and all(m.name != EVALCASE for m in node.own_markers)
    }
    passed_over = (n for n in found if isinstance(n, pytest.Item) and n not in judged)
    return (shut - set(map(_key, opened))) | {
        _key(test, family=True) for test in passed_over if not is_gate(test)
    }


def _suite(owner: Node, tests: Mapping[Key, pytest.Item]) -> Suite:
    """Its node id selects its tests."""
    parent, name, nodeid = owner, owner.name, owner.nodeid
    if isinstance(owner, pytest.Item):
        parent, name = cast(Node, owner.parent), function_name(owner)
        nodeid = f"{parent.nodeid}::{name}"
    group = re.search(
        r"@[^\]@/:]+$", next(iter(tests.values())).nodeid
    )  # how older xdist marks a group
    nodeid += group[0] if group else ""
    container = cast(pytest.Collector, parent)
    return Suite.from_parent(container, name=name, nodeid=nodeid, owner=owner, tests=tests)


def with_suites(items: Sequence[pytest.Item]) -> list[pytest.Item]:
    """Each gate where its first test stood, and none of its tests."""
    kept: dict[object, pytest.Item] = {}
    for place, item in enumerate(items):
        suite = item.stash.get(SUITE, None)
        kept.setdefault(suite or place, suite or item)
    return list(kept.values())
