"""What one call of a task or metric did with models, as plain data."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.watch.flight import Flight
from pytest_evalgate.watch.requests import address, each_text
from pytest_evalgate.watch.tap import Exchange, Tape


class Seen(NamedTuple):
    calls: Sequence[ModelCall] = ()
    billed: Sequence[ModelCall] = ()
    # If the script keeps them. Beside what is stored, each has its "source". One without a "body"
    # has a "problem" that kept it from being stored, or "lacks_key".
    exchanges: Sequence[Exchange] = ()
    alterable: bool = False  # a control could add to its prompt
    altered: bool = False
    spoilt: bool = False


def seen_on(tape: Tape) -> Seen:
    """Also puts its live replies in the cache."""
    script, flights = tape.script, list(tape.flights)
    calls = [call for flight in flights for call in flight.model_calls()]
    pooled = script.library and any(flight.asked.embeds for flight in flights)
    billed = [call for flight in flights for call in flight.billed()] if pooled else calls
    exchanges = []
    if script.keeps:
        answered = {flight.sameness for flight in flights if flight.was_answered}
        exchanges = [
            _exchange(flight)
            for flight in flights
            if flight.was_answered
            or (flight.lacks_key(flight.status) and flight.sameness not in answered)
        ]
    if script.library and script.library.process != os.getpid():  # a worker's own copy
        script.library.cache.close()
    return Seen(
        calls,
        [call for call in billed if not (tape.spoilt and call.replayed)],
        exchanges,
        any(not (flight.asked.embeds or flight.is_signed) for flight in flights),
        any(flight.is_altered for flight in flights),
        tape.spoilt,
    )


def _exchange(flight: Flight) -> Exchange:
    script, library = flight.tape.script, flight.tape.script.library
    stored = flight.exchange() if flight.was_answered else {"lacks_key": True}
    if isinstance(stored, str):
        stored = {"problem": stored}
    elif library and script.case and flight.key and flight.source == "live" and "body" in stored:
        library.keep(script.case, flight.key, stored)
    request = None
    if library and not (script.private or flight.asked.embeds):
        request = library.redact(each_text(flight.request, library.portable))
    return {
        "key": flight.key,
        "url": address(flight.url),
        "api": flight.asked.api,
        "request": request,
        **stored,
        "source": flight.source,
        "sameness": flight.sameness,
        "streams": flight.asked.streams,
        "text": flight.said.text if flight.was_answered else None,
        "embeds": flight.asked.embeds,
    }
