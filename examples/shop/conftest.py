"""Stands in for a pull request: DEMO_CHANGE=broken-parser changes how the app reads a reply."""

import json
import os

import pytest

from examples.shop import app


def parse_by_position(reply: str) -> str:
    """A deliberate bug: the article comes first."""
    answer, _article = json.loads(reply).values()
    return answer.strip()


@pytest.fixture(autouse=True)
def pull_request(monkeypatch):
    if os.environ.get("DEMO_CHANGE") == "broken-parser":
        monkeypatch.setattr(app, "parse", parse_by_position)
