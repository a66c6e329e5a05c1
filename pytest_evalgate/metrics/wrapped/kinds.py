"""How each package's scorer is asked about one case, and what its answer means."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from pytest_evalgate.metrics.json_text import parse_model_json
from pytest_evalgate.metrics.tool_calls import Call, expected_calls, made_calls
from pytest_evalgate.metrics.wrapped.state import fresh
from pytest_evalgate.records.case import Case, Output, supplied, text_of
from pytest_evalgate.records.codec import as_text
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Direction, Reads, Score, signature_of

_LABELS = dict.fromkeys(("pass", "yes", "true", "correct"), 1.0)
_LABELS |= dict.fromkeys(("fail", "no", "false", "incorrect"), 0.0)
_RAGAS_COSINES = {"AnswerRelevancy", "ResponseRelevancy", "SemanticSimilarity"}
_RAGAS_RUBRICS = {"RubricsScore", "InstanceRubrics"}
_AUTOEVALS_COMPARING = re.compile(
    r"Levenshtein|ExactMatch|NumericDiff|JSONDiff|ListContains|\w+Similarity|AnswerCorrectness"
    r"|Context(EntityRecall|Recall|Precision)"
)


class Material(NamedTuple):
    case: Case
    output: Output
    expected: Any  # one of the case's acceptable answers, or None
    arguments: Mapping[str, Any]

    @property
    def text(self) -> str:
        return text_of(self.output, "the scorer")

    @property
    def answer(self) -> Any:
        """As data, where it is to be compared with data."""
        if self.expected is not None and not isinstance(self.expected, str):
            with suppress(ValueError):
                return parse_model_json(self.text)
        return self.text

    @property
    def reference(self) -> str | None:
        return None if self.expected is None else as_text(self.expected)

    @property
    def contexts(self) -> list[str] | None:
        return list(self.output.contexts) if supplied(self.output.contexts) else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Adapter:
    name: str
    # Both take a copy of the scorer that is theirs alone. `ask` gives None if it does not apply.
    ask: Callable[[Any, Material], Any]
    read: Callable[[Any, Any], Any]
    is_async: bool = False
    reads_expected: bool = True
    range: tuple[float, float] = (0, 1)
    direction: Direction = "higher"
    reads: Reads = "answer"


def adapter_for(scorer: Any, arguments: Mapping[str, Any], direction: Direction | None) -> Adapter:
    kind = scorer if isinstance(scorer, type) else type(scorer)
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    adapters: dict[str, Callable[[], Adapter]] = {
        "deepeval.BaseMetric": lambda: _deepeval(scorer, direction),
        "ragas.SingleTurnMetric": lambda: _ragas(scorer, arguments),
        "ragas.SimpleBaseMetric": lambda: _ragas(scorer, arguments),
        "autoevals.Scorer": lambda: _autoevals(scorer),
        "pydantic_evals.Evaluator": lambda: _pydantic_evals(scorer),
    }
    make = next((make for base, make in adapters.items() if base in bases), None)
    if make is None:
        raise InputError(
            f"wrap(): {getattr(scorer, '__name__', kind.__name__)} is no single-turn scorer of "
            "DeepEval, Ragas, autoevals or pydantic-evals. Call it in a function of "
            "(case, output), and list that function as the metric."
        )
    if scorer is kind:
        raise InputError(f"wrap(): {kind.__name__} is a class. Write wrap({kind.__name__}(...)).")
    return make()


def _reads(fields: Collection[str], answer: str, contexts: str) -> Reads:
    return "contexts" if contexts in fields and answer not in fields else "answer"


def _deepeval(scorer: Any, direction: Direction | None) -> Adapter:
    listed = getattr(scorer, "evaluation_params", None) or getattr(scorer, "_required_params", ())
    needs = {str(getattr(n, "value", n)) for n in listed} if isinstance(listed, list) else set()
    takes = signature_of(scorer.measure).parameters
    quiet = {"_show_indicator": False} if "_show_indicator" in takes else {}
    lower = not _succeeds_at(scorer, 1.0) and _succeeds_at(scorer, 0.0)

    def ask(own: Any, given: Material) -> Any:
        types, case = import_module("deepeval.test_case"), given.case

        def tools(calls: list[Call] | None) -> list[Any] | None:
            return calls and [
                types.ToolCall(name=name, input_parameters=args if isinstance(args, dict) else None)
                for name, args in calls
            ]

        gold = {"expected_output": given.reference, "context": case.evidence or None}
        fields: dict[str, Any] = {**gold}
        if not needs or needs & {"tools_called", "expected_tools"}:
            fields["tools_called"] = tools(made_calls(given.output))
            fields["expected_tools"] = tools(expected_calls(case, "expected_tools"))
        fields |= given.arguments
        if any(fields[name] is None for name in needs & {*gold, "expected_tools"}):
            return None
        asked = {"input": as_text(case.input), "actual_output": given.output.text}
        asked_with = asked | {"retrieval_context": given.contexts} | fields
        own.async_mode, own.score, own.reason, own.error = False, None, None, None
        return [own.measure(types.LLMTestCase(**asked_with), **quiet)]

    def read(own: Any, returned: list[Any]) -> Score:
        value = returned[0] if own.score is None else own.score
        if own.error or value is None:
            raise ValueError(own.error or "it gave no score")
        threshold, success = getattr(own, "threshold", None), vars(own).get("success")
        judged = direction is None and None not in (threshold, success) and value != threshold
        if judged and success and (value < threshold) != lower:
            raise ValueError(
                f"it succeeds at {value:g}, with a threshold of {threshold:g}. "
                'Say which way is better, as in wrap(..., direction="lower")'
            )
        return Score(value, own.reason)

    title = getattr(scorer, "name", None) or scorer.__name__
    return Adapter(
        name=type(scorer).__name__ if title == "Base Metric" else title,
        ask=ask,
        read=read,
        reads_expected=not needs or "expected_output" in needs,
        direction="lower" if lower else "higher",
        reads="tools"
        if "expected_tools" in needs
        else _reads(needs, "actual_output", "retrieval_context"),
    )


def _succeeds_at(scorer: Any, score: float) -> bool:
    """Asked, not listed: DeepEval turned Toxicity and others round between releases."""
    trial = fresh(scorer)
    with suppress(Exception):  # a user's own may need a finished measurement
        trial.threshold, trial.score, trial.error = 0.5, score, None
        return bool(trial.is_successful())
    return False


def _ragas(scorer: Any, arguments: Mapping[str, Any]) -> Adapter:
    by_sample = hasattr(scorer, "single_turn_ascore")
    takes, needs = _ragas_fields(scorer, by_sample)
    classes = {base.__name__ for base in type(scorer).__mro__}
    if not by_sample and hasattr(scorer, "get_variables") and "llm" not in arguments:
        raise InputError(f'wrap(): {scorer.name} needs its model. Add arguments={{"llm": llm}}.')
    is_async = getattr(arguments.get("llm"), "is_async", True)

    def ask(own: Any, given: Material) -> Any:
        case = given.case
        gold = {"reference": given.reference, "reference_contexts": case.evidence or None}
        gold["reference_context_ids"] = [d for d, g in case.relevant.items() if g > 0] or None
        known = case.meta | gold | {"user_input": as_text(case.input)}
        known |= {"response": given.output.text, "retrieved_contexts": given.contexts}
        known["retrieved_context_ids"] = list(given.output.ranking)
        fields = {k: v for k in takes if (v := known.get(k)) is not None} | dict(given.arguments)
        if missing := needs - fields.keys():
            if missing & gold.keys():
                return None
            raise ValueError(
                f"it needs {', '.join(sorted(missing))}. Return that from the task, as in "
                "Output(text=..., contexts=[...]), or give the case a field of that name"
            )
        if by_sample:
            return own.single_turn_ascore(import_module("ragas").SingleTurnSample(**fields))
        return own.ascore(**fields) if is_async else own.score(**fields)

    def read(_: Any, result: Any) -> Score:
        value, reason = getattr(result, "value", result), getattr(result, "reason", None)
        if value is None:  # a decorated function that raised
            raise ValueError(reason or "it gave no score")
        value = _label(value) if isinstance(value, str) else value
        return Score(0.0 if classes & _RAGAS_COSINES and value < 0 else value, reason)

    return Adapter(
        name=scorer.name,
        ask=ask,
        read=read,
        is_async=is_async,
        reads_expected="reference" in takes,
        range=(1, 5) if classes & _RAGAS_RUBRICS else _ragas_range(scorer),
        direction="lower" if "NoiseSensitivity" in classes else "higher",
        reads="ranking"
        if "retrieved_context_ids" in needs
        else _reads(takes, "response", "retrieved_contexts"),
    )


def _ragas_fields(scorer: Any, by_sample: bool) -> tuple[set[str], set[str]]:
    """Those that it takes, and those that it needs."""
    if by_sample:
        every, needed = (scorer.get_required_columns(with_optional=w) for w in (True, False))
        return set(every.get("SINGLE_TURN", ())), set(needed.get("SINGLE_TURN", ()))
    if hasattr(scorer, "get_variables"):
        return set(scorer.get_variables()), set(scorer.get_variables())
    parameters = signature_of(getattr(scorer, "_func", None) or scorer.ascore).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return {p.name for p in named}, {p.name for p in named if p.default is p.empty}


def _label(value: Any) -> float:
    return _LABELS[word] if (word := str(value).lower()) in _LABELS else float(value)


def _ragas_range(scorer: Any) -> tuple[float, float]:
    allowed: Any = getattr(scorer, "allowed_values", (0, 1))
    try:
        values = list(map(_label, allowed))
        return min(values), max(values)
    except (TypeError, ValueError):
        raise InputError(
            f"wrap(): the values of {scorer.name}, {allowed!r}, have no order. "
            'Give it numbers, or "pass" and "fail".'
        ) from None


def _autoevals(scorer: Any) -> Adapter:
    kind = type(scorer).__name__
    prompt = as_text(getattr(scorer, "messages", ""))
    preset = {*getattr(scorer, "render_args", ()), *getattr(scorer, "_partial_args", dict)()}
    compares = bool(_AUTOEVALS_COMPARING.fullmatch(kind) or re.search(r"{{\W*expected\b", prompt))
    client = getattr(scorer, "client", None)
    is_async = getattr(client, "is_async", type(client).__name__.startswith("Async"))
    blanks = set(re.findall(r"{{\W*(\w+)", prompt)) - preset - {"input", "output", "expected"}

    def ask(own: Any, given: Material) -> Any:
        fields = {name: given.case.meta[name] for name in blanks & given.case.meta.keys()}
        fields |= {"input": as_text(given.case.input), "expected": given.expected}
        if given.contexts is not None:
            fields["context"] = "\n\n".join(given.contexts) if prompt else given.contexts
        fields = {k: v for k, v in fields.items() if k not in preset} | dict(given.arguments)
        if compares and fields.get("expected", "") is None:
            return None
        answer = (
            given.answer if kind in ("ExactMatch", "NumericDiff", "ListContains") else given.text
        )
        return (own.eval_async if is_async else own.eval)(answer, **fields)

    def read(_: Any, result: Any) -> Score:
        if result.error:
            raise ValueError(result.error)
        return Score(result.score, (result.metadata or {}).get("rationale"))

    return Adapter(
        name=getattr(scorer, "name", None) or kind,
        ask=ask,
        read=read,
        is_async=is_async,
        reads_expected=compares or not type(scorer).__module__.startswith("autoevals."),
        reads="contexts" if kind.startswith("Context") else "answer",
    )


def _pydantic_evals(scorer: Any) -> Adapter:
    def ask(own: Any, given: Material) -> Any:
        if given.expected is None and getattr(own, "include_expected_output", False):
            return None
        no_spans = import_module("pydantic_evals.otel._errors").SpanTreeRecordingError
        fields = {
            "name": given.case.id,
            "inputs": given.case.input,
            "metadata": given.case.meta,
            "expected_output": given.expected,
            "output": given.answer,
            "duration": given.output.latency or 0.0,
            "_span_tree": no_spans("A gate records no spans. Use metrics.tools_called()."),
            "attributes": dict(given.output.meta),
            "metrics": {},
        }
        context = import_module("pydantic_evals.evaluators").EvaluatorContext
        return own.evaluate(context(**fields | dict(given.arguments)))

    def read(own: Any, result: Any) -> Any:
        if not isinstance(result, Mapping):
            return Score(getattr(result, "value", result), getattr(result, "reason", None))
        scores = {name: read(own, one) for name, one in result.items()}
        return scores if len(scores) > 1 else next(iter(scores.values()), None)

    return Adapter(
        name=getattr(scorer, "evaluation_name", None) or scorer.get_default_evaluation_name(),
        ask=ask,
        read=read,
        is_async=inspect.iscoroutinefunction(getattr(scorer, "function", scorer.evaluate)),
        reads_expected=getattr(scorer, "include_expected_output", not hasattr(scorer, "model")),
        range=getattr(scorer, "score_range", (0, 1)),
    )
