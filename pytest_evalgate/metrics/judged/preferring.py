"""The judge's choice between this run's answer and the reference's."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_evalgate.llm.schemas import TEXT, object_of
from pytest_evalgate.metrics.judged.binding import asked, with_own_judge
from pytest_evalgate.metrics.judged.questions import LONGEST_REASON
from pytest_evalgate.records.case import Case, Output, acceptable_answers, text_of
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, Score, Scorer, check_switches, make_spec
from pytest_evalgate.text.words import clip

if TYPE_CHECKING:
    from pytest_evalgate.llm.clients import ModelClients

_TIE = Score(0.5, "The text is the same.")
_FOR_THE_FIRST = {"first": 1.0, "tie": 0.5, "second": 0.0}
_SCHEMA = object_of(reason=TEXT, better={"type": "string", "enum": list(_FOR_THE_FIRST)})
_LAYOUT = (
    'You compare two answers of a question-answering system. In the material, "question" is what '
    'it was asked; a "conversation" stands in its place for a chat, and its last user turn is the '
    'question. Where it is given, "expected" lists right answers, any one of which will do. '
    '"first" and "second" are the two answers. Their order means nothing, and length earns '
    "nothing. Give your reason in one short sentence, then say which is better, or tie if neither "
    "is."
)
_USUAL = "The better answer is the more correct one, and then the more useful to whoever asked."


def preference(
    criterion: str | None = None, *, name: str = "preference", advisory: bool = False
) -> Metric:
    """1 if the judge prefers this run's answer to the reference's, 0 if not, and 0.5 for a tie.

    It is asked in both orders, and the two verdicts are averaged, so a taste for one position
    cancels out. `criterion` says what is better, such as "It is shorter, and loses no fact."
    """
    if criterion is not None and not (isinstance(criterion, str) and criterion.strip()):
        raise InputError('preference(): the criterion must be text, such as "It is more polite."')
    check_switches("preference", advisory=advisory)
    criterion = criterion and criterion.strip()
    spec = make_spec(
        name, advisory=advisory, settings={"kind": "preference", "criterion": criterion}
    )
    task = f"Assess this criterion, and nothing else.\nCriterion: {criterion}"
    instructions = f"{_LAYOUT}\n\n{task if criterion else _USUAL}"

    def prepare(clients: "ModelClients") -> Scorer:
        judge = clients.judge

        def score(case: Case, output: Output, repeat: int, before: Output) -> Score:
            new, old = text_of(output, name), text_of(before, name)
            if new.strip() == old.strip():
                return _TIE
            expected = acceptable_answers(case)
            data = asked(case) | ({"expected": expected} if expected else {})
            new_first, old_first = (
                judge.ask(instructions, data | {"first": a, "second": b}, _SCHEMA, repeat=repeat)
                for a, b in ((new, old), (old, new))
            )
            return _combined(new_first, old_first)

        settings = {"judge": judge.settings, "prompt": digest([instructions, _SCHEMA])}
        return Scorer(score=score, settings=settings, threads=judge.threads)

    def score_directly(case: Case, output: Output, before: Output) -> Any:
        if text_of(output, name).strip() == text_of(before, name).strip():
            return _TIE

        def against_before(clients: "ModelClients") -> Scorer:
            score = prepare(clients).score
            return Scorer(score=lambda *arguments: score(*arguments, before))

        return with_own_judge(against_before)(case, output)

    return Metric(
        spec=replace(spec, relative=True),
        function=score_directly,
        prepare=prepare,
        builtin=True,
        judged=True,
    )


def _combined(new_first: dict[str, str], old_first: dict[str, str]) -> Score:
    one, other = _FOR_THE_FIRST[new_first["better"]], 1 - _FOR_THE_FIRST[old_first["better"]]
    if abs(one - other) == 1:
        return Score(0.5, f"The judge chose the {new_first['better']} answer in both orders.")
    # The judge's words name a position, so the reader has to know which that was.
    place, verdict = ("second", old_first) if one == 0.5 != other else ("first", new_first)
    reason = f"With the new answer {place}: {verdict['reason']}"
    return Score((one + other) / 2, clip(reason, LONGEST_REASON))
