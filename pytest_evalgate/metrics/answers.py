"""Metrics that compare the output's text with an expected answer."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytest_evalgate.metrics.json_text import parse_model_json, same_json
from pytest_evalgate.metrics.tokenizer import fold, tokenize
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of, whole_text_of
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, MetricFunction, check_switches, make_spec


def exact_match(
    *, normalize: bool = True, name: str = "exact_match", advisory: bool = False
) -> Metric:
    """1 if the text is an expected answer, apart from case, punctuation and English articles.

    With `normalize=False`, only white space at the ends is ignored.
    """
    check_switches("exact_match", normalize=normalize, advisory=advisory)

    def matches(text: str, answer: Any) -> bool:
        if _is_same_value(text, answer):
            return True
        if _is_structure(answer):
            return False
        if normalize and text != answer:
            found = tokenize(_comparable(text, answer))
            return any(found == tokenize(spelling) for spelling in _spellings(answer))
        return text.strip() == str(answer).strip()

    settings = {"kind": "exact_match", "normalize": normalize}
    spec = make_spec(name, advisory=advisory, settings=settings)
    return Metric(spec=spec, function=_best_match(name, matches), builtin=True, quality=True)


def token_f1(*, name: str = "token_f1", advisory: bool = False) -> Metric:
    """Twice the shared tokens, over the tokens of the text and the expected answer together."""

    def overlap(text: str, answer: Any) -> float:
        if _is_same_value(text, answer):
            return 1.0
        found = Counter(tokenize(_comparable(text, answer)))
        return max(_f1(found, Counter(tokenize(spelling))) for spelling in _spellings(answer))

    check_switches("token_f1", advisory=advisory)
    spec = make_spec(name, advisory=advisory, settings={"kind": "token_f1"})
    return Metric(spec=spec, function=_best_match(name, overlap), builtin=True, quality=True)


def contains(
    text: str | Sequence[str] | None = None,
    *,
    absent: bool = False,
    whole_words: bool = True,
    name: str | None = None,
    advisory: bool = False,
) -> Metric:
    """1 if the output holds an expected answer, or any of `text` where that is given.

    `absent=True` makes it a guard, which scores 1 when none of them is there.
    """
    check_switches("contains", absent=absent, whole_words=whole_words, advisory=advisory)
    phrases = None if text is None else _checked_phrases(text)
    if name is None:
        name = "not_contains" if absent else "contains"
    settings = {"kind": "contains", "text": phrases, "absent": absent, "whole_words": whole_words}
    spec = make_spec(name, advisory=advisory, settings=settings)

    def holds(said: str, answer: Any) -> bool:
        if _is_structure(answer) and _is_same_value(_outer_brackets(said, answer), answer):
            return True
        if not whole_words:
            return any(_holds_substring(said, spelling) for spelling in _spellings(answer))
        return any(
            _holds_words(_comparable(said, answer), spelling, needs_article=phrases is not None)
            for spelling in _spellings(answer)
        )

    def score(case: Case, output: Output) -> float | None:
        wanted = phrases or acceptable_answers(case)
        if not wanted:
            return None
        said = (whole_text_of if absent else text_of)(output, spec.name)
        return float(any(holds(said, to_jsonable(answer)) for answer in wanted) != absent)

    return Metric(spec=spec, function=score, builtin=True, quality=text is None and not absent)


def _best_match(name: str, compare: Callable[[str, Any], float]) -> MetricFunction:
    def score(case: Case, output: Output) -> float | None:
        answers = acceptable_answers(case)
        if not answers:
            return None
        text = text_of(output, name)
        return float(max([compare(text, to_jsonable(answer)) for answer in answers]))

    return score


def _checked_phrases(text: object) -> list[str]:
    phrases: list[Any] = list(text) if isinstance(text, list | tuple | set | frozenset) else [text]
    if not phrases or not all(isinstance(phrase, str) and phrase.strip() for phrase in phrases):
        raise InputError(
            f"contains(): text must be a non-empty string or a list of them, not {text!r}. "
            "Leave it out to look for each case's expected answer, or use regex() for a pattern."
        )
    return sorted(set(phrases))


def _is_structure(answer: Any) -> bool:
    return isinstance(answer, Mapping | list)


def _spellings(answer: Any) -> list[str]:
    """The ways in which an expected value may be written."""
    if isinstance(answer, bool):
        return ["true", "yes"] if answer else ["false", "no"]
    if isinstance(answer, float) and answer.is_integer():
        return [str(int(answer))]
    return [json.dumps(answer, ensure_ascii=False) if _is_structure(answer) else str(answer)]


def _comparable(text: str, answer: Any) -> str:
    """Against a number, 2.50 is 2.5. Against text it may be a version, and is left alone."""
    if not isinstance(answer, int | float):
        return text
    decimal = r"(?<![\w.])\d++\.\d++(?!\.\d|e)"
    return re.sub(decimal, lambda number: number[0].rstrip("0").rstrip("."), text)


def _is_same_value(text: str, answer: Any) -> bool:
    """Whether the text is the JSON of an expected number, bool, dict or list."""
    if isinstance(answer, str):
        return False
    try:
        return same_json(parse_model_json(text), answer)
    except ValueError:
        return False


def _outer_brackets(text: str, structure: Any) -> str:
    opening, closing = ("[", "]") if isinstance(structure, list) else ("{", "}")
    return text[text.find(opening) : text.rfind(closing) + 1]


def _f1(found: Counter[str], wanted: Counter[str]) -> float:
    total = found.total() + wanted.total()
    return 2 * (found & wanted).total() / total if total else 1.0


def _holds_substring(text: str, phrase: str) -> bool:
    return fold(phrase) in fold(text) if phrase.strip() else not text.strip()


def _holds_words(text: str, phrase: str, *, needs_article: bool) -> bool:
    wanted = tokenize(phrase, keep_articles=True)
    if not any(character.isalnum() for token in wanted for character in token):
        return _holds_substring(text, phrase)
    if not needs_article:
        wanted = wanted[wanted.index(tokenize(phrase)[0]) :]
    # The choice "A" is not to be found in "it is a dog".
    found = tokenize(text, keep_articles=wanted != ["a"])
    return f" {' '.join(wanted)} " in f" {' '.join(found)} "
