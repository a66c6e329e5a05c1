"""Checks the command line, and registers the plugin objects that it calls for."""

import os
import re

import pytest

from pytest_evalgate.plugin import WORKER
from pytest_evalgate.plugin.controller import Controller, output_paths
from pytest_evalgate.plugin.orphans import CensusTaker, Pruner
from pytest_evalgate.plugin.worker import Worker
from pytest_evalgate.runner.context import Flags


def register(config: pytest.Config, running: bool) -> None:
    flags, taker, plugins = flags_of(config), CensusTaker(config), config.pluginmanager
    plugins.register(taker, "evalgate-census")
    if not running:
        plugins.register(Pruner(config, flags, taker), "evalgate-pruner")
        return
    plugins.register(Worker(config, flags, taker), WORKER)
    if not hasattr(config, "workerinput"):
        plugins.register(Controller(config, flags, taker), "evalgate-controller")


_CONFLICTS = {
    "smoke": ("update", "anchor", "shard", "prune"),
    "shard": ("anchor", "accept", "prune"),
    "add": ("update", "anchor", "smoke", "shard", "confirm"),
    "case": ("update", "anchor", "add", "smoke", "shard", "confirm", "prune"),
    "failed": ("update", "anchor", "add", "smoke", "shard", "confirm", "prune"),
    "confirm": ("update", "anchor", "smoke", "shard", "fast", "ablate"),
}


def flags_of(config: pytest.Config) -> Flags:
    given = config.option
    _refuse_conflicts(config)
    recording = given.evalgate_update or given.evalgate_anchor or given.evalgate_add
    return Flags(
        recording=recording,
        accept=_reason(given.evalgate_accept, recording or given.evalgate_prune),
        anchor=given.evalgate_anchor,
        base=_base(given.evalgate_base),
        fast=given.evalgate_fast,
        ablate=given.evalgate_ablate,
        smoke=_smoke(given.evalgate_smoke),
        shard=_shard(given.evalgate_shard, given.evalgate_json),
        resume=given.evalgate_resume,
        confirm=given.evalgate_confirm,
        use_cache=not (given.evalgate_live or given.evalgate_no_cache),
        cases=given.evalgate_case or (),
        failed=given.evalgate_failed,
        add=given.evalgate_add,
        pdb=bool(vars(given).get("usepdb")),
        outputs=list(output_paths(config).values()),
    )


def _refuse_conflicts(config: pytest.Config) -> None:
    for option, others in _CONFLICTS.items():
        for other in others:
            if config.getoption(f"evalgate_{option}") and config.getoption(f"evalgate_{other}"):
                raise pytest.UsageError(f"--evalgate-{option} does not go with --evalgate-{other}.")


def _reason(given: str | None, stores: bool) -> str | None:
    if given is not None and not stores:
        raise pytest.UsageError("--evalgate-accept stores a reason, so add --evalgate-update.")
    if given is not None and not given.strip():
        raise pytest.UsageError('--evalgate-accept needs a reason: --evalgate-accept="why".')
    return given and given.strip()


def _base(given: str | None) -> str | None:
    """By default the target of a pull request or a merge queue on GitHub."""
    if given is None and {"GITHUB_BASE_REF", "GITHUB_EVENT_NAME"} & os.environ.keys():
        from pytest_evalgate.files.github_base import target_branch

        given = (target := target_branch()) and f"origin/{target}"
    return given or None


def _smoke(given: int | None) -> int | None:
    if given is not None and given < 1:
        raise pytest.UsageError("--evalgate-smoke needs a number of cases: --evalgate-smoke=5.")
    return given


def _shard(given: str | None, json_path: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", given.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise pytest.UsageError(f"--evalgate-shard takes i/n, from 1/n to n/n, not {given!r}.")
    if json_path is None:
        raise pytest.UsageError("A shard's only product is its result: add --evalgate-json=PATH.")
    return int(found[1]), int(found[2])
