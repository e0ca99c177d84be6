"""Versions' files, kept as `<digest>/<path>` and never rewritten.

Models load from the content folder. With --store, that is a cache of the bucket.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from filelock import FileLock

from models_app import bucket
from models_app.locks import everywhere
from models_app.models import Version

logger = logging.getLogger(__name__)

# Marks on a digest: its files' sizes and times when they were last known to be right; that the
# bucket has them too; and that they are being added or deleted.
SEAL, SHARED, PENDING = "seal", "shared", "pending"
DRAFT = ".partial"  # ends the name of a folder that is being fetched


def local_path(digest: str, name: str = "") -> Path:
    return Path(settings.CONTENT_DIR, digest, name)


def used_digests() -> set[str]:
    return set(Version.objects.values_list("digest", flat=True))


def digest_of(checksums: Mapping[str, str]) -> str:
    """A folder's digest, from the SHA-256 of each file by its relative path."""
    return hashlib.sha256(json.dumps(sorted(checksums.items())).encode()).hexdigest()


def digest_of_folder(folder: Path) -> str:
    checksums = {}
    for name, path in _files(folder).items():
        with path.open("rb") as file:
            checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest_of(checksums)


@contextmanager
def storing(digest: str, folder: Path, names: Collection[str], repair: bool) -> Iterator[None]:
    """Move the files in. They stay only if the block commits a version that has this digest."""
    with _tending(digest):
        put(digest, folder, names, repair)
        yield


def put(digest: str, folder: Path, names: Collection[str], repair: bool) -> None:
    """With `repair`, the bucket gets the files even if it should have them already."""
    if not _is_used(digest) or not _is_whole(digest):
        _move_in(digest, folder, names)
    if settings.STORE and (repair or not _is_shared(digest)):
        _share(digest)


def obtain(digest: str) -> str:
    """Make sure that this host has the right files. Gives what is wrong with them, or ""."""
    if _is_whole(digest):
        return ""
    if not settings.STORE:
        return _damage(local_path(digest))
    draft = local_path(digest + DRAFT)
    with FileLock(_lock(digest)):
        if _is_whole(digest):
            return ""
        try:
            shutil.rmtree(draft, ignore_errors=True)
            bucket.download(digest, draft)
            if digest_of_folder(draft) != digest:
                return _damage(draft)
            _move_in(digest, draft, _files(draft))
            _mark(digest, SHARED).write_text(settings.STORE)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return ""


def share_missing() -> bool:
    """Give the bucket what only this host has, and say whether it has any version's files then.

    That is what was stored before there was a bucket, and anything that it has lost.
    """
    used, present = used_digests(), bucket.contents()
    for digest in used:
        if _files(local_path(digest)).keys() - present.get(digest, set()):
            with _tending(digest):
                if _is_used(digest) and _is_whole(digest):
                    _share(digest)
                    present[digest] = set()
    return not used or not used.isdisjoint(present)


def release(digest: str) -> bool:
    """Delete the content unless a version uses it, and say whether it is gone."""
    with _tending(digest):
        return not _is_used(digest)


def sweep() -> None:
    """Finish what a killed process left, and drop the copies of what another host has deleted.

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
                bucket.delete(digest)
            except bucket.BucketError as error:
                logger.warning("Content %.12s will be deleted later: %s", digest, error)
                return
    _mark(digest, PENDING).unlink()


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
    bucket.upload(digest, local_path(digest), _files(local_path(digest)))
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


def _damage(folder: Path) -> str:
    state = "do not match their digest" if _files(folder) else "are missing"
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
    folder: Path = settings.RUN_DIR / "content"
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
