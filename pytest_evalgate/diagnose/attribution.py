"""A label for each answer, from cheap rules: which stage of a RAG system failed it?"""

from collections import Counter
from collections.abc import Collection
from typing import get_args

from pytest_evalgate.diagnose.overlap import Contexts, statements
from pytest_evalgate.diagnose.shifts import samples_between
from pytest_evalgate.metrics.sentences import split_sentences
from pytest_evalgate.records.case import Output, supplied
from pytest_evalgate.records.diagnosis import Attribution, Label
from pytest_evalgate.records.run import CaseRun, Trial
from pytest_evalgate.records.runs import Runs
from pytest_evalgate.records.settings import Settings

# Of a case's repeats, the first of these that any has stands for the case.
_PRECEDENCE: tuple[Label, ...] = ("RETRIEVAL_MISS", "HALLUCINATION", "REFUSAL", "OK", "UNKNOWN")


def attribution(runs: Runs, regressed: Collection[str], settings: Settings) -> Attribution | None:
    cases = runs.candidate.cases
    outputs = (trial.output for case in cases for trial in case.trials if trial.output)
    if not any(output.text is not None and supplied(output.contexts) for output in outputs):
        return None
    labels = {case.id: case_label(case) for case in cases}
    counts = Counter(labels.values())
    return Attribution(
        counts={label: counts[label] for label in get_args(Label)},
        among_worse=dict(Counter(labels[id_] for id_ in _worse(runs, regressed, settings))),
        labels=labels,
    )


def _worse(runs: Runs, regressed: Collection[str], settings: Settings) -> list[str]:
    specs = [s for s in runs.candidate.metrics if s.name in regressed and s.reads != "cost"]
    if not specs or runs.baseline is None:
        return []
    ids = {
        case.id
        for sample in samples_between(runs.baseline, runs.candidate, specs, settings)
        for (_, case), fell in zip(sample.pairs, sample.change * sample.spec.sign < 0, strict=True)
        if fell
    }
    return sorted(ids)


def case_label(case: CaseRun) -> Label:
    labels = (trial_label(case, trial) for trial in case.trials)
    return min(labels, key=_PRECEDENCE.index, default="UNKNOWN")


def trial_label(case: CaseRun, trial: Trial) -> Label:
    """The earliest stage that failed: a refusal or a guess after a miss is the retriever's."""
    output = trial.output
    if output is None:
        return "UNKNOWN"
    contexts = Contexts(output.contexts)
    if supplied(output.contexts) and case.calls_for_answer and _missed(case, trial, contexts):
        return "RETRIEVAL_MISS"
    if trial.refused:
        return "REFUSAL"
    if output.text is None or not supplied(output.contexts):
        return "UNKNOWN"
    supported = contexts.supports(output.text)
    return "UNKNOWN" if supported is None else "OK" if supported else "HALLUCINATION"


def flagged_output(case: CaseRun) -> Output | None:
    """That of the first repeat that the overlap rule flagged."""
    return next((t.output for t in case.trials if trial_label(case, t) == "HALLUCINATION"), None)


def unsupported_sentences(case: CaseRun) -> list[str]:
    output = flagged_output(case) or Output()
    contexts = Contexts(output.contexts)
    return [s for s in statements(output.text or "") if contexts.supports_sentence(s) is False]


def _missed(case: CaseRun, trial: Trial, contexts: Contexts) -> bool:
    if contexts.empty:
        return True
    if any(gold and gold in contexts.text for gold in case.evidence):
        return False
    if any(map(contexts.quotes, case.expected)):
        return False
    if case.evidence:
        return not any(contexts.quotes(s) for gold in case.evidence for s in split_sentences(gold))
    if trial.ranks is not None:
        return not trial.ranks
    return bool(case.expected) and all(contexts.supports(gold) is False for gold in case.expected)
