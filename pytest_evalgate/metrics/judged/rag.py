"""The five judged RAG metrics. Together they make at most two judge calls for an output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_evalgate.llm.schemas import object_of
from pytest_evalgate.metrics.judged import questions
from pytest_evalgate.metrics.judged.binding import LAYOUT, asked, numbered_contexts, with_own_judge
from pytest_evalgate.metrics.judged.questions import Question
from pytest_evalgate.metrics.refusal import expects_refusal, is_refusal
from pytest_evalgate.records.case import Case, Output, acceptable_answers, supplied, text_of
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.metric import (
    Metric,
    RuledScore,
    Score,
    Scorer,
    check_switches,
    make_spec,
)

if TYPE_CHECKING:
    from pytest_evalgate.llm.clients import ModelClients
    from pytest_evalgate.llm.judge import Judge

_DOES_NOT_APPLY = Score(None)


def faithfulness(*, name: str = "faithfulness", advisory: bool = False) -> Metric:
    """The share of the answer's claims that the contexts support. It never sees `expected`."""
    return _metric(questions.FAITHFULNESS, name, advisory)


def answer_correctness(*, name: str = "answer_correctness", advisory: bool = False) -> Metric:
    """1 if the answer gives all the facts of an expected answer, 0.5 if some, else 0."""
    return _metric(questions.ANSWER_CORRECTNESS, name, advisory)


def answer_relevancy(*, name: str = "answer_relevancy", advisory: bool = False) -> Metric:
    """1 if the answer addresses all of the question, 0.5 if part of it, else 0."""
    return _metric(questions.ANSWER_RELEVANCY, name, advisory)


def context_precision(*, name: str = "context_precision", advisory: bool = False) -> Metric:
    """The mean of the precision at each useful context: 1 if the useful ones all come first."""
    return _metric(questions.CONTEXT_PRECISION, name, advisory)


def context_recall(*, name: str = "context_recall", advisory: bool = False) -> Metric:
    """The share of an expected answer's facts that the contexts support."""
    return _metric(questions.CONTEXT_RECALL, name, advisory)


def _metric(question: Question, name: str, advisory: bool) -> Metric:
    check_switches(question.key, advisory=advisory)
    spec = make_spec(
        name,
        reads="answer" if "answer" in question.needs else "contexts",
        advisory=advisory,
        settings={"kind": question.key},
    )
    prepare = _Prepare(question, name)

    def score(case: Case, output: Output) -> Any:
        _check_fields(question, name, output)
        ruling = _ruling(question, case, output)
        return _or_none(ruling) if ruling else with_own_judge(prepare)(case, output)

    return Metric(
        spec=spec,
        function=score,
        prepare=prepare,
        builtin=True,
        quality=True,
        wants_answers=True,
        judged=True,
    )


@dataclass(frozen=True, slots=True)
class _Prepare:
    """A class, so that a metric can tell which of the gate's others it shares a call with."""

    question: Question
    name: str

    def __call__(self, clients: "ModelClients") -> Scorer:
        judge = clients.judge
        others = [m.prepare for m in clients.metrics if isinstance(m.prepare, _Prepare)]
        wanted = [self.question, *(other.question for other in others)]
        group = next(group for group in questions.GROUPS if self.question in group)
        shared = [question for question in group if question in wanted]
        return Scorer(
            score=partial(self._score, judge, shared),
            settings={"judge": judge.settings, "prompt": digest(_prompt(shared, ["1"]))},
            threads=judge.threads,
        )

    def _score(
        self, judge: "Judge", shared: Sequence[Question], case: Case, output: Output, repeat: int
    ) -> Score | None:
        _check_fields(self.question, self.name, output)
        if ruling := _ruling(self.question, case, output):
            return _or_none(ruling)
        # Each metric of the group builds this same request, and the client pays for it once.
        live = [q for q in shared if not _lacks(q, output) and not _ruling(q, case, output)]
        contexts = numbered_contexts(output)
        seen = {field for question in live for field in question.needs + question.also_sees}
        fields = {"contexts": contexts, "expected": acceptable_answers(case), "answer": output.text}
        data = asked(case) | {key: value for key, value in fields.items() if key in seen and value}
        instructions, schema = _prompt(live, list(contexts))
        verdicts = judge.ask(instructions, data, schema, repeat=repeat, check=_check_statements)
        return self.question.score(verdicts[self.question.key])


def _prompt(live: Sequence[Question], ids: Sequence[str]) -> tuple[str, dict[str, Any]]:
    parts = [LAYOUT, *(f"{question.key}: {question.instructions}" for question in live)]
    return "\n\n".join(parts), object_of(**{q.key: q.schema(ids) for q in live})


def _check_statements(verdicts: dict[str, Any]) -> None:
    for key, verdict in verdicts.items():
        if isinstance(verdict, list) and not all(item["statement"].strip() for item in verdict):
            raise ValueError(f"{key} lists a blank statement")


def _lacks(question: Question, output: Output) -> bool:
    no_text = "answer" in question.needs and output.text is None
    # A prompt does not tell one passage from the next, so it has no order to score.
    unranked = question is questions.CONTEXT_PRECISION and "contexts" in output.from_calls
    return no_text or unranked or ("contexts" in question.needs and not supplied(output.contexts))


def _check_fields(question: Question, name: str, output: Output) -> None:
    if "answer" in question.needs:
        text_of(output, name)
    if _lacks(question, output):
        raise ValueError(
            f"{name} reads output.contexts, which the task did not supply. "
            "Return Output(contexts=[...]) with the text of each retrieved passage."
        )


def _ruling(question: Question, case: Case, output: Output) -> Score | None:
    """The score, where it is plain without the judge."""
    answers = acceptable_answers(case)
    if "expected" in question.needs and not answers:
        return _DOES_NOT_APPLY
    no_answer_due = case.answerable is False or (
        bool(answers) and all(isinstance(a, str) and expects_refusal(a) for a in answers)
    )
    if "answer" in question.needs:
        text = output.text or ""
        blank = not text.strip()
        if (blank or no_answer_due or question is questions.FAITHFULNESS) and is_refusal(text):
            reason = "The answer is empty." if blank else "The answer is a refusal."
            return RuledScore(float(no_answer_due), reason)
    elif no_answer_due:
        return _DOES_NOT_APPLY  # there is nothing to retrieve
    if "contexts" in question.needs and not numbered_contexts(output):
        return RuledScore(0.0, "There are no contexts.")
    return None


def _or_none(ruling: Score) -> Score | None:
    return None if ruling is _DOES_NOT_APPLY else ruling
