"""A judge's second look at the answers that the overlap rule flagged, and at no others."""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pytest_evalgate.diagnose.attribution import flagged_output
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.llm.judge import Judge
from pytest_evalgate.llm.reply import ModelError
from pytest_evalgate.llm.running import RunningCall, as_part_of
from pytest_evalgate.records.diagnosis import Review
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.runs import CaseRun
from pytest_evalgate.text.sanitize import redactor
from pytest_evalgate.text.words import clip

REVIEW_ARM = "review"
_LONGEST_REASON = 300
_INSTRUCTIONS = """\
Decide whether the contexts support the answer. It is supported when every statement of fact in \
it is made in the contexts, in any wording or language, or follows directly from them. Greetings, \
and remarks that the contexts do not cover something, need no support. Use no knowledge of your \
own. In `reason`, name the first unsupported statement, or say in one sentence why there is none."""
_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "supported": {"type": "boolean"}},
    "required": ["reason", "supported"],
    "additionalProperties": False,
}


def review(gate: GateResult, clients: ModelClients, *, only: str | None = None) -> GateResult:
    """Blocks until done. `only` is one case's id. A case that has a ruling is not asked again.

    Raises InputError if there is a case to review and no judge is set up.
    """
    attribution = gate.diagnosis.attribution if gate.diagnosis else None
    if attribution is None or gate.runs is None:
        return gate
    ruled = {id_ for id_, old in attribution.reviews.items() if old.ruling != "unreviewed"}
    flagged = [
        case
        for case in gate.runs.candidate.cases
        if attribution.labels.get(case.id) == "HALLUCINATION"
        if case.id not in ruled and only in (None, case.id)
    ]
    if not flagged:
        return gate
    judge, stopped = clients.judge, threading.Event()
    redact = redactor(os.environ, clients.settings.config)

    def one(case: CaseRun) -> Review:
        if stopped.is_set():
            return Review(ruling="unreviewed")
        try:
            found = as_part_of(RunningCall(REVIEW_ARM, case.id), _ask, judge, case)
        except (ModelError, RunStopped) as error:
            if isinstance(error, RunStopped):
                stopped.set()
            found = Review(ruling="unreviewed", reason=str(error))
        return replace(found, reason=clip(redact(found.reason), _LONGEST_REASON))

    with ThreadPoolExecutor(judge.threads) as pool:
        reviews = dict(zip((case.id for case in flagged), pool.map(one, flagged), strict=True))
    return with_reviews(gate, {**attribution.reviews, **reviews})


def _ask(judge: Judge, case: CaseRun) -> Review:
    output = flagged_output(case)
    assert output
    data = {"question": case.question, "contexts": output.contexts, "answer": output.text}
    reply = judge.ask(_INSTRUCTIONS, data, _SCHEMA)
    return Review(
        ruling="overturned" if reply["supported"] else "confirmed", reason=reply["reason"]
    )


def with_reviews(gate: GateResult, reviews: Mapping[str, Review]) -> GateResult:
    """The gate with those of the reviews whose cases it flags."""
    if gate.diagnosis is None or (attribution := gate.diagnosis.attribution) is None:
        return gate
    kept = {id_: r for id_, r in reviews.items() if attribution.labels.get(id_) == "HALLUCINATION"}
    attribution = replace(attribution, reviews=kept)
    return replace(gate, diagnosis=replace(gate.diagnosis, attribution=attribution))
