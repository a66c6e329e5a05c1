"""A gate to run, the checks that come before any call is paid for, and what its arms share."""

import bdb
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pytest_evalgate import metrics as built_in
from pytest_evalgate.baseline.file import FILE_PATTERN, baseline_name
from pytest_evalgate.gate.order import Groups, seeded_groups, stages
from pytest_evalgate.llm.clients import ModelClients
from pytest_evalgate.llm.meter import Meter
from pytest_evalgate.llm.running import RunningCall, Transcript
from pytest_evalgate.records.case import Case, CaseSet, Output
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.records.metric import ANSWER_RATE, Metric, MetricSpec, metric
from pytest_evalgate.records.result import Finding, GateResult, Place
from pytest_evalgate.records.runs import ArmRun, FollowUp, GateRuns
from pytest_evalgate.records.settings import Settings, check_metric_names
from pytest_evalgate.runner.arm import ArmSpec
from pytest_evalgate.runner.journal import Journal
from pytest_evalgate.runner.task import Task, TaskCall
from pytest_evalgate.text.sanitize import Redact

# By case id, one for each repeat. None for an error or a refusal, which already scores worst.
Befores = Mapping[str, Sequence[Output | None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Flags:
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
    cases: Sequence[str] = ()  # ids or globs: run these alone
    failed: bool = False  # run those alone that the last run found worse
    add: bool = False  # with `recording`: only what the baseline lacks
    pdb: bool = False  # an error of the task or a metric goes to pytest, and so to its debugger
    outputs: Sequence[Path] = ()  # the files that the run itself writes

    @property
    def compares(self) -> bool:
        """Whether the run is held against a baseline."""
        return not (self.recording or self.smoke or self.confirm)


class Watcher:
    """Sees the model calls that the app or a user's metric makes itself. This one sees none."""

    def attach(self, context: "RunContext") -> "RunContext":
        """Once, before any call. The context that it returns is the one to run."""
        return context

    def held_to(self, baseline: ArmRun | None) -> None:
        """Before the first case."""

    def measuring(self, call: Callable[[], Any], by: RunningCall, name: str) -> Callable[[], Any]:
        """One call of the user's metric of this name."""
        return call

    def completed(self, spec: ArmSpec, calls: Sequence[TaskCall]) -> Sequence[TaskCall]:
        """With what their model calls add to the outputs, before these are scored."""
        return calls

    def stored(self, output: Output) -> Output:
        """As a file may hold it."""
        return output

    def resumes(self, output: Output) -> bool:
        """Whether that is enough to score it by."""
        return True

    def follow_up(self, runs: GateRuns, settings: Settings) -> FollowUp | None:
        return None

    def summed_up(self, runs: GateRuns) -> tuple[GateRuns, Sequence[Finding]]:
        return runs, ()

    def wrapped_up(self, result: GateResult) -> GateResult:
        """After the verdict, and any recording."""
        return result

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One gate to run, as it was asked for."""

    id: str
    task: Callable[..., Any]
    settings: Settings
    root: Path
    place: Place
    flags: Flags
    strictness: Mapping[str, Any] = field(default_factory=dict)  # before alpha is shared out
    of_tests: bool = False  # each case is a test, under `evalcase`
    watcher: Watcher = field(default_factory=Watcher)

    @property
    def baseline_path(self) -> Path:
        return self.root / self.settings.baseline_dir / baseline_name(self.id)

    def as_it_runs(self) -> "Job":
        """With the settings that a debugger, and a share of alpha, leave it."""
        flags, settings = self.flags, self.settings
        tracer = getattr(sys.gettrace(), "__self__", None)
        if flags.pdb or flags.cases or flags.failed:  # a breakpoint needs the test's own thread
            settings = replace(settings, concurrency=1, executor=None)
        if flags.pdb or "pydevd" in sys.modules or isinstance(tracer, bdb.Bdb):
            settings = replace(settings, timeout=None, retries=0)
        if settings.share_alpha:  # by baseline files, so that -k and xdist change no verdict
            gates = {self.baseline_path, *self.baseline_path.parent.glob(FILE_PATTERN)}
            settings = replace(settings, alpha=settings.alpha / len(gates))
        return replace(self, settings=settings, strictness=self.settings.strictness())

    @property
    def stops(self) -> Literal["none", "controls", "all"]:
        """Which arms may stop early."""
        flags, setting = self.flags, self.settings.early_stop
        if not flags.compares:
            return "none"
        if (flags.fast or setting is True) and not flags.ablate:
            return "all"
        return "controls" if setting else "none"


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """All that a gate's arms share while they run."""

    job: Job
    task: Task
    case_set: CaseSet  # of the whole gate
    cases: Sequence[Case]  # those that this process runs
    ordered: Sequence[Case]  # those that the seeded order is drawn over
    hashes: Mapping[str, str]  # by case id, from before the task could touch a case
    run_hash: str  # of the cases, and of the settings that shape an output
    metrics: Sequence[Metric]  # bound to this run's judge and models
    refusal_detector: Metric | None  # None for the built-in one
    calls_for_answer: Set[str] = frozenset()  # ids of the cases on which a refusal counts
    answer_rate: MetricSpec | None = None
    # For relative metrics, by "baseline", "base" and "anchor".
    befores: Mapping[str, Befores] = field(default_factory=dict)
    transcript: Transcript = field(default_factory=Transcript)
    clients: ModelClients
    journal: Journal
    redact: Redact

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @property
    def watcher(self) -> Watcher:
        return self.job.watcher

    @property
    def meter(self) -> Meter:
        return self.clients.meter

    @property
    def allowed_errors(self) -> int:
        """Of the whole gate, also where an arm runs a few cases at a time."""
        return self.settings.allowed_errors(len(self.hashes) * self.settings.first_repeats)

    @cached_property
    def groups(self) -> Groups:
        return seeded_groups(self.ordered, self.settings.seed)

    def stages(self, may_stop: bool) -> list[Sequence[Case]]:
        """Under a budget too, so that whole cases are scored before it runs out."""
        if not may_stop and not self.settings.budget:
            return [self.cases]
        own = {case.id: case for case in self.cases}
        return [[own[i] for i in stage if i in own] for stage in stages(self.groups)]

    def close(self) -> None:
        self.transcript.stop()
        self.watcher.close()
        self.journal.close()
        self.clients.close()


def listed_metrics(settings: Settings) -> list[Metric]:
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
    check_metric_names(settings, names + rate, [m.name for m in listed if not m.builtin])
    if settings.store_outputs == "none":
        for name in (found.name for found in listed if found.spec.relative):
            raise InputError(
                f'{name} compares with the baseline\'s outputs, and store_outputs="none" keeps '
                "none. Leave out one of the two."
            )
    _check_variant_names(settings)
    return [replace(found, spec=settings.with_advisory(found.spec)) for found in listed]


def _as_metric(given: Any) -> Metric:
    if isinstance(given, Metric):
        return given
    if (name := getattr(given, "__name__", "")) in built_in.__all__ and given is getattr(
        built_in, name
    ):
        raise InputError(f"metrics.{name} makes a metric, so call it: metrics.{name}().")
    return metric(given)


def _refuse_twins(names: Iterable[str], kind: str, how: str) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"{times} {kind} are named {name!r}. Name them apart {how}.")


def _check_variant_names(settings: Settings) -> None:
    for setting, names, home in (
        ("reference", [settings.reference] if settings.reference else [], "configs"),
        ("random_factors", settings.random_factors, "factors"),
    ):
        known = getattr(settings, home)
        for name in (name for name in names if name not in known):
            hint = suggest(name, known) if known else f"Add it to `{home}`."
            raise InputError(f"{setting} names {name!r}, which is not in `{home}`. {hint}")
