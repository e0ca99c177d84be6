"""Versions' files, kept through Django's storage API as `<digest>/<path>` and never rewritten."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.files import File
from django.core.files.storage import storages
from filelock import FileLock

from models_app.models import Version


class Movable(File):  # type: ignore[type-arg]
    """Django's file storage moves a file that has this method, and does not copy it."""

    def temporary_file_path(self) -> str:
        return str(self.file.name)  # type: ignore[union-attr]


def local_path(digest: str, name: str = "") -> Path:
    return Path(storages["content"].path(f"{digest}/{name}"))


@contextmanager
def storing(digest: str, folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Move the files in. They stay only if the block commits a version that has this digest."""
    with _tending(digest):
        put(digest, folder, names)
        yield


def put(digest: str, folder: Path, names: Iterable[str]) -> None:
    storage = storages["content"]
    if not _is_used(digest) or damage(digest):
        _delete(digest)
    for name in names:
        if not storage.exists(f"{digest}/{name}"):
            with (folder / name).open("rb") as file:
                storage.save(f"{digest}/{name}", Movable(file))
    root = local_path(digest)
    for path in (*root.rglob("*"), root, root.parent):
        _flush(path)
    _seal(digest).write_text(_stamps(digest))


def digest_of(checksums: Mapping[str, str]) -> str:
    """A folder's digest, from the SHA-256 of each file by its relative path."""
    return hashlib.sha256(json.dumps(sorted(checksums.items())).encode()).hexdigest()


def digest_of_folder(folder: Path) -> str:
    checksums = {}
    for name, path in _files(folder).items():
        with path.open("rb") as file:
            checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest_of(checksums)


def damage(digest: str) -> str:
    """What is wrong with stored content, or "". Files are hashed only if they have been touched."""
    stamps = _stamps(digest)
    if _seal(digest).exists() and _seal(digest).read_text() == stamps:
        return ""
    if digest_of_folder(local_path(digest)) != digest:
        state = "do not match their digest" if _files(local_path(digest)) else "are missing"
        return f"its stored files {state}. Upload the same content again to repair it"
    _seal(digest).write_text(stamps)
    return ""


def _files(root: Path) -> dict[str, Path]:
    # Hidden files are never stored, so one that is here was left by a file manager.
    paths = (path for path in sorted(root.rglob("[!.]*")) if path.is_file())
    return {path.relative_to(root).as_posix(): path for path in paths}


def _stamps(digest: str) -> str:
    return repr(
        [
            (name, path.stat().st_size, path.stat().st_mtime_ns)
            for name, path in _files(local_path(digest)).items()
        ]
    )


def _seal(digest: str) -> Path:
    return _markers() / f"{digest}.seal"


def release(digest: str) -> bool:
    """Delete the content unless a version uses it, and say whether it is gone."""
    with _tending(digest):
        return not _is_used(digest)


def release_interrupted() -> None:
    """Finish what a killed process left.

    Only marked content is considered. Deleting all that no row names would destroy every model
    the first time the server was started against the wrong database.
    """
    for marker in _markers().glob("*.pending"):
        release(marker.stem)


@contextmanager
def _tending(digest: str) -> Iterator[None]:
    marker = _markers() / f"{digest}.pending"
    with FileLock(_markers() / f"{digest[:2]}.lock"):
        marker.touch()
        try:
            yield
        finally:
            if not _is_used(digest):
                _delete(digest)
            marker.unlink()


def _markers() -> Path:
    folder: Path = settings.RUN_DIR / "content"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _is_used(digest: str) -> bool:
    return Version.objects.filter(digest=digest).exists()


def _delete(digest: str) -> None:
    _seal(digest).unlink(missing_ok=True)
    shutil.rmtree(local_path(digest), ignore_errors=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
