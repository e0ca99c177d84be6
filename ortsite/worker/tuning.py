"""Settings of the collector and of sockets that suit serving tensors."""

import gc
import socket
from contextlib import suppress

MOST_UNSENT = 2**20


def tune_collector() -> None:
    """A full collection walks all of Django, and stops the worker for 60 ms."""
    gc.collect()
    gc.freeze()


def tune_socket(sock: socket.socket) -> None:
    sock.setblocking(False)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # The kernel would take 4 MiB of each reply that is not read, where no account can see it.
    with suppress(AttributeError, OSError):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MOST_UNSENT)
