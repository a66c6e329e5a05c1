import pytest

from pytest_evalgate import Case, Output, Score, metrics
from pytest_evalgate.records.metric import RuledScore

CONTEXTS = ["Refunds are paid within 9 days.", "Shipping is free. 退款要九天。"]


def score(text, **fields):
    return metrics.context_overlap()(Case(id="1", input="?"), Output(text, **fields))


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("You will be refunded within 9 days, and shipping is free.", 1),
        ("1. **Shipping** is free [Source 2].", 1),
        ("<thinking>Penguins?</thinking>Shipping is free.", 1),
        ("Refunds are paid within 90 days.", 4 / 5),
        ("Free, free, free, free penguins.", 1 / 2),
        ("Penguins are in it, as they were.", 0),
        ("退款要三天", 4 / 5),
    ],
)
def test_scores_the_share_of_content_words(text, share):
    assert score(text, contexts=CONTEXTS).value == pytest.approx(share)


def test_names_the_words_that_lack_support():
    result = score("Shipping takes 3 days.", contexts=CONTEXTS)
    assert result == Score(0.5, "Not in the contexts: takes and 3")


def test_blanks_are_scored_by_rule():
    for contexts in ([], [" "]):
        assert score("Free.", contexts=contexts) == RuledScore(0, "There is no context.")
    for text in ("", "...", "It is.", "[Source 1]"):
        assert score(text, contexts=CONTEXTS) == RuledScore(0, "The answer says nothing.")
    with pytest.raises(ValueError, match=r"context_overlap reads output\.contexts"):
        score("Free.")
