"""What an answer cost to produce."""

from pytest_evalgate.metrics.checks import check_switches
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.metric import Metric, make_spec


def latency(*, name: str = "latency", advisory: bool = True) -> Metric:
    """Seconds per case, lower is better. Advisory, since a baseline may be another machine's."""
    check_switches("latency", advisory=advisory)

    def score(case: Case, output: Output) -> float:
        if output.latency is None:
            raise ValueError(
                f"{name} reads output.latency, which was not supplied. "
                "Run the task through a gate, or return Output(latency=seconds)."
            )
        return output.latency

    spec = make_spec(name, range=(0, None), direction="lower", reads="cost", advisory=advisory)
    return Metric(spec=spec, function=score, builtin=True)
