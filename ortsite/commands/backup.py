"""ortsite backup FILE.tar"""

import hashlib
import io
import json
import os
import shutil
import tarfile
from argparse import Namespace
from datetime import datetime
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import serializers
from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction
from django.db.models import F
from django.db.models import Model as Record

from inference.errors import BadRequest, Conflict
from inference.lifecycle.spool import PREFIX
from inference.system.folders import held_folder
from inference.wording import quote_all, size_text
from models_app import store
from models_app.models import Host, Revision, StorePlace, Version
from ortsite.commands.database import migrate

FORMAT = 2
MANIFEST = "manifest.json"
RECORDS = "records.json"
CONTENT = "content"


class ExactEncoder(DjangoJSONEncoder):
    def default(self, o: Any) -> Any:
        """Django's drops the microseconds."""
        return o.isoformat() if isinstance(o, datetime) else super().default(o)


def backed_up_tables() -> list[type[Record]]:
    """Logins, the admin's recent actions, and what describes one installation are left out."""
    ours = [
        each
        for each in apps.get_app_config("models_app").get_models()
        if each not in (Host, Revision, StorePlace)
    ]
    return [apps.get_model("auth.Group"), apps.get_model("auth.User"), *ours]


def run(arguments: Namespace) -> None:
    target: Path = arguments.file
    if target.exists():
        raise Conflict(f"{target} already exists")
    migrate()
    if not any(table._default_manager.exists() for table in (Version, apps.get_model("auth.User"))):
        raise BadRequest("there is nothing to back up; check --data-dir and DATABASE_URL")
    for digest in store.used_digests():
        store.obtain(digest)  # What this finds wrong is found again below.
    with held_folder(settings.DATA_DIR / "uploads", PREFIX) as held:
        with transaction.atomic():
            # Changes wait, only while the links are made.
            Revision.objects.update(token=F("token"))
            rows = (
                row for table in backed_up_tables() for row in table._default_manager.iterator()
            )
            records = serializers.serialize(
                "json", rows, use_natural_foreign_keys=True, cls=ExactEncoder
            ).encode()
            versions = {each.digest: each for each in Version.objects.all()}
            for digest in versions:
                if store.local_path(digest).exists():
                    shutil.copytree(store.local_path(digest), held / digest, copy_function=_link)
        damaged = [digest for digest in versions if store.digest_of_folder(held / digest) != digest]
        manifest = {
            "format": FORMAT,
            "records_sha256": hashlib.sha256(records).hexdigest(),
            "damaged": damaged,
        }
        _write(target, {MANIFEST: json.dumps(manifest).encode(), RECORDS: records}, held)
    print(f"Wrote {target} ({size_text(target.stat().st_size)}). It holds password and key hashes.")
    if damaged:
        names = quote_all(str(versions[digest]) for digest in damaged)
        raise Conflict(
            f"the backup has all else, but the stored files of {names} are damaged or missing"
        )


def _link(source: str, target: str) -> None:
    """A link keeps the file, should its version be deleted while the archive is written."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _write(target: Path, texts: dict[str, bytes], content: Path) -> None:
    draft = target.with_name(f"{target.name}.partial")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
                for name, text in texts.items():
                    member = tarfile.TarInfo(name)
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text))
                archive.add(content, CONTENT)
            file.flush()
            os.fsync(file)
        draft.rename(target)
    finally:
        draft.unlink(missing_ok=True)
