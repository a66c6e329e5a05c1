"""Finds what all cases' requests share, and says how that differs from a baseline's.

Requests are sorted into kinds. A recorded template is checked against the requests themselves,
which makes it hold for any part of the cases.
"""

import heapq
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from pytest_evalgate.records.codec import as_text, digest, encode, to_jsonable
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.prompts import GAP, Prompt, Reach
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.text.differences import edits
from pytest_evalgate.text.sanitize import one_line
from pytest_evalgate.text.words import clip
from pytest_evalgate.watch.apis import asked
from pytest_evalgate.watch.apis.shapes import Asked
from pytest_evalgate.watch.differences import UNSET, text_change, tool_change, value_change
from pytest_evalgate.watch.templates import WORD, Text, shared_text

MOST_KINDS = 12
_SAMPLE = 200  # cases
_LEAST_SAMPLE, _MOST_TEXT = 16, 5_000_000  # with long prompts, fewer cases and so many characters
_MOST_ROUTES = 8  # more openings than this are retrieved text, not a router's prompts
_ENOUGH = 4  # cases, to take text that they all have for new text in the template
_SHOW_WORDS = 'Record with replay=True or store_outputs="full" to see the words.'


@dataclass(frozen=True, slots=True, kw_only=True)
class _Request:
    case: str
    input: str  # a hash: cases with one input show no more than one of them does
    own: Sequence[str]  # the input's texts, and the replies so far
    model: str | None
    model_only: bool
    asked: Asked
    system: Text
    template: Text


def _requests(
    calls: Mapping[str, Sequence[ModelCall]], inputs: Mapping[str, Any]
) -> Iterator[_Request]:
    """Those of a sample of the cases, less those that only carry a conversation on."""
    sample, read = heapq.nsmallest(_SAMPLE, filter(calls.get, calls), key=digest), 0
    for n, case in enumerate(sample):
        if n >= _LEAST_SAMPLE and read > _MOST_TEXT:
            return
        given = to_jsonable(inputs.get(case, case))
        known, earlier = set(_texts_in(given)), list[tuple[str | None, Asked]]()
        for call in calls[case]:
            api = "" if not call.api or call.api.endswith("embeddings") else call.api
            readable = bool(api) and isinstance(call.request, dict)
            now = asked(api, call.request) if readable else Asked([], {}, {})
            if not any(model == call.model and _carries_on(was, now) for model, was in earlier):
                earlier.append((call.model, now))
                read += sum(len(turn.text) for turn in now.turns)
                own = sorted(known - {""}, key=lambda text: (-len(text), text))
                yield _Request(
                    case=case,
                    input=digest(given),
                    own=own,
                    model=call.model,
                    model_only=not readable,
                    asked=now,
                    system=Text(_said(now, "system"), own),
                    template=Text(_said(now, "user", "assistant"), own),
                )
            known.add((call.reply or "").strip())


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):  # a message's role is no text of the case's
        yield from _texts_in([item for key, item in value.items() if key not in ("role", "type")])
    elif isinstance(value, list):
        yield from chain.from_iterable(map(_texts_in, value))
    elif value is not None:
        text = as_text(value).strip()
        yield from (text, text.lower(), json.dumps(text)[1:-1])


def _said(request: Asked, *roles: str) -> str:
    return "\n\n".join(turn.text for turn in request.turns if turn.role in roles and turn.text)


def _carries_on(earlier: Asked, now: Asked) -> bool:
    if not earlier.turns or not now.turns:
        return earlier == now
    if now.turns[-1].role == "tool" and _said(now, "system") in ("", _said(earlier, "system")):
        return True  # the provider may hold the conversation, or the app may have trimmed it
    return list(now.turns[: len(earlier.turns)]) == list(earlier.turns)


def _kinds(requests: Sequence[_Request]) -> list[list[_Request]]:
    """Each kind's first request in each case that makes it."""
    groups = _split(requests, lambda r: (r.model, r.model_only, bool(r.asked.tools)))
    groups = [part for group in groups for part in _by_opening(group, "system")]
    groups = [part for group in groups for part in _by_tools(group)]
    groups = [
        part
        for group in groups
        # One call a case, with a message that opens in several ways, opens with a passage.
        for part in (_by_opening(group, "template") if _calls_again(group) else [group])
    ]
    return [[own[0] for own in _split(group, lambda r: r.case)] for group in groups]


def _split(
    requests: Iterable[_Request], key: Callable[[_Request], Hashable]
) -> list[list[_Request]]:
    groups = defaultdict(list)
    for request in requests:
        groups[key(request)].append(request)
    return list(groups.values())


def _calls_again(group: Sequence[_Request]) -> bool:
    return len({request.case for request in group}) < len(group)


def _by_tools(group: Sequence[_Request]) -> list[list[_Request]]:
    """Not where the app picks tools for each case."""
    parts = _split(group, lambda r: frozenset(r.asked.tools))
    return parts if _calls_again(group) and len(parts) <= _MOST_ROUTES else [list(group)]


def _by_opening(group: Sequence[_Request], part: str) -> list[list[_Request]]:
    def opening(request: _Request) -> str:
        return "".join(getattr(request, part).units[:1])

    cases = len({request.case for request in group})
    uses = Counter(unit for unit, _ in {(opening(r), r.case) for r in group})
    # A passage that comes first in one request comes later in another.
    later = {u for r in group for u in uses.keys() & getattr(r, part).has if u != opening(r)}
    routed = len(uses) <= _MOST_ROUTES
    fixed = {
        u for u, n in uses.items() if n >= 0.9 * cases or (routed and n > 1 and u not in later)
    }

    def route(request: _Request) -> str | None:
        # A short input may have blanked a word of the opening.
        opened = (unit for unit in fixed if unit and getattr(request, part).raw.startswith(unit))
        return opening(request) if opening(request) in fixed else max(opened, default=None)

    return _split(group, route)


def prompts_of(
    calls: Mapping[str, Sequence[ModelCall]], inputs: Mapping[str, Any], keep_text: bool
) -> list[Prompt]:
    """`calls` has each case's calls in one run of it."""
    requests = list(_requests(calls, inputs))
    cases = len({request.case for request in requests})
    found = (_prompt(kind, cases, keep_text) for kind in _kinds(requests))
    unique = {(("all", "some", "few").index(p.reach), digest(encode(p))): p for p in found}
    kept = [unique[key] for key in sorted(unique)][:MOST_KINDS]
    return sorted(kept, key=lambda p: (p.model_only, p.model or ""))


def _prompt(kind: Sequence[_Request], cases: int, keep_text: bool) -> Prompt:
    def text(part: str) -> str | None:
        texts = [getattr(request, part) for request in kind]
        if len({request.input for request in kind}) == 1:
            return None if any(text.raw for text in texts) else ""
        shared = shared_text(texts)
        return shared if keep_text else GAP.join(map(_fingerprint, _pieces(shared)))

    def table(part: str) -> dict[str, Any]:
        found = {}
        for name in sorted({name for request in kind for name in getattr(request.asked, part)}):
            first, *rest = (getattr(request.asked, part).get(name, UNSET) for request in kind)
            written = as_text(first)
            quotes_case = not rest and any(len(own) >= 12 and own in written for own in kind[0].own)
            varies = quotes_case or any(value != first for value in rest)
            found[name] = GAP if varies else _stored(first, part, not keep_text)
        return found

    return Prompt(
        model=kind[0].model,
        model_only=kind[0].model_only,
        reach=_reach(kind, cases),
        hashed=not keep_text,
        sampling=table("sampling"),
        system=text("system"),
        template=text("template"),
        tools=table("tools"),
    )


def _reach(kind: Sequence[_Request], cases: int) -> Reach:
    return "all" if len(kind) >= 0.9 * cases else "some" if len(kind) >= 5 else "few"


def _pieces(template: str) -> list[str]:
    return [piece.strip() for piece in template.split(GAP)]


def _fingerprint(piece: str) -> str:
    return piece and f"{digest(piece)}:{len(piece)}"


def _stored(value: Any, part: str, hashed: bool) -> Any:
    if not hashed or value is UNSET:
        return value
    short = part == "sampling" and re.fullmatch(
        r"\S{0,40}", json.dumps(value, separators=(",", ":"))
    )
    return value if short else f"#{digest(value)}"


def changes(
    before: Sequence[Prompt], calls: Mapping[str, Sequence[ModelCall]], inputs: Mapping[str, Any]
) -> list[Finding]:
    """Give the `inputs` of all the gate's cases: some changes show only where all of them ran."""
    requests = list(_requests(calls, inputs)) if before else []
    cases, complete = len({request.case for request in requests}), calls.keys() >= inputs.keys()
    kinds = sorted(_kinds(requests), key=len, reverse=True)
    broken = {
        (i, k): _broken_parts(prompt, kind)
        for i, prompt in enumerate(before)
        for k, kind in enumerate(kinds)
        if prompt.model_only == kind[0].model_only
    }

    def distance(pair: tuple[int, int]) -> tuple[int, bool, int]:
        prompt, kind = before[pair[0]], kinds[pair[1]]
        weight = sum(3 if part in _PARTS else 1 for part, _ in broken[pair])
        return (
            weight,
            prompt.reach != _reach(kind, cases),
            -len(f"{prompt.system}{prompt.template}"),
        )

    paired: dict[int, int] = {}
    for i, k in sorted(broken, key=distance):
        # A request that few cases make comes and goes with the model's replies.
        related = before[i].reach != "few" or len(broken[i, k]) <= complete
        if i not in paired and k not in paired.values() and related:
            paired[i] = k
    intact = [pair for pair, parts in broken.items() if not parts]
    notes: list[tuple[str, str]] = []
    telling = cases >= (1 if complete else _ENOUGH)
    for i, prompt in enumerate(before):
        fitting = {k for j, k in intact if j == i}
        spare = fitting - set(paired.values())  # the cases now fall into more kinds than they did
        if i in paired:
            sure = complete and not spare
            notes += _notes(prompt, kinds[paired[i]], broken[i, paired[i]], sure)
        elif not fitting and telling and prompt.reach in ("all", "some" if complete else "all"):
            notes.append((f"a kind of call is gone{_named(prompt)}", ""))
    for k, kind in enumerate(kinds if len(before) < MOST_KINDS else []):
        known = k in paired.values() or any(k == other for _, other in intact)
        if not known and _reach(kind, cases) == "all" and telling:
            new = _prompt(kind, cases, keep_text=not before[0].hashed)
            notes.append((f"a new kind of call{_named(new)}", ""))
    return [Finding.of("note", Kind.CONFIG_CHANGED, *note) for note in dict.fromkeys(notes)]


_PARTS = {"system": "system prompt", "template": "template"}


def _named(prompt: Prompt) -> str:
    text = "" if prompt.hashed else prompt.system or prompt.template or ""
    model = f", to {prompt.model}" if prompt.model else ""
    return one_line(f'{model}: "{clip(text, 70)}"' if text.strip(GAP) else model)


def _broken_parts(prompt: Prompt, kind: Sequence[_Request]) -> list[tuple[str, str]]:
    """What no request of the kind has as it was recorded: each a field, and a name within it."""
    found = [("model", "")] if prompt.model != kind[0].model else []
    for part in ("sampling", "tools"):
        recorded, tables = getattr(prompt, part), [getattr(r.asked, part) for r in kind]
        for name in sorted({*recorded, *chain.from_iterable(tables)}):
            was = recorded.get(name, UNSET)
            now = (_stored(table.get(name, UNSET), part, prompt.hashed) for table in tables)
            found += [] if was == GAP or was in now else [(part, name)]
    for part in _PARTS:
        if getattr(prompt, part) is not None and _still_there(prompt, part, kind) is None:
            found.append((part, ""))
    return found


def _still_there(prompt: Prompt, part: str, kind: Sequence[_Request]) -> list[str] | None:
    """The recorded pieces as text, if some request has them all in their places."""
    recorded = _pieces(getattr(prompt, part))
    for text in {getattr(r, part).masked: getattr(r, part) for r in kind}.values():
        pieces = [_recovered(piece, text) for piece in recorded] if prompt.hashed else recorded
        if _fits(pieces, text.raw):
            return pieces
    return None


def _recovered(fingerprint: str, text: Text) -> str:
    """The run of units that has this fingerprint, or else a text that fits nowhere."""
    if not fingerprint:
        return ""
    size = fingerprint.rpartition(":")[2]
    length, ends = int(size) if size.isdecimal() else 0, {end for _, end in text.spans}
    runs = (text.raw[start : start + length] for start, _ in text.spans if start + length in ends)
    return next((run for run in runs if _fingerprint(run) == fingerprint), f"{text.raw}?")


def _fits(pieces: Sequence[str], raw: str) -> bool:
    if len(pieces) == 1:
        return raw == pieces[0]
    place = len(pieces[0])
    for piece in pieces[1:-1]:
        if (place := raw.find(piece, place)) < 0:
            return False
        place += len(piece)
    return raw.startswith(pieces[0]) and raw[place:].endswith(pieces[-1])


def _grew(prompt: Prompt, part: str, kind: Sequence[_Request]) -> bool:
    """Whether all requests have new text at the edge of a gap."""
    if getattr(prompt, part) is None or len({request.input for request in kind}) < _ENOUGH:
        return False
    old, texts = _still_there(prompt, part, kind) or [], [getattr(r, part) for r in kind]
    if shared_text(texts).count(GAP) < len(old) - 1:
        return False  # a gap has closed: the retriever gives every case the same
    extra = now = shared_text(texts, floating=False)
    for piece in old:
        extra = extra.replace(piece, "", 1)
    # One word may be the label of a lone passage, unless it comes last, as "Answer:" does.
    new_end = not old[-1] and not now.endswith(GAP)
    return len(WORD.findall(extra)) >= (1 if new_end else 2)


def _notes(
    prompt: Prompt, kind: Sequence[_Request], broken: Sequence[tuple[str, str]], sure: bool
) -> Iterator[tuple[str, str]]:
    grown = [(p, "") for p in _PARTS if sure and (p, "") not in broken and _grew(prompt, p, kind)]
    for part, name in [*broken, *grown]:
        if part == "model":
            yield value_change("model", prompt.model, kind[0].model), ""
        elif part not in _PARTS:
            yield _entry_note(prompt, part, name, getattr(kind[0].asked, part).get(name, UNSET))
        elif prompt.hashed:
            yield f"the {_PARTS[part]} changed", _SHOW_WORDS
        else:
            was, now = getattr(prompt, part), shared_text([getattr(r, part) for r in kind])
            # What a few cases share where a gap was is their own text, and no news.
            pairs = edits(was, now)
            plain = "".join(a if a.strip() == GAP and not sure else b for a, b in pairs)
            yield text_change(_PARTS[part], was, now if plain == was else plain), ""


def _entry_note(prompt: Prompt, part: str, name: str, now: Any) -> tuple[str, str]:
    was = getattr(prompt, part).get(name, UNSET)
    hidden = prompt.hashed and (str(was).startswith("#") or _stored(now, part, True) is not now)
    if part == "tools" and (not hidden or UNSET in (was, now)):
        return tool_change(name, was, now), ""
    if hidden:
        return one_line(f"{'tool ' * (part == 'tools')}{name} changed"), _SHOW_WORDS
    return value_change(name, was, now), ""
