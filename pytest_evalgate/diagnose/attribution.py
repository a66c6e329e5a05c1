"""A label for each answer: which stage of a RAG system failed it?

Whether contexts support an answer is read from the words that they share: cheap, and often wrong.
"""

import re
import string
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import get_args

from pytest_evalgate.gate.sample import samples_between
from pytest_evalgate.metrics.tokenizer import split_sentences
from pytest_evalgate.records.case import Output, supplied
from pytest_evalgate.records.diagnosis import (
    Attribution,
    Label,
)
from pytest_evalgate.records.runs import CaseRun, GateRuns, Trial
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.text.sections import Section
from pytest_evalgate.text.words import count, listing

LABEL_MEANINGS: dict[Label, str] = {
    "OK": "every sentence overlaps the contexts",
    "HALLUCINATION": "a sentence overlaps them too little",
    "RETRIEVAL_MISS": "the contexts lack what was needed",
    "REFUSAL": "the answer is a refusal",
    "UNKNOWN": "the rules can't tell",
}
# Of a case's repeats, the first of these that any has stands for the case.
_PRECEDENCE: tuple[Label, ...] = ("RETRIEVAL_MISS", "HALLUCINATION", "REFUSAL", "OK", "UNKNOWN")


def attribution(runs: GateRuns, regressed: Collection[str], settings: Settings) -> Attribution:
    quotable = quotable_cases(runs.candidate.cases)
    labels = {case.id: case_label(case, case.id in quotable) for case in runs.candidate.cases}
    counts = Counter(labels.values())
    return Attribution(
        counts={label: counts[label] for label in get_args(Label)},
        among_worse=dict(Counter(labels[id_] for id_ in _worse(runs, regressed, settings))),
        labels=labels,
    )


def _worse(runs: GateRuns, regressed: Collection[str], settings: Settings) -> list[str]:
    specs = [s for s in runs.candidate.metrics if s.name in regressed and s.reads != "cost"]
    if not specs or runs.baseline is None:
        return []
    ids = {
        case.id
        for sample in samples_between(runs.baseline, runs.candidate, specs, settings)
        for (_, case), fell in zip(sample.pairs, sample.change * sample.spec.sign < 0, strict=True)
        if fell
    }
    return sorted(ids)


def quotable_cases(cases: Sequence[CaseRun]) -> set[str]:
    """Those whose `expected` a context should quote, as a year or a name, and no label or sum."""
    cases = [c for c in cases if c.expected and not (c.evidence or _is_choice(c.expected[0]))]
    answers = {case.id: " ".join(words(case.expected[0])) for case in cases}
    uses = Counter(answers.values())
    are_labels = 2 * sum(uses[answer] > 1 for answer in answers.values()) > len(answers)
    found = {
        case
        for case, answer in answers.items()
        if _YEAR.fullmatch(answer) or not (are_labels or answer.replace(" ", "").isdigit())
    }
    if len(found) == len(answers):
        return found
    # Where the right answers stood in their contexts, the others should have too.
    quoted = [
        any(map(Contexts(output.contexts).quotes, case.expected))
        for case in cases
        if (output := case.trials[0].output) and _is_right(case, output)
    ]
    return set(answers) if sum(quoted) >= max(FEWEST_QUOTED, MOST_QUOTED * len(quoted)) else found


def _is_choice(answer: str) -> bool:
    """Yes, no or an option's letter."""
    own = words(answer)
    return not own or own[0] in _VERDICTS or (len(own) == len(own[0]) == 1 and own[0].isalpha())


def _is_right(case: CaseRun, output: Output) -> bool:
    return any(map(Contexts([output.text or ""]).quotes, case.expected))


def case_label(case: CaseRun, quotable: bool = False) -> Label:
    labels = (trial_label(case, trial, quotable) for trial in case.trials)
    return min(labels, key=_PRECEDENCE.index, default="UNKNOWN")


def trial_label(case: CaseRun, trial: Trial, quotable: bool = False) -> Label:
    """The earliest stage that failed: a refusal or a guess after a miss is the retriever's."""
    output = trial.output
    if output is None:
        return "UNKNOWN"
    contexts = Contexts(output.contexts)
    # A right answer shows that the contexts did not have to quote it.
    quotable = quotable and not _is_right(case, output)
    due = supplied(output.contexts) and case.calls_for_answer
    if due and _missed(case, trial, contexts, quotable):
        return "RETRIEVAL_MISS"
    if trial.refused:
        return "REFUSAL"
    if output.text is None or not supplied(output.contexts):
        return "UNKNOWN"
    supported = contexts.supports(output.text)
    return "UNKNOWN" if supported is None else "OK" if supported else "HALLUCINATION"


def flagged_output(case: CaseRun) -> Output | None:
    """That of the first repeat that the overlap rule flagged."""
    return next((t.output for t in case.trials if trial_label(case, t) == "HALLUCINATION"), None)


def unsupported_sentences(case: CaseRun) -> list[str]:
    output = flagged_output(case) or Output()
    contexts = Contexts(output.contexts)
    return [s for s in statements(output.text or "") if contexts.supports_sentence(s) is False]


def _missed(case: CaseRun, trial: Trial, contexts: "Contexts", quotable: bool) -> bool:
    if contexts.empty:
        return True
    if any(gold and gold in contexts.text for gold in case.evidence):
        return False
    if any(map(contexts.quotes, case.expected)):
        return False
    if case.evidence:
        return not any(contexts.quotes(s) for gold in case.evidence for s in split_sentences(gold))
    if trial.ranks is not None:
        return not trial.ranks

    def lacks(gold: str) -> bool:
        supported = contexts.supports(gold)  # None if it is too short for overlap to tell
        return quotable and contexts.lacks_a_word(gold) if supported is None else not supported

    return bool(case.expected) and all(map(lacks, case.expected))


def review_sentence(attribution: Attribution) -> str:
    flagged = attribution.counts.get("HALLUCINATION", 0)
    start = f"Word overlap flagged {count(flagged, 'answer')} as unsupported"
    if not attribution.reviews:
        return f"{start}, and it often errs: evalgate explain --review asks a judge."
    rulings = [review.ruling for review in attribution.reviews.values()]
    confirmed, overturned = rulings.count("confirmed"), rulings.count("overturned")
    return (
        f"{start}. The judge confirmed {confirmed:,} and overturned {overturned:,}, "
        f"with {flagged - confirmed - overturned:,} unreviewed."
    )


def attribution_section(attribution: Attribution) -> Section:
    worse = attribution.among_worse
    flagged = [case for case, label in attribution.labels.items() if label == "HALLUCINATION"]
    reviews = attribution.reviews
    confirmed = [case for case in reviews if reviews[case].ruling == "confirmed"]
    failures = [r.reason for r in reviews.values() if r.ruling == "unreviewed" and r.reason]
    sentences = [review_sentence(attribution)] if flagged else []
    if named := confirmed if reviews else flagged:
        sentences.append(f"{'Confirmed' if reviews else 'Flagged'}: {listing(named)}.")
    if failures:
        sentences.append(f"The first review that failed: {failures[0]}")
    return Section(
        title="Attribution",
        sentences=sentences,
        header=["Label", "Cases", *(["Got worse"] if worse else [])],
        rows=[
            [f"{label}: {LABEL_MEANINGS[label]}", f"{n:,}"]
            + ([f"{worse.get(label, 0):,}"] if worse else [])
            for label, n in attribution.counts.items()
        ],
    )


CHINESE_THRESHOLD = 0.35
ENGLISH_THRESHOLD = 0.55  # of words; see benchmarks/attribution_accuracy.py
# A sentence with less in it, such as "Yes, of course.", is no claim that overlap could check.
FEWEST_CONTENT_WORDS = 3
FEWEST_BIGRAMS = 5
# This many right answers, and this share of them, in their contexts show that answers are quoted.
FEWEST_QUOTED = 3
MOST_QUOTED = 0.8

_YEAR = re.compile(r"1\d{3}|20\d\d")
_VERDICTS = frozenset(["yes", "no", "true", "false", "maybe", "unknown", "none", "不是", "不对"])

_CHINESE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")  # with kana: Japanese has no spaces either
# On bytes, since str.translate is many times slower once a text has one accent.
_ASCII_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_OTHER_PUNCTUATION = re.compile(r"[\xa0-\xbf\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20]")
_FUNCTION_WORDS = """
    a an the and or but nor if then than so as because while although though also however
    at by for from in into of on onto to with without about over under between through during
    before after up out off this that these those there here such some any each all both other
    i me my we us our you your he him his she her it its they them their s t d m re ve ll
    am is are was were be been being do does did has have had can could may might must will would
    shall should how what when where which who whom whose why not no yes very more most only just
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def words(text: str) -> list[str]:
    if not text.isascii():
        text = _OTHER_PUNCTUATION.sub(" ", text)
    return text.lower().encode(errors="ignore").translate(_ASCII_PUNCTUATION).decode().split()


def character_bigrams(all_words: Sequence[str]) -> set[str]:
    return set(map("".join, pairwise("".join(all_words))))


def statements(text: str) -> Iterator[str]:
    """Its sentences, less questions and lead-ins to a list."""
    return (s for s in split_sentences(text) if not s.endswith(("?", "？", ":", "：")))


class Contexts:
    """The passages behind one answer. Each view of them is made when it is first needed."""

    def __init__(self, passages: Sequence[str]) -> None:
        self.text = "\n".join(passages)
        self.empty = not self.text.strip()

    def quotes(self, text: str) -> bool:
        """Whether they hold this text, whatever its case, spacing and punctuation."""
        wanted = words(text)
        if not wanted:
            return False
        if _is_chinese(text):
            return "".join(wanted) in "".join(self._words)
        return f" {' '.join(wanted)} " in self._spaced

    def lacks_a_word(self, text: str) -> bool:
        """False across languages, where no word would be shared anyway."""
        if _is_chinese(text):
            return _is_chinese(self.text)
        wanted = set(words(text)) - FUNCTION_WORDS
        return not self._mostly_chinese and not wanted <= self._vocabulary

    def supports(self, text: str) -> bool | None:
        """False if any sentence is unsupported, and None if none could be checked."""
        found = None
        for sentence in statements(text):
            supported = self.supports_sentence(sentence)
            if supported is False:
                return False
            found = found or supported
        return found

    def supports_sentence(self, sentence: str) -> bool | None:
        own = words(sentence)
        if _is_chinese(sentence):
            units = character_bigrams(own)
            translated = not self.empty and not _is_chinese(self.text)
            if len(units) >= FEWEST_BIGRAMS and not translated:
                return len(units & self._bigrams) / len(units) >= CHINESE_THRESHOLD
        else:
            units = set(own)
            if len(units - FUNCTION_WORDS) >= FEWEST_CONTENT_WORDS:
                if len(units & self._vocabulary) / len(units) >= ENGLISH_THRESHOLD:
                    return True
                return None if self._mostly_chinese else False
        return self.quotes(sentence) or None

    @cached_property
    def _words(self) -> list[str]:
        return words(self.text)

    @cached_property
    def _spaced(self) -> str:
        return f" {' '.join(self._words)} "

    @cached_property
    def _vocabulary(self) -> set[str]:
        return set(self._words)

    @cached_property
    def _bigrams(self) -> set[str]:
        return character_bigrams(self._words)

    @cached_property
    def _mostly_chinese(self) -> bool:
        return _is_chinese(self.text) and 2 * len(_CHINESE.findall(self.text)) > len(self.text)


def _is_chinese(text: str) -> bool:
    return not text.isascii() and bool(_CHINESE.search(text))
