"""Fills in answers from where other tools keep them, and reads structured ones as what they are.

This comes after the columns are matched, and leaves `id`, `input` and `meta` alone, so that the
case before it is the one that the first release read, and its hash pairs that release's baselines.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_evalgate.files.case_fields import decoded_or_text, is_python_list
from pytest_evalgate.files.case_promptfoo import Assertions
from pytest_evalgate.files.column_paths import likely_column, value_at
from pytest_evalgate.files.table import (
    NANS,
    Row,
    Table,
    brief,
    folded,
    is_blank,
    setting,
    unboxed,
    without_lost_digits,
)
from pytest_evalgate.records.case import Case

# Folded, and the best first. Beside one of _TRUTHS, `answer` is what some system said.
_TRUTHS = (
    "truth",
    "groundtruthanswer",
    "goldenanswer",
    "goldenanswers",
    "goldanswers",
    "referenceanswers",
    "expectedanswers",
    "idealanswer",
    "trueanswer",
)
_OTHERS = ("referenceoutput", "expectedoutputs", "expectedresult", "bestanswer", "answerkey")
_NESTED = (
    "expected",
    "expectedresponse",
    "expectedoutput",
    "expectedanswer",
    "groundtruth",
    "reference",
    "referenceanswer",
    "answer",
    "answers",
    "output",
    "response",
)
_PLURAL_ENDS = ("answers", "truths", "references", "outputs", "targets", "aliases", "responses")
_UNCHECKED = ("expected_facts", "guidelines")  # MLflow's: all must hold, so they are no `expected`
_SPAN_KEYS = {"text", "answer_start", "answer_end", "start", "end"}


@dataclass(slots=True, kw_only=True)
class Reading:
    """The cases of a table, a row each, as they are filled in."""

    table: Table
    cases: list[Case]
    columns: dict[str, str]  # the field that each one became
    chosen: Mapping[str, str]  # the user's `columns`
    remarks: list[str] = field(default_factory=list)

    def column_of(self, wanted: str) -> str | None:
        return next((name for name, held in self.columns.items() if held == wanted), None)

    def change(self, changes_of: Callable[[Row, Case], Mapping[str, Any]]) -> None:
        for index, (row, case) in enumerate(zip(self.table.rows, self.cases, strict=True)):
            if changes := changes_of(row, case):
                self.cases[index] = replace(case, **changes)


def fill(reading: Reading) -> None:
    names = dict.fromkeys(name for row in reading.table.rows for name in row.values)
    free = {folded(name): name for name in names if name not in reading.columns}
    if "expected" not in reading.chosen and (source := _answer_source(reading, free)):
        _take_expected(reading, source)
    if "assert" in free or any(name.lower().startswith("__expected") for name in free.values()):
        _take_assertions(reading)
    if "defaultTest" in reading.table.beside:
        reading.remarks.append("promptfoo's defaultTest was not carried over.")
    if "expectations" in free or "expectedretrievedcontext" in free:
        reading.change(_retrieved)
    _remark_on_facts(reading, free)
    if reading.table.header_line:
        _drop_nans(reading)
    _read_cells(reading)
    reading.change(_structured)


def _answer_source(reading: Reading, free: Mapping[str, str]) -> str | None:
    """The column or path that holds the right answers, if the matched columns do not."""
    rows, matched = reading.table.rows, reading.column_of("expected")
    truth = next((free[name] for name in _TRUTHS if name in free), None)
    if matched:
        weak = {folded(n) for n, f in reading.columns.items() if f == "expected"}
        has_texts = truth and any(isinstance(row.values.get(truth), str | list) for row in rows)
        return truth if has_texts and weak <= {"answer", "answers"} else None
    if named := truth or next((free[name] for name in _OTHERS if name in free), None):
        return named
    # Beside MLflow's expectations, `outputs` is what the app said.
    holders = ("expectations", "referenceoutputs", "outputs")
    holder = next((free[name] for name in holders if name in free), None)
    exported = [name for name in free.values() if name.startswith("output_")]
    source = _nested_source(reading, holder) if holder else None
    if reading.table.is_reshaped and len(exported) == 1:  # LangSmith's CSV
        source = exported[0]
    if source and folded(source).startswith("output"):
        reading.remarks.append(
            f"{source!r} was read as `expected`, the right answer. If it holds what a system once "
            f"said, correct it first. To say that it is right: {setting('expected', source)}."
        )
    return source


def _nested_source(reading: Reading, holder: str) -> str | None:
    held = (decoded_or_text(row.values.get(holder)) for row in reading.table.rows)
    objects = [one for one in held if isinstance(one, Mapping)]
    keys = {folded(str(key)): str(key) for one in objects for key in one}
    key = next((keys[name] for name in (*_TRUTHS, *_NESTED) if name in keys), None)
    is_mlflow = folded(holder) == "expectations"
    if key is None and len(keys) == 1 and not is_mlflow:
        [key] = keys.values()
    # A chat message is no answer, and a list under another name may be one answer or several.
    values = [one.get(key) for one in objects]
    lists_fit = key and folded(key) not in ("output", "response") and folded(key) in _NESTED
    if key and not any(
        isinstance(v, Mapping) or (isinstance(v, list) and not lists_fit) for v in values
    ):
        return f"{holder}.{key}"
    if keys and not (is_mlflow and {*keys.values()} <= {*_UNCHECKED, "expected_retrieved_context"}):
        likely = likely_column("expected", ({holder: one} for one in objects)) or holder
        reading.remarks.append(
            f"nothing under {holder!r} was read as `expected`. "
            f"To use something: {setting('expected', likely)}."
        )
    return None


def _take_expected(reading: Reading, source: str) -> None:
    def taken(row: Row, case: Case) -> Mapping[str, Any]:
        value = unboxed(value_at(row.values, source))
        if row.as_typed:
            value = without_lost_digits(value, value_at(row.as_typed, source))
        return {"expected": None if is_blank(value) else value}

    reading.change(taken)
    kept = {name: held for name, held in reading.columns.items() if held != "expected"}
    reading.columns = kept | {source: "expected"}


def _take_assertions(reading: Reading) -> None:
    assertions = Assertions()

    def taken(row: Row, case: Case) -> Mapping[str, Any]:
        wanted = case.expected is None and "expected" not in reading.chosen
        answer = assertions.expected(row, wanted=wanted)
        return {} if answer is None else {"expected": answer}

    reading.change(taken)
    reading.remarks += assertions.remarks()


def _retrieved(row: Row, case: Case) -> Mapping[str, Any]:
    """MLflow's documents that should be retrieved."""
    name = "expected_retrieved_context"
    given = decoded_or_text(value_at(row.values, f"expectations.{name}") or row.values.get(name))
    documents = [d for d in given if isinstance(d, Mapping)] if isinstance(given, list) else []
    ids = [d["doc_uri"] for d in documents if isinstance(d.get("doc_uri"), str)]
    texts = [d["content"] for d in documents if isinstance(d.get("content"), str) and d["content"]]
    return {"relevant": case.relevant or dict.fromkeys(ids, 1), "evidence": case.evidence or texts}


def _remark_on_facts(reading: Reading, free: Mapping[str, str]) -> None:
    for name in _UNCHECKED if "expectations" in free or "expectedfacts" in free else ():
        paths = (name, f"expectations.{name}")
        if any(value_at(row.values, path) for row in reading.table.rows for path in paths):
            reading.remarks.append(
                f"MLflow's {name} were not carried over. A metric can read them in `case.meta`."
            )


def _is_nan(value: Any) -> bool:
    return isinstance(value, str) and value in NANS


def _drop_nans(reading: Reading) -> None:
    empty: dict[str, Callable[[], Any]] = {"evidence": list, "relevant": dict, "tags": list}
    fields = {n: f for n, f in reading.columns.items() if f in (*empty, "expected", "group")}

    def dropped(row: Row, case: Case) -> Mapping[str, Any]:
        gone = (held for name, held in fields.items() if _is_nan(row.values.get(name)))
        return {held: empty[held]() if held in empty else None for held in gone}

    pairs = list(zip(reading.table.rows, reading.cases, strict=True))
    if lines := [row.position for row, case in pairs if "expected" in dropped(row, case)]:
        reading.remarks.append(
            f"an expected answer of nan was read as none, first on line {lines[0]} "
            f"({len(lines)} in all). If it is the answer, write NaN."
        )
    reading.change(dropped)


def _read_cells(reading: Reading) -> None:
    """A list in a cell is several answers, unless it may be the one answer that is wanted."""
    column = reading.column_of("expected") or ""
    is_plural = folded(column).endswith(_PLURAL_ENDS)
    if not column or not (is_plural or reading.table.header_line):
        return
    texts = [case.expected.strip() for case in reading.cases if isinstance(case.expected, str)]
    cells = {text: decoded_or_text(text) for text in texts if text.startswith(tuple("[{('"))}
    spans = {text: value for text, value in cells.items() if _answers_in(value) is not None}
    lists = {
        text: value
        for text, value in cells.items()
        if isinstance(value, list) and (is_plural or all(isinstance(v, str) for v in value))
    }
    # Among other literals, as where a program's output is expected, a list is one more.
    as_lists = is_plural or (len(lists) == len(cells) and any(map(is_python_list, lists)))
    read = lists | spans if as_lists else spans
    if is_plural:
        numbers = (text for text in cells if text not in read and text.startswith("["))
        read |= {t: v for t in numbers if isinstance(v := _numbers(t), list)}
    reading.change(
        lambda _, case: (
            {"expected": read[case.expected.strip()]}
            if isinstance(case.expected, str) and case.expected.strip() in read
            else {}
        )
    )
    reading.remarks += _remarks_on_cells(column, list(lists), as_lists=as_lists, plural=is_plural)


def _numbers(text: str) -> Any:
    """A list such as [3, 3.5], which is not taken for one elsewhere: it may be a citation."""
    value = decoded_or_text(f'{{"items": {text}}}')
    return value["items"] if isinstance(value, dict) else None


def _remarks_on_cells(
    column: str, lists: list[str], *, as_lists: bool, plural: bool
) -> Iterator[str]:
    if plural or not lists:
        return
    cell = f"in {column!r}, a cell such as {brief(max(lists, key=len))} was read as"
    if as_lists:
        yield f"{cell} several acceptable answers. If it is one, keep the cases in JSON, as text."
    else:
        yield f"{cell} one answer. If it lists acceptable ones, name the column ground_truths."


def _structured(row: Row, case: Case) -> Mapping[str, Any]:
    changes: dict[str, Any] = {}
    if (answers := _answers_in(case.expected)) is not None:
        changes["expected"] = answers or None
    if case.expected is None and isinstance(scores := case.meta.get("target_scores"), Mapping):
        changes["expected"] = [text for text, score in scores.items() if score == 1] or None
    is_impossible = str(row.values.get("is_impossible")).lower() == "true"
    if case.answerable is None and (is_impossible or answers == []):
        changes["answerable"] = False
    return changes


def _answers_in(value: Any) -> list[str] | None:
    """The texts of SQuAD's spans, or of TriviaQA's aliases. None for any other value."""
    texts: Any = None
    if isinstance(value, Mapping):
        named = {folded(str(key)): unboxed(item) for key, item in value.items()}
        if "answer_start" in value and value.keys() <= _SPAN_KEYS:
            texts = [named["text"]] if isinstance(named.get("text"), str) else named.get("text")
        elif "normalizedaliases" in named and isinstance(named.get("aliases"), list):
            texts = [named.get("value"), *named["aliases"]]
    elif isinstance(value, list) and value:
        is_spans = all(isinstance(item, Mapping) and "answer_start" in item for item in value)
        texts = [item.get("text") for item in value] if is_spans else None
    if isinstance(texts, list) and all(isinstance(text, str) for text in texts):
        return list(dict.fromkeys(texts))
    return None
