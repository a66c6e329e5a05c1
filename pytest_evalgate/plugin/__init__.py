"""The pytest plugin's entry. It loads in every pytest run, so it imports next to nothing."""

import gc
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_evalgate.plugin.fixture import EvalGate

SKIP_REASON = "an evalgate gate: run it with --evalgate"
WORKER = "evalgate-worker"
EVALCASE = "evalcase"


# Each option, its value if it takes one, and its help. Any of the first kind runs the gates.
_RUNNING = (
    ("", None, "run the gates, and compare with their baselines"),
    ("-update", None, "run the gates, and record their baselines"),
    ("-add", None, "record only the cases that a baseline lacks, and fix a merge conflict in it"),
    ("-case", "ID", "run only this case, or those of a glob, and show all about it; repeatable"),
    ("-failed", None, "as --evalgate-case, for the cases that the last run found worse"),
    ("-anchor", None, "as --evalgate-update, and set the anchors, which updates leave alone"),
    ("-fast", None, "run the gates, and stop one as soon as it has clearly regressed"),
    ("-live", None, "run the gates, and ask the models again: nothing is replayed or cached"),
    ("-ablate", None, "run the gates, and find which changed setting caused a drop"),
    ("-smoke", "N", "run N cases of each gate, give no verdict, and project the full cost"),
    ("-shard", "I/N", "run one part of each gate, for `evalgate merge`"),
    ("-confirm", None, "run a protocol's confirmation split, and record that it was used"),
    ("-resume", None, "go on with an interrupted run, if no file has changed since"),
)
_OTHER = (
    ("-base", "REF", "also compare with the baselines on this git ref (default on a GitHub PR)"),
    ("-accept", "WHY", "when recording or pruning, store the reason for a drop or a removal"),
    ("-prune", None, "delete the baselines whose test is gone"),
    ("-no-cache", None, "as --evalgate-live, beside an option that runs the gates"),
    ("-json", "PATH", "write the result as JSON"),
    ("-html", "PATH", "write the report as one page"),
    ("-csv", "PATH", "write each case's scores as CSV"),
    ("-comment", None, "in GitHub Actions, keep one comment on the pull request up to date"),
)


class _PlainImports:
    """pytest rewrites the assertions of a plugin's whole package, and so parses each module anew
    wherever it may keep no bytecode, as in a fresh CI job. This finds ours first, as Python would.
    """

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_evalgate.") else None


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    sys.meta_path.insert(0, finder := _PlainImports())
    early_config.add_cleanup(
        lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None
    )


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "verbosity_evalgate", "1 prints each gate's whole report, as -v does", default="auto"
    )
    group = parser.getgroup("evalgate", "regression gate for LLM and RAG systems")
    for suffix, value, text in (*_RUNNING, *_OTHER):
        if value is None:
            group.addoption(f"--evalgate{suffix}", action="store_true", help=text)
        else:
            kind, action = int if value == "N" else str, "append" if value == "ID" else "store"
            name = f"--evalgate{suffix}"
            group.addoption(name, metavar=value, type=kind, action=action, help=text)


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "evalgate(cases, metrics, controls, config, ...): the settings of a gate",
        "evalcase(repeats, max_broken, ...): under --evalgate, these tests are the cases of a gate",
        "evalgate_judge: set for you on a gate that lists a judged metric, and does not replay",
    ):
        config.addinivalue_line("markers", marker)
    given = (config.getoption(f"--evalgate{suffix}") for suffix, *_ in _RUNNING)
    running = any(value is not None and value is not False for value in given)
    if running or config.getoption("evalgate_prune") or config.getoption("evalgate_accept"):
        from pytest_evalgate.records.codec import gc_paused

        first = "pytest_evalgate.plugin.options" not in sys.modules
        with gc_paused():
            from pytest_evalgate.plugin.options import register

            if first:  # modules never become garbage, yet every full collection would walk them
                gc.freeze()

        register(config, running)


def is_gate(item: pytest.Item) -> bool:
    """A module's or class's marker only lends its settings: a plain test beside a gate is none."""
    return "evalgate" in getattr(item, "fixturenames", ()) or any(
        marker.name == "evalgate" for marker in item.own_markers
    )


def pytest_itemcollected(item: pytest.Item) -> None:
    markers = list(item.iter_markers("evalgate"))
    if next((m.kwargs["replay"] for m in markers if "replay" in m.kwargs), False):
        return  # its judge is replayed too
    for marker in markers:
        listed = marker.kwargs.get("metrics")
        used = [
            *(listed if isinstance(listed, list | tuple) else ()),
            marker.kwargs.get("refusals"),
        ]
        if is_gate(item) and any(getattr(metric, "judged", False) for metric in used):
            item.add_marker("evalgate_judge")
            return


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.pluginmanager.has_plugin(WORKER):
        for item in filter(is_gate, items):
            item.add_marker(pytest.mark.skip(reason=SKIP_REASON))


@pytest.fixture
def evalgate(request: pytest.FixtureRequest) -> "EvalGate":
    """Runs a task as a regression gate: `evalgate.run(task)`."""
    worker = request.config.pluginmanager.get_plugin(WORKER)
    if worker is None:
        pytest.skip(SKIP_REASON)
    gate: EvalGate = worker.fixture_for(request.node)
    return gate


@pytest.fixture(scope="session")
def evalgate_proxy() -> Iterator[Callable[[str], str]]:
    """Takes a model API's base URL, and returns one on loopback whose calls the gates watch."""
    from pytest_evalgate.watch.tap import proxies

    with proxies() as start:
        yield start
