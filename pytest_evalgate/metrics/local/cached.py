"""A local model behind the cache: it is loaded only for an input that is not there."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_evalgate.llm.cache import Cache
from pytest_evalgate.metrics.local import models
from pytest_evalgate.metrics.local.models import Vector
from pytest_evalgate.records.codec import digest

_VERSION = 1  # raise it when the same model would give another result, as with other windows
_INPUTS_AT_ONCE = 256  # an interrupted run keeps all but the last of these
_STORED_AS = "<f4"


class CachedModel:
    def __init__(self, kind: str, model: str, cache: Cache | None, metric_name: str) -> None:
        models.check_installed(metric_name)
        self.files = models.folder_hash(model)
        self._kind = kind
        self._model = model
        self._cache = cache
        self._run: Callable[[str, Any], list[Vector]] = (
            models.embed if kind == "embedding" else models.entail
        )

    def read(self, inputs: Sequence[Any]) -> dict[Any, Vector]:
        """The result for each input: a text to embed, or a premise and a claim."""
        keys = {item: digest([_VERSION, self._model, self.files, item], 64) for item in inputs}
        stored = self._cache.get_many(self._kind, list(keys.values())) if self._cache else {}
        missing = [item for item, key in keys.items() if key not in stored]
        for start in range(0, len(missing), _INPUTS_AT_ONCE):
            batch = missing[start : start + _INPUTS_AT_ONCE]
            results = self._run(self._model, [_encodable(item) for item in batch])
            new = {
                keys[item]: result.astype(_STORED_AS).tobytes()
                for item, result in zip(batch, results, strict=True)
            }
            if self._cache:
                self._cache.put_many(self._kind, new)
            stored |= new
        return {item: np.frombuffer(stored[key], _STORED_AS) for item, key in keys.items()}


def _encodable(item: Any) -> Any:
    """Half an emoji, from a stream that was cut, would make a tokenizer reject its whole batch."""
    if isinstance(item, tuple):
        return tuple(map(_encodable, item))
    return item.encode(errors="replace").decode()
