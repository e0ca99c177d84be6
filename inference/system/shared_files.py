"""Files that a host's processes share: mapped integers, and locks."""

import fcntl
import mmap
import os
from pathlib import Path


def map_integers(path: Path, count: int, used: int | None = None) -> memoryview:
    """Maps a file as 64-bit integers, creating it as zeros if need be.

    The first `used` of them, by default all, get their disk space now. Any other must be given to
    `reserve` before it is touched, or a full disk would kill the process with SIGBUS.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        if os.fstat(file.fileno()).st_size < count * 8:
            file.truncate(count * 8)
        reserve(path, 0, count if used is None else used)
        return memoryview(mmap.mmap(file.fileno(), count * 8)).cast("q")


def reserve(path: Path, start: int, end: int) -> None:
    """Takes the disk space for the pages that hold these integers. Raises OSError if it is full."""
    first = start * 8 - start * 8 % mmap.PAGESIZE
    with path.open("r+b") as file:
        last = min(end * 8 + -end * 8 % mmap.PAGESIZE, os.fstat(file.fileno()).st_size)
        if hasattr(os, "posix_fallocate"):  # macOS lacks it.
            os.posix_fallocate(file.fileno(), first, last - first)


def private_integers(count: int) -> memoryview:
    """Stands in for a mapped file that there is no room for. No other process sees it."""
    return memoryview(mmap.mmap(-1, count * 8)).cast("q")


def hold_shared(path: Path) -> int:
    """Returns a descriptor that keeps `try_lock` from the file, as any number of others may."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def try_lock(path: Path, create: bool = True) -> int | None:
    """Returns a descriptor that holds the file's lock until it is closed or the process dies."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT * create, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
