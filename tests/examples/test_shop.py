"""The shop example runs on its committed replies, with no server and no key."""

import shutil
import socket

import pytest

from tests.conftest import ROOT
from tests.watch.bot import bill, outputs

pytestmark = pytest.mark.slow

GATE = "examples/shop/test_shop.py"


def copy_shop(project):
    """A copy has no cache, so every reply in it is a committed one."""
    for folder in ("examples/shop", "fixtures/support"):
        shutil.copytree(ROOT / folder, project.root / folder)


def run_shop(project, url, option="--evalgate", **env):
    env |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "placeholder"}
    return project.run(option, GATE, env=env, process=True)


@pytest.fixture
def check(project):
    copy_shop(project)
    (project.root / "baselines").mkdir()
    for path in ROOT.glob("baselines/examples-shop-*"):
        shutil.copy(path, project.root / "baselines")
    with socket.socket() as closed:  # bound, so that nothing else can listen there
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        yield lambda **env: run_shop(project, url, **env)


def replayed(ran):
    return {call.get("replayed", False) for output in outputs(ran) for call in output["calls"]}


def test_unchanged_it_passes_for_no_call(check):
    ran = check()
    assert (ran.status, ran.verdict, ran.control["outcome"]) == (0, "pass", "detected")
    assert (bill(ran)["calls"], replayed(ran), ran.gate["warnings"]) == (0, {True}, [])
    found = ran.metric("token_f1")
    assert (found["n"], found["worse"], found["better"]) == (22, 0, 0)


def test_a_broken_parser_is_caught_for_no_call(check):
    ran = check(DEMO_CHANGE="broken-parser")
    assert (ran.status, ran.verdict) == (1, "regressed")
    assert ran.found("regressed", "drop", metrics=["token_f1"])
    assert (bill(ran)["calls"], replayed(ran)) == (0, {True})
