"""Settings of the allocator, the collector and the scheduler that suit serving tensors."""

import ctypes
import gc
import os
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def tune_allocator() -> None:
    """Reuses freed buffers. glibc would give each back, and fault in 1,400 new pages an image."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 512 * 2**20)  # Housekeeping trims once the worker is idle.
        # A thread's own arena is trimmed whatever the threshold, and keeps its own spare memory.
        mallopt(M_ARENA_MAX, 1)


def tune_collector() -> None:
    """A full collection walks all of Django, and stops the worker for 60 ms."""
    gc.collect()
    gc.freeze()


def tune_thread() -> None:
    """A thread that wakes to decode must not cut into another's run, and evict its caches."""
    with suppress(AttributeError, OSError):  # Only Linux has this, and a sandbox may refuse it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
