"""The expected answer that a promptfoo test's assertions hold.

promptfoo wants all of a test's assertions to pass, and a list in `expected` wants one. So only one
assertion is carried over, and the others are named.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pytest_evalgate.files.case_fields import is_missing
from pytest_evalgate.files.table import Row
from pytest_evalgate.text.words import clip

# The best first.
_CARRIED = ("equals", "factuality", "similar", "contains", "icontains")
_CARRIED_LISTS = ("contains-any", "icontains-any")
_ORDER = (*_CARRIED, *_CARRIED_LISTS)
# In a CSV, a cell that starts with no type is the text to equal.
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:equals|i?contains(?:-[a-z]+)*|is-(?:json|xml|sql|html|refusal|valid-[a-z-]+)"
    r"|starts-with|regex|similar(?::(?:cosine|dot|euclidean))?|factuality|levenshtein|rouge-[nls]"
    r"|bleu|gleu|meteor|javascript|python|ruby|webhook|llm-rubric|g-eval|model-graded-[a-z-]+"
    r"|answer-relevance|context-(?:faithfulness|recall|relevance)|conversation-relevance|classifier"
    r"|moderation|guardrails|perplexity(?:-score)?|finish-reason|select-best|max-score|word-count"
    r"|search-rubric|tool-call-f1|trace-[a-z-]+|trajectory|cost|latency|pi)"
    r"|(?:fn|eval|grade|file)(?=:))(?:\([\d.]+\))?(?::(.*))?",
    re.DOTALL,
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_NOT_PLAIN = re.compile(r"\{[{%]|^(?:file://|package:)")


class _Assertion(NamedTuple):
    kind: str
    answer: Any  # None if it holds none


class Assertions:
    """Reads each test's answer, and counts what became of its assertions."""

    def __init__(self) -> None:
        self.carried: Counter[str] = Counter()
        self.left: Counter[str] = Counter()

    def expected(self, row: Row, *, wanted: bool) -> Any:
        found = list(_assertions(row.as_typed or row.values, row.values))
        usable = [one for one in found if wanted and one.answer is not None]
        best = min(usable, key=lambda one: _ORDER.index(one.kind), default=None)
        for one in found:
            (self.carried if one is best else self.left)[clip(one.kind, 40)] += 1
        return best.answer if best else None

    def remarks(self) -> Iterator[str]:
        if self.carried:
            yield (
                f"these promptfoo assertions became `expected`: {_counted(self.carried)}. "
                "The gate's metrics decide how it is compared."
            )
        if self.left:
            yield (
                f"these promptfoo assertions were not carried over: {_counted(self.left)}. "
                "Nothing checks them, unless you add a metric."
            )


def _counted(kinds: Counter[str]) -> str:
    return ", ".join(f"{kind} ({count})" for kind, count in kinds.most_common())


def _assertions(typed: Mapping[str, Any], values: Mapping[str, Any]) -> Iterator[_Assertion]:
    given, own = typed.get("assert"), typed.get("vars")
    variables = own if isinstance(own, Mapping) else typed
    for index, one in enumerate(given if isinstance(given, list) else ()):
        if not isinstance(one, Mapping) or "type" not in one:
            yield _Assertion("one with no type", None)
        elif one.get("transform") or values["assert"][index].get("weight") == 0:
            yield _Assertion(f"{one['type']} with a transform or no weight", None)
        else:
            kind, value = str(one["type"]).lower(), one.get("value")
            if kind == "equals" and isinstance(value, list | Mapping):  # as JSON, with its numbers
                yield _Assertion(kind, [values["assert"][index]["value"]])
            else:
                yield _Assertion(kind, _answer(kind, value, variables))
    for name, cell in typed.items():
        if name.lower().startswith("__expected") and not is_missing(cell):
            match = _TYPED_CELL.fullmatch(str(cell).strip())
            kind, value = (match[1], (match[2] or "").strip()) if match else ("equals", cell)
            yield _Assertion(kind, _answer(kind, value, variables))


def _answer(kind: str, value: Any, variables: Mapping[str, Any]) -> Any:
    if kind in _CARRIED_LISTS and isinstance(value, str):
        value = (
            None if '"' in value else [part.strip() for part in value.split(",") if part.strip()]
        )
    if kind in (*_CARRIED_LISTS, "similar") and isinstance(value, list):
        answers = [_plain(item, variables) for item in value]
        return answers if answers and None not in answers else None
    return _plain(value, variables) if kind in _CARRIED else None


def _plain(value: Any, variables: Mapping[str, Any]) -> Any:
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None

    def filled(name: re.Match[str]) -> str:
        given = variables.get(name[1])
        return str(given) if type(given) in (str, int, float) else name[0]

    text = _VARIABLE.sub(filled, value)
    return None if _NOT_PLAIN.search(text) or not text.strip() else text
