"""The error that users see as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, setting or argument can't be used. The message says where, why and how to fix it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or all of them if none is near."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


class WiringError(TypeError, ValueError):
    """An output does not have the form that is read. That seldom depends on the case."""


class RunStopped(Exception):
    """Ends a gate at once, as invalid: no later case could fare better."""


class ExplainedError(Exception):
    """An error that becomes a finding, and so keeps what happened apart from what to do."""

    def __init__(self, what: str, advice: str) -> None:
        super().__init__(what, advice)
        self.what, self.advice = what, advice

    def __str__(self) -> str:
        return f"{self.what}. {self.advice}"
