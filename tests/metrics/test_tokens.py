from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate.metrics.tokenizer import tokenize

WORDS = st.sampled_from(["a", "The", "an", "or", "B", "cat", "007", "12", "x1", "1x", ""])


@given(st.lists(WORDS).map(" ".join), st.booleans())
def test_the_quick_path_for_plain_words_agrees_with_the_full_one(text, keep_articles):
    in_full = tokenize(f"\t{text}", keep_articles=keep_articles)
    assert tokenize(text, keep_articles=keep_articles) == in_full
