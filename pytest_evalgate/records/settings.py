"""Every setting of a gate: its default, what it accepts, and how layers of them merge."""

import dataclasses
import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Literal

from pytest_evalgate.records.codec import to_jsonable
from pytest_evalgate.records.control import Control
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import Metric, MetricSpec, metric

PerMetric = float | Mapping[str, float] | None


Rule = tuple[Callable[[Any], bool], str]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _whole(least: int) -> Rule:
    return (
        lambda v: _is_number(v) and isinstance(v, Integral) and int(v) >= least,
        f"a whole number, {least} or more",
    )


def _one_of(*choices: Any) -> Rule:
    return (
        lambda v: any(type(v) is type(choice) and v == choice for choice in choices),
        " or ".join(repr(choice) for choice in choices),
    )


def _list_of(accepts: Callable[[Any], bool], words: str) -> Rule:
    return (lambda v: isinstance(v, list | tuple) and all(map(accepts, v)), f"a list of {words}")


def _table_of(accepts: Callable[[Any], bool], words: str) -> Rule:
    return (
        lambda v: isinstance(v, Mapping) and all(isinstance(k, str) and accepts(v[k]) for k in v),
        words,
    )


def _per_metric(accepts: Callable[[Any], bool], words: str) -> Rule:
    table, _ = _table_of(accepts, words)
    return (lambda v: accepts(v) or table(v), f"{words}, or a table of them by metric name")


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _has_numbers(table: Any, *keys: str) -> bool:
    return isinstance(table, Mapping) and all(
        key in keys and _is_number(value) and value >= 0 for key, value in table.items()
    )


_SWITCH = _one_of(True, False)
_TEXTS = _list_of(_is_text, "text")

_POSITIVE = _per_metric(lambda v: _is_number(v) and v > 0, "a number above 0")


def _setting(
    default: Any,
    rule: Rule,
    *,
    help: str,
    stored: bool = False,
    decides: bool = False,
    names_metrics: bool = False,
) -> Any:
    """`stored` is for what a verdict, its explanation or a baseline made from it depend on."""
    facts = {
        "rule": rule,
        "help": help,
        "stored": stored or decides,
        "decides": decides,
        "names_metrics": names_metrics,
    }
    if default == {}:
        return field(default_factory=dict, metadata=facts)
    return field(default=default, metadata=facts)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    # What to run.
    cases: Any = _setting(
        None,
        (
            lambda v: isinstance(v, os.PathLike | Iterable) and not isinstance(v, Mapping | bytes),
            "a path or a list of dicts",
        ),
        help="A case file, a BEIR folder or a list of dicts. Required.",
    )
    columns: Mapping[str, str] | None = _setting(
        None,
        _table_of(_is_text, 'a table of field to column, such as {"input": "prompt"}'),
        help="Which column of the case file holds which field.",
    )
    split: str | None = _setting(
        None,
        (_is_text, 'a name, such as "test"'),
        help="Which split of a BEIR folder to read, if not `test`.",
    )
    metrics: Sequence[Any] = _setting(
        (),
        _list_of(callable, "metrics, such as [metrics.token_f1(), my_function]"),
        help="Built-in metrics, or functions of `(case, output)`. Required.",
    )
    controls: Sequence[Control] = _setting(
        (),
        _list_of(lambda v: isinstance(v, Control), "controls, such as [controls.gold_answer()]"),
        help="Changes with a known effect, which the gate must detect.",
    )
    config: Mapping[str, Any] = _setting(
        {},
        _table_of(lambda v: True, 'a table, such as {"top_k": 3}'),
        help="The candidate's settings, read as `arm.config`. Reports say which changed.",
    )
    configs: Mapping[str, Mapping[str, Any]] = _setting(
        {},
        _table_of(
            lambda v: isinstance(v, Mapping), 'named configs, such as {"wide": {"top_k": 10}}'
        ),
        help="Named configs to run and rank beside the candidate.",
    )
    factors: Mapping[str, Sequence[Any]] = _setting(
        {},
        _table_of(
            lambda v: isinstance(v, list | tuple | range) and len(v) > 1,
            'a table of setting to two or more values, such as {"top_k": [1, 3]}',
        ),
        help="Settings and their values, to run as a whole grid.",
    )
    slices: Sequence[Callable[..., Any]] = _setting(
        (),
        _list_of(callable, "functions of (case, output)"),
        help="Functions of `(case, output)` that tag cases.",
    )
    protocol: str | os.PathLike[str] | None = _setting(
        None,
        (lambda v: _is_text(v) or isinstance(v, os.PathLike), "the path of a YAML file"),
        help="The path of a study's protocol.",
    )
    # How to run it.
    executor: Executor | None = _setting(
        None,
        (lambda v: hasattr(v, "submit"), "a concurrent.futures.Executor"),
        help="A `concurrent.futures.Executor` to run the task on.",
    )
    repeats: int | Literal["auto"] = _setting(
        1,
        (lambda v: v == "auto" or _whole(1)[0](v), 'a whole number, 1 or more, or "auto"'),
        stored=True,
        help='Runs of each case, averaged. `"auto"` repeats only where there is doubt.',
    )
    concurrency: int = _setting(1, _whole(1), help="Cases at a time.")
    timeout: float | None = _setting(
        None,
        (lambda v: _is_number(v) and v > 0, "a number of seconds above 0"),
        help="Seconds for one case.",
    )
    retries: int = _setting(2, _whole(0), help="Further tries after a transport error.")
    early_stop: bool | Literal["controls"] = _setting(
        "controls",
        _one_of("controls", True, False),
        help="`True` also stops a clearly regressed candidate; `False` stops nothing.",
    )
    refusals: bool | Callable[..., Any] = _setting(
        True,
        (lambda v: isinstance(v, bool) or callable(v), "True, False or a function"),
        help="Score a refusal as worst where an answer was due. Or your own detector.",
    )
    # What it may cost.
    watch: bool = _setting(True, _SWITCH, help="See the app's own model calls.")
    replay: bool | Mapping[str, Sequence[str]] = _setting(
        False,
        (
            lambda v: (
                isinstance(v, bool)
                or (isinstance(v, Mapping) and [*v] == ["mask"] and _TEXTS[0](v["mask"]))
            ),
            'True, False or regular expressions to pass over, such as {"mask": ["id-[0-9]+"]}',
        ),
        help='Commit and replay model replies. `{"mask": [...]}` also ignores patterns.',
    )
    judge: Mapping[str, Any] | Callable[..., Any] | None = _setting(
        None,
        (
            lambda v: isinstance(v, Mapping) or callable(v),
            'a table, such as {"model": "gpt-6.1-terra"}, or a function',
        ),
        help="The judge's model and endpoint, or a function.",
    )
    prices: Mapping[str, Mapping[str, float]] = _setting(
        {},
        _table_of(
            lambda v: _has_numbers(v, "input", "output") and len(v) == 2,
            'prices for a million tokens by model, such as {"my-model": {"input": 1, "output": 4}}',
        ),
        help="Prices for a million tokens, by model. They replace the built-in table.",
    )
    budget: Mapping[str, float] = _setting(
        {},
        (
            lambda v: _has_numbers(v, "calls", "money", "seconds"),
            'a table of "calls", "money" or "seconds", such as {"calls": 500}',
        ),
        help="Limits on `calls`, `money` and `seconds`, for one run of one gate.",
    )
    # What to store.
    name: str | None = _setting(
        None, (_is_text, "text"), help="An id that survives renaming the test."
    )
    baseline_dir: str | os.PathLike[str] = _setting(
        "baselines",
        (lambda v: _is_text(v) or isinstance(v, os.PathLike), "a path"),
        help="Where baselines go.",
    )
    store_outputs: Literal["none", "text", "full"] = _setting(
        "text",
        _one_of("text", "none", "full"),
        stored=True,
        help='What a baseline keeps of each output: `"none"`, `"text"` or `"full"`.',
    )
    # How to decide.
    alpha: float = _setting(
        0.05,
        (lambda v: _is_number(v) and 0 < v < 1, "a number between 0 and 1, such as 0.05"),
        decides=True,
        help="The two-sided level: at 0.05, an unchanged system fails about 1 run in 40.",
    )
    min_effect_size: float = _setting(
        0.1,
        (lambda v: _is_number(v) and v >= 0, "a number, 0 or more"),
        decides=True,
        help="The smallest drop that counts, in standard deviations of the changes.",
    )
    min_paired_samples: int = _setting(
        5, _whole(2), decides=True, help="The fewest cases, or groups, that can be tested."
    )
    min_delta: PerMetric = _setting(
        None,
        _per_metric(lambda v: _is_number(v) and v >= 0, "a number, 0 or more"),
        decides=True,
        names_metrics=True,
        help="The smallest drop that counts. Unset: 0.001 of the range, or 10% of a cost.",
    )
    correction: Literal["holm", "none"] = _setting(
        "holm",
        _one_of("holm", "none"),
        decides=True,
        help='`"none"` tests each metric at the full `alpha`.',
    )
    test: Literal["t", "mcnemar", "bootstrap"] = _setting(
        "t",
        _one_of("t", "mcnemar", "bootstrap"),
        decides=True,
        help='`"t"`, `"mcnemar"` or `"bootstrap"`.',
    )
    bootstrap: bool = _setting(
        False, _SWITCH, stored=True, help="Also report a bootstrap interval."
    )
    seed: int = _setting(
        0, _whole(0), stored=True, help="For resampling, and for the order in which cases run."
    )
    share_alpha: bool = _setting(
        False, _SWITCH, decides=True, help="Split `alpha` over all of the project's gates."
    )
    advisory: Sequence[str] = _setting(
        (),
        _list_of(_is_text, "metric names"),
        decides=True,
        names_metrics=True,
        help="Names of metrics that are reported and never gate.",
    )
    margin: PerMetric = _setting(
        None,
        _POSITIVE,
        decides=True,
        names_metrics=True,
        help="Pass only if a drop beyond this is ruled out.",
    )
    max_mde: PerMetric = _setting(
        None,
        _POSITIVE,
        decides=True,
        names_metrics=True,
        help="Invalid if a drop of this size could be missed.",
    )
    floors: Mapping[str, float] = _setting(
        {},
        _table_of(_is_number, 'a table of metric name to mean, such as {"token_f1": 0.6}'),
        decides=True,
        names_metrics=True,
        help="The lowest mean allowed, by `metric` or `metric[tag]`.",
    )
    max_broken: int | None = _setting(
        None, _whole(0), decides=True, help="How many cases may break."
    )
    must_pass_threshold: PerMetric = _setting(
        None,
        _per_metric(_is_number, "a number"),
        decides=True,
        names_metrics=True,
        help="What a `must_pass` case has to reach, if not the best score.",
    )
    max_error_rate: float = _setting(
        0.05,
        (lambda v: _is_number(v) and 0 <= v <= 1, "a share from 0 to 1"),
        decides=True,
        help="The share of calls that may fail. One always may, unless this is 0.",
    )
    require_control: bool = _setting(
        False, _SWITCH, decides=True, help="Invalid unless a control was detected."
    )
    gated_slices: Sequence[str] = _setting(
        (),
        _list_of(_is_text, "tags"),
        decides=True,
        help="Tags whose cases are also tested on their own.",
    )
    # How to explain.
    reference: str | None = _setting(
        None,
        (_is_text, "the name of one of `configs`"),
        stored=True,
        help="The entry of `configs` that stands in for the baseline in explanations.",
    )
    random_factors: Sequence[str] = _setting(
        (),
        _list_of(_is_text, "names of `factors`"),
        stored=True,
        help="Names of `factors` to average over, such as a seed.",
    )
    attribution: bool | Literal["judge"] = _setting(
        True,
        _one_of(True, False, "judge"),
        stored=True,
        help='Label the stage that failed each answer. `"judge"` has the flags reviewed.',
    )

    def rules(self) -> dict[str, Any]:
        """The stored settings, as JSON data."""
        return {name: to_jsonable(getattr(self, name)) for name in _those_with("stored")}

    def strictness(self) -> dict[str, Any]:
        """The settings that decide a verdict, and the controls, as JSON data."""
        deciding = {name: to_jsonable(getattr(self, name)) for name in _those_with("decides")}
        return deciding | {
            "controls": [to_jsonable(control.spec) for control in self.controls],
            # Their tags can follow the output, unlike a case's own.
            "slices": [metric(function).name for function in self.slices if self.gated_slices],
        }

    @property
    def auto(self) -> bool:
        return self.repeats == "auto"

    @property
    def first_repeats(self) -> int:
        """How often each case runs before any result is looked at."""
        return 1 if isinstance(self.repeats, str) else self.repeats

    def with_advisory(self, spec: MetricSpec) -> MetricSpec:
        return replace(spec, advisory=True) if spec.name in self.advisory else spec

    def every_config(self) -> dict[str, Any]:
        """All that any arm's config can hold."""
        return {
            "config": self.config,
            "configs": self.configs,
            "controls": {control.name: control.config for control in self.controls},
            "factors": {str(n): {k: v} for n, (k, v) in enumerate(self._factor_levels())},
        }

    def _factor_levels(self) -> list[tuple[str, Any]]:
        return [(name, value) for name, values in self.factors.items() for value in values]

    def allowed_errors(self, calls: int) -> int:
        """One error is allowed however few the calls, unless the rate is 0."""
        rate = self.max_error_rate
        return max(1, math.floor(rate * calls + 1e-9)) if rate else 0


_FIELDS = {f.name: f for f in dataclasses.fields(Settings)}


def _those_with(fact: str) -> list[str]:
    return [name for name, declared in _FIELDS.items() if declared.metadata[fact]]


def for_metric(setting: PerMetric, name: str) -> float | None:
    """A setting that is either one number for all metrics or a table by metric name."""
    return setting.get(name) if isinstance(setting, Mapping) else setting


def check_setting(name: str, value: Any, where: str) -> None:
    if name not in _FIELDS:
        raise InputError(f"{where}: there is no setting {name!r}. {suggest(name, _FIELDS)}")
    accepts, words = _FIELDS[name].metadata["rule"]
    if not (value is None and _FIELDS[name].default is None) and not accepts(value):
        hint = _hint(value, accepts)
        raise InputError(f"{where}: {name} must be {words}, not {_brief(value)}.{hint}")


def _hint(value: Any, accepts: Callable[[Any], bool]) -> str:
    if isinstance(value, list | tuple) and any(map(inspect.isfunction, value)):
        return " A built-in needs its parentheses."
    return " Put it in a list." if not isinstance(value, list | tuple) and accepts([value]) else ""


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(_brief(item) for item in value[:5])}]"
    if isinstance(value, Metric | Control):
        return f"{value.name}"
    return str(getattr(value, "__name__", None) or repr(value))[:80]


def merge_settings(layers: Iterable[tuple[str, Mapping[str, Any]]]) -> Settings:
    """Later layers win. Each comes with its place, for messages. Two tables merge by key."""
    merged: dict[str, Any] = {}
    for where, layer in layers:
        for name, value in layer.items():
            check_setting(name, value, where)
            tables = isinstance(value, Mapping) and isinstance(merged.get(name), Mapping)
            merged[name] = {**merged[name], **value} if tables else value
    return Settings(**merged)


def stored_settings(rules: Mapping[str, Any]) -> Settings:
    """The way back from `Settings.rules`. What a later release added is passed over."""
    return merge_settings([("the result", {k: v for k, v in rules.items() if k in _FIELDS})])


def check_metric_names(
    settings: Settings, known: Sequence[str], with_keys: Sequence[str] = ()
) -> None:
    """A floor on a misspelt metric would guard nothing, in silence.

    The functions in `with_keys` may yet turn out to return a dict.
    """
    starts = tuple(f"{name}." for name in with_keys)
    named: list[tuple[str, Any]] = [
        (key, getattr(settings, key)) for key in _those_with("names_metrics")
    ]
    named += [(f"control {control.name}", control.targets) for control in settings.controls]
    for where, names in named:
        for name in names if isinstance(names, Iterable) else ():
            whole = name.partition("[")[0] if where == "floors" and name.endswith("]") else name
            if name not in known and whole not in known and not name.startswith(starts):
                raise InputError(
                    f"{where} names {name!r}, which is no metric here. {suggest(name, known)}"
                )
