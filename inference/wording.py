"""Pieces of error messages that quote what a user sent."""

import difflib
from collections.abc import Iterable
from itertools import islice

LONGEST_QUOTE = 80
LONGEST_LIST = 50


def shorten(text: str, limit: int = LONGEST_QUOTE) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def quote(text: str) -> str:
    """Quotes a user's text, with control characters escaped so that it cannot forge a log line."""
    return repr(shorten(text))


def quote_all(names: Iterable[str]) -> str:
    quoted = [quote(name) for name in islice(names, LONGEST_LIST + 1)]
    return ", ".join(quoted[:LONGEST_LIST]) + (", ..." if len(quoted) > LONGEST_LIST else "")


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def describe(value: object) -> str:
    """Says what a JSON value is, for the end of "expected ..., got ..."."""
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case str():
            return f"the string {quote(value)}"
        case list():
            return "an array"
        case dict():
            return "an object"
        case _:
            return shorten(str(value))


def nearest(name: str, known: Iterable[str]) -> str | None:
    candidates = {shorten(each).lower(): each for each in islice(known, 1000)}
    matches = difflib.get_close_matches(shorten(name).lower(), candidates, n=1)
    return candidates[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name: the nearest one, or else all of them."""
    known = list(known)
    match = nearest(name, known)
    if match is not None:
        return f"did you mean {quote(match)}?"
    return f"expected one of {quote_all(known)}" if known else "there are none"


def size_text(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
