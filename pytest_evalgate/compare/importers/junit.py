"""JUnit XML, as a file or a folder of them. Each test is a case, scored as `passed`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException, ElementTree

from pytest_evalgate.compare.importers.rows import Names, ScoreSource, shortest_names
from pytest_evalgate.files.text import file_error, read_text, shown
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial
from pytest_evalgate.text.words import clip, count, listing

PASSED = "passed"
_LONGEST_REASON = 600
_RUN_AGAIN = "It failed, and was run again."
_ROOTS = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")
_OTHER_TRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")  # Surefire's
_GO_TEST = re.compile(r"(Test|Example|Benchmark|Fuzz)\S*")
# The names and messages of entries that stand for tests which could not run.
_STAND_IN_NAME = re.compile(
    r"|TestMain|Failure|\[(build|setup) failed\]|initializationError|classMethod"
    r"|Test execution failure: .*|.*\"(before|after) (all|each)\" hook.*"
)
_STAND_IN_SUITES = ("Test suite failed to run", "vitest unhandled errors")
_STAND_IN_MESSAGES = ("collection failure", "internal error", "Build error", "No test result found")


@dataclass(slots=True)
class _Tests:
    """What the reports of one side hold."""

    tries: dict[Names, list[Trial]] = field(default_factory=lambda: defaultdict(list))
    not_run: list[str] = field(default_factory=list)  # what kept tests from running
    twins: list[str] = field(default_factory=list)  # names that may be those of several tests
    jest_files: list[str] = field(default_factory=list)


def read_file(path: Path, text: str) -> ScoreSource:
    root = _parse(path, text)
    if root.tag not in _ROOTS:
        problem = f"this XML starts with <{clip(root.tag, 40)}>, so it is no JUnit report"
        raise file_error(path, None, f"{problem}. Give one that starts with <testsuites>.")
    return _read(path, [root])


def read_folder(folder: Path) -> ScoreSource:
    roots = [_parse(path, read_text(path)) for path in sorted(folder.rglob("*.xml"))]
    if reports := [root for root in roots if root.tag in _ROOTS]:
        return _read(folder, reports)
    raise file_error(folder, None, "this is a folder with no JUnit XML. Give the path of a file.")


def lost_files(before: ScoreSource, after: ScoreSource) -> Iterator[Finding]:
    """Unless it is told otherwise, jest-junit says nothing of a file that fails to load."""
    if 0 < len(after.jest_files) < len(before.jest_files):
        gone = list(Counter(before.jest_files) - Counter(after.jest_files))
        what = f"{after.name} lacks a whole test file ({listing(gone, 3)})"
        advice = (
            "Jest's report leaves out a file that fails to load, so look at its log. "
            f"If the file was deleted, delete its <testsuite> from {before.name}."
        )
        yield Finding.of("invalid", Kind.SCORE_FILE, what, advice)


def _parse(path: Path, text: str) -> Element:
    try:
        root = ElementTree.fromstring(text)
    except DefusedXmlException:
        line = text.count("\n", 0, max(0, text.find("<!ENTITY"))) + 1
        problem = "the XML declares an entity, which is never expanded"
        raise file_error(path, line, f"{problem}. Delete its <!DOCTYPE>.") from None
    except ElementTree.ParseError as error:
        problem = f"not valid XML ({ErrorString(error.code)})"
        fix = "Run the tests to their end, and give the report as it was written."
        raise file_error(path, error.position[0], f"{problem}. {fix}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _read(path: Path, roots: Sequence[Element]) -> ScoreSource:
    tests = _Tests()
    for root in roots:
        seen: set[Names] = set()
        for suite in root.iter():
            if suite.tag in _ROOTS:
                _add_suite(tests, root, suite, seen)
        # gotestsum may give a package that does not compile no entry at all.
        if _number(root, "errors") > sum(1 for _ in root.iter("error")):
            tests.not_run.append("an error outside any test, such as a failed build")
    if not tests.tries and not tests.not_run:
        raise file_error(path, None, "this JUnit report has no tests. Run the tests again.")
    ids = shortest_names(tests.tries)
    cases = [CaseRun(id=ids[names], trials=tries) for names, tries in tests.tries.items() if tries]
    return ScoreSource(
        name=shown(path),
        run=ArmRun(metrics=(), cases=cases),
        columns=[PASSED],
        layout="JUnit XML, paired by class and name",
        findings=list(_findings(shown(path), tests)),
        names={case_id: names for names, case_id in ids.items()},
        jest_files=tests.jest_files,
    )


def _findings(name: str, tests: _Tests) -> Iterator[Finding]:
    if causes := list(dict.fromkeys(tests.not_run)):
        what = f"{name} is the report of an incomplete run"
        advice = f"It shows {listing(causes, 3)}. Fix that, and run the tests again."
        yield Finding.of("invalid", Kind.SCORE_FILE, what, advice)
    if twins := list(dict.fromkeys(tests.twins)):
        what = f"{name} has several tests under {count(len(twins), 'name')} ({listing(twins, 3)})"
        advice = "They are paired by their order, or averaged. Give each test its own name."
        yield Finding.of("warning", Kind.SCORE_FILE, what, advice)


def _add_suite(tests: _Tests, root: Element, suite: Element, seen: set[Names]) -> None:
    entries, tool = suite.findall("testcase"), _tool(root, suite)
    if tool == "jest" and suite.tag == "testsuite":
        file = entries[0].get("file") if entries else None
        tests.jest_files.append(file or suite.get("name", ""))
    parents = _parents(entries, "/" if tool == "go" else " > ")
    by_name: dict[Names, list[Element]] = defaultdict(list)
    numbers: Counter[Names] = Counter()
    for entry in entries:
        if cause := _why_not_run(entry, suite, tool, parents):
            tests.not_run.append(cause)
            continue
        names = _names(entry, suite)
        if tool in ("jest", "vitest", "surefire"):  # these write one entry for each test
            numbers[names] += 1
            tests.twins += [names[0]] * (numbers[names] > 1)
            names = (*names, f"{names[-1]} [{numbers[names]}]")
        by_name[names].append(entry)
    hides_reruns = tool in ("pytest", None) and _has_uncounted(suite, entries)
    for names, own in by_name.items():
        if tool not in ("pytest", "go") and (names in seen or (own[1:] and not hides_reruns)):
            tests.twins.append(names[0])
        seen.add(names)
        if tool == "go" and parents.get(own[0].get("name", "")):
            tests.tries[names].append(_trial(None))  # its subtests carry the failure
        else:
            tests.tries[names] += _tries(own, hides_reruns)


def _tool(root: Element, suite: Element) -> str | None:
    for tool in ("pytest", "jest", "vitest"):
        if root.get("name") == f"{tool} tests":
            return tool
    if suite.get("name") == "pytest":
        return "pytest"
    if any("surefire" in value for key, value in suite.items() if key.endswith("SchemaLocation")):
        return "surefire"
    names = (entry.get("name", "") for entry in suite.findall("testcase"))
    return "go" if all(map(_GO_TEST.fullmatch, names)) else None


def _names(entry: Element, suite: Element) -> Names:
    name, owner = entry.get("name", "").strip(), entry.get("classname", "").strip()
    short = name if owner in ("", name) else f"{owner}::{name}"
    file, within = entry.get("file") or suite.get("file"), suite.get("name", "")
    in_suite = short if within in ("", owner) else f"{within}: {short}"
    return (short, in_suite, f"{file}: {in_suite}" if file else in_suite)


def _parents(entries: Sequence[Element], separator: str) -> dict[str, bool]:
    """For each name that has tests under it, whether one of those failed."""
    parents: dict[str, bool] = {}
    for entry in entries:
        parts = entry.get("name", "").split(separator)
        for depth in range(1, min(len(parts), 20)):
            name = separator.join(parts[:depth])
            parents[name] = parents.get(name, False) or _failure(entry) is not None
    return parents


def _why_not_run(
    entry: Element, suite: Element, tool: str | None, parents: dict[str, bool]
) -> str | None:
    """None for an ordinary test. A stand-in has no twin in the baseline, so would go unseen."""
    name, failure = entry.get("name", "").strip(), _failure(entry)
    if failure is None:
        return None if name or len(entry) else "a test that was cut short"
    if (
        _STAND_IN_NAME.fullmatch(name)
        or entry.get("classname") in _STAND_IN_SUITES
        or suite.get("name") in _STAND_IN_SUITES
        or failure.get("message") in _STAND_IN_MESSAGES
        or (tool != "jest" and name == suite.get("name"))
        or (tool == "vitest" and name in parents)
        or (tool == "go" and re.search(r"^panic: ", failure.text or "", re.MULTILINE))
    ):
        where = _names(entry, suite)[0].removesuffix("::")
        where = f"{suite.get('name', '')} {name}" if name == "TestMain" else where
        return f"a failure of {where} ({clip(_message(failure), 120)})"
    return None


def _has_uncounted(suite: Element, entries: Sequence[Element]) -> bool:
    """A try that pytest ran again looks like a pass, but is left out of the suite's count."""
    counted_twice = sum(_stage(_failure(entry)) == "teardown" for entry in entries)
    return _number(suite, "tests", len(entries)) - counted_twice < len(entries)


def _tries(entries: Sequence[Element], hides_reruns: bool) -> Iterator[Trial]:
    # Why an earlier try failed is not written, so the first failure that is stands in.
    failed, cause = False, next((f for f in map(_failure, entries) if f is not None), None)
    for number, entry in enumerate(entries, 1):
        failure, skip = _failure(entry), entry.find("skipped")
        yield from (_trial(_message(other)) for other in entry if other.tag in _OTHER_TRIES)
        if stage := _stage(failure):
            if not (failed and stage == "teardown"):  # that is the same try's second entry
                yield Trial(error=_message(failure))
        elif failure is not None:
            yield _trial(_message(failure))
        elif skip is not None:
            # Left out, a test marked xfail would count only in the runs that it passes.
            if skip.get("type") == "pytest.xfail":
                yield _trial("It failed, and is marked xfail.")
        elif hides_reruns and number < len(entries):
            why = _message(cause) or _RUN_AGAIN
            yield Trial(error=why) if _stage(cause) else _trial(why)
        elif entry.get("status") not in ("disabled", "notrun", "skipped"):
            yield _trial(None)
        failed = failure is not None


def _trial(failure: str | None) -> Trial:
    if failure is None:
        return Trial(scores={PASSED: 1.0})
    return Trial(scores={PASSED: 0.0}, reasons={PASSED: failure})


def _failure(entry: Element) -> Element | None:
    return next((child for child in entry if child.tag in _FAILURES), None)


def _stage(failure: Element | None) -> str | None:
    """Where one of pytest's fixtures failed, which says nothing of the system."""
    message = failure.get("message", "") if failure is not None and failure.tag == "error" else ""
    found = re.match(r"failed on (setup|teardown)", message)
    return found[1] if found else None


def _message(failure: Element | None) -> str:
    if failure is None:
        return ""
    message, text = failure.get("message", ""), failure.text or ""
    text = re.sub(
        r"^[ \t]*(=== |--- |at ).*", "", text, flags=re.MULTILINE
    )  # Go's and stack frames
    said = (text or message) if message in ("", "Failed") else message
    return clip(" ".join(said.split()) or failure.tag, _LONGEST_REASON)


def _number(element: Element, name: str, default: int = 0) -> int:
    text = element.get(name, "")
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else default
