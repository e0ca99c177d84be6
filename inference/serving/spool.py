"""Folders for uploads that are on their way in."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from inference.engine.board import try_lock

PREFIX = "ortsite-upload-"
LOCK = "lock"


@contextmanager
def spool_folder() -> Iterator[Path]:
    """An empty folder that is deleted after the block or, if the process dies, by the steward."""
    settings.UPLOAD_DIR.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=settings.UPLOAD_DIR) as name:
        lock = try_lock(Path(name, LOCK))
        assert lock is not None
        try:
            Path(name, "files").mkdir()
            yield Path(name, "files")
        finally:
            os.close(lock)


def clear_abandoned() -> None:
    for folder in settings.UPLOAD_DIR.glob(f"{PREFIX}*"):
        with suppress(FileNotFoundError):
            # Its owner takes the lock just after making it.
            is_begun = (folder / "files").exists() or time.time() - folder.stat().st_mtime > 60
            if is_begun and (lock := try_lock(folder / LOCK)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)
