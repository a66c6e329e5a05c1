"""GitHub Actions workflow commands that annotate the pull request."""

from collections.abc import Iterator

from pytest_evalgate.records.result import Result
from pytest_evalgate.records.words import clip
from pytest_evalgate.report.inert import defused, one_line
from pytest_evalgate.report.wording import first_line, next_steps, remainder, worst_first

LONGEST_MESSAGE = 4096


def annotations(result: Result) -> Iterator[str]:
    for reason in result.reasons:
        yield _command("error", [f"INVALID: {reason}"], title="evalgate")
    for gate in worst_first(result.gates):
        if gate.verdict != "pass" and not gate.expected_failure:
            deciding = [f for f in gate.findings if f.level in ("regressed", "invalid")]
            details = [remainder(finding, gate) or finding.text for finding in deciding]
            sentence, commands = next_steps(gate)
            yield _command(
                "error",
                [first_line(gate), *details, sentence, *commands],
                file=gate.place.file,
                line=gate.place.line,
                title=f"evalgate: {gate.id}",
            )


def _command(level: str, lines: list[str], **properties: object) -> str:
    message = clip(defused("\n".join(map(one_line, filter(None, lines)))), LONGEST_MESSAGE)
    given = ",".join(
        f"{name}={_escaped(defused(one_line(str(value)))).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value is not None
    )
    return f"::{level} {given}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
