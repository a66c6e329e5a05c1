"""The handle through which a control reaches into the user's pipeline."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pytest_evalgate.llm.reply import Reply
from pytest_evalgate.llm.running import RunningCall, as_part_of
from pytest_evalgate.records.case import Case, Output
from pytest_evalgate.records.control import Hook, Intervention
from pytest_evalgate.records.cost import CANDIDATE
from pytest_evalgate.records.errors import RunStopped, WiringError
from pytest_evalgate.threads import in_daemon_thread, result_of

_NO_CHAT = (
    "arm.chat does not work on an executor. Use `concurrency` instead, or a client of your own."
)

Messages = str | Sequence[Mapping[str, Any]]
Chat = Callable[..., Reply]
Producer = Callable[[], Iterable[Any]]
AsyncProducer = Callable[[], Awaitable[Iterable[Any]] | Iterable[Any]]


@dataclass(slots=True)
class Trace:
    """What one call of the task did with its arm."""

    passed: dict[Hook, list[Any]] = field(default_factory=dict)  # what went through each hook
    changed: tuple[Hook, ...] = ()
    read_config: bool = False
    stopped: RunStopped | None = None  # by arm.chat; it holds even if the task catches it


NO_ARM = Trace()  # of a task that takes none


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmSpec:
    name: str = CANDIDATE
    config: Mapping[str, Any]
    hooks: Mapping[Hook, Intervention] = field(default_factory=dict)
    # For each case id, the trace of the case that it borrows from.
    partner_traces: Mapping[str, Trace] = field(default_factory=dict)
    own_traces: Mapping[str, Trace] = field(default_factory=dict)  # of its run as the candidate
    serial: int = 0  # tells apart cells whose names read alike
    second_try: bool = False  # of a repeat that has run, so the cache must not answer it
    why: str = ""  # for the progress bar, in place of the name
    calls_before: int = 0  # for the same, in the arm's earlier stages


class Arm:
    """One way of running the task: as the candidate, with another config, or under a control."""

    __slots__ = ("_call", "_case", "_chat", "_spec", "_trace")

    def __init__(self, spec: ArmSpec, case: Case, call: RunningCall, chat: Chat | None) -> None:
        self._spec = spec
        self._case = case
        self._call = call
        self._chat = chat
        self._trace = Trace()

    def __repr__(self) -> str:
        return f"<Arm {self.name}>"

    @property
    def name(self) -> str:
        """The control's or config's name, or "candidate"."""
        return self._spec.name

    @property
    def repeat(self) -> int:
        """Which repeat of the case this is, from 0."""
        return self._call.repeat

    @property
    def config(self) -> dict[str, Any]:
        """The gate's `config`, with this arm's overrides."""
        self._trace.read_config = True
        return {key: copied(value) for key, value in self._spec.config.items()}

    def contexts(self, retrieve: Producer) -> list[Any]:
        """The contexts to hand the reader: `retrieve()`, unless a control changes them."""
        return self._through("contexts", self._start("contexts", retrieve))

    def ranking(self, rank: Producer) -> list[Any]:
        """The document ids to go on with: `rank()`, unless a control changes them."""
        return self._through("ranking", self._start("ranking", rank))

    async def acontexts(self, retrieve: AsyncProducer) -> list[Any]:
        """`contexts`, for an async retriever."""
        return self._through("contexts", await _awaited(self._start("contexts", retrieve)))

    async def aranking(self, rank: AsyncProducer) -> list[Any]:
        """`ranking`, for an async ranker."""
        return self._through("ranking", await _awaited(self._start("ranking", rank)))

    def chat(self, messages: Messages, *, model: str | None = None, **parameters: Any) -> Output:
        """A chat completion from the judge's endpoint, through the gate's cache and budget."""
        sample = -1 - self.repeat if self._spec.second_try else self.repeat
        try:
            if self._chat is None:
                raise RunStopped(_NO_CHAT)
            # The task may be on a thread of its own, which knows nothing of the running call.
            ask = partial(self._chat, messages, repeat=sample, model=model, **parameters)
            reply = as_part_of(self._call, ask)
        except RunStopped as stop:
            self._trace.stopped = stop
            raise
        thought = reply.reasoning_content
        return Output(
            reply.text,
            tool_calls=reply.tool_calls,
            refusal=reply.refusal,
            usage=reply.as_call("task", reply.model).usage,
            meta={} if thought is None else {"reasoning_content": thought},
        )

    async def achat(
        self, messages: Messages, *, model: str | None = None, **parameters: Any
    ) -> Output:
        """`chat`, for an async task."""
        ask = partial(self.chat, messages, model=model, **parameters)
        output: Output = await result_of(in_daemon_thread(ask))
        return output

    def _intervention(self, hook: Hook) -> Intervention | None:
        intervention = self._spec.hooks.get(hook)
        return intervention if intervention and intervention.applies(self._case) else None

    def _start(self, hook: Hook, step: AsyncProducer) -> Any:
        if not callable(step):
            raise WiringError(
                f"arm.{hook} takes a function: write arm.{hook}(lambda: search(...))."
            )
        intervention = self._intervention(hook)
        return [] if intervention and intervention.replaces else step()

    def _through(self, hook: Hook, produced: Any) -> list[Any]:
        if inspect.iscoroutine(produced):
            produced.close()
            raise WiringError(f"this step is async: write `await arm.a{hook}(...)`.")
        if isinstance(produced, str | Mapping) or not isinstance(produced, Iterable):
            kind = type(produced).__name__
            raise WiringError(f"the function given to arm.{hook} must return a list, not {kind}.")
        if hook == "ranking" and isinstance(produced, set | frozenset):
            raise WiringError("arm.ranking was given a set, which has no order. Return a list.")
        items = self._trace.passed[hook] = list(produced)
        if intervention := self._intervention(hook):
            partner = self._spec.partner_traces.get(self._case.id, Trace())
            self._trace.changed += (hook,)
            return list(intervention.change(self._case, items, partner.passed.get(hook, [])))
        return list(items)


def trace_of(arm: Arm) -> Trace:
    """A function, so that it is no part of what a task sees on its arm."""
    return arm._trace


def copied(value: Any) -> Any:
    """Its lists and dicts, which a task may append to. Any other object is shared."""
    if type(value) is list:
        return [copied(item) for item in value]
    return {key: copied(item) for key, item in value.items()} if type(value) is dict else value


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
