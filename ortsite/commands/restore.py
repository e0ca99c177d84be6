"""ortsite restore FILE.tar"""

import hashlib
import json
import shutil
import tarfile
from argparse import Namespace
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core import serializers
from django.core.management.color import no_style
from django.db import connection

from inference.catalogue import data_folder, snapshot
from inference.catalogue.callers import OPERATOR
from inference.errors import BadRequest, Conflict
from inference.lifecycle.spool import spool_folder
from inference.operations.changes import changing, record
from inference.system.json_files import read_json
from models_app import store
from models_app.models import ApiKey, Change, Model, Preset, Usage, Version
from ortsite.commands.backup import CONTENT, FORMAT, MANIFEST, RECORDS, backed_up_tables
from ortsite.commands.database import update_tables

# By a backup's format, the data migration that brings its records to the next.
UPGRADES = {
    1: import_module("models_app.migrations.0003_retire_deleted_names").retire_deleted_names
}


def run(arguments: Namespace) -> None:
    # With no server on it, the folder may change databases, as in a move from SQLite to Postgres.
    if data_folder.has_server():
        snapshot.check_database()
    update_tables()
    _check_empty()
    with spool_folder() as folder:
        _unpack(arguments.file, folder)
        text, manifest = _read_records(folder)
        stored = (row["fields"] for row in json.loads(text) if row["model"] == "models_app.version")
        versions = {
            fields["digest"]: fields["files"]
            for fields in stored
            if fields["digest"] not in manifest["damaged"]
        }
        for digest in versions:
            if store.digest_of_folder(folder / CONTENT / digest) != digest:
                raise BadRequest(f"the backup is damaged: the files of {digest} do not match it")
        # The files go first. If this is cut short, the database is still empty for another try.
        for digest, files in versions.items():
            store.put(digest, folder / CONTENT / digest, files, repair=True)
        data_folder.claim_folder(None)
        with changing():
            _check_empty()
            for table in (Group, Preset, Usage):  # What a new installation starts with.
                table._default_manager.all().delete()
            for row in serializers.deserialize("json", text):
                row.save()
            for statement in connection.ops.sequence_reset_sql(no_style(), backed_up_tables()):
                connection.cursor().execute(statement)
            for number in range(manifest.get("format", 1), FORMAT):
                UPGRADES[number](apps)
            record(OPERATOR, "restore backup", arguments.file.name)
    print(f"Restored {Version.objects.count()} versions into {settings.DATA_DIR}.")


def _read_records(folder: Path) -> tuple[str, dict[str, Any]]:
    """Returns the records, and the manifest, which lists the content that was damaged already."""
    records = (folder / RECORDS).read_bytes()
    manifest = read_json(folder / MANIFEST) or {}
    if manifest.get("records_sha256") != hashlib.sha256(records).hexdigest():
        raise BadRequest("the backup is damaged: its records do not match their digest")
    if manifest.get("format", 1) > FORMAT:
        raise BadRequest("the backup is from a later release of ortsite; restore it with that one")
    return records.decode(), manifest


def _check_empty() -> None:
    if any(table._default_manager.exists() for table in (Model, ApiKey, Change, User)):
        raise Conflict(
            "the database is not empty. Restore into a new one, before its first `serve`"
        )


def _unpack(path: Path, folder: Path) -> None:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                content = member.isfile() and archive.extractfile(member)
                if content and not name.is_absolute() and ".." not in name.parts:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(content, file, 2**20)
    except tarfile.TarError, EOFError:
        raise BadRequest(f"{path} is not a whole tar") from None
    if not (folder / RECORDS).exists():
        raise BadRequest(f"{path} was not written by `ortsite backup`")
