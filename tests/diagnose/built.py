"""Diagnosed gates, made from numbers and rankings."""

import json
from contextlib import closing
from dataclasses import replace

from pytest_evalgate import Case, Output, metrics
from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.diagnose.review import review
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.records.result import Place, make_result
from pytest_evalgate.records.runs import ArmRun, CaseRun, GateRuns, Trial, Variant
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.report.terminal import terminal_report
from tests.scored import run_of

POLICY = "Refunds take nine working days to reach your card."
INVENTED = "Every customer also receives a free espresso machine."


def diagnosed(baseline, candidate, variants=(), **settings):
    """With no baseline, it is a recording."""
    rules = Settings(**settings)
    evidence = GateRuns(
        candidate=candidate,
        baseline=baseline,
        variants=variants,
    )
    gate = decide("test_bot.py::test_bot", evidence, rules, recording=baseline is None)
    return diagnose(replace(gate, place=Place(test=gate.id), recording=baseline is None), rules)


def tagged(run, tags):
    cases = [replace(case, tags=own) for case, own in zip(run.cases, tags, strict=True)]
    return replace(run, cases=cases)


def config(name, run):
    return Variant(name=name, kind="config", levels={}, run=run)


def cell(scores, kind="factor", groups=None, **levels):
    return Variant(name=str(levels), kind=kind, levels=levels, run=run_of(scores, groups))


def ranked(queries, k=10):
    """`queries` maps an id to its judgments, candidates and ranking."""
    ndcg, cases = metrics.ndcg(k), []
    for id_, (relevant, candidates, ranking) in queries.items():
        output = Output(ranking=ranking, candidates=candidates)
        ranks = {d: r for r, d in enumerate(dict.fromkeys(ranking), 1) if relevant.get(d, 0) > 0}
        scores = {ndcg.name: ndcg(Case(id=id_, input="", relevant=relevant), output)}
        trial = Trial(scores=scores, output=output, ranks=ranks)
        cases.append(CaseRun(id=id_, relevant=relevant, trials=[trial]))
    return ArmRun(metrics=[ndcg.spec], cases=cases)


def answered(texts):
    """Each answer has POLICY as its context, and scores 1 if it repeats it."""
    run = run_of([text == POLICY for text in texts])
    cases = [
        replace(
            case,
            question="How long do refunds take?",
            calls_for_answer=True,
            trials=[replace(case.trials[0], output=Output(text, contexts=[POLICY]))],
        )
        for case, text in zip(run.cases, texts, strict=True)
    ]
    return replace(run, cases=cases)


def strict_judge(messages, schema):
    return json.dumps({"reason": "I checked.", "supported": INVENTED not in str(messages)})


def reviewed(gate, root, **settings):
    with closing(ModelClients(root=root, settings=Settings(**settings))) as services:
        return review(gate, services)


def printed(gate):
    return "\n".join(line.text for line in terminal_report(make_result([gate]), verbose=True))


def said(gate):
    return " ".join(printed(gate).split())
