"""Files that a host's processes share: mapped integers, and locks."""

import fcntl
import mmap
import os
from pathlib import Path


def map_integers(path: Path, count: int) -> memoryview:
    """Map a file as 64-bit integers, creating it as zeros if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        if os.fstat(file.fileno()).st_size < count * 8:
            file.truncate(count * 8)
        return memoryview(mmap.mmap(file.fileno(), count * 8)).cast("q")


def try_lock(path: Path, create: bool = True) -> int | None:
    """A descriptor that holds the file's lock until it is closed or the process dies."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT * create, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
