"""One request to a model: whether it is replayed, altered or sent, and what came of it."""

import base64
import time
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Literal

from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.watch.apis import ApiRequest, recognise, without_media
from pytest_evalgate.watch.apis.shapes import Said
from pytest_evalgate.watch.encodings import decoded
from pytest_evalgate.watch.requests import (
    address,
    each_text,
    holds_secret,
    identity,
    is_real_key,
    keys_in,
    without_secrets,
)
from pytest_evalgate.watch.tap import APP, Exchange, Tape
from pytest_evalgate.watch.wire import Ending, Request, Response

LARGEST_STORED = 4_000_000  # bytes of one reply
LARGEST_READ = 64_000_000

Source = Literal["live", "recorded", "cache", "branch", "given"]

_HEADERS_KEPT = (
    "content-type",
    "x-amzn-requestid",
    "x-amzn-bedrock-content-type",
    "x-amzn-bedrock-input-token-count",
    "x-amzn-bedrock-output-token-count",
)
_NOT_SENT = Response(
    400,
    {"content-type": "application/json"},
    b'{"error": {"message": "evalgate has no reply for this request, and did not send it"}}',
)


def take_off(tape: Tape, request: Request) -> "Flight | None":
    asked, script = recognise(request.url, request.body), tape.script
    if asked is None:
        return None
    if script.given is not None:
        flight: Flight = _Given(tape, request, asked)
    elif script.library and asked.embeds:
        from pytest_evalgate.watch.embeddings import Pooled

        flight = Pooled(tape, request, asked)
    elif script.library and script.case is not None:
        flight = _Replayable(tape, request, asked)
    else:
        flight = Flight(tape, request, asked)
    tape.flights.append(flight)
    return flight


def key_of(repeat: int, by: str, sameness: str, occurrence: int) -> str:
    return f"{repeat}/{by}/{sameness}/{occurrence}"


class Flight:
    """This kind is sent, and only looked at."""

    def __init__(self, tape: Tape, request: Request, asked: ApiRequest) -> None:
        self.answer: Response | None = None
        self.body: bytes | None = None
        self.source: Source = "live"
        self.key: str | None = None  # under which it can be replayed
        self.tape, self.url, self.asked = tape, request.url, asked
        self.status: int | None = None
        self.seconds = 0.0
        self._keys = keys_in(request.url, request.headers)
        self._began = time.perf_counter()
        self._headers: Mapping[str, str] = {}
        self._chunks: list[bytes] = []
        self._size = 0
        self._ending: Ending | None = None
        self._replayed: Exchange | None = None
        # AWS signs the body, so a request with another one would be turned away.
        self.is_signed = request.headers.get("authorization", "").startswith("AWS4-")
        if tape.script.planted and not (asked.embeds or self.is_signed):
            self.body = asked.with_text(tape.script.planted)
            self.asked = (self.body and recognise(request.url, self.body)) or asked
        self.is_altered = self.body is not None

    def unanswered(self) -> Response | None:
        self.ended("broken")
        return None

    def intercepts(self, status: int) -> bool:
        return False

    def instead_of(self, response: Response) -> Response:
        return response

    def started(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self._headers = status, headers

    def received(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self.seconds = time.perf_counter() - self._began
        if self._size <= LARGEST_READ:
            self._chunks.append(chunk)

    def ended(self, how: Ending) -> None:
        self._ending = self._ending or how

    def take(self, response: Response, source: Source, seconds: float) -> Response:
        """As the reply that the app gets, in place of any that came."""
        self.status, self._headers, self._chunks = (
            response.status,
            response.headers,
            [response.body],
        )
        self._size, self._ending, self.source, self.seconds = 0, "complete", source, seconds
        return response

    def play(self, exchange: Exchange, source: Source) -> Response:
        library, text, self._replayed = self.tape.script.library, exchange["body"], exchange
        if exchange.get("binary"):
            body = base64.b64decode(text)
        else:
            body = (library.local(text) if library else text).encode()
        overrun = partial(setattr, self.tape, "spoilt", True)
        watches = exchange.get("unfinished") and source != "given"
        response = Response(200, exchange["headers"], body, overrun if watches else None)
        return self.take(response, source, exchange["seconds"])

    @property
    def was_answered(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def is_over(self) -> bool:
        return self._ending is not None

    @property
    def is_spent(self) -> bool:
        """False for a try that failed: the SDK's next one is the same occurrence."""
        return self._ending != "broken" and (self.was_answered or self.status is None)

    def lacks_key(self, status: int | None) -> bool:
        """By the status, or None for no reply. Gemini answers a wrong key with a 400."""
        could_be = status is None or (status == 400 and self.asked.api.startswith("gemini"))
        return status in (401, 403) or (could_be and not any(map(is_real_key, self._keys)))

    @cached_property
    def request(self) -> Any:
        return each_text(without_media(self.asked.body), partial(without_secrets, keys=self._keys))

    @cached_property
    def sameness(self) -> str:
        library = self.tape.script.library
        if library:
            return library.identity(self.url, self.request)
        return identity(self.url, self.request, ())

    # The rest is for a reply that is over.

    @cached_property
    def content(self) -> bytes | None:
        if self._size > LARGEST_READ:
            return None
        return decoded(self._headers.get("content-encoding", ""), b"".join(self._chunks))

    @cached_property
    def said(self) -> Said:
        return Said() if self.content is None else self.asked.read(self._headers, self.content)

    def model_calls(self) -> list[ModelCall]:
        return [self._model_call(self.said, self.source != "live")] if self.was_answered else []

    def billed(self) -> list[ModelCall]:
        return self.model_calls()

    def _model_call(self, said: Said, replayed: bool) -> ModelCall:
        details = dict(said.tokens)
        sent, got = details.pop("input_tokens", None), details.pop("output_tokens", None)
        safe = partial(without_secrets, keys=self._keys)
        return ModelCall(
            role="task" if self.tape.script.by == APP else "judge",
            model=self.asked.model or said.model,
            served_as=None if self.asked.embeds else said.model,
            provider=self.asked.provider,
            api=self.asked.api,
            request=self.request,
            reply=said.text and safe(said.text),
            tool_calls=each_text(list(said.tool_calls), safe),
            input_tokens=sent,
            output_tokens=got,
            total_tokens=None if sent is None or got is None else sent + got,
            token_details=details,
            cost=said.cost,
            replayed=replayed,
            seconds=self.seconds,
        )

    def exchange(self) -> Exchange | str:
        """Or else why its reply can't be stored."""
        if self._replayed:
            return self._replayed
        content, said, library = self.content, self.said, self.tape.script.library
        if content is None or (len(content) > LARGEST_STORED and not self.asked.embeds):
            return f"is over {LARGEST_STORED // 1_000_000} MB"
        closed_by_app = self.asked.streams and self._ending in (None, "closed")
        if not said.whole and not (closed_by_app and content and not said.failed):
            return "was cut off, or could not be parsed"
        try:
            text, binary = content.decode(), "eventstream" in self._headers.get("content-type", "")
        except UnicodeDecodeError:
            text, binary = content.decode(errors="replace"), True
        # A stream spreads a key over its events.
        whole = f"{text} {said.text} {said.tool_calls}"
        if holds_secret(whole, self._keys) or (library and library.redact(whole) != whole):
            return "holds a key or a signed URL"
        if binary:
            text = base64.b64encode(content).decode()
        marks = {"binary": binary, "unfinished": not said.whole}
        return {
            "url": address(self.url),
            "api": self.asked.api,
            "headers": {
                name: self._headers[name] for name in _HEADERS_KEPT if name in self._headers
            },
            "body": library.portable(text) if library and not binary else text,
            "seconds": round(self.seconds, 3),
            **{name: True for name, holds in marks.items() if holds},
        }


class _Replayable(Flight):
    def __init__(self, tape: Tape, request: Request, asked: ApiRequest) -> None:
        super().__init__(tape, request, asked)
        script, library = tape.script, tape.script.library
        assert library
        assert script.case is not None
        (alike := tape.alike.setdefault(self.sameness, [])).append(self)
        earlier = sum(flight.is_spent for flight in alike[: alike.index(self)])
        self.key = key_of(script.repeat, script.by, self.sameness, earlier)
        keys = [self.key]
        if script.stands_in is not None:
            keys.append(key_of(script.stands_in, script.by, self.sameness, earlier))
        self._of_branch = next(filter(None, map(script.of_branch.get, keys)), None)
        if recorded := next(filter(None, map(script.recorded.get, keys)), None):
            self.answer = self.play(recorded, "recorded")
        elif script.uses_cache and (cached := library.cached(script.case, self.key)):
            self.answer = self.play(cached, "cache")
        elif self._of_branch and library.has_no_key:
            self.answer = self.play(self._of_branch, "branch")
        elif tape.spoilt or self._names_replayed_state():
            tape.spoilt, self.answer = True, self.take(_NOT_SENT, "given", 0.0)

    def _names_replayed_state(self) -> bool:
        """The provider has forgotten it, or never gave it to this account."""
        ids = [name.encode() for name in self.asked.state_ids()]
        replayed = (f.content or b"" for f in self.tape.flights if ids and f.source != "live")
        return any(name in content for content in replayed for name in ids)

    def unanswered(self) -> Response | None:
        return self._without_key() if self._falls_back(None) else super().unanswered()

    def intercepts(self, status: int) -> bool:
        return self._falls_back(status)

    def instead_of(self, response: Response) -> Response:
        return self._without_key()

    def _falls_back(self, status: int | None) -> bool:
        return self._of_branch is not None and self.lacks_key(status)

    def _without_key(self) -> Response:
        assert self._of_branch
        assert self.tape.script.library
        self.tape.script.library.has_no_key = True
        return self.play(self._of_branch, "branch")


class _Given(Flight):
    """Never sent. A request that is new gets the next reply of its kind that is left."""

    def __init__(self, tape: Tape, request: Request, asked: ApiRequest) -> None:
        super().__init__(tape, request, asked)
        used = {id(flight._replayed) for flight in tape.flights}
        kind = [
            exchange
            for exchange in tape.script.given or ()
            if (exchange["api"], exchange["streams"]) == (asked.api, asked.streams)
        ]
        left = [exchange for exchange in kind if id(exchange) not in used]
        same = [exchange for exchange in (*left, *kind) if exchange["sameness"] == self.sameness]
        chosen = next(iter([*same, *left, *kind[-1:] * asked.embeds]), None)
        self.answer = self.play(chosen, "given") if chosen else self.take(_NOT_SENT, "given", 0.0)
        self.is_altered = bool(chosen and chosen.get("swapped"))
