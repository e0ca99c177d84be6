"""Versions' files, kept through Django's storage API as `<digest>/<path>` and never rewritten."""

import os
import shutil
from collections.abc import Iterable, Iterator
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
    storage = storages["content"]
    with _tending(digest):
        if not _is_used(digest):
            _delete(digest)
        for name in names:
            if not storage.exists(f"{digest}/{name}"):
                with (folder / name).open("rb") as file:
                    storage.save(f"{digest}/{name}", Movable(file))
        root = local_path(digest)
        for path in (*root.rglob("*"), root, root.parent):
            _flush(path)
        yield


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
    shutil.rmtree(local_path(digest), ignore_errors=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
