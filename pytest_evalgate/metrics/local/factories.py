"""Metrics on small models that run in this process: no key, no server and no bill."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_evalgate.metrics.local.premises import Sources
from pytest_evalgate.metrics.overlap import contexts_of
from pytest_evalgate.metrics.tokenizer import split_sentences
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of
from pytest_evalgate.records.codec import as_text, to_jsonable
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import (
    Metric,
    RuledScore,
    Score,
    Scorer,
    check_switches,
    make_spec,
)
from pytest_evalgate.text.words import clip, without_reasoning

if TYPE_CHECKING:
    from pytest_evalgate.llm.clients import ModelClients

_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_CROSS_ENCODER = "cross-encoder/nli-deberta-v3-xsmall"
_DECIMALS = 4  # later ones depend on the batch and the processor

Model = str | os.PathLike[str]


class _Plan(NamedTuple):
    """What the model must read to score one output, and how its results make the score."""

    inputs: Sequence[Any]
    finish: Callable[[Mapping[Any, Any]], Score]


Planner = Callable[[Case, Output, str], _Plan | Score | None]


def semantic_similarity(
    *, model: Model = _EMBEDDER, name: str = "semantic_similarity", advisory: bool = False
) -> Metric:
    """The cosine between the text's embedding and that of the nearest expected answer."""
    return _local("semantic_similarity", "embedding", _similarity, model, name, advisory)


def embedding_relevancy(
    *, model: Model = _EMBEDDER, name: str = "embedding_relevancy", advisory: bool = False
) -> Metric:
    """The cosine between the text's embedding and the question's."""
    return _local("embedding_relevancy", "embedding", _relevancy, model, name, advisory)


def entailment(
    *, model: Model = _CROSS_ENCODER, name: str = "entailment", advisory: bool = False
) -> Metric:
    """Faithfulness: the mean chance, over the text's sentences, that a context entails one."""
    return _local("entailment", "entailment", _support, model, name, advisory)


def _local(
    kind: str, cached_as: str, planner: Planner, model: Model, name: str, advisory: bool
) -> Metric:
    check_switches(kind, advisory=advisory)
    if not isinstance(model, str | os.PathLike) or not os.fspath(model).strip():
        raise InputError(f"{kind}(): model must be a model's name or folder, not {model!r:.60}.")
    spec = make_spec(name, advisory=advisory, settings={"kind": kind, "model": model}, revision=1)

    def prepare(clients: "ModelClients | None") -> Scorer:
        from pytest_evalgate.metrics.local.cached import CachedModel  # numpy

        cache = clients.cache if clients else None
        reader = CachedModel(cached_as, os.fspath(model), cache, name)

        def score(case: Case, output: Output, repeat: int) -> Score | None:
            plan = planner(case, output, name)
            return plan.finish(reader.read(plan.inputs)) if isinstance(plan, _Plan) else plan

        def warm_up(items: Sequence[tuple[Case, Output]]) -> None:
            inputs: list[Any] = []
            for case, output in items:
                with suppress(ValueError):  # `score` raises it again, as that case's error
                    plan = planner(case, output, name)
                    inputs += plan.inputs if isinstance(plan, _Plan) else ()
            reader.read(inputs)

        settings = {"files": reader.files} if reader.files else {}
        return Scorer(score=score, warm_up=warm_up, settings=settings)

    def outside_a_gate(case: Case, output: Output) -> Any:
        plan = planner(case, output, name)
        return prepare(None).score(case, output, 0) if isinstance(plan, _Plan) else plan

    return Metric(spec=spec, function=outside_a_gate, builtin=True, quality=True, prepare=prepare)


def _said(output: Output, name: str) -> str:
    return without_reasoning(text_of(output, name)).strip()


def _similarity(case: Case, output: Output, name: str) -> _Plan | Score | None:
    answers = [as_text(answer).strip() for answer in acceptable_answers(case)]
    return _nearest(_said(output, name), answers) if answers else None


def _relevancy(case: Case, output: Output, name: str) -> _Plan | Score | None:
    question = _question(to_jsonable(case.input)).strip()
    return _nearest(_said(output, name), [question]) if question else None


def _question(given: Any) -> str:
    """Of a list of messages, the text of the user's last."""
    messages = given if isinstance(given, list) else []
    for message in reversed(messages):
        if isinstance(message, dict) and message.get("role") == "user":
            content = message.get("content") or ""
            parts = content if isinstance(content, list) else [content]
            text = " ".join(as_text(p.get("text", "") if isinstance(p, dict) else p) for p in parts)
            if text.strip():  # a tool's result also comes as a message from the user
                return text
    return as_text(given)


def _nearest(text: str, targets: Sequence[str]) -> _Plan | Score:
    written = [target for target in targets if target]
    if not text or not written:
        return RuledScore(float(text in targets))

    def finish(vectors: Mapping[str, Any]) -> Score:
        cosine = max(float(vectors[text] @ vectors[target]) for target in written)
        return Score(round(max(0.0, cosine), _DECIMALS))

    return _Plan([text, *written], finish)


def _support(case: Case, output: Output, name: str) -> _Plan | Score:
    claims = split_sentences(_said(output, name))
    sources = Sources(contexts_of(output, name))
    if not claims or not sources.sentences:
        return RuledScore(0.0, "There is no context." if claims else "The answer says nothing.")
    pairs = [[(premise, claim) for premise in sources.premises(claim)] for claim in claims]

    def finish(chances: Mapping[tuple[str, str], Any]) -> Score:
        best = [max(float(chances[pair][0]) for pair in own) for own in pairs]
        chance, weakest = min(zip(best, claims, strict=True))
        reason = f"Least supported ({chance:.2f}): {clip(weakest, 200)}" if chance < 0.5 else None
        return Score(round(fmean(best), _DECIMALS), reason)

    return _Plan([pair for own in pairs for pair in own], finish)
