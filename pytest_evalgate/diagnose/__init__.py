"""Says what broke, from a gate's per-case records alone."""

from pytest_evalgate.records.result import GateResult
from pytest_evalgate.records.settings import Settings


def diagnose(gate: GateResult, settings: Settings) -> GateResult:
    return gate
