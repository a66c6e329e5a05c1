"""Finds the metric that `judge-check` is asked about."""

import sys
from importlib import import_module
from pathlib import Path

from pytest_evalgate import metrics as built_in
from pytest_evalgate.metrics.refusal import is_refusal
from pytest_evalgate.records.case import text_of
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Metric, make_spec, metric, signature_of
from pytest_evalgate.runner.batch import describe

REFUSAL = "refusal"
_OWN = "Name your own as module:function, such as evals.tone:polite."


def named_metric(name: str) -> Metric:
    """A built-in's name, "refusal" for the refusal detector, or "module:attribute"."""
    if ":" in name:
        return _imported(*name.rsplit(":", 1))
    if name == REFUSAL:
        return Metric(
            spec=make_spec(REFUSAL),
            function=lambda _, output: is_refusal(text_of(output, REFUSAL)),
            builtin=True,
        )
    if name not in built_in.__all__:
        hint = suggest(name, [*built_in.__all__, REFUSAL])
        raise InputError(f"--metric: there is no built-in metric {name!r}. {hint} {_OWN}")
    factory = getattr(built_in, name)
    if any(p.default is p.empty for p in signature_of(factory).parameters.values()):
        raise InputError(
            f"--metric: {name} needs arguments. Write `mine = metrics.{name}(...)` in a file "
            "such as checks.py, and pass --metric checks:mine."
        )
    made: Metric = factory()
    return made


def _imported(module_name: str, attribute: str) -> Metric:
    module_name = module_name.removesuffix(".py").replace("\\", "/").replace("/", ".").lstrip(".")
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` does
    try:
        module = import_module(module_name)
    except Exception as error:
        problem = f"{module_name} can't be imported from this folder ({describe(error)})"
        raise InputError(f"--metric: {problem}. {_OWN}") from None
    found = getattr(module, attribute, None)
    if not callable(found):
        known = [n for n, value in vars(module).items() if callable(value)]
        hint = suggest(attribute, known) if known else _OWN
        raise InputError(f"--metric: {module_name} has no metric {attribute!r}. {hint}")
    return found if isinstance(found, Metric) else metric(found)
