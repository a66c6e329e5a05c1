"""A regression gate for LLM and RAG systems.

The public API is what this module, `.metrics` and `.controls` export. The rest is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_evalgate import controls, metrics
    from pytest_evalgate.compare.comparison import compare_runs
    from pytest_evalgate.plugin.fixture import EvalGate
    from pytest_evalgate.records.case import Case, Output
    from pytest_evalgate.records.errors import InputError
    from pytest_evalgate.records.metric import Score, metric
    from pytest_evalgate.records.result import GateResult
    from pytest_evalgate.runner.arm import Arm

__all__ = [
    "Arm",
    "Case",
    "EvalGate",
    "GateResult",
    "InputError",
    "Output",
    "Score",
    "compare_runs",
    "controls",
    "metric",
    "metrics",
]

# This module loads in every pytest run of a project, so each name is imported on first use.
_HOMES = {
    "Arm": "runner.arm",
    "Case": "records.case",
    "EvalGate": "plugin.fixture",
    "GateResult": "records.result",
    "InputError": "records.errors",
    "Output": "records.case",
    "Score": "records.metric",
    "compare_runs": "compare.comparison",
    "metric": "records.metric",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
