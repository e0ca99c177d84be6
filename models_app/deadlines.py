"""Bounds the time for which a thread waits for Postgres."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import connection


@contextmanager
def database_deadline(seconds: float) -> Iterator[None]:
    """Cuts this thread's connection if the block takes longer, so that its query raises.

    A backend that is frozen still acknowledges packets, so no timeout of TCP's would notice it.
    """
    if connection.vendor != "postgresql":
        yield
        return
    connection.ensure_connection()
    with connection.wrap_database_errors:
        descriptor = connection.connection.fileno()
    with socket.socket(fileno=os.dup(descriptor)) as sock:

        def cut() -> None:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
