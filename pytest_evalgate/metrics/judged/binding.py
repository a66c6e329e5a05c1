"""What every judged metric needs: the material to show, and a judge outside a gate."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.metric import MetricFunction, Scorer
from pytest_evalgate.records.settings import Settings

if TYPE_CHECKING:
    from pytest_evalgate.llm.clients import ModelClients

LAYOUT = (
    'You assess a question-answering system. In the material, "question" is what it was asked; '
    'a "conversation" stands in its place for a chat, and its last user turn is the question. '
    'Where they are given, "contexts" are the passages that it retrieved, by id; "expected" lists '
    'right answers, any one of which will do; and "answer" is what it replied. '
    "Give each reason in one short sentence, before its verdict."
)


def asked(case: Case) -> dict[str, Any]:
    given = case.input
    is_chat = isinstance(given, list | tuple) and all(
        isinstance(turn, Mapping) and "role" in turn for turn in given
    )
    return {"conversation" if is_chat else "question": given}


def numbered_contexts(output: Output) -> dict[str, str]:
    passages = (context for context in output.contexts if context.strip())
    return {str(rank): passage for rank, passage in enumerate(passages, 1)}


def with_own_judge(prepare: Callable[["ModelClients"], Scorer]) -> MetricFunction:
    """For a metric that is called directly: the environment's judge, and the cache here."""

    def score(case: Case, output: Output) -> Any:
        from pytest_evalgate.llm.clients import ModelClients

        with closing(ModelClients(root=Path.cwd(), settings=Settings())) as clients:
            return prepare(clients).score(case, output, 0)

    return score
