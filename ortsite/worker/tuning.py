"""Settings of the collector, the scheduler and sockets that suit serving tensors."""

import gc
import os
import socket
from contextlib import suppress

MOST_UNSENT = 2**20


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
