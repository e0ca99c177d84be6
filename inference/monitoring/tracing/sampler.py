"""Chooses the calls to trace, as the SDK's samplers would.

The SDK takes about ten microseconds to read a header and drop a call, and a small call takes forty.
"""

import re
from random import Random

# The version, the trace, the caller's span and the flags. Only a later version may have more.
TRACEPARENT = re.compile(
    r"(?!ff|00.{53}.)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-.*)?"
)
LOW_HALF_OF_TRACE = slice(19, 35)
LAST_FLAGS = 54


class Sampler:
    """It is safe from any thread."""

    def __init__(self, ratio: float, follows_parent: bool) -> None:
        self._ratio, self._follows_parent = ratio, follows_parent
        self._bound = round(ratio * 2**64)
        self._random = Random().random

    def takes(self, traceparent: str | None) -> bool:
        """A call with a malformed header counts as one with none."""
        if not (traceparent and TRACEPARENT.fullmatch(traceparent)):
            return self._random() < self._ratio
        if self._follows_parent:
            return traceparent[LAST_FLAGS] in "13579bdf"
        return int(traceparent[LOW_HALF_OF_TRACE], 16) < self._bound
