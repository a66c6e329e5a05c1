import pytest

from examples.rerank import data, models
from examples.rerank.ranker import Ranker
from examples.scifact.bm25 import read_corpus


@pytest.fixture(scope="session")
def ranker():
    """What is paid for once is paid here, so that a smoke run projects only the queries' cost."""
    if not data.SCIFACT.exists():
        pytest.skip("needs the public data set 'scifact': see docs/evidence.md")
    if files := data.unpinned(data.SCIFACT):
        problem = f"missing, or not the pinned version: {', '.join(files)}"
        pytest.fail(f"{problem}. See docs/evidence.md.", pytrace=False)
    models.embedder()
    models.reranker()
    return Ranker(read_corpus(data.SCIFACT))
