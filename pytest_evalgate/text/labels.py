"""A class's label, as it is compared."""


def as_label(text: str) -> str:
    """Marks inside it stay, since C, C++ and C# are three labels.

    >>> as_label(' "Card  lost."\\n')
    'card lost'
    """
    plain = " ".join(text.casefold().split())
    return plain.rstrip(" \"'`*.。").lstrip(" \"'`*") or plain
