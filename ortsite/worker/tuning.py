"""Settings of the allocator, the collector, the scheduler and sockets that suit serving tensors."""

import ctypes
import gc
import os
import socket
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
MOST_UNSENT = 2**20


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


def tune_socket(sock: socket.socket) -> None:
    sock.setblocking(False)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # The kernel would take 4 MiB of each reply that is not read, where no account can see it.
    with suppress(AttributeError, OSError):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MOST_UNSENT)
