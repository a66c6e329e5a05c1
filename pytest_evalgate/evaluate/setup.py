"""Checks a gate's settings and loads what it needs, before any task call is paid for."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pytest_evalgate import metrics as built_in
from pytest_evalgate.baseline.file import FILE_PATTERN, anchor_path, baseline_name
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.metric import ANSWER_RATE, Metric, MetricSpec, metric
from pytest_evalgate.records.result import Place
from pytest_evalgate.records.settings import Settings, check_metric_names
from pytest_evalgate.runner.arm import CANDIDATE


@dataclass(frozen=True, slots=True, kw_only=True)
class Mode:
    """What the command line asks of every gate."""

    recording: bool = False
    accept: str | None = None
    anchor: bool = False
    base: str | None = None
    fast: bool = False
    ablate: bool = False
    smoke: int | None = None
    shard: tuple[int, int] | None = None
    resume: bool = False
    confirm: bool = False
    use_cache: bool = True
    outputs: Sequence[Path] = ()  # the files that the run itself writes


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One gate to run."""

    id: str
    task: Callable[..., Any]
    settings: Settings
    root: Path
    place: Place
    mode: Mode = Mode()

    @property
    def baseline_path(self) -> Path:
        return self.root / self.settings.baseline_dir / baseline_name(self.id)

    @property
    def anchor_path(self) -> Path:
        return anchor_path(self.baseline_path)

    @property
    def stops(self) -> Literal["none", "controls", "all"]:
        """Which arms may stop early."""
        mode, setting = self.mode, self.settings.early_stop
        if mode.recording or mode.smoke or mode.confirm:
            return "none"
        if (mode.fast or setting is True) and not mode.ablate:
            return "all"
        return "controls" if setting else "none"


def with_shared_alpha(job: Job) -> Settings:
    """Counts baseline files, not selected tests, so that -k and xdist change no verdict."""
    if not job.settings.share_alpha:
        return job.settings
    gates = {job.baseline_path, *job.baseline_path.parent.glob(FILE_PATTERN)}
    return replace(job.settings, alpha=job.settings.alpha / len(gates))


def marked_advisory(spec: MetricSpec, settings: Settings) -> MetricSpec:
    return replace(spec, advisory=True) if spec.name in settings.advisory else spec


def listed_metrics(settings: Settings) -> list[Metric]:
    if settings.cases is None:
        raise InputError('the gate has no cases. Add cases="cases.jsonl" to its marker.')
    if not settings.metrics:
        raise InputError("the gate has no metrics. Add metrics=[metrics.token_f1()] to its marker.")
    listed = [_as_metric(given) for given in settings.metrics]
    names = [found.name for found in listed]
    rate = [] if settings.refusals is False else [ANSWER_RATE]
    if ANSWER_RATE in names:
        raise InputError(f"the gate keeps the name {ANSWER_RATE} for itself. Rename your metric.")
    _refuse_twins(names, "metrics", "with name= or @metric(name=...)")
    _refuse_twins(
        [CANDIDATE, *(c.name for c in settings.controls), *settings.configs], "arms", "or drop one"
    )
    check_metric_names(settings, names + rate)
    return [replace(found, spec=marked_advisory(found.spec, settings)) for found in listed]


def _as_metric(given: Any) -> Metric:
    if isinstance(given, Metric):
        return given
    for name in built_in.__all__:
        if given is getattr(built_in, name):
            raise InputError(f"metrics.{name} makes a metric, so call it: metrics.{name}().")
    return metric(given)


def _refuse_twins(names: Iterable[str], kind: str, how: str) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"{times} {kind} are named {name!r}. Name them apart {how}.")
