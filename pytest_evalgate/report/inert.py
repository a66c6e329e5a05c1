"""Makes users' and models' text safe to print: it can't move a cursor or speak to a CI runner."""

import re

# Controls, line and paragraph separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub reads `::` after any leading white space, and `##[` anywhere; Azure reads `##vso[`.
_COMMAND = re.compile(r"(?:^|(?<=[\r\n]))([^\S\r\n]*:)(?=:)|(##(?:vso)?)(?=\[)")


def one_line(text: str) -> str:
    """Every character that is not plain text, written as its escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def in_lines(text: str) -> str:
    """As `one_line`, for a page, where line breaks and tabs are harmless."""
    kept = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda c: c[0] if c[0] in "\n\t" else one_line(c[0]), kept)


def defused(text: str) -> str:
    """With each workflow command broken by a backslash. Apply it last, after any wrapping."""
    return _COMMAND.sub(lambda found: found[0] + "\\", text)
