"""Faithfulness with no model: how many of an answer's words its contexts hold."""

from pytest_evalgate.metrics.markup import find_answer
from pytest_evalgate.metrics.tokenizer import split_sentences, stem, tokenize
from pytest_evalgate.records.case import Case, Output, supplied, text_of
from pytest_evalgate.records.metric import Metric, RuledScore, Score, check_switches, make_spec
from pytest_evalgate.text.words import clip, listing

# English words that any context would hold, whatever it is about.
_FUNCTION_WORDS = """
    a about after all also am an and any are as at be because been before being both but by can
    could did do does each for from had has have he her here him his how however i if in into is it
    its may me might more most must my of on or other our s shall she should so some such than that
    the their them then there these they this those to too us very was we were what when where
    which while who whom why will with would you your
"""
_SKIPPED = frozenset(_FUNCTION_WORDS.split())


def context_overlap(*, name: str = "context_overlap", advisory: bool = False) -> Metric:
    """The share of the answer's distinct content words that the contexts hold.

    It can't see a negation, or a fact put together from the wrong words of a context.
    """
    check_switches("context_overlap", advisory=advisory)

    def score(case: Case, output: Output) -> Score:
        said = _content_words(find_answer(text_of(output, name)))
        contexts = contexts_of(output, name)
        known = {stem(word) for text in contexts for word in _words(find_answer(text, cited=True))}
        if not said or not known:
            return RuledScore(0.0, "There is no context." if said else "The answer says nothing.")
        missing = [word for start, word in said.items() if start not in known]
        reason = f"Not in the contexts: {clip(listing(missing, 8), 200)}" if missing else None
        return Score(1 - len(missing) / len(said), reason)

    spec = make_spec(name, advisory=advisory, settings={"kind": "context_overlap"})
    return Metric(spec=spec, function=score, builtin=True, quality=True)


def contexts_of(output: Output, metric_name: str) -> list[str]:
    if not supplied(output.contexts):
        raise ValueError(
            f"{metric_name} reads output.contexts, which the task did not supply. "
            "Return Output(text, contexts=[...]) with each passage's text."
        )
    return list(output.contexts)


def _words(text: str) -> list[str]:
    return [token for token in tokenize(text) if any(map(str.isalnum, token))]


def _content_words(text: str) -> dict[str, str]:
    """By stem, so that repeating a supported word hides no other. A list's numbers are cut."""
    words = _words("\n".join(split_sentences(text)))
    return {stem(word): word for word in words if word not in _SKIPPED}
