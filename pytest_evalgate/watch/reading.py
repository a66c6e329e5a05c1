"""Reads from an app's model calls what its task did not say: contexts, tool calls, its answer."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from pytest_evalgate.gate.pairing import pair_cases
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.records.case import Output, supplied
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import ArmRun, got_worse
from pytest_evalgate.text.words import count
from pytest_evalgate.watch.apis import asked
from pytest_evalgate.watch.apis.shapes import Turn
from pytest_evalgate.watch.differences import first_departure
from pytest_evalgate.watch.tap import Exchange

SHORTEST_DRAFT = 20  # characters; a shorter reply is in any text by chance

READ_FROM_CALLS = Finding.of(
    "note",
    Kind.READ_FROM_CALLS,
    "the task gives none, so they are what the model was sent, less the case's input",
)


def answering(replies: Sequence[str | None], answer: str | None) -> int:
    """Which of these the answer came from, or else the last. There must be one."""
    said = " ".join((answer or "").split())
    texts = {at: " ".join(reply.split()) for at, reply in enumerate(replies) if reply}
    # By how much they share: a guard's bare "ok" may be in the answer too.
    shared = {
        at: (min(len(text), len(said)), -len(text))
        for at, text in texts.items()
        if text in said or said in text
    }
    best = max(reversed(shared), key=shared.__getitem__, default=None) if said else None
    return len(replies) - 1 if best is None else best


def is_chat(call: ModelCall) -> bool:
    return call.api is not None and not call.api.endswith("embeddings")


def filled_in(output: Output, case_input: Any) -> Output:
    chats = [call for call in output.calls if is_chat(call)]
    found: dict[str, Any] = {}
    if not supplied(output.contexts) and chats and isinstance(chats[-1].request, Mapping):
        at = answering([call.reply for call in chats], output.text)
        found["contexts"] = _given(chats[: at + 1], sorted(_texts(case_input), key=len)[::-1])
    if not supplied(output.tool_calls) and chats:
        found["tool_calls"] = [made for call in chats for made in call.tool_calls]
    return replace(output, **found, from_calls=list(found)) if found else output


def _given(calls: Sequence[ModelCall], inputs: Sequence[str]) -> list[str]:
    """A model's own words support nothing, so a draft gives way to what its call was given."""
    pieces, sources = list[str](), {len(calls) - 1}
    for at in reversed(range(len(calls))):
        if at not in sources:
            continue
        call = calls[at]
        for turn in asked(call.api or "", call.request).turns:
            text = "" if turn.role == "assistant" else turn.text
            for earlier, draft in enumerate(c.reply or "" for c in calls[:at]):
                if len(draft) >= SHORTEST_DRAFT and draft.strip() in text:
                    text = text.replace(draft.strip(), "")
                    sources.add(earlier)
            pieces.append(_without(text, inputs) if turn.role == "user" else text)
    return [piece for piece in dict.fromkeys(map(str.strip, pieces)) if piece]


def _without(text: str, inputs: Sequence[str]) -> str:
    """A short input may also stand in a passage. The question usually comes last."""
    for given in inputs:
        before, found, after = text.rpartition(given)
        text = before + after if found else text
    return text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.strip():
        yield value.strip()
    elif isinstance(value, Mapping):
        yield from (t for key, item in value.items() if key != "role" for t in _texts(item))
    elif isinstance(value, list | tuple):
        yield from (text for item in value for text in _texts(item))


def with_answer_of(other: Sequence[Exchange], own: Sequence[Exchange]) -> list[Exchange] | None:
    """`own`, with the other's answering reply in place of its own. None if that changes nothing."""
    theirs, ours = (next((e for e in side if e.get("answers")), None) for side in (other, own))
    if not (theirs and ours and all("body" in exchange for exchange in (theirs, *own))):
        return None
    fits = all(theirs[name] == ours[name] for name in ("api", "streams"))
    swapped = {**theirs, "sameness": ours["sameness"], "swapped": True}
    return [swapped if exchange is ours else exchange for exchange in own] if fits else None


def explained(result: GateResult, unchanged: Set[str] = frozenset()) -> GateResult:
    """With what the watched calls say of a drop. `unchanged` cases got their recorded replies."""
    runs = result.runs
    if runs is None or runs.baseline is None or result.verdict != "regressed":
        return result
    found = []
    for case in result.worst:
        recorded, now = _paths(runs.baseline, case.id), _paths(runs.candidate, case.id)
        # A path that any recorded run took is no departure.
        for path in (path for path in now if recorded):
            if all(left := [first_departure(before, path) for before in recorded]):
                found = [Finding.of("note", Kind.LEFT_ITS_PATH, f"in {case.id}, {left[0]}")]
                break
        if found:
            break
    pairs, specs = pair_cases(runs.baseline, runs.candidate).pairs, runs.candidate.metrics
    worse = {after.id for before, after in pairs if got_worse(before, after, specs)}
    if worse and worse <= unchanged:
        what = "where a case got worse, the model's replies were the recorded ones"
        advice = "So look at the code that reads them, such as a parser."
        return with_findings(result, [*found, Finding.of("note", Kind.SAME_REPLIES, what, advice)])
    outputs = (t.output for case in runs.candidate.cases for t in case.trials if t.output)
    diagnosed = result.diagnosis and result.diagnosis.attribution
    if diagnosed and any("contexts" in output.from_calls for output in outputs):
        found += [READ_FROM_CALLS] * (READ_FROM_CALLS not in result.findings)
    return with_findings(result, found) if found else result


def _paths(run: ArmRun, case_id: str) -> list[list[ModelCall]]:
    """Empty if the run kept none. A run with no tool call has an empty path."""
    trials = (trial for case in run.cases if case.id == case_id for trial in case.trials)
    return [
        [call for call in trial.output.calls if call.reply or call.tool_calls or not call.api]
        for trial in trials
        if trial.output and run.prompts
    ]


def call_facts(calls: Sequence[ModelCall]) -> Iterator[tuple[str, str]]:
    """For a report, each a label and a text. A conversation is not told again at each call."""
    told: Sequence[Turn] = ()
    for place, call in enumerate(calls, 1):
        tokens = "tokens unknown" if call.tokens is None else count(call.tokens, "token")
        yield f"Call {place}", f"{call.model}, {tokens}{', replayed' * call.replayed}"
        turns = asked(call.api or "", call.request).turns if isinstance(call.request, dict) else ()
        new = turns[len(told) :] if told and turns[: len(told)] == told else turns
        yield from (
            (f"  {t.role[:6]}", t.text) for t in new if t.role != "assistant" or new is turns
        )
        yield from [("  reply", call.reply)] if call.reply else ()
        yield from (("  asks", as_text(made)) for made in call.tool_calls)
        told = turns
