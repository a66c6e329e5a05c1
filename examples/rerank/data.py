"""SciFact's queries as cases. docs/evidence.md says where to get the files."""

import csv
import gzip
import hashlib
import json
import os
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("EVALGATE_DATA", ROOT.parent / "shared" / "data")).resolve()
SCIFACT = DATA / "scifact"
TRAINING_QUERIES = 100

SHA256 = {  # the corpus's is of its unpacked bytes
    "corpus.jsonl.gz": "dec31c8182f3d744c7d2c09423756fd1d17cbef75808db13ba01cc0aab4d1ac6",
    "queries.jsonl": "8ff84a7c903f722981cd8d595c022660140c51867b27608a6d4910db86080313",
    "qrels/train.tsv": "ac0902d9b1cb717df182aaff1306175877fdb8f55bb5c3e8597ad694fc8e539f",
}

Judgements = dict[str, dict[str, int]]  # query, then document, to grade


def unpinned(folder: Path) -> list[str]:
    """The study's files that are missing, or differ from those that it was measured on."""

    def sha256(path: Path) -> str:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    paths = {folder / name: pin for name, pin in SHA256.items()}
    return [str(path) for path, pin in paths.items() if not path.is_file() or sha256(path) != pin]


def judgements(split: str) -> Judgements:
    relevant = defaultdict(dict)
    with (SCIFACT / "qrels" / f"{split}.tsv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            relevant[row["query-id"]][row["corpus-id"]] = int(row["score"])
    return dict(relevant)


def by_hash(relevant: Judgements, count: int | None) -> Judgements:
    """The queries whose ids have the smallest SHA-256, so that nobody picks them."""
    ids = sorted(relevant, key=lambda query: hashlib.sha256(query.encode()).digest())
    return {query: relevant[query] for query in ids[:count]}


def groups(relevant: Judgements) -> dict[str, str]:
    """Queries that share a relevant document, also through others, get the least of their ids."""
    found: list[set[str]] = []
    for query, documents in relevant.items():
        linked = [g for g in found if any(documents.keys() & relevant[other] for other in g)]
        found = [g for g in found if g not in linked] + [{query}.union(*linked)]
    return {query: min(group) for group in found for query in group}


def cases(split: str, count: int | None = None) -> list[dict]:
    relevant = by_hash(judgements(split), count)
    group = groups(relevant)
    with (SCIFACT / "queries.jsonl").open(encoding="utf-8") as lines:
        texts = {query["_id"]: query["text"] for query in map(json.loads, lines)}
    return [
        {"id": i, "input": texts[i], "relevant": relevant[i], "group": group[i]} for i in relevant
    ]
