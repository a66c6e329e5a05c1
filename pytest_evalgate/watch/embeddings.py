"""Embeddings are large and their batches shift, so one pool replays them input by input."""

import json
import time
from typing import Any

from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.watch.apis import ApiRequest, without_media
from pytest_evalgate.watch.apis.shapes import Said
from pytest_evalgate.watch.flight import Flight
from pytest_evalgate.watch.requests import each_text, identity
from pytest_evalgate.watch.tap import Tape
from pytest_evalgate.watch.wire import Request, Response

_KIND = "vectors"


class Pooled(Flight):
    def __init__(self, tape: Tape, request: Request, asked: ApiRequest) -> None:
        super().__init__(tape, request, asked)
        assert tape.script.library
        self._library = library = tape.script.library
        self._inputs, shared = asked.inputs(), asked.without_inputs()
        # With no mask: a vector of another text would be a wrong one.
        self._names = [
            identity(self.url, [shared, each_text(without_media(one), library.portable)], ())
            for one in self._inputs
        ]
        self._pooled = library.load(_KIND, self._names)  # each a vector, its tokens and its seconds
        self._missing = [at for at, name in enumerate(self._names) if name not in self._pooled]
        self._paid: Said | None = None
        if self._names and not self._missing:
            self.answer = self._assembled()
        elif self._pooled and not self.is_signed:
            self.body = asked.only(self._missing)
        else:
            self._pooled, self._missing = {}, list(range(len(self._names)))

    def intercepts(self, status: int) -> bool:
        return 200 <= status < 300

    def instead_of(self, response: Response) -> Response:
        seconds, vectors = time.perf_counter() - self._began, self.asked.vectors(response.body)
        if vectors is None or len(vectors) != len(self._missing):
            return self.take(response, "live", seconds)
        self._paid = self.asked.read(response.headers, response.body)
        tokens = self._paid.tokens.get("input_tokens")
        # A reply counts only its whole batch, so each input gets its share by length.
        sizes = [len(json.dumps(self._inputs[at])) for at in self._missing]
        whole = sum(sizes)
        new = {
            self._names[at]: [vector, tokens and tokens * size / whole, seconds * size / whole]
            for at, vector, size in zip(self._missing, vectors, sizes, strict=True)
        }
        self._library.store(_KIND, new)
        if not self._pooled:
            return self.take(response, "live", seconds)
        self._pooled |= new
        return self._assembled()

    def _assembled(self) -> Response:
        vectors, _, seconds = zip(*(self._pooled[name] for name in self._names), strict=True)
        body = self.asked.reply_of(vectors, self._tokens())
        response = Response(200, {"content-type": "application/json"}, body)
        return self.take(response, "cache" if self._paid is None else "live", sum(seconds))

    def _tokens(self) -> int | None:
        shares: list[Any] = [self._pooled[name][1] for name in self._names]
        return None if None in shares else round(sum(shares))

    def model_calls(self) -> list[ModelCall]:
        if not (self._pooled and self.was_answered):
            return super().model_calls()
        tokens = self._tokens()
        counts = {} if tokens is None else {"input_tokens": tokens, "output_tokens": 0}
        return [self._model_call(Said(tokens=counts), self._paid is None)]

    def billed(self) -> list[ModelCall]:
        """Of a batch that the pool held in part, only the rest."""
        if self._paid is None:
            return self.model_calls()
        return [self._model_call(self._paid, False)]
