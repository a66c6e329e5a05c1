"""Metrics that compare the output's text with an expected answer."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import eq
from typing import Any

from pytest_evalgate.metrics.json_text import json_structure, parse_model_json, same_json
from pytest_evalgate.metrics.tokenizer import fold, tokenize
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of, whole_text_of
from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, MetricFunction, check_switches, make_spec
from pytest_evalgate.text.words import without_reasoning

# Text with none of these is compared as it stands, and markup.py is not loaded for it.
_MAY_BE_MARKUP = re.compile(r"[<\[(\\$~\n【\u00a0\u2009\u200b\u202f\ue200]|\{,|\.0| A ")
_BEFORE_LABEL = re.compile(r"(?<![^\W\d_])[^\W\d_]++(?<=[a-z])(?= A )")
_ZERO_WIDTH_SPACE = "\u200b"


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
        if not normalize or text == answer:
            return text.strip() == str(answer).strip()
        if (written := _written_structure(answer, text)) is not None:
            return _agreement(json_structure(text), written, eq) == 1
        return any(found == wanted for found, wanted in _token_pairs(text, answer))

    settings = {"kind": "exact_match", "normalize": normalize}
    spec = make_spec(name, advisory=advisory, settings=settings, revision=1)
    return Metric(spec=spec, function=_best_match(name, matches), builtin=True, quality=True)


def token_f1(*, name: str = "token_f1", advisory: bool = False) -> Metric:
    """Twice the shared tokens, over the tokens of the text and the expected answer together."""

    def overlap(text: str, answer: Any) -> float:
        if _is_same_value(text, answer):
            return 1.0
        shared = max([_f1(found, wanted) for found, wanted in _token_pairs(text, answer)])
        structure = answer if _is_structure(answer) else _written_structure(answer, text)
        if not structure or _is_flat_list(structure):
            return shared
        # Tokens alone can't tell which key has which value.
        found = json_structure(_outer_brackets(text, structure))
        return (shared + _agreement(found, structure, _f1)) / 2

    check_switches("token_f1", advisory=advisory)
    spec = make_spec(name, advisory=advisory, settings={"kind": "token_f1"}, revision=1)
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
    # A guard reads the reasoning too, which stored text lacks, so it can't be scored again.
    spec = make_spec(name, advisory=advisory, settings=settings, revision=int(not absent))

    def holds(said: str, answer: Any) -> bool:
        structure = answer if _is_structure(answer) else _written_structure(answer, said)
        if structure is not None and _is_same_value(_outer_brackets(said, structure), structure):
            return True
        # A given phrase may be meant to find a citation, but a bare number is not.
        is_raw = absent or (phrases is not None and not answer.isdigit())
        return any(
            _holds_words(_comparable(found, answer), wanted, needs_article=phrases is not None)
            if whole_words
            else _holds_substring(found, wanted)
            for found, wanted in _text_pairs(said, answer, also_raw=is_raw)
        )

    def score(case: Case, output: Output) -> float | None:
        wanted = phrases or acceptable_answers(case)
        if not wanted:
            return None
        said = whole_text_of(output, name) if absent else without_reasoning(text_of(output, name))
        return float(any(holds(said, to_jsonable(answer)) for answer in wanted) != absent)

    return Metric(spec=spec, function=score, builtin=True, quality=text is None and not absent)


def _best_match(name: str, compare: Callable[[str, Any], float]) -> MetricFunction:
    def score(case: Case, output: Output) -> float | None:
        answers = acceptable_answers(case)
        if not answers:
            return None
        text = without_reasoning(text_of(output, name))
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


def _is_flat_list(structure: Any) -> bool:
    return isinstance(structure, list) and not any(map(_is_structure, structure))


def _written_structure(answer: Any, text: str) -> Any:
    """An expected text that is JSON. But "[1, 2]" may be an interval, unless the output is JSON."""
    if not isinstance(answer, str) or not ("{" in answer or "[" in answer):
        return None
    structure = json_structure(answer)
    return None if _is_flat_list(structure) and json_structure(text) is None else structure


def _agreement(found: Any, wanted: Any, compare: Callable[[list[str], list[str]], float]) -> float:
    """The mean, over the keys or positions of either side, of how well the values there agree."""
    if not _is_structure(wanted) and not _is_structure(found):
        return compare(tokenize(_spellings(found)[0]), tokenize(_spellings(wanted)[0]))
    if type(found) is not type(wanted):
        return 0.0
    if isinstance(wanted, list):
        found, wanted = dict(enumerate(found)), dict(enumerate(wanted))
    shared = sum(_agreement(found[key], wanted[key], compare) for key in wanted if key in found)
    return shared / len(found | wanted) if found or wanted else 1.0


def _token_pairs(text: str, answer: Any) -> list[tuple[list[str], list[str]]]:
    if isinstance(answer, str) and not _MAY_BE_MARKUP.search(text + answer):
        return [(tokenize(text), tokenize(answer))]
    pairs = []
    for said, wanted in _text_pairs(text, answer):
        # "vitamin A" on either side makes a label of "vitamin a" on both.
        labelled = {fold(word) for word in _BEFORE_LABEL.findall(f"{said}\n{wanted}")}
        found = tokenize(_comparable(said, answer), labelled=labelled)
        pairs.append((found, tokenize(wanted, labelled=labelled)))
    return pairs


def _text_pairs(text: str, answer: Any, *, also_raw: bool = False) -> list[tuple[str, str]]:
    """The output and the expected answer, in each way that the two can be read."""
    pairs = [(text, spelling) for spelling in _spellings(answer)]
    if not _MAY_BE_MARKUP.search(text + pairs[0][1]):
        return pairs
    if not _is_structure(answer):
        from pytest_evalgate.metrics.markup import both_answers

        pairs = [both_answers(*pair) for pair in pairs] + (pairs if also_raw else [])
    # It parts the words of some scripts, and is a stray inside those of others.
    pairs += [
        (said.replace(_ZERO_WIDTH_SPACE, ""), wanted.replace(_ZERO_WIDTH_SPACE, ""))
        for said, wanted in pairs
        if _ZERO_WIDTH_SPACE in said + wanted
    ]
    return list(dict.fromkeys(pairs))


def _spellings(answer: Any) -> list[str]:
    """The ways in which an expected value may be written."""
    if isinstance(answer, bool):
        return ["true", "yes"] if answer else ["false", "no"]
    if isinstance(answer, float) and answer.is_integer():
        return [str(int(answer))]
    return [json.dumps(answer, ensure_ascii=False) if _is_structure(answer) else str(answer)]


def _comparable(text: str, answer: Any) -> str:
    """Against a number, 2.50 is 2.5. Against text it may be a version, so only 31.00 is 31."""
    if isinstance(answer, int | float):
        decimal = r"(?<![\w.])\d++\.\d++(?!\.\d|e)"
    elif isinstance(answer, str) and ".0" in text and not re.search(r"\d\.\d", answer):
        decimal = r"(?<![\w.])\d++\.0++(?!\.?\d|e)"
    else:
        return text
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


def _f1(found: list[str], wanted: list[str]) -> float:
    total = len(found) + len(wanted)
    return 2 * (Counter(found) & Counter(wanted)).total() / total if total else 1.0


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
