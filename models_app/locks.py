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
        with _advisory("pg_advisory_lock", file.name):
            yield


@contextmanager
def try_everywhere(name: str) -> Iterator[bool]:
    """Says whether no other host has the lock, and then keeps it from them. It does not wait.

    It does nothing between the processes of one host, and SQLite has only one.
    """
    if connection.vendor != "postgresql":
        yield True
        return
    with _advisory("pg_try_advisory_lock", name) as is_held:
        yield is_held


@contextmanager
def _advisory(function: str, name: str) -> Iterator[bool]:
    numbers = [OURS, zlib.crc32(name.encode()) >> 1]
    # So that Postgres frees the lock within a minute or two, if this host loses its power.
    connection.cursor().execute("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5")
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s, %s)", numbers)
        is_held = cursor.fetchone()[0] is not False  # The function that waits returns nothing.
    try:
        yield is_held
    finally:
        try:
            if is_held:
                connection.cursor().execute("SELECT pg_advisory_unlock(%s, %s)", numbers)
        except DatabaseError:
            connection.close()
