"""Chooses the calls to trace, as the SDK's samplers would.

The SDK takes about ten microseconds to read a header and drop a call, and a small call takes forty.
"""

import re
from random import Random

# The version, the trace, the caller's span and the flags. Only a later version may have more.
TRACEPARENT = re.compile(
    r"(?!ff|00.{53}.)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-.*)?"
)
TRACE, CALLER_SPAN = slice(3, 35), slice(36, 52)
LOW_HALF_OF_TRACE = slice(19, 35)
LAST_FLAGS = slice(54, 55)
SAMPLED = frozenset("13579bdf")


def ids_in(traceparent: str | None) -> tuple[int, int] | None:
    """Returns the ids of the trace and of the caller's span, or None for a malformed header."""
    if not (traceparent and TRACEPARENT.fullmatch(traceparent)):
        return None
    return int(traceparent[TRACE], 16), int(traceparent[CALLER_SPAN], 16)


class Sampler:
    """It is safe from any thread."""

    def __init__(self, ratio: float, follows_parent: bool) -> None:
        self._ratio, self._follows_parent = ratio, follows_parent
        # Hexadecimal of one length sorts as its numbers do, and all of it comes before "g".
        self._bound = f"{round(ratio * 2**64):016x}" if ratio < 1 else "g"
        self._random = Random().random

    def takes(self, traceparent: str | None) -> bool:
        """A call with a malformed header counts as one with none."""
        by_chance = self._random() < self._ratio
        if not traceparent:
            return by_chance
        if self._follows_parent:
            by_header = traceparent[LAST_FLAGS] in SAMPLED
        else:
            by_header = traceparent[LOW_HALF_OF_TRACE] < self._bound
        # Checking the header takes most of the time, and matters only where the two differ.
        if by_header == by_chance or TRACEPARENT.fullmatch(traceparent):
            return by_header
        return by_chance
