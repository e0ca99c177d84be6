import json
import shutil
import tarfile
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.conf import settings

from inference.errors import Conflict
from inference.lifecycle import spool
from models_app import store
from models_app.models import Version
from ortsite.commands import backup
from tests.support import models
from tests.support.clients import ok


def back_up(path):
    """Returns the models' names in the backup, its versions' digests, and those that have files."""
    with suppress(Conflict):  # Other tests damage their own files, in the site that all share.
        backup.run(Namespace(file=path))
    with tarfile.open(path) as archive:
        records = json.load(archive.extractfile(backup.RECORDS))
        damaged = json.load(archive.extractfile(backup.MANIFEST))["damaged"]
        files = {each.name.split("/")[1] for each in archive if each.isfile() and "/" in each.name}
    names = {row["fields"]["name"] for row in records if row["model"] == "models_app.model"}
    digests = {row["fields"]["digest"] for row in records if row["model"] == "models_app.version"}
    assert files <= digests <= files | set(damaged)
    return names, digests, files - set(damaged)


def meanwhile(monkeypatch, module, name, change):
    """Has another thread make a change, just before the first call of a function of the backup."""
    original = getattr(module, name)

    def interrupted(*arguments):
        monkeypatch.setattr(module, name, original)
        pool = ThreadPoolExecutor()
        pool.submit(change).result(timeout=20)
        pool.shutdown()
        return original(*arguments)

    monkeypatch.setattr(module, name, interrupted)


@pytest.mark.parametrize(("step", "factor"), [("_records", 7101), ("_hold", 7201)])
def test_changes_go_on_and_the_backup_is_of_one_moment(api, tmp_path, monkeypatch, step, factor):
    old, added = api.serve(models.times(factor)), []
    old_digest = Version.objects.get(model__name=old).digest

    def change():
        api.remove(old)
        added.append(api.serve(models.times(factor + 1)))

    meanwhile(monkeypatch, backup, step, change)
    names, digests, whole = back_up(tmp_path / "backup.tar")
    assert not store.local_path(old_digest).exists()
    new_digest = ok(api.get(f"/api/models/{added[0]}/versions/1"))["digest"]
    kept = (old, old_digest) if step == "_records" else (added[0], new_digest)
    assert names & {old, *added} == {kept[0]}
    assert digests & {old_digest, new_digest} == whole & {old_digest, new_digest} == {kept[1]}


def test_damaged_files_are_named_and_all_else_is_written(api, tmp_path):
    good, bad = api.serve(models.times(7301)), api.serve(models.times(7302))
    version = Version.objects.get(model__name=bad)
    store.local_path(version.digest, version.entry).unlink()
    try:
        with pytest.raises(Conflict, match=f"{bad}/1"):
            backup.run(Namespace(file=tmp_path / "first.tar"))
        names, _, whole = back_up(tmp_path / "second.tar")
    finally:
        api.remove(bad)
    assert {good, bad} <= names
    assert Version.objects.get(model__name=good).digest in whole
    assert version.digest not in whole


def test_what_a_killed_backup_held_is_cleared_wherever_uploads_go(site, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "UPLOAD_DIR", tmp_path / "elsewhere")
    with spool.folder_for_links() as held:
        shutil.copytree(held.parent, tmp_path / "left")
    shutil.move(tmp_path / "left", held.parent)  # It is as it was, but no one has its lock.
    spool.clear_abandoned()
    assert not held.parent.exists()
