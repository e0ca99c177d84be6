"""Which database a data folder belongs to, and whether a server is running on it."""

import os
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection, transaction

from inference.errors import Conflict
from inference.system.json_files import read_json, write_json
from inference.system.shared_files import hold_shared, try_lock
from models_app.models import Revision

SQLITE = "its own SQLite database"


def _address() -> str:
    """Names the database that this process is set to use. It has no password in it."""
    if connection.vendor != "postgresql":
        return SQLITE
    given = connection.settings_dict
    return f"the Postgres database {given['HOST']}:{given['PORT'] or 5432}/{given['NAME']}"


def _exists() -> bool:
    """Connecting to SQLite would create it."""
    if connection.vendor != "postgresql" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    return Revision._meta.db_table in connection.introspection.table_names()


def _database_id() -> int | None:
    """Returns None for a database that is new, or that has yet to be migrated."""
    if _exists():
        with suppress(DatabaseError), transaction.atomic():
            return Revision.objects.values_list("database_id", flat=True).first()
    return None


def check_database(was_used: bool) -> None:
    """Raises Conflict unless this is the folder's database, by its address or by its id.

    `was_used` says whether a snapshot has been published in the folder.
    """
    claim = read_json(settings.RUN_FOLDER.database_claim)
    if claim is None:  # It is new, or of format 1, in which a used folder's database must exist.
        if not was_used or _exists():
            return
        owner = "which is not empty"
    elif claim["address"] == _address() or claim["id"] == _database_id():
        return
    else:
        owner = claim["address"]
    raise Conflict(
        f"the data folder {settings.DATA_DIR} belongs to another database, {owner}, and not to "
        f"{_address()}. Give DATABASE_URL as its server has it. To use the folder with this "
        f"database from now on, stop its server and delete {settings.RUN_FOLDER.root}"
    )


def claim_folder(database_id: int | None) -> None:
    claim = {"address": _address(), "id": database_id}
    if read_json(settings.RUN_FOLDER.database_claim) != claim:
        write_json(settings.RUN_FOLDER.database_claim, claim)


def mark_running() -> int:
    """Returns a descriptor. The folder has a server for as long as any process keeps one open."""
    return hold_shared(settings.RUN_FOLDER.server_lock)


def has_server() -> bool:
    descriptor = try_lock(settings.RUN_FOLDER.server_lock)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None
