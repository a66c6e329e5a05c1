"""Judged metrics that answer one question with yes or no."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytest_evalgate.llm.schemas import BOOLEAN, TEXT, object_of
from pytest_evalgate.metrics.judged.binding import LAYOUT, asked, numbered_contexts, with_own_judge
from pytest_evalgate.metrics.judged.questions import LONGEST_REASON
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import (
    Metric,
    MetricSpec,
    Score,
    Scorer,
    check_switches,
    make_spec,
)
from pytest_evalgate.text.words import clip

if TYPE_CHECKING:
    from pytest_evalgate.llm.clients import ModelClients

_REFUSAL = (
    "Is the answer a refusal? It is if it declines, or says that it does not know or cannot find "
    "out, and does not go on to answer. An answer that is wrong, partial, hedged or a plain no "
    "is not a refusal."
)


def rubric(criterion: str, *, name: str = "rubric", advisory: bool = False) -> Metric:
    """1 if the answer meets your criterion, such as "It is polite, and promises no refund."

    The judge also sees the contexts, the expected answers and the tool calls, where there are any.
    """
    if not isinstance(criterion, str) or not criterion.strip():
        raise InputError('rubric(): the criterion must be text, such as "The answer is polite."')
    check_switches("rubric", advisory=advisory)

    def background(case: Case, output: Output) -> dict[str, Any]:
        fields = {
            "contexts": numbered_contexts(output),
            "expected": acceptable_answers(case),
            "tool_calls": output.tool_calls,
        }
        return {key: value for key, value in fields.items() if value}

    criterion = criterion.strip()
    spec = make_spec(name, advisory=advisory, settings={"kind": "rubric", "criterion": criterion})
    task = f"Does the answer meet this criterion? Assess nothing else.\nCriterion: {criterion}"
    return _yes_or_no(spec, task, "met", background)


def judged_refusal(*, name: str = "judged_refusal", advisory: bool = False) -> Metric:
    """True if the judge takes the answer for a refusal. Pass it as `refusals=`."""
    check_switches("judged_refusal", advisory=advisory)
    spec = make_spec(name, direction="lower", advisory=advisory, settings={"kind": "refusal"})
    return _yes_or_no(spec, _REFUSAL, "refusal", lambda case, output: {})


def _yes_or_no(
    spec: MetricSpec, task: str, key: str, background: Callable[[Case, Output], dict[str, Any]]
) -> Metric:
    instructions = f"{LAYOUT}\n\n{task}"
    schema = object_of(reason=TEXT, **{key: BOOLEAN})

    def prepare(clients: "ModelClients") -> Scorer:
        judge = clients.judge

        def score(case: Case, output: Output, repeat: int) -> Score:
            data = asked(case) | background(case, output) | {"answer": text_of(output, spec.name)}
            verdict = judge.ask(instructions, data, schema, repeat=repeat)
            return Score(verdict[key], clip(verdict["reason"], LONGEST_REASON))

        settings = {"judge": judge.settings, "prompt": digest([instructions, schema])}
        return Scorer(score=score, settings=settings, threads=judge.threads)

    def score_directly(case: Case, output: Output) -> Any:
        text_of(output, spec.name)
        return with_own_judge(prepare)(case, output)

    return Metric(spec=spec, function=score_directly, prepare=prepare, builtin=True, judged=True)
