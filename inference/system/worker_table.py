"""How busy each worker on this host is, in a small file that they all map."""

import os
import secrets

from inference.system.run_folder import RunFolder
from inference.system.shared_files import map_integers, private_integers, try_lock

SLOTS = 256
REQUESTS, RUNS, CONNECTIONS, LISTENING, WARM = range(5)
TENANT = 7  # a random number that tells the slot's worker from those before it, or 0 for none
COLUMNS = 8  # A cache line for each worker, so that their writes do not slow each other.


class WorkerTable:
    """Has a row of integers for each worker, and claims the first free one for this process.

    Any thread may read it. The threads that write the same cell of `own` must share a lock.
    """

    def __init__(self, folder: RunFolder, workers: int, is_worker: bool = True) -> None:
        """A process that is not a worker claims no row, and no one sees what it counts."""
        self._cells = map_integers(folder.worker_table, SLOTS * COLUMNS)
        self._folder = folder
        self.slot, self.own = 0, private_integers(COLUMNS)
        if is_worker:
            self.slot = next(slot for slot in range(SLOTS) if self._claim(slot) is not None)
            self.own = self._cells[self.slot * COLUMNS : (self.slot + 1) * COLUMNS]
        self.own[TENANT] = secrets.randbits(62) + 1
        self.tenants = self._cells[TENANT::COLUMNS]  # by slot
        # During a reload, the old workers and the new hold slots at once.
        self.span = min(SLOTS, max(2 * workers, self.slot + 1))
        self._columns = [self._cells[at : self.span * COLUMNS : COLUMNS] for at in range(COLUMNS)]

    def total(self, column: int) -> int:
        return sum(self._columns[column])

    def fewest_connections(self) -> int:
        pairs = zip(self._columns[CONNECTIONS], self._columns[LISTENING], strict=True)
        return min((count for count, listening in pairs if listening), default=0)

    def clear_abandoned(self) -> None:
        """A killed worker leaves its figures behind, and the host would look busy for ever."""
        for slot in range(SLOTS):
            if any(self._cells[slot * COLUMNS : (slot + 1) * COLUMNS]):
                descriptor = self._claim(slot)
                if descriptor is not None:
                    os.close(descriptor)

    def _claim(self, slot: int) -> int | None:
        descriptor = try_lock(self._folder.slot_lock(slot))
        if descriptor is not None:
            for column in range(COLUMNS):
                self._cells[slot * COLUMNS + column] = 0
        return descriptor
