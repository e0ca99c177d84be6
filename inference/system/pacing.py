"""Lets a long loop share the interpreter with the threads that answer inferences."""

import time
from collections.abc import Iterable, Iterator

STRETCH_SECONDS = 0.0002
# A caller waits for its body or its reply, and each pause takes 0.1 ms.
CODEC_STRETCH_SECONDS = 0.0005
PAUSE_SECONDS = 0.00005


def paced[Item](items: Iterable[Item], stretch: float = STRETCH_SECONDS) -> Iterator[Item]:
    """Yields the items, and lets go of the GIL after each short stretch of the caller's work.

    Python would take it away only after 5 ms, and a request needs it anew after each system call.
    Use this wherever a worker's thread goes through all the versions, keys or changes.
    """
    ends = time.perf_counter() + stretch
    for item in items:
        yield item
        if time.perf_counter() > ends:
            time.sleep(PAUSE_SECONDS)
            ends = time.perf_counter() + stretch
