"""`wrap` on the real packages, which have an environment of their own: `make test-scorers`."""

import asyncio
import inspect
import json
import os
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.util import find_spec

import pytest

from pytest_evalgate import Case, InputError, Output, metrics
from tests.project import questions
from tests.watch.bot import KEY, audited, bill, paid
from tests.watch.providers import Provider, ToolCall

PACKAGES = ("deepeval", "ragas", "autoevals", "pydantic_evals")
if not all(map(find_spec, PACKAGES)):
    pytest.skip("needs the four packages: make test-scorers", allow_module_level=True)

os.environ |= {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_FILE_SYSTEM": "READ_ONLY",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "RAGAS_DO_NOT_TRACK": "true",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
}
import autoevals  # noqa: E402
import deepeval.metrics as de  # noqa: E402
import openai  # noqa: E402
import pydantic_evals.evaluators as pe  # noqa: E402
import ragas.metrics as older_ragas  # noqa: E402
import ragas.metrics.collections as ragas  # noqa: E402
from deepeval.models import OpenAIModel  # noqa: E402
from deepeval.test_case import SingleTurnParams  # noqa: E402
from pydantic_ai.models.openai import OpenAIChatModel  # noqa: E402
from pydantic_ai.providers.openai import OpenAIProvider  # noqa: E402
from ragas.llms import llm_factory  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

MODEL = "gpt-4o-mini"
CASE = Case(id="q", input="question 1", expected="answer1")


@pytest.fixture(autouse=True, scope="module")
def only_loopback():
    looked_up, real = [], socket.getaddrinfo

    def refuse(host, *more, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            looked_up.append(host)
            raise OSError("these tests stay on loopback")
        return real(host, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", refuse)
        yield
    assert looked_up == []


def grader(seen):
    """Right unless the request holds a mistake, in the form that each package asks for."""
    text = seen.raw.decode()
    found = re.search(r"mistake\d+", text)
    good, reason = not found, f"saw {found[0]}" if found else "all is well"
    if "select_choice" in seen.tools:
        return ToolCall("select_choice", {"reasons": reason, "choice": "C" if good else "D"})
    if seen.tools:
        return ToolCall(seen.tools[0], {"reason": reason, "pass": good, "score": float(good)})
    if "Evaluation Steps" in text:
        return json.dumps({"reason": reason, "score": 10 * good})
    if "NLIStatementOutput" in text:
        return json.dumps({"statements": [{"statement": "s", "reason": "r", "verdict": int(good)}]})
    if "StatementGeneratorOutput" in text:
        return json.dumps({"statements": [reason]})
    return json.dumps({"reason": reason, "verdict": int(good), "value": "pass" if good else "fail"})


@pytest.fixture
def server():
    with Provider(grader) as provider:
        yield provider


def scorer_of(kind, url, key=KEY, model=MODEL, rule="It is right."):
    at = {"base_url": f"{url}/v1", "api_key": key}
    if kind == "deepeval":
        shown = [SingleTurnParams.ACTUAL_OUTPUT, SingleTurnParams.EXPECTED_OUTPUT]
        judge = OpenAIModel(model=model, **at)
        return metrics.wrap(de.GEval("Right", shown, evaluation_steps=[rule], model=judge))
    if kind == "autoevals":
        prompt = rule + " {{input}} {{output}} {{expected}}"
        client = openai.OpenAI(**at)
        made = autoevals.LLMClassifier("Right", prompt, {"C": 1, "D": 0}, model, client=client)
        return metrics.wrap(made)
    if kind == "pydantic_evals":
        judge = OpenAIChatModel(model, provider=OpenAIProvider(**at))
        return metrics.wrap(pe.LLMJudge(rule, model=judge), name="right")
    llm = llm_factory(model, client=openai.AsyncOpenAI(**at))
    if kind == "ragas":
        made = older_ragas.DiscreteMetric(name="right", prompt=rule + " {response} {reference}")
        return metrics.wrap(made, arguments={"llm": llm})
    if kind == "ragas_by_sample":
        return metrics.wrap(older_ragas.AspectCritic(name="right", definition=rule, llm=llm))
    return metrics.wrap(ragas.Faithfulness(llm=llm), name="right", version=rule)


def answering(wrong=()):
    def task(case):
        number = int(case.id[1:])
        return Output(f"mistake{number}" if number in wrong else case.expected, contexts=["a fact"])

    return task


def scored(scorer, output="answer1", case=CASE, **options):
    value = metrics.wrap(scorer, **options)(case, Output(output) if type(output) is str else output)
    return asyncio.run(value) if inspect.isawaitable(value) else value


KINDS = [*PACKAGES, "ragas_by_sample", "ragas_collection"]


@pytest.fixture(autouse=True, scope="module")
def loaded(only_loopback):
    """Pytester forgets what a run imports, and these packages import much on first use."""
    with Provider(grader) as provider:
        for kind in KINDS:
            value = scorer_of(kind, provider.url)(CASE, Output("answer1", contexts=["a fact"]))
            assert (asyncio.run(value) if inspect.isawaitable(value) else value).value == 1


@pytest.mark.parametrize("kind", KINDS)
def test_its_calls_are_counted_and_replayed_and_a_drop_has_its_reason(project, server, kind):
    calls = 2 if kind == "ragas_collection" else 1
    gate = {"cases": questions(12), "metrics": [scorer_of(kind, server.url)], "replay": True}
    ran, sent = paid(server, project.record, answering([0]), **gate)
    assert (sent, bill(ran, role="judge")["calls"]) == (12 * calls, 12 * calls)
    assert ran.findings("untied_calls") == []
    assert KEY.encode() not in b"".join(project.files().values())

    shutil.rmtree(project.root / ".evalgate_cache")
    with Provider(grader) as other:
        ran = audited(project, project.check(metrics=[scorer_of(kind, other.url, "placeholder")]))
    assert (ran.verdict, other.requests) == ("pass", [])
    assert ran.metric("right")["current_mean"] == pytest.approx(11 / 12)

    anew = scorer_of(kind, server.url)  # an async client's connections die with a session's loop
    ran, sent = paid(server, project.check, answering(range(8)), metrics=[anew])
    assert (ran.verdict, sent) == ("regressed", 7 * calls)
    assert ran.metric("right")["current_mean"] == pytest.approx(4 / 12)
    if kind in PACKAGES:  # Ragas' other kinds give no reason
        cases = ran.gate["runs"]["candidate"]["cases"]
        reasons = {case["id"]: case["trials"][0]["reasons"]["right"] for case in cases}
        assert [reasons[f"q0{n}"] for n in range(8)] == [f"saw mistake{n}" for n in range(8)]


@pytest.mark.parametrize("kind", PACKAGES)
def test_cases_are_scored_in_parallel(project, server, kind):
    waiting, met = [], threading.Event()

    def answer(seen):
        waiting.append(seen)
        if len(waiting) > 1:
            met.set()
        met.wait(5)
        waiting.pop()
        return grader(seen)

    server.answer = answer
    project.record(answering([0]), cases=questions(8), metrics=[scorer_of(kind, server.url)])
    assert met.is_set()


@pytest.mark.parametrize("kind", KINDS)
def test_the_fingerprint_follows_the_model_and_the_rule_but_no_key_or_address(server, kind):
    def fingerprint(url=server.url, **changes):
        return scorer_of(kind, url, **changes).spec.fingerprint

    with Provider() as other:
        assert fingerprint() == fingerprint(other.url, key="another")
    assert len({fingerprint(), fingerprint(model="gpt-4o"), fingerprint(rule="It is kind.")}) == 3


def test_names_ranges_and_directions(server):
    at = {"base_url": server.url, "api_key": KEY}
    llm, model = llm_factory(MODEL, client=openai.AsyncOpenAI(**at)), OpenAIModel(MODEL, **at)
    table = [
        (de.AnswerRelevancyMetric(model=model), "answer_relevancy", 0, 1, "higher", "answer"),
        (de.ContextualRecallMetric(model=model), "contextual_recall", 0, 1, "higher", "contexts"),
        (de.ToolCorrectnessMetric(model=model), "tool_correctness", 0, 1, "higher", "tools"),
        (ragas.NoiseSensitivity(llm=llm), "noise_sensitivity", 0, 1, "lower", "answer"),
        (ragas.ContextRecall(llm=llm), "context_recall", 0, 1, "higher", "contexts"),
        (ragas.DomainSpecificRubrics(llm=llm), "domain_specific_rubrics", 1, 5, "higher", "answer"),
        (older_ragas.RubricsScore(llm=llm), "domain_specific_rubrics", 1, 5, "higher", "answer"),
        (autoevals.Factuality(), "factuality", 0, 1, "higher", "answer"),
        (autoevals.ContextRecall(), "context_recall", 0, 1, "higher", "contexts"),
        (pe.LLMJudge("Kind."), "llm_judge", 0, 1, "higher", "answer"),
        (pe.GEval("Kind.", ["Read."], (0, 10)), "geval", 0, 10, "higher", "answer"),
    ]
    specs = [metrics.wrap(row[0]).spec for row in table]
    assert [(s.name, s.low, s.high, s.direction, s.reads) for s in specs] == [r[1:] for r in table]


@pytest.mark.parametrize(
    "make", [de.ExactMatchMetric, ragas.ExactMatch, autoevals.ExactMatch, pe.EqualsExpected]
)
def test_any_acceptable_answer_will_do_and_a_case_with_none_is_not_scored(make):
    case = replace(CASE, expected=["other", "answer1"])
    assert [scored(make(), text, case).value for text in ("answer1", "other", "no")] == [1, 1, 0]
    assert scored(make(), case=replace(CASE, expected=None)) is None


def test_data_is_compared_as_data_and_tool_calls_are_passed_on(server):
    for scorer in (pe.EqualsExpected(), autoevals.JSONDiff(), autoevals.ExactMatch()):
        assert scored(scorer, '{"a":  1}', replace(CASE, expected={"a": 1})).value == 1
    assert scored(autoevals.NumericDiff(), "30", replace(CASE, expected=10)).value == 0.5
    tools = de.ToolCorrectnessMetric(model=OpenAIModel(MODEL, KEY, server.url))
    case = replace(CASE, meta={"expected_tools": ["find"]})
    outputs = [Output("done", tool_calls=[{"name": name}]) for name in ("find", "guess")]
    assert [scored(tools, output, case).value for output in outputs] == [1, 0]


def test_a_scorer_that_keeps_notes_on_itself_mixes_no_cases():
    together = threading.Barrier(4, timeout=60)

    class Length(de.BaseMetric):
        def __init__(self):
            self.threshold, self.notes = 0.5, []

        def measure(self, test_case):
            self.notes.append(test_case.actual_output)
            self.score = len(test_case.actual_output) / 10
            together.wait()
            self.reason = " ".join(self.notes)

        async def a_measure(self, test_case):
            raise NotImplementedError

        def is_successful(self):
            return self.score <= self.threshold

    metric, texts = metrics.wrap(Length()), ["a", "bb", "ccc", "dddd"]
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda text: metric(CASE, Output(text)), texts))
    assert [(s.value, s.reason) for s in scores] == [(len(text) / 10, text) for text in texts]
    assert (metric.name, metric.spec.direction) == ("length", "lower")


def test_an_evaluator_with_several_results_gives_several_metrics(project):
    @dataclass
    class Shape(pe.Evaluator):
        def evaluate(self, ctx):
            right = pe.EvaluationReason(ctx.output == ctx.expected_output, "compared")
            return {"right": right, "short": len(ctx.output) < 8}

    ran = project.record(answering([0]), cases=questions(8), metrics=[metrics.wrap(Shape())])
    means = [ran.metric(f"shape.{key}")["current_mean"] for key in ("right", "short")]
    assert means == [7 / 8, 7 / 8]


def test_a_failure_is_an_error_and_never_a_score(server):
    @older_ragas.numeric_metric(name="sums", allowed_values=(0, 10))
    def sums(response: str):
        return 10 / len(response)

    assert scored(sums, "ab").value == 5
    with pytest.raises(ValueError, match="division by zero"):
        scored(sums, "")
    llm = llm_factory(MODEL, client=openai.AsyncOpenAI(base_url=server.url, api_key=KEY))
    with pytest.raises(ValueError, match="needs retrieved_contexts"):
        scored(ragas.Faithfulness(llm=llm))


def test_what_cannot_be_wrapped_says_why(server):
    labels = older_ragas.DiscreteMetric(name="tone", allowed_values=["warm", "cold"], prompt="x")
    model = OpenAIModel(MODEL, KEY, server.url)
    for scorer, options, message in [
        (autoevals.Factuality, {}, r"Write wrap\(Factuality\(\.\.\.\)\)"),
        (labels, {}, "needs its model"),
        (labels, {"arguments": {"llm": None}}, "have no order"),
        (de.TurnRelevancyMetric(model=model), {}, "no single-turn scorer"),
    ]:
        with pytest.raises(InputError, match=message):
            metrics.wrap(scorer, **options)
