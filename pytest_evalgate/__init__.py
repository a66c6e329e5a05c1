"""A regression gate for LLM and RAG systems.

The public API is what this module, `.metrics` and `.controls` export. The rest is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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


def _import_on_first_use(namespace: dict[str, Any], homes: dict[str, list[str]]) -> None:
    """Gives a package the names that `homes` lists by module, and its own exported modules."""
    package = namespace["__name__"]
    home_of = {name: home for home, names in homes.items() for name in names}

    def find(name: str) -> object:
        if name not in namespace["__all__"]:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{home_of.get(name, name)}")
        return namespace.setdefault(name, getattr(module, name) if name in home_of else module)

    namespace["__getattr__"] = find
    namespace["__dir__"] = lambda: sorted({*namespace, *namespace["__all__"]})


# This module loads in every pytest run of a project.
_import_on_first_use(
    globals(),
    {
        "compare.comparison": ["compare_runs"],
        "plugin.fixture": ["EvalGate"],
        "records.case": ["Case", "Output"],
        "records.errors": ["InputError"],
        "records.metric": ["Score", "metric"],
        "records.result": ["GateResult"],
        "runner.arm": ["Arm"],
    },
)
