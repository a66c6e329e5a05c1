"""The pytest plugin's entry. It loads in every pytest run, so it imports next to nothing."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_evalgate.plugin.fixture import EvalGate

SKIP_REASON = "an evalgate gate: run it with --evalgate"
WORKER = "evalgate-worker"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalgate", "regression gate for LLM and RAG systems")
    group.addoption(
        "--evalgate", action="store_true", help="run the gates, and compare with their baselines"
    )
    group.addoption(
        "--evalgate-update", action="store_true", help="run the gates, and record their baselines"
    )
    group.addoption("--evalgate-json", metavar="PATH", help="write the result as JSON")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "evalgate(cases, metrics, controls, config, ...): the settings of a gate"
    )
    if config.getoption("evalgate") or config.getoption("evalgate_update"):
        from pytest_evalgate.plugin.controller import Controller
        from pytest_evalgate.plugin.worker import Worker

        config.pluginmanager.register(Worker(config), WORKER)
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Controller(config), "evalgate-controller")


def is_gate(item: pytest.Item) -> bool:
    """A module's or class's marker only lends its settings: a plain test beside a gate is none."""
    return "evalgate" in getattr(item, "fixturenames", ()) or any(
        marker.name == "evalgate" for marker in item.own_markers
    )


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
