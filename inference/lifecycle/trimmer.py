"""Buffers are kept for reuse while requests come, and given back when they stop."""

import time
from collections.abc import Callable

IDLE_SECONDS = 2
IDLE_SHARE = 0.02  # of one CPU


class Trimmer:
    """Decides when the engine's buffers are given back. Only its own thread calls it."""

    def __init__(self, trim: Callable[[], None]) -> None:
        self._trim = trim
        self._cpu_seconds = 0.0
        self._was_idle = False

    def trim_when_idle(self) -> None:
        is_idle = time.process_time() - self._cpu_seconds < IDLE_SECONDS * IDLE_SHARE
        if is_idle and not self._was_idle:
            self._trim()
        self._cpu_seconds, self._was_idle = time.process_time(), is_idle
