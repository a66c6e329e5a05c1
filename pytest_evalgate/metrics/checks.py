"""Checks on what a built-in metric is given: its arguments, and the output's fields."""

from collections.abc import Sequence

from pytest_evalgate.records.case import Output, supplied
from pytest_evalgate.records.errors import InputError


def check_switches(factory: str, **switches: object) -> None:
    """A truthy string such as "false" would silently turn a check round."""
    for option, value in switches.items():
        if not isinstance(value, bool):
            raise InputError(f"{factory}(): {option} must be True or False, not {value!r}.")


def text_of(output: Output, metric_name: str) -> str:
    if output.text is None:
        raise ValueError(
            f"{metric_name} reads output.text, which the task did not supply. "
            "Return a str, or Output(text=...)."
        )
    return output.text


def ranking_of(output: Output, metric_name: str) -> Sequence[str]:
    if not supplied(output.ranking):
        raise ValueError(
            f"{metric_name} reads output.ranking, which the task did not supply. "
            "Return Output(ranking=[...]) with document ids, best first."
        )
    return output.ranking
