"""What a gate under `replay` has to tell: what it replayed, what was new, and what can't be."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_evalgate.files.text import shown
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.runner.context import Flags
from pytest_evalgate.text.words import count
from pytest_evalgate.watch.differences import Difference, request_difference
from pytest_evalgate.watch.library import NAMED_MASKS
from pytest_evalgate.watch.replaying import Replaying, maker_of, repeat_of
from pytest_evalgate.watch.tap import APP, Exchange

_VOLATILE = {"clock": "a date or time", "id": "a random id", "order": "items in no fixed order"}
_CASES_COMPARED = 20


class _New(NamedTuple):
    case: str
    number: int  # of the call within the case, from 1
    difference: Difference | None  # from the recorded request in its place

    def __str__(self) -> str:
        differs = f", which differs in {self.difference.text}" if self.difference else ""
        return f"call {self.number} of {self.case}{differs}"


def replay_findings(replaying: Replaying, flags: Flags) -> Iterator[Finding]:
    asked = [(case, e) for case, exchanges in replaying.asked.items() for e in exchanges]
    sources = Counter(exchange["source"] for _, exchange in asked)
    yield from _without_key(replaying, [one for one in asked if one[1].get("lacks_key")])
    yield from replaying.damage
    if sources["branch"]:
        what = "with no key, on this branch's own replies"
        advice = (
            f"They are not {replaying.base}'s, and no model has vouched for them. "
            "Run the gate with a key before you merge."
        )
        yield Finding.of("warning", Kind.REPLIES_OF_BRANCH, what, advice)
    if sources["recorded"] or sources["branch"]:
        what = "a replayed reply can't show a change on the provider's side"
        yield Finding.of("note", Kind.REPLAYED, what, "--evalgate-live asks again.")
    problems = Counter(exchange["problem"] for _, exchange in asked if "problem" in exchange)
    for problem, times in problems.items():
        what = f"the reply to {count(times, 'call')} can't be stored"
        advice = f"A reply that {problem} is asked for again on every run."
        yield Finding.of("warning", Kind.NOT_REPLAYED, what, advice)
    if flags.recording:
        yield from _never_matching(_between_repeats(replaying))
    elif flags.compares and flags.use_cache and asked:
        yield from _new_requests(replaying)


def _sequence(exchanges: Sequence[Exchange], like: Exchange, repeat: int) -> list[Exchange]:
    return [
        exchange
        for exchange in exchanges
        if exchange["key"] and exchange["arm"] == like["arm"]
        if (repeat_of(exchange), maker_of(exchange)) == (repeat, maker_of(like))
    ]


def _against(case: str, new: Exchange, own: Sequence[Exchange], old: Sequence[Exchange]) -> _New:
    at = next(at for at, exchange in enumerate(own) if exchange is new)
    before = old[at] if at < len(old) else {}
    if before.get("url", new.get("url")) != new.get("url"):
        return _New(case, at + 1, Difference(f"address {before['url']} -> {new['url']}"))
    if not (before.get("request") and new.get("request")):
        return _New(case, at + 1, None)
    return _New(case, at + 1, request_difference(new["api"], before["request"], new["request"]))


def _as_new(replaying: Replaying, case: str, new: Exchange) -> _New:
    recorded, repeat = list(replaying.recorded.get(case, {}).values()), repeat_of(new)
    old = _sequence(recorded, new, repeat) or _sequence(recorded, new, 0)
    return _against(case, new, _sequence(replaying.asked[case], new, repeat), old)


def _without_key(replaying: Replaying, failed: Sequence[tuple[str, Exchange]]) -> Iterator[Finding]:
    if not failed:
        return
    case, first = failed[0]
    cases = count(len({case for case, _ in failed}), "case")
    what = f"{cases} needed a live call, and it failed for want of a key or a server"
    if first["key"] is None:
        advice = f"An embedding for {case} is not in the cache folder, which alone holds them."
    else:
        advice = f"The first was {_as_new(replaying, case, first)}."
    yield Finding.of("invalid", Kind.NEEDS_KEY, what, f"{advice} Run the gate with a key.")


def _new_requests(replaying: Replaying) -> Iterator[Finding]:
    if not replaying.recorded:
        where = f"on {replaying.base}" if replaying.base else f"in {shown(replaying.path)}"
        advice = "" if replaying.base else "pytest --evalgate-update records them."
        if not replaying.damage:
            yield Finding.of("note", Kind.NOT_REPLAYED, f"no replies are recorded {where}", advice)
        return
    firsts = {
        case: exchange
        for case, exchanges in sorted(replaying.asked.items())
        for exchange in reversed(exchanges)
        if case in replaying.recorded and exchange["source"] in ("live", "cache")
        if exchange["key"] and exchange["arm"] == CANDIDATE and maker_of(exchange) == APP
        if repeat_of(exchange) == 0 and "body" in exchange
    }
    new = [_as_new(replaying, *first) for first in list(firsts.items())[:_CASES_COMPARED]]
    if never := list(_never_matching(new)):
        yield from never
    elif new:
        what = f"{count(len(firsts), 'case')} made a new request, such as {new[0]}"
        yield Finding.of("note", Kind.NEW_REQUESTS, what)


def _between_repeats(replaying: Replaying) -> list[_New]:
    """A case's first request follows from no reply, so it should be the same each time."""
    found = []
    for case, exchanges in sorted(replaying.asked.items())[:_CASES_COMPARED]:
        like = {"arm": CANDIDATE, "key": f"0/{APP}//"}
        first, second = (_sequence(exchanges, like, repeat)[:1] for repeat in (0, 1))
        if first and second and first[0]["sameness"] != second[0]["sameness"]:
            found.append(_against(case, second[0], second, first))
    return found


def _never_matching(new: Sequence[_New]) -> Iterator[Finding]:
    for one in new:
        if one.difference and (kind := one.difference.volatile):
            what = f"a request seems to hold {_VOLATILE[kind]}, and then never matches its reply"
            fix = "Sort them."
            if mask := one.difference.mask:
                names = [name for name, pattern in NAMED_MASKS.items() if pattern in mask]
                fix = f"To pass over it, record with replay={json.dumps({'mask': names})}."
            yield Finding.of("warning", Kind.NEVER_MATCHES, what, f"See {one}. {fix}")
            return
