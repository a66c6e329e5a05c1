import pytest

from tests.repository import empty_repo  # noqa: F401
from tests.watch.bot import Bot, knowing
from tests.watch.providers import Provider


@pytest.fixture
def server():
    with Provider(knowing()) as provider:
        yield provider


@pytest.fixture
def bot(server):
    return Bot(server.url)
