"""Cuts a text into pieces that a model can read whole, since it would drop the rest unseen."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_evalgate.metrics.tokenizer import split_sentences

TokenStarts = Callable[[str], Sequence[int]]  # where in a text each of its tokens begins


class Window(NamedTuple):
    text: str
    tokens: int


def windows(text: str, starts: TokenStarts, most: int) -> list[Window]:
    """Runs of whole sentences, of `most` tokens at most. Only a longer sentence is cut."""
    if (tokens := len(starts(text))) <= most:
        return [Window(text, tokens)]
    runs: list[list[Window]] = [[]]
    used = 0
    for sentence in split_sentences(text) or [text]:
        for piece in _pieces(sentence, starts(sentence), most):
            if used + piece.tokens > most:
                runs.append([])
                used = 0
            runs[-1].append(piece)
            used += piece.tokens
    return [Window(" ".join(p.text for p in run), sum(p.tokens for p in run)) for run in runs]


def _pieces(sentence: str, starts: Sequence[int], most: int) -> Iterator[Window]:
    for first in range(0, len(starts), most):
        end = starts[first + most] if first + most < len(starts) else None
        text = sentence[starts[first] if first else 0 : end]
        yield Window(text.strip(), min(most, len(starts) - first))
