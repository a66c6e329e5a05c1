"""What goes into the system under test, and what comes out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pytest_evalgate.records.codec import digest, quoted, text_digest
from pytest_evalgate.records.cost import ModelCall
from pytest_evalgate.records.errors import WiringError


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One input, with what is known about the right output."""

    id: str
    input: Any
    expected: Any = None  # one answer or a list of acceptable ones, kept as given
    evidence: list[str] = field(default_factory=list)  # gold passages
    relevant: dict[str, int] = field(default_factory=dict)  # document id to grade
    group: str | None = None  # cases that share one are not independent
    tags: list[str] = field(default_factory=list)
    answerable: bool | None = None
    must_pass: bool = False
    meta: dict[str, Any] = field(default_factory=dict)


def case_hash(case: Case) -> str:
    """Covers what a task or metric may score by. Tags, group and must_pass are left out."""
    bare = not (case.evidence or case.relevant or case.meta) and case.answerable is None
    if bare and type(case.input) is type(case.expected) is str:  # the same text, much sooner
        return text_digest(f"[{quoted(case.input)},{quoted(case.expected)},[],{{}},null,{{}}]")
    return digest(
        [case.input, case.expected, case.evidence, case.relevant, case.answerable, case.meta]
    )


def acceptable_answers(case: Case) -> list[Any]:
    """`expected` as a list of alternatives; empty when the case has none."""
    if isinstance(case.expected, (list, tuple)):
        return [answer for answer in case.expected if answer is not None]
    return [] if case.expected is None else [case.expected]


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseSet:
    cases: list[Case]
    path: str | None = None  # the file that `lines` refers to
    lines: dict[str, int] = field(default_factory=dict)  # case id to line, from 1
    columns: dict[str, str] = field(default_factory=dict)  # the field that each one became
    # By id, the hash that the first release made, where it read the case otherwise.
    earlier_hashes: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)  # on how it was read; shown when recording


OUTPUT_LISTS = ("contexts", "ranking", "candidates", "tool_calls")


class NotSupplied(list[Any]):
    """An empty list that a metric can tell from one that the task returned."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Output:
    """What the task produced for one case. Every field is optional."""

    OMITS_DEFAULTS = True  # in JSON, where there is one for each case

    text: str | None = None
    _: KW_ONLY
    contexts: Sequence[str] = field(default_factory=NotSupplied)
    ranking: Sequence[str] = field(default_factory=NotSupplied)  # document ids, best first
    candidates: Sequence[str] = field(default_factory=NotSupplied)
    tool_calls: Sequence[Any] = field(default_factory=NotSupplied)
    usage: Any = None
    meta: Mapping[str, Any] = field(default_factory=dict)
    refusal: str | bool | None = None  # the API's own refusal field
    latency: float | None = None  # seconds; the runner measures it unless the task does
    raw_text: str | None = None  # as the task gave it, where reasoning was cut from `text`
    calls: Sequence[ModelCall] = ()  # to a model; the gate fills this in
    from_calls: Sequence[str] = ()  # the fields that were read from those, as the task gave none

    def __post_init__(self) -> None:
        if self.text is not None and not isinstance(self.text, str):
            raise WiringError(
                f"Output.text must be a str, not {type(self.text).__name__}. "
                "Use str() or json.dumps(), or put the value in meta."
            )
        for name in OUTPUT_LISTS:
            given = getattr(self, name)
            if type(given) is not NotSupplied:
                object.__setattr__(self, name, _own_list(name, given))
        object.__setattr__(self, "meta", _own_meta(self.meta) if self.meta else {})
        if self.latency is not None and type(self.latency) is not float:
            object.__setattr__(self, "latency", _seconds(self.latency))
        if not (self.refusal is None or isinstance(self.refusal, str | bool)):
            object.__setattr__(self, "refusal", bool(self.refusal))


def _own_meta(given: Any) -> dict[str, Any]:
    try:
        return dict(given)
    except (TypeError, ValueError):
        raise WiringError(f"Output.meta must be a dict, not {type(given).__name__}.") from None


def _seconds(given: Any) -> float:
    if hasattr(given, "total_seconds"):
        return float(given.total_seconds())
    if not hasattr(given, "__float__"):
        raise WiringError(f"Output.latency must be seconds, not a {type(given).__name__}.")
    return float(given)


def is_bare_text(output: Output) -> bool:
    """Whether it holds a text and its latency alone, as most do. These take short cuts."""
    return (
        type(output.contexts) is type(output.ranking) is NotSupplied
        and type(output.candidates) is type(output.tool_calls) is NotSupplied
        and output.usage is output.refusal is output.raw_text is None
        and not (output.meta or output.calls)
        and type(output.text) is str
    )


def _own_list(name: str, given: Any) -> list[Any]:
    """A copy, so that a task which reuses its list can't change an earlier output."""
    if given is None:
        return NotSupplied()
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise WiringError(f"Output.{name} must be a list, not {type(given).__name__}.")
    if name == "ranking" and isinstance(given, set | frozenset):
        raise WiringError("Output.ranking is a set, which has no order. Give a list, best first.")
    items = list(given)
    if name == "tool_calls":
        return items
    for item in items:
        is_id_number = name != "contexts" and hasattr(item, "__index__")
        if not isinstance(item, str) and not is_id_number:
            holds = "each passage's text" if name == "contexts" else "document ids alone"
            raise WiringError(f"Output.{name} holds a {type(item).__name__}. Give {holds}.")
    return [str(item) for item in items]


def supplied(items: Sequence[Any]) -> bool:
    """Whether the task set this field of its output, even to an empty list."""
    return not isinstance(items, NotSupplied)


def text_of(output: Output, metric_name: str) -> str:
    if output.text is None:
        raise ValueError(
            f"{metric_name} reads output.text, which the task did not supply. "
            "Return a str, or Output(text=...)."
        )
    return output.text


def whole_text_of(output: Output, metric_name: str) -> str:
    """With any reasoning. A guard reads this: what the app returns can leak, wherever it stands."""
    return output.raw_text or text_of(output, metric_name)


def ranking_of(output: Output, metric_name: str) -> Sequence[str]:
    if not supplied(output.ranking):
        raise ValueError(
            f"{metric_name} reads output.ranking, which the task did not supply. "
            "Return Output(ranking=[...]) with document ids, best first."
        )
    return output.ranking
