"""Brings the database up to date, for any command that uses it."""

from contextlib import AbstractContextManager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from inference.serving import snapshot
from models_app.locks import everywhere


def alone() -> AbstractContextManager[None]:
    """Keeps servers and commands that start together, on any host, from racing."""
    return everywhere(settings.RUN_DIR / "start.lock")


def migrate() -> None:
    with alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    snapshot.publish()
