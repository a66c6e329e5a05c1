"""Turns each function in `slices` into tags on the candidate's cases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.metric import metric
from pytest_evalgate.records.runs import ArmRun
from pytest_evalgate.runner.batch import Steps
from pytest_evalgate.runner.measure import Item, measure
from pytest_evalgate.runner.produce import TaskCall
from pytest_evalgate.runner.score import Scoring
from pytest_evalgate.text.words import clip

LONGEST_VALUE = 80


def with_slice_tags(run: ArmRun, produced: Sequence[TaskCall], scoring: Scoring) -> Steps[ArmRun]:
    """Each is shown a case's first output. Where it raises, the tag is "name=error"."""
    functions = scoring.harness.settings.slices
    if not functions:
        return run
    firsts = {i.case.id: Item(i.case, i.output) for i in reversed(produced) if i.output}
    tags, tracebacks = defaultdict(list), dict(run.tracebacks)
    for function in map(metric, functions):
        tally = yield from measure(function, list(firsts.values()), scoring.harness)
        if tally.traceback:
            tracebacks[f"slice {function.name}"] = scoring.redact(tally.traceback)
        for case, attempt in zip(firsts, tally.attempts, strict=True):
            if value := "error" if attempt.error else scoring.redact(_label(attempt.value)):
                tags[case].append(f"{function.name}={clip(value, LONGEST_VALUE)}")
    cases = [replace(case, tags=[*case.tags, *tags[case.id]]) for case in run.cases]
    return replace(run, cases=cases, tracebacks=tracebacks)


def _label(value: Any) -> str:
    text = "" if value is None else as_text(value)
    return {"true": "yes", "false": "no"}.get(text, text)
