"""Temporary folders that are cleared away even if their owner is killed, and signs of change."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inference.system.shared_files import try_lock

LOCK = "lock"
FILES = "files"


@contextmanager
def held_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Yields an empty folder. It is deleted after the block, or else by `clear_abandoned`."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name:
        lock = try_lock(Path(name, LOCK))
        assert lock is not None
        try:
            Path(name, FILES).mkdir()
            yield Path(name, FILES)
        finally:
            os.close(lock)


def clear_abandoned(parent: Path, prefix: str) -> None:
    for folder in parent.glob(f"{prefix}*"):
        with suppress(FileNotFoundError):
            # Its owner takes the lock just after making it.
            is_begun = (folder / FILES).exists() or time.time() - folder.stat().st_mtime > 60
            if is_begun and (lock := try_lock(folder / LOCK, create=False)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)


def stamps(folder: Path, but: str = "") -> dict[str, list[int]]:
    """Returns each file's size and time, which change when it is written."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != but)
    return {
        path.relative_to(folder).as_posix(): [path.stat().st_size, path.stat().st_mtime_ns]
        for path in files
    }
