"""Gates a classifier that says which of XQuAD's 48 articles a question is about.

docs/evidence.md says where to get the data.

Unchanged:             pytest --evalgate examples/classifier
Two articles left out: TOPICS_DROP=Chloroplast,Kenya pytest --evalgate examples/classifier
"""

import json
import os
from pathlib import Path

import pytest

from pytest_evalgate import controls, metrics

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("EVALGATE_DATA", ROOT.parent / "shared" / "data")).resolve()
XQUAD = DATA / "xquad" / "xquad.en.json"
DROPPED = [title for title in os.environ.get("TOPICS_DROP", "").split(",") if title]


def paragraphs():
    for article in json.loads(XQUAD.read_text("utf-8"))["data"]:
        for paragraph in article["paragraphs"]:
            yield article["title"], paragraph


def questions():
    return [
        {"id": asked["id"], "input": asked["question"], "expected": title}
        for title, paragraph in paragraphs()
        for asked in paragraph["qas"]
    ]


def train():
    """On the articles' paragraphs. It never sees a question."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.naive_bayes import ComplementNB
    from sklearn.pipeline import make_pipeline

    kept = [(one["context"], title) for title, one in paragraphs() if title not in DROPPED]
    model = make_pipeline(TfidfVectorizer(stop_words="english", sublinear_tf=True), ComplementNB())
    return model.fit(*zip(*kept, strict=True))


@pytest.mark.skipif(
    not XQUAD.exists(), reason="needs the public data set 'xquad': see docs/evidence.md"
)
@pytest.mark.evalgate(
    metrics=[metrics.macro_f1(), metrics.percentile(metrics.latency(), 95)],
    controls=[controls.swap_answers()],
    config={"dropped": DROPPED},
    store_outputs="none",  # the baseline holds ids, labels and scores, and no question
)
def test_topics(evalgate):
    model = train()
    evalgate.run(lambda case: str(model.predict([case.input])[0]), cases=questions())
