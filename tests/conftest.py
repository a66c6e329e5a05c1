import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.project import project  # noqa: F401

# On matrices this small, more threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
pytest.register_assert_rewrite("tests.scored")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("EVALGATE_DATA", ROOT.parent / "shared" / "data")).resolve()


@pytest.fixture(scope="session")
def public_data():
    """`public_data("scifact")` is that set's folder. The test is skipped where it is absent."""

    def folder(name):
        if not (DATA / name).exists():
            pytest.skip(f"needs the public data set {name!r}: see docs/evidence.md")
        return DATA / name

    return folder


@pytest.fixture(autouse=True)
def outside_github(monkeypatch):
    """Tests give the same output on a laptop and under GitHub Actions."""
    for name in list(os.environ):
        if name.startswith("GITHUB_"):
            monkeypatch.delenv(name)
