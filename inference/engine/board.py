"""How busy each worker on this host is, in a small file that they all map."""

import fcntl
import mmap
import os
from pathlib import Path

SLOTS = 256
REQUESTS, RUNS, CONNECTIONS, LISTENING, WARM = range(5)
COLUMNS = 8  # A cache line for each worker, so that their writes do not slow each other.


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


class Board:
    """Claims the first free slot for this process, which is its only writer."""

    def __init__(self, folder: Path, workers: int) -> None:
        self._cells = map_integers(folder / "board", SLOTS * COLUMNS)
        self._folder = folder
        self.slot = next(slot for slot in range(SLOTS) if self._claim(slot) is not None)
        self.own = self._cells[self.slot * COLUMNS : (self.slot + 1) * COLUMNS]
        # During a reload, the old workers and the new hold slots at once.
        self._span = min(SLOTS, max(2 * workers, self.slot + 1))
        self._columns = [self._cells[at : self._span * COLUMNS : COLUMNS] for at in range(COLUMNS)]

    def total(self, column: int) -> int:
        return sum(self._columns[column])

    def fewest_connections(self) -> int:
        pairs = zip(self._columns[CONNECTIONS], self._columns[LISTENING], strict=True)
        return min((count for count, listening in pairs if listening), default=0)

    def clear_abandoned(self) -> None:
        """A killed worker leaves its figures behind, and the host would look busy for ever."""
        for slot in range(self._span):
            if any(self._cells[slot * COLUMNS : (slot + 1) * COLUMNS]):
                descriptor = self._claim(slot)
                if descriptor is not None:
                    os.close(descriptor)

    def _claim(self, slot: int) -> int | None:
        descriptor = try_lock(self._folder / f"slot-{slot}.lock")
        if descriptor is not None:
            for column in range(COLUMNS):
                self._cells[slot * COLUMNS + column] = 0
        return descriptor
