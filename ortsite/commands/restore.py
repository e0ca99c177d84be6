"""ortsite restore FILE.tar"""

import hashlib
import json
import shutil
import tarfile
from argparse import Namespace
from pathlib import Path, PurePosixPath

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core import serializers
from django.core.management.color import no_style
from django.db import connection

from inference.errors import BadRequest, Conflict
from inference.operations.changes import changing, record
from inference.serving.access import OPERATOR
from inference.serving.json_files import read_json
from inference.serving.spool import spool_folder
from models_app import store
from models_app.models import ApiKey, Change, Model, Preset, Usage, Version
from ortsite.commands.backup import CONTENT, MANIFEST, RECORDS, backed_up_tables
from ortsite.commands.database import migrate


def run(arguments: Namespace) -> None:
    migrate()
    _check_empty()
    with spool_folder() as folder:
        _unpack(arguments.file, folder)
        text, damaged = _read_records(folder)
        stored = (row["fields"] for row in json.loads(text) if row["model"] == "models_app.version")
        versions = {
            fields["digest"]: fields["files"]
            for fields in stored
            if fields["digest"] not in damaged
        }
        for digest in versions:
            if store.digest_of_folder(folder / CONTENT / digest) != digest:
                raise BadRequest(f"the backup is damaged: the files of {digest} do not match it")
        # The files go first. If this is cut short, the database is still empty for another try.
        for digest, files in versions.items():
            store.put(digest, folder / CONTENT / digest, files, repair=True)
        with changing():
            _check_empty()
            for table in (Group, Preset, Usage):  # What a new installation starts with.
                table._default_manager.all().delete()
            for row in serializers.deserialize("json", text):
                row.save()
            for statement in connection.ops.sequence_reset_sql(no_style(), backed_up_tables()):
                connection.cursor().execute(statement)
            record(OPERATOR, "restore backup", arguments.file.name)
    print(f"Restored {Version.objects.count()} versions into {settings.DATA_DIR}.")


def _read_records(folder: Path) -> tuple[str, list[str]]:
    """And the digests of the content that was damaged already when the backup was taken."""
    records = (folder / RECORDS).read_bytes()
    manifest = read_json(folder / MANIFEST) or {}
    if manifest.get("records_sha256") != hashlib.sha256(records).hexdigest():
        raise BadRequest("the backup is damaged: its records do not match their digest")
    return records.decode(), manifest["damaged"]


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
    except (tarfile.TarError, EOFError):
        raise BadRequest(f"{path} is not a whole tar") from None
    if not (folder / RECORDS).exists():
        raise BadRequest(f"{path} was not written by `ortsite backup`")
