"""ortsite backup FILE.tar"""

import hashlib
import io
import json
import os
import shutil
import tarfile
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core import serializers
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Model as Record

from inference.catalogue import snapshot
from inference.errors import BadRequest, Conflict
from inference.lifecycle.spool import folder_for_links
from inference.wording import quote_all, size_text
from models_app import store
from models_app.models import Host, Optimisation, OptimisationInput, Revision, StorePlace, Version
from models_app.reading import consistent_read
from ortsite.commands.database import update_tables

FORMAT = 2
MANIFEST = "manifest.json"
RECORDS = "records.json"
CONTENT = "content"
# Files may be deleted while they are linked, and uploaded again. One failure is not yet damage.
ATTEMPTS = 2


class ExactEncoder(DjangoJSONEncoder):
    def default(self, o: Any) -> Any:
        """Django's drops the microseconds."""
        return o.isoformat() if isinstance(o, datetime) else super().default(o)


def backed_up_tables() -> list[type[Record]]:
    """Logins, the admin's recent actions, and what describes one installation are left out.

    So are optimisations, whose speeds are one host's, and whose inputs are to be kept only briefly.
    """
    ours = [
        each
        for each in apps.get_app_config("models_app").get_models()
        if each not in (Host, Optimisation, OptimisationInput, Revision, StorePlace)
    ]
    return [apps.get_model("auth.Group"), apps.get_model("auth.User"), *ours]


def run(arguments: Namespace) -> None:
    target: Path = arguments.file
    if target.exists():
        raise Conflict(f"{target} already exists")
    # Nothing is published, as changes would wait for that.
    snapshot.check_database()
    update_tables()
    if not any(table._default_manager.exists() for table in (Version, apps.get_model("auth.User"))):
        raise BadRequest("there is nothing to back up; check --data-dir and DATABASE_URL")
    with folder_for_links() as held:
        records, damaged = _gather(held)
        manifest = {
            "format": FORMAT,
            "records_sha256": hashlib.sha256(records).hexdigest(),
            "damaged": list(damaged),
        }
        _write(target, {MANIFEST: json.dumps(manifest).encode(), RECORDS: records}, held)
    print(f"Wrote {target} ({size_text(target.stat().st_size)}). It holds password and key hashes.")
    if damaged:
        names = quote_all(damaged.values())
        raise Conflict(
            f"the backup has all else, but the stored files of {names} are damaged or missing"
        )


def _gather(held: Path) -> tuple[bytes, dict[str, str]]:
    """Puts the files in `held`. Returns the records, and by digest the versions that are damaged.

    It takes no lock. The files go first, and the records are read at a moment when all that they
    name is held already, so a later deletion takes nothing away.
    """
    whole: set[str] = set()
    failures: Counter[str] = Counter()
    while True:
        with consistent_read():
            used = store.used_digests()
            pending = [digest for digest in used - whole if failures[digest] < ATTEMPTS]
            if not pending:
                for digest in whole - used:
                    shutil.rmtree(held / digest)
                damaged = Version.objects.filter(digest__in=used - whole)
                return _records(), {each.digest: str(each) for each in damaged}
        for digest in pending:
            if _hold(digest, held / digest):
                whole.add(digest)
            else:
                failures[digest] += 1


def _records() -> bytes:
    rows = (row for table in backed_up_tables() for row in table._default_manager.iterator())
    text: str = serializers.serialize("json", rows, use_natural_foreign_keys=True, cls=ExactEncoder)
    return text.encode()


def _hold(digest: str, target: Path) -> bool:
    """Links a version's files, which keeps them if it is deleted. Says whether they are whole."""
    shutil.rmtree(target, ignore_errors=True)
    store.obtain(digest)  # What this finds wrong is found again below.
    source = store.local_path(digest)
    with suppress(FileNotFoundError):
        for path in filter(Path.is_file, source.rglob("*")):
            link = target / path.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, link)
            except OSError:
                shutil.copyfile(path, link)
    return store.digest_of_folder(target) == digest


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
