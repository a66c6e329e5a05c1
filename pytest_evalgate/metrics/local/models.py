"""The sentence-transformers models behind the local metrics. Each loads at its first use."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_evalgate.metrics.local.windows import TokenStarts, Window, windows
from pytest_evalgate.records.codec import digest
from pytest_evalgate.records.errors import InputError, RunStopped
from pytest_evalgate.text.words import clip, listing

Vector = NDArray[np.float32]

# Room for special tokens, and for a cut word that takes more tokens than it did whole.
_SPARE_TOKENS = 8


def check_installed(metric_name: str) -> None:
    if find_spec("sentence_transformers") is None:
        raise InputError(
            f"{metric_name} needs sentence-transformers, from pytest-evalgate's `local` extra. "
            'Install it: pip install "sentence-transformers>=4.0"'
        )


def folder_hash(model: str) -> str | None:
    """A model that is trained again keeps its path, and must not meet its earlier scores."""
    folder = Path(model)
    if not folder.is_dir():
        return None
    hashes = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in name.parts):
            with path.open("rb") as file:
                hashes[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)


@cache
def load(kind: str, model: str) -> Any:
    import sentence_transformers

    try:
        return getattr(sentence_transformers, kind)(model)
    except (OSError, ValueError) as error:
        cause = clip(" ".join(str(error).split()), 200)
        raise RunStopped(
            f"The model {model!r} could not be loaded. Give model= a name on the Hugging Face "
            f"hub, which must be reachable the first time, or a folder. The cause: {cause}"
        ) from None


def _token_starts(tokenizer: Any) -> TokenStarts:
    def starts(text: str) -> list[int]:
        read = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return [start for start, _ in read["offset_mapping"]]

    return starts


def embed(model: str, texts: Sequence[str]) -> list[Vector]:
    """Unit vectors. A long text's is the mean of its windows', weighted by their tokens."""
    encoder = load("SentenceTransformer", model)
    if callable(encoder.tokenizer):
        starts, most = _token_starts(encoder.tokenizer), encoder.max_seq_length - _SPARE_TOKENS
        cut = [windows(text, starts, most) for text in texts]
    else:  # a static model averages its tokens' vectors, and so can read any length
        encoder.tokenizer.no_truncation()
        cut = [[Window(text, 1)] for text in texts]
    pieces = [window.text for parts in cut for window in parts]
    vectors = iter(encoder.encode(pieces, normalize_embeddings=True, show_progress_bar=False))
    sums = [sum(next(vectors) * max(1, window.tokens) for window in parts) for parts in cut]
    # A static model gives zeros for a text in which it knows no token.
    return [np.asarray(total / (np.linalg.norm(total) or 1), np.float32) for total in sums]


def entail(model: str, pairs: Sequence[tuple[str, str]]) -> list[Vector]:
    """For each (premise, claim), the probability of entailment. Every part of a claim needs it."""
    encoder = load("CrossEncoder", model)
    column = _entailment_column(model, encoder.config.id2label)
    starts = _token_starts(encoder.tokenizer)
    most = (encoder.tokenizer.model_max_length - _SPARE_TOKENS) // 2
    readings = [
        (window.tokens + part.tokens, window.text, part.text, index)
        for index, (premise, claim) in enumerate(pairs)
        for part in windows(claim, starts, most)
        for window in windows(premise, starts, most)
    ]
    readings.sort()  # like lengths share a batch, with little padding
    chances = encoder.predict(
        [(premise, part) for _, premise, part, _ in readings],
        batch_size=16,
        apply_softmax=True,
        show_progress_bar=False,
    )
    best: list[defaultdict[str, float]] = [defaultdict(float) for _ in pairs]
    for (_, _, part, index), chance in zip(readings, chances[:, column], strict=True):
        best[index][part] = max(best[index][part], chance)
    return [np.array([min(parts.values())], np.float32) for parts in best]


def _entailment_column(model: str, labels: dict[int, str]) -> int:
    for column, label in labels.items():
        if label.lower() == "entailment":
            return column
    raise RunStopped(
        f"The model {model!r} has no 'entailment' label, only {listing(list(labels.values()))}. "
        "Give model= a cross-encoder that was trained for natural language inference."
    )
