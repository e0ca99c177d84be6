"""Tells a caller which parts of its request had no effect."""

from collections.abc import Iterable
from urllib.parse import quote

from inference.api.http.messages import Reply
from inference.wording import shorten

HEADER = "X-Ignored"
LONGEST_VALUE = 1024  # nginx fails a reply whose headers are over 4 KiB in all.


def report_ignored(reply: Reply, names: Iterable[str]) -> Reply:
    """Adds a header of the names, if there are any."""
    if listed := list_ignored(names):
        reply.headers.append((HEADER, listed))
    return reply


def list_ignored(names: Iterable[str]) -> str:
    """Returns the names percent-encoded, as a header's value. A long list ends in `...`."""
    listed: list[str] = []
    length = 0
    for name in names:
        encoded = quote(shorten(name), safe="", errors="backslashreplace")
        length += len(encoded) + 1
        if length > LONGEST_VALUE:
            listed.append("...")
            break
        listed.append(encoded)
    return ",".join(listed)
