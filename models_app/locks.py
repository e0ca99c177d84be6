"""A lock that holds for every process that uses the database, on any host."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import Error as DatabaseError
from django.db import connection
from filelock import FileLock

OURS = 0x6F727473  # Postgres's advisory locks have two numbers, and other programs may use them.


@contextmanager
def everywhere(file: Path) -> Iterator[None]:
    """The file's name is the lock's. It is not tied to a transaction, and ends with its process."""
    with FileLock(file):
        if connection.vendor != "postgresql":
            yield
            return
        numbers = [OURS, zlib.crc32(file.name.encode()) >> 1]
        # So that Postgres frees the lock within a minute or two, if this host loses its power.
        connection.cursor().execute("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5")
        connection.cursor().execute("SELECT pg_advisory_lock(%s, %s)", numbers)
        try:
            yield
        finally:
            try:
                connection.cursor().execute("SELECT pg_advisory_unlock(%s, %s)", numbers)
            except DatabaseError:
                connection.close()
