"""How a score file's columns are read as metrics: range, direction, and whether they gate."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_evalgate.compare.importers.rows import ScoreSource
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import Metric, MetricSpec
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.text.words import listing

_COST_WORDS = re.compile(
    r"costs?|usd|price|latency|latencies|duration|elapsed|seconds|secs|ms|tokens|calls|chars"
    # Names in camel case arrive lower-cased.
    r"|(latency|duration|elapsed|time)(ms|s|seconds)|costusd|(total|avg)(cost|latency)"
    r"|(total|input|output|prompt|completion)tokens|(api|llm|tool)calls|tokencount"
)
_COST_ENDINGS = ("time", "runtime", "length")
_SOUNDS_BAD = re.compile(
    r"errors?|failures?|loss|wer|cer|mae|mse|rmse|perplexity|toxicity|bias|hallucinations?"
)
# token_f1 and tool_calls_correct are scores, whatever else their names mention.
_SCORE_WORDS = re.compile(
    r"f1|score|accuracy|acc|correct|correctness|precision|recall|match|overlap|valid|ok|pass"
)
_NOISE = ["noise", "sensitivity"]
_RANGE = re.compile(r"(-?\d+(?:\.\d+)?)?\.\.(-?\d+(?:\.\d+)?)?")


@dataclass(frozen=True, slots=True)
class MetricChoice:
    name: str
    overrides: dict[str, Any] = field(default_factory=dict)  # fields of MetricSpec
    metric: Metric | None = None  # if one was given, it can score a TREC run


def parse_choice(given: Any) -> MetricChoice:
    """From "name[:lower|:higher][:LOW..HIGH][:gated|:advisory]", or a metric's declaration."""
    if isinstance(given, Metric):
        fields = ("low", "high", "direction", "advisory", "min_delta")
        return MetricChoice(given.name, {name: getattr(given.spec, name) for name in fields}, given)
    if not isinstance(given, str):
        raise InputError(f'metrics takes column names, such as ["score"], not {given!r}.')
    name, overrides = given, dict[str, Any]()
    while ":" in name and (option := _option(name.rpartition(":")[2], given)):
        name, overrides = name.rpartition(":")[0], option | overrides
    return MetricChoice(name.strip(), overrides)


def _option(text: str, whole: str) -> dict[str, Any]:
    word = text.strip().lower()
    if word in ("higher", "lower"):
        return {"direction": word}
    if word in ("gated", "advisory"):
        return {"advisory": word == "advisory"}
    if not (ends := _RANGE.fullmatch(word)):
        return {}
    low, high = (None if end is None else float(end) for end in ends.groups())
    if low is not None and high is not None and low >= high:
        raise InputError(f"{whole}: give the range from lowest to highest, such as 1..5.")
    return {"low": low, "high": high}


def specs_for(
    before: ScoreSource, after: ScoreSource, choices: Sequence[MetricChoice]
) -> dict[str, MetricSpec]:
    chosen = {choice.name.lower(): choice.overrides for choice in choices}
    specs = {}
    for name in dict.fromkeys([*after.columns, *before.columns]):
        scores = [
            (source.name, case.id, value)
            for source in (before, after)
            for case in source.run.cases
            for trial in case.trials
            if (value := trial.scores.get(name)) is not None
        ]
        stored = after.run.spec(name) or before.run.spec(name)
        spec = stored or _inferred(name, [value for *_, value in scores])
        shown = {source.directions[name] for source in (before, after) if name in source.directions}
        if len(shown) > 1:
            raise InputError(
                f"{name} is better when {before.directions[name]} in {before.name}, and when "
                f"{after.directions[name]} in {after.name}. Run both with one version of the tool."
            )
        spec = replace(spec, direction=shown.pop()) if shown else spec
        spec = specs[name] = replace(spec, **chosen.get(name.lower(), {}))
        for source_name, case_id, value in scores:
            if not spec.holds(value):
                raise InputError(
                    f"{source_name}: case {case_id!r} has {name} {value:g}, outside its range"
                    f"{_range(spec)}. Fix the value, or set the range, as in {name}:1..5."
                )
    return specs


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _inferred(name: str, values: Sequence[float]) -> MetricSpec:
    words = _words(name)
    counts_tokens = "token" in words and not {"count", "usage", "total"}.isdisjoint(words)
    is_cost = counts_tokens or any(map(_COST_WORDS.fullmatch, words))
    is_cost = is_cost or any(word in _COST_ENDINGS for word in words[-1:])
    if is_cost and not any(map(_SCORE_WORDS.fullmatch, words)):
        return MetricSpec(
            name=name, low=None, high=None, direction="lower", reads="cost", advisory=True
        )
    if all(0 <= value <= 1 for value in values):
        # The one metric of Ragas that is better when lower.
        return MetricSpec(name=name, direction="lower" if words[:2] == _NOISE else "higher")
    return MetricSpec(name=name, low=None, high=None)


def _range(spec: MetricSpec) -> str:
    return "" if spec.low is None or spec.high is None else f", {spec.low:g} to {spec.high:g}"


def doubtful_directions(
    sources: Sequence[ScoreSource], specs: Sequence[MetricSpec], choices: Sequence[MetricChoice]
) -> Iterator[Finding]:
    """Read the wrong way up, a column would pass every regression and block every gain."""
    settled = {choice.name.lower() for choice in choices if "direction" in choice.overrides}
    for spec in specs:
        if spec.name.lower() in settled or spec.advisory or spec.direction == "lower":
            continue
        if any(spec.name in s.directions or s.run.spec(spec.name) for s in sources):
            continue
        if any(map(_SOUNDS_BAD.fullmatch, _words(spec.name))):
            advice = f"Say which with --metric {spec.name}:lower or {spec.name}:higher."
            what = f"{spec.name} is read as better when higher, but its name suggests lower"
            yield Finding.of("warning", Kind.HOW_READ, what, advice, metrics=[spec.name])


def describe(specs: Sequence[MetricSpec]) -> str:
    alike = defaultdict(list)
    for spec in specs:
        role = ", advisory" if spec.advisory else ""
        alike[f"{spec.direction} is better{_range(spec)}{role}"].append(spec.name)
    return "; ".join(f"{listing(names, 20)}: {how}" for how, names in alike.items())
