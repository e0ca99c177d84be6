"""Versions' files, kept as `<digest>/<path>` and never rewritten.

Models load from the content folder. With --store, that is a cache of the bucket.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import F
from filelock import FileLock

from models_app import bucket
from models_app.digests import digest_of
from models_app.locks import everywhere
from models_app.models import Revision, StorePlace, Version, random_id

logger = logging.getLogger(__name__)

# Marks on a digest: its files' sizes and times when they were last known to be right; that the
# bucket has them too; and that they are being added or deleted.
SEAL, SHARED, PENDING = "seal", "shared", "pending"
DRAFT = ".partial"  # ends the name of a folder that is being fetched


def local_path(digest: str, name: str = "") -> Path:
    return Path(settings.CONTENT_DIR, digest, name)


def used_digests() -> set[str]:
    return set(Version.objects.values_list("digest", flat=True))


def digest_of_folder(folder: Path) -> str:
    checksums = {}
    for name, path in _files(folder).items():
        with path.open("rb") as file:
            checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest_of(checksums)


@contextmanager
def storing(
    digest: str, folder: Path, names: Collection[str], repair: bool
) -> Iterator[Callable[[], bool]]:
    """Moves the files in. They stay only if the block commits a version that has this digest.

    It gives a function that says whether the files are still safe. The block must ask that within
    the change that adds the version, since the lock here is lost if the database restarts.
    """
    with _tending(digest):
        place = _place_of(digest)
        put(digest, folder, names, repair)
        yield lambda: _place_of(digest) == place


def put(digest: str, folder: Path, names: Collection[str], repair: bool) -> None:
    """With `repair`, the bucket gets the files even if it should have them already."""
    if not _is_used(digest) or not _is_whole(digest):
        _move_in(digest, folder, names)
    if settings.STORE and (repair or not _is_shared(digest)):
        _share(digest)


def has(digest: str) -> bool:
    """Says whether the files are whole on this host, and have been given to any bucket."""
    return _is_whole(digest) and (not settings.STORE or _is_shared(digest))


def has_any() -> bool:
    """Says whether this host has the files of any version."""
    return any(settings.CONTENT_DIR.glob("[!.]*"))


def obtain(digest: str) -> str:
    """Makes sure that this host has the right files. Returns what is wrong with them, or ""."""
    if _is_whole(digest):
        return ""
    if not settings.STORE:
        return _damage(bool(_files(local_path(digest))))
    with FileLock(_lock(digest)):
        if _is_whole(digest):
            return ""
        # The database may be down, so it is not asked which place is current.
        places = bucket.contents(digest)
        for place, names in places.items():
            try:
                if _fetch(digest, place, names):
                    return ""
            except bucket.BucketError:
                if len(places) == 1:  # Of several, an old one may be being deleted.
                    raise
    return _damage(bool(places))


def _fetch(digest: str, place: str, names: Collection[str]) -> bool:
    draft = local_path(digest + DRAFT)
    try:
        shutil.rmtree(draft, ignore_errors=True)
        bucket.download(place, draft, names)
        if digest_of_folder(draft) != digest:
            return False
        _move_in(digest, draft, _files(draft))
        _mark(digest, SHARED).write_text(settings.STORE)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True


def share_missing() -> bool:
    """Gives the bucket what only this host has, and says whether it then has any version's files.

    That is what was stored before there was a bucket, and anything that it has lost.
    """
    used, present = used_digests(), bucket.contents()
    moved = {each.digest: str(each) for each in StorePlace.objects.all()}
    for digest in used:
        if _files(local_path(digest)).keys() - present.get(moved.get(digest, digest), set()):
            with _tending(digest):
                if _is_used(digest) and _is_whole(digest):
                    _share(digest)
                    present[digest] = set()
    return not used or not used.isdisjoint(place.partition(".")[0] for place in present)


def release(digest: str) -> bool:
    """Deletes the content unless a version uses it, and says whether it is gone."""
    with _tending(digest):
        return not _is_used(digest)


def sweep() -> None:
    """Finishes what a killed process left, and drops the copies of what another host has deleted.

    Only marked content is considered. Deleting all that no row names would destroy every model
    the first time the server was started against the wrong database.
    """
    for mark in _marks().glob(f"*.{PENDING}"):
        release(mark.stem)
    for draft in settings.CONTENT_DIR.glob(f"*{DRAFT}"):
        with FileLock(_lock(draft.stem)):
            shutil.rmtree(draft, ignore_errors=True)
    cached = {mark.stem for mark in _marks().glob(f"*.{SHARED}") if _is_shared(mark.stem)}
    for digest in cached and cached - used_digests():
        with FileLock(_lock(digest)):
            if not _is_used(digest):
                _delete_local(digest)
    if settings.STORE:
        share_missing()


@contextmanager
def _tending(digest: str) -> Iterator[None]:
    """One host must not delete the files that another is adding a version for."""
    with everywhere(_lock(digest)):
        _mark(digest, PENDING).touch()
        is_bucket_down = False
        try:
            yield
        except bucket.BucketError:
            is_bucket_down = True
            raise
        finally:
            _settle(digest, is_bucket_down)


def _settle(digest: str, is_bucket_down: bool) -> None:
    """While the mark stays, `sweep` tries again."""
    if not _is_used(digest):
        _delete_local(digest)
        if is_bucket_down:
            return
        if settings.STORE:
            try:
                _delete_shared(digest)
            except bucket.BucketError as error:
                logger.warning("Content %.12s will be deleted later: %s", digest, error)
                return
    _mark(digest, PENDING).unlink()


def _delete_shared(digest: str) -> None:
    """Deleting takes long, and may outlast the lock. So first, the content is given a new place.

    That is done under the lock of changes. An upload that commits before it keeps the files, one
    that is under way is refused as it commits, and a later one goes to the new place.
    """
    places = bucket.contents(digest)
    if not places:
        return
    with transaction.atomic(durable=True):
        Revision.objects.update(token=F("token"))
        if _is_used(digest):
            return
        StorePlace.objects.update_or_create(digest=digest, defaults={"number": random_id()})
    for place, names in places.items():
        bucket.delete(place, names)


def _place_of(digest: str) -> str:
    return str(StorePlace.objects.filter(digest=digest).first() or digest)


def _move_in(digest: str, folder: Path, names: Collection[str]) -> None:
    _delete_local(digest)
    for name in names:
        local_path(digest, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / name, local_path(digest, name))
    root = local_path(digest)
    for path in (*root.rglob("*"), root, root.parent):
        _flush(path)
    _mark(digest, SEAL).write_text(_stamps(digest))


def _share(digest: str) -> None:
    bucket.upload(_place_of(digest), local_path(digest), _files(local_path(digest)))
    _mark(digest, SHARED).write_text(settings.STORE)


def _is_whole(digest: str) -> bool:
    """The files are hashed only if they have been touched."""
    try:
        stamps = _stamps(digest)
        if _read_mark(digest, SEAL) != stamps:
            if digest_of_folder(local_path(digest)) != digest:
                return False
            _mark(digest, SEAL).write_text(stamps)
    except FileNotFoundError:  # Another process is replacing them.
        return False
    return True


def _damage(has_files: bool) -> str:
    state = "do not match their digest" if has_files else "are missing"
    where = f" in {settings.STORE}" if settings.STORE else ""
    return f"its stored files{where} {state}. Upload the same content again to repair it"


def _files(root: Path) -> dict[str, Path]:
    # Hidden files are never stored, so one that is here was left by a file manager.
    paths = (path for path in sorted(root.rglob("[!.]*")) if path.is_file())
    return {path.relative_to(root).as_posix(): path for path in paths}


def _stamps(digest: str) -> str:
    found = {name: path.stat() for name, path in _files(local_path(digest)).items()}
    return repr([(name, each.st_size, each.st_mtime_ns) for name, each in found.items()])


def _marks() -> Path:
    folder: Path = settings.RUN_FOLDER.content_marks
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _mark(digest: str, kind: str) -> Path:
    return _marks() / f"{digest}.{kind}"


def _read_mark(digest: str, kind: str) -> str:
    try:
        return _mark(digest, kind).read_text()
    except FileNotFoundError:
        return ""


def _lock(digest: str) -> Path:
    return _mark(digest[:2], "lock")


def _is_shared(digest: str) -> bool:
    return bool(_read_mark(digest, SHARED) == settings.STORE)


def _is_used(digest: str) -> bool:
    return Version.objects.filter(digest=digest).exists()


def _delete_local(digest: str) -> None:
    _mark(digest, SEAL).unlink(missing_ok=True)
    shutil.rmtree(local_path(digest), ignore_errors=True)
    _mark(digest, SHARED).unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
