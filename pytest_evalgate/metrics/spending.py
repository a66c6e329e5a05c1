"""What an answer cost to produce. Lower is better, and a rise under 10% is of no interest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.cost import ModelCall, reported_calls
from pytest_evalgate.records.errors import WiringError
from pytest_evalgate.records.metric import Metric, Scorer, check_switches, make_spec

_NO_COUNTS = (
    "a call reported no token counts, and unknown is not 0. "
    'A stream from OpenAI needs stream_options={"include_usage": True}'
)


def latency(*, name: str = "latency", advisory: bool = True) -> Metric:
    """Seconds per case. Advisory, since a baseline may be another machine's."""

    def seconds(output: Output) -> float:
        if output.latency is None:
            raise ValueError(
                f"{name} reads output.latency, which was not supplied. "
                "Run the task through a gate, or return Output(latency=seconds)."
            )
        return output.latency

    return replace(_cost_metric("latency", name, advisory, seconds), timed=True)


def calls(*, name: str = "calls", advisory: bool = False) -> Metric:
    """The task's model calls per case, whether or not the cache answered them."""
    return _cost_metric("calls", name, advisory, lambda output: len(_calls(output, name)))


def tokens(*, name: str = "tokens", advisory: bool = False) -> Metric:
    """The task's input and output tokens per case."""

    def total(output: Output) -> float:
        counts = [call.total_tokens for call in _calls(output, name)]
        if None in counts:
            raise WiringError(_NO_COUNTS)
        return sum(filter(None, counts))

    return _cost_metric("tokens", name, advisory, total)


def cost(*, name: str = "cost", advisory: bool = False) -> Metric:
    """The task's money per case: each call's own `cost`, or else its tokens, priced."""

    def total(output: Output, price: Callable[..., float | None] = lambda call: call.cost) -> float:
        return sum(_money(call, price) for call in _calls(output, name))

    def prepare(clients: Any) -> Scorer:
        return Scorer(score=lambda case, output, repeat: total(output, clients.meter.price))

    return replace(_cost_metric("cost", name, advisory, total), prepare=prepare)


def _money(call: ModelCall, price: Callable[..., float | None]) -> float:
    if call.cost is None and call.input_tokens is None and call.total_tokens is None:
        raise WiringError(_NO_COUNTS)
    if (money := price(call)) is None:
        raise WiringError(
            f"a call to {call.model or 'an unnamed model'} can't be priced. Its usage needs "
            'a "cost", or token counts and a "model" that is in `prices` (without that setting, '
            "one that genai-prices lists)"
        )
    return money


def _calls(output: Output, name: str) -> list[ModelCall]:
    if output.usage is None:
        raise WiringError(
            f"{name} reads output.usage, which the task did not supply, and no watched call "
            "stands in for it. Return "
            "Output(usage=response.usage), or [] for no call, or call the model with arm.chat()."
        )
    return reported_calls(output.usage)


def _cost_metric(
    factory: str, name: str, advisory: bool, measure: Callable[[Output], float]
) -> Metric:
    check_switches(factory, advisory=advisory)

    def score(case: Case, output: Output) -> float:
        return measure(output)

    spec = make_spec(
        name,
        range=(0, None),
        direction="lower",
        reads="cost",
        advisory=advisory,
        settings={"kind": factory},
        revision=int(factory in ("tokens", "cost")),  # cached and thinking tokens count
    )
    return Metric(spec=spec, function=score, builtin=True)
