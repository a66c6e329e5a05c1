"""What the judge is asked for each RAG metric, and how its verdict becomes a score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from pytest_evalgate.llm.schemas import BOOLEAN, TEXT, object_of
from pytest_evalgate.records.metric import Score
from pytest_evalgate.text.words import clip

LONGEST_REASON = 600


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    key: str  # the metric's default name, and its property in the judge's reply
    needs: tuple[str, ...]  # of "answer", "contexts" and "expected"
    instructions: str
    schema: Callable[[Sequence[str]], dict[str, Any]]  # given the contexts' ids
    score: Callable[[Any], Score]
    also_sees: tuple[str, ...] = ()


def _statements(_: Sequence[str]) -> dict[str, Any]:
    item = object_of(statement=TEXT, reason=TEXT, supported=BOOLEAN)
    return {"type": "array", "items": item, "minItems": 1}


def _share_supported(noun: str) -> Callable[[Any], Score]:
    def score(statements: Sequence[Mapping[str, Any]]) -> Score:
        missing = [item for item in statements if not item["supported"]]
        reason = f"{len(statements) - len(missing)} of {len(statements)} {noun} supported."
        reason += "".join(f' Not "{item["statement"]}": {item["reason"]}' for item in missing)
        return Score(1 - len(missing) / len(statements), clip(reason, LONGEST_REASON))

    return score


def _graded(key: str, needs: tuple[str, ...], grades: Mapping[str, float], text: str) -> Question:
    schema = object_of(reason=TEXT, verdict={"type": "string", "enum": list(grades)})
    return Question(
        key=key,
        needs=needs,
        instructions=text,
        schema=lambda _: schema,
        score=lambda said: Score(grades[said["verdict"]], clip(said["reason"], LONGEST_REASON)),
    )


def _average_precision(verdicts: Mapping[str, Mapping[str, Any]]) -> Score:
    ranked = sorted(verdicts, key=int)
    ranks = [rank for rank, context in enumerate(ranked, 1) if verdicts[context]["useful"]]
    value = fmean(hits / rank for hits, rank in enumerate(ranks, 1)) if ranks else 0.0
    reason = f"{len(ranks)} of {len(ranked)} contexts useful." + "".join(
        f" Not {context}: {verdicts[context]['reason']}"
        for context in ranked
        if not verdicts[context]["useful"]
    )
    return Score(value, clip(reason, LONGEST_REASON))


FAITHFULNESS = Question(
    key="faithfulness",
    needs=("answer", "contexts"),
    instructions="Split the answer into its separate factual claims, each a short statement that "
    "stands alone. Read a bare answer, such as a name or a yes, together with the question. Leave "
    "out greetings and offers of help, unless the answer has nothing else: then it is one "
    "unsupported claim. A claim is supported only if the contexts state it or it plainly follows "
    "from them. What you know to be true does not count.",
    schema=_statements,
    score=_share_supported("claims"),
)
ANSWER_RELEVANCY = _graded(
    "answer_relevancy",
    ("answer",),
    {"relevant": 1.0, "partly": 0.5, "irrelevant": 0.0},
    "Does the answer address what was asked? Ignore whether it is true. It is relevant if it "
    "addresses all of the question; partly if it addresses only some of it, or is mostly about "
    "other things; irrelevant if it evades, declines or answers another question.",
)
ANSWER_CORRECTNESS = _graded(
    "answer_correctness",
    ("answer", "expected"),
    {"correct": 1.0, "partly": 0.5, "incorrect": 0.0},
    "Compare the answer with the nearest of the expected answers, and with nothing else: a fact "
    "counts only if the answer itself gives it. It is correct if it gives every fact of that "
    "expected answer, in any wording, and contradicts none; partly if it gives some and "
    "contradicts none; incorrect otherwise. Length and style earn nothing.",
)
CONTEXT_PRECISION = Question(
    key="context_precision",
    needs=("contexts",),
    also_sees=("expected",),
    instructions="For each context, under its id, say whether it is useful: whether it holds a "
    "fact that helps to answer the question (to reach an expected answer, if any is given). "
    "Being on the same topic is not enough. Ignore the answer, if one is given.",
    schema=lambda ids: object_of(**dict.fromkeys(ids, object_of(reason=TEXT, useful=BOOLEAN))),
    score=_average_precision,
)
CONTEXT_RECALL = Question(
    key="context_recall",
    needs=("contexts", "expected"),
    instructions="Take the one expected answer that the contexts cover best. Split it into its "
    "separate facts, each a short statement that stands alone. A fact is supported only if the "
    "contexts state it or it plainly follows from them. Ignore the answer, if one is given.",
    schema=_statements,
    score=_share_supported("expected facts"),
)

# The questions in each group share one call. The first group never sees the expected answer.
GROUPS = (
    (FAITHFULNESS, ANSWER_RELEVANCY),
    (ANSWER_CORRECTNESS, CONTEXT_PRECISION, CONTEXT_RECALL),
)
