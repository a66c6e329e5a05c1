"""A metric: a scoring function, and the facts about it that the gate needs."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, get_args, overload

from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.codec import LATER, digest
from pytest_evalgate.records.errors import InputError, suggest

Direction = Literal["higher", "lower"]
Reads = Literal["answer", "contexts", "ranking", "tools", "cost"]
MetricFunction = Callable[..., Any]  # of (case, output), or of (case, output, before)

ANSWER_RATE = "answer_rate"


@dataclass(frozen=True, slots=True)
class Score:
    """A metric's value, with the reason to show beside the worst cases."""

    value: float | bool | None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class RuledScore(Score):
    """A score set by a rule, not measured. It gates, but is no sign that the metric is alive."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelScore(Score):
    """Whether a classifier was right, with the two labels that a metric of the whole set needs."""

    expected: str
    predicted: str


@dataclass(frozen=True, slots=True, kw_only=True)
class MetricSpec:
    """What a baseline stores about a metric. An open end of the range is None."""

    name: str
    low: float | None = 0.0
    high: float | None = 1.0
    direction: Direction = "higher"
    reads: Reads = "answer"
    advisory: bool = False
    min_delta: float | None = None
    fingerprint: str | None = None  # None in a score file, which is compared with anything
    # What is tested in place of the mean: "macro_f1", or a percentile such as "p95".
    statistic: str | None = field(default=None, metadata=LATER)
    # It scores an output against the reference's. A baseline holds each one's against itself.
    relative: bool = field(default=False, metadata=LATER)
    # Rises when a built-in is corrected. Unlike a new fingerprint, that costs no baseline.
    revision: int = field(default=0, metadata=LATER)

    @property
    def sign(self) -> int:
        """Multiply a change by this to make "better" positive."""
        return 1 if self.direction == "higher" else -1

    @property
    def best(self) -> float | None:
        return self.high if self.direction == "higher" else self.low

    @property
    def worst(self) -> float | None:
        return self.low if self.direction == "higher" else self.high

    def holds(self, value: float) -> bool:
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)


@dataclass(frozen=True, slots=True, kw_only=True)
class Scorer:
    """A built-in metric, bound to the judge or the model of one run."""

    score: Callable[..., Any]  # of the case, the output, the repeat, and `before` if it is relative
    settings: Mapping[str, Any] = field(default_factory=dict)  # these join the fingerprint
    threads: int = 1
    # Is shown all of an arm's outputs before they are scored, so that a model can batch them.
    warm_up: Callable[[Sequence[tuple[Case, Output]]], None] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Metric:
    """A scoring function with its spec. Calling it calls the function."""

    spec: MetricSpec
    function: MetricFunction = field(repr=False)
    builtin: bool = False
    # A built-in measure of quality, unlike a guard such as "leaks no address", is never rightly
    # constant. If it reads the answer, it scores a refusal best where `answerable` is false.
    quality: bool = False
    # Takes the run's `llm.clients.ModelClients`. Nothing is loaded or contacted before this.
    prepare: Callable[[Any], Scorer] | None = field(default=None, repr=False)
    scorer: Scorer | None = field(default=None, repr=False)  # what `prepare` returned
    judged: bool = False  # it needs the judge, and so a key
    # A judged RAG metric: in its gate, a case that says nothing else calls for an answer.
    wants_answers: bool = False
    timed: bool = False  # it measures latency, which a replayed call can't show
    threads: int = 1  # calls of `function` that may run at once
    key: str | None = None  # where `function` returns a dict, the entry that this one takes

    @property
    def name(self) -> str:
        return self.spec.name

    def __call__(self, case: Case, output: Output, before: Output | None = None) -> Any:
        return self.function(case, output, **({"before": before} if before else {}))


def make_spec(
    name: str,
    *,
    range: tuple[float | None, float | None] = (0, 1),
    direction: Direction = "higher",
    reads: Reads = "answer",
    advisory: bool = False,
    min_delta: float | None = None,
    version: int | str = 1,
    settings: Mapping[str, Any] | None = None,
    revision: int = 0,
) -> MetricSpec:
    """Check a metric's declaration. `settings` holds whatever else changes its scores."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A metric's name must be text, not {name!r}.")
    for option, value, allowed in (("direction", direction, Direction), ("reads", reads, Reads)):
        if value not in get_args(allowed):
            hint = suggest(str(value), get_args(allowed))
            raise InputError(f"Metric {name}: {option}={value!r} is unknown. {hint}")
    if min_delta is not None and not (isinstance(min_delta, Real) and min_delta >= 0):
        raise InputError(f"Metric {name}: min_delta must be a number, 0 or more.")
    low, high = _ends(name, range)
    return MetricSpec(
        name=name,
        low=low,
        high=high,
        direction=direction,
        reads=reads,
        advisory=bool(advisory),
        min_delta=min_delta,
        revision=revision,
        fingerprint=digest([name, str(version), low, high, direction, reads, settings or {}]),
    )


def _ends(name: str, given: Any) -> tuple[float | None, float | None]:
    problem = f"Metric {name}: range must be (lowest, highest), such as (1, 5), not {given!r}."
    try:
        first, second = given
        low = -math.inf if first is None else float(first)
        high = math.inf if second is None else float(second)
    except (TypeError, ValueError):
        raise InputError(problem) from None
    if not low < high:
        raise InputError(f'{problem} If lower is better, add direction="lower".')
    return (low if math.isfinite(low) else None, high if math.isfinite(high) else None)


@overload
def metric(function: MetricFunction, /) -> Metric: ...
@overload
def metric(
    *,
    name: str | None = ...,
    range: tuple[float | None, float | None] = ...,
    direction: Direction = ...,
    reads: Reads = ...,
    advisory: bool = ...,
    min_delta: float | None = ...,
    version: int | str = ...,
) -> Callable[[MetricFunction], Metric]: ...
def metric(
    function: MetricFunction | None = None,
    /,
    *,
    name: str | None = None,
    range: tuple[float | None, float | None] = (0, 1),
    direction: Direction = "higher",
    reads: Reads = "answer",
    advisory: bool = False,
    min_delta: float | None = None,
    version: int | str = 1,
) -> Metric | Callable[[MetricFunction], Metric]:
    """Declare a metric that is not simply "0 to 1, higher is better, scores the answer".

    Raise `version` whenever the function would score the same output differently.

    >>> @metric(range=(1, 5))
    ... def stars(case, output):
    ...     return int(output.meta["stars"])
    >>> stars.name
    'stars'
    """

    def declare(scorer: MetricFunction) -> Metric:
        spec = make_spec(
            _function_name(scorer) if name is None else name,
            range=range,
            direction=direction,
            reads=reads,
            advisory=advisory,
            min_delta=min_delta,
            version=version,
        )
        if _takes_before(scorer):
            spec = replace(spec, relative=True, fingerprint=digest([spec.fingerprint, "before"]))
        return Metric(spec=spec, function=scorer)

    return declare if function is None else declare(function)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """From Python 3.14 on, an annotation may name what only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _takes_before(function: Any) -> bool:
    """One with a default is the user's own setting."""
    if isinstance(function, Metric):
        return function.spec.relative
    try:
        third = list(signature_of(function).parameters.values())[2:3]
    except (TypeError, ValueError):  # some built-in callables have no signature
        return False
    return any(one.name == "before" and one.default is one.empty for one in third)


def _function_name(function: Any) -> str:
    if isinstance(function, Metric):
        return function.name
    named = function if hasattr(function, "__name__") else getattr(function, "func", function)
    return str(getattr(named, "__name__", type(named).__name__))  # `func`: a functools.partial


def check_switches(factory: str, **switches: object) -> None:
    """A truthy string such as "false" would silently turn a check round."""
    for option, value in switches.items():
        if not isinstance(value, bool):
            raise InputError(f"{factory}(): {option} must be True or False, not {value!r}.")
