"""Registers the plugin objects that the command line calls for."""

import pytest

from pytest_evalgate.plugin import WORKER
from pytest_evalgate.plugin.census import CensusTaker
from pytest_evalgate.plugin.controller import Controller
from pytest_evalgate.plugin.options import mode_of
from pytest_evalgate.plugin.upkeep import Pruner
from pytest_evalgate.plugin.worker import Worker


def register(config: pytest.Config, running: bool) -> None:
    mode, taker, plugins = mode_of(config), CensusTaker(config), config.pluginmanager
    plugins.register(taker, "evalgate-census")
    if not running:
        plugins.register(Pruner(config, mode, taker), "evalgate-pruner")
        return
    plugins.register(Worker(config, mode, taker), WORKER)
    if not hasattr(config, "workerinput"):
        plugins.register(Controller(config, mode, taker), "evalgate-controller")
