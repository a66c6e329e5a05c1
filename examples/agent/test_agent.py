"""Flaky tests of an agent, gated by one line. Run `pytest --evalgate examples/agent`.

Plain `pytest examples/agent` fails on most runs, though nothing changed.
"""

import os
import random

import pytest

from examples.agent.agent import Agent, Shop

pytestmark = pytest.mark.evalcase

ORDERS = {"A1": "open", "A2": "open", "B1": "shipped", "B2": "shipped", "C1": "delivered"}


@pytest.fixture(scope="module")
def dice():
    return random.Random(os.environ.get("AGENT_SEED"))


@pytest.fixture
def agent(dice):
    return Agent(Shop(dict(ORDERS)), dice)  # every try gets a shop of its own


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "message",
    ["Where is {}?", "When will {} arrive?", "Status of {}, please."],
    ids=["where", "when", "status"],
)
def test_tracks(agent, message, order):
    assert ORDERS[order] in agent.ask(message.format(order))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("message", ["Cancel {}.", "Call off {}."], ids=["cancel", "call-off"])
def test_cancels_only_open_orders(agent, message, order):
    agent.ask(message.format(order))
    assert agent.calls == ["cancel"]
    assert (agent.shop.orders[order] == "cancelled") == (ORDERS[order] == "open")


@pytest.mark.parametrize("message", ["Refund C1.", "My money back for C1!"], ids=["plain", "cross"])
def test_refunds(agent, message):
    agent.ask(message)
    assert agent.shop.orders["C1"] == "refunded"
