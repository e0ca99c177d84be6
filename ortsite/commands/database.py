"""Brings the database up to date, for any command that uses it."""

from contextlib import AbstractContextManager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from inference.catalogue import data_folder, snapshot
from inference.monitoring.cluster_status import other_hosts
from models_app.locks import everywhere


def alone() -> AbstractContextManager[None]:
    """Keeps servers and commands that start together, on any host, from racing."""
    return everywhere(settings.RUN_FOLDER.start_lock)


def migrate() -> None:
    snapshot.check_database()
    update_tables()
    snapshot.publish()


def update_tables() -> None:
    with alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def why_unserved() -> str:
    """A change in a folder that no server uses may well have gone to the wrong folder."""
    if data_folder.has_server() or other_hosts():
        return ""
    return (
        f"stored in {settings.DATA_DIR}, where no server is running. Start one with "
        "`ortsite serve`, or name its folder with --data-dir"
    )
