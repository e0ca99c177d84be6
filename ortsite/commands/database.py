"""Brings the database up to date, for any command that uses it."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from inference.serving import snapshot

ADVISORY_LOCK = 0x6F727473


@contextmanager
def alone() -> Iterator[None]:
    """Keeps servers and commands that start together, on any host, from racing."""
    with FileLock(settings.RUN_DIR / "start.lock"):
        if connection.vendor != "postgresql":
            yield
            return
        connection.cursor().execute("SELECT pg_advisory_lock(%s)", [ADVISORY_LOCK])
        try:
            yield
        finally:
            connection.close()


def migrate() -> None:
    with alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    snapshot.publish()
