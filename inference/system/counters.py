"""The request counters of each session and key. A worker writes its slot's file; readers sum them.

A slot outlives its worker, and the next one to claim it goes on counting there.
"""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from inference.system.run_folder import RunFolder
from inference.system.shared_files import map_integers, private_integers, reserve

Counts = NDArray[np.int64]


class Column(IntEnum):
    SESSION = 0
    LAST_SUCCESS = 1  # Unix milliseconds
    SUCCESSES = 2
    FAILURES = 3
    FAILURE_NS = 4
    DECODE_NS = 5
    QUEUE_NS = 6
    COMPUTE_NS = 7
    ENCODE_NS = 8
    ROWS = 9
    MERGED = 10  # requests that rode along in another's run
    HISTOGRAM = 11  # of latency: one for each of BUCKET_NS, and one more
    BATCHES = 33  # runs of more than one request: one for each of BATCH_SIZES, and one more
    STATUSES = 40  # eleven of STATUS_COLUMNS
    LOADS = 51
    EVICTIONS = 52
    LOAD_FAILURES = 53
    LATER_STATUSES = 54  # the rest of STATUS_COLUMNS


class ShadowColumn(IntEnum):
    """The columns of an alias's row, which counts how its shadow's answers compare."""

    LARGEST_DIFFERENCE = 1  # the bits of a float64, which from zero up are in the floats' order
    COMPARED = 2
    DROPPED = 3
    FAILED = 4
    ROWS = 5
    AGREEING = 6
    MAIN_NS = 7
    SHADOW_NS = 8


class KeyColumn(IntEnum):
    """The columns of a key's row. Each of its inferences is counted in one of them."""

    ANSWERED = 2
    FAILED = 3
    LIMITED = 4  # refused for being past the key's limits


# In every row, readers take the largest of this column over the slots, and sum those after it.
PEAK = 1
# Upper bounds of the latency buckets, from 50 microseconds to 52 seconds; one more takes the rest.
BUCKET_NS = tuple(50_000 * 2**power for power in range(21))
BATCH_SIZES = (2, 4, 8, 16, 32, 64)
# Counter files outlive a release, so a status keeps its column. Add a new one to the second list.
STATUS_COLUMNS = {
    status: first + at
    for first, statuses in (
        (Column.STATUSES, (400, 401, 403, 404, 405, 409, 413, 415, 500, 503, 504)),
        (Column.LATER_STATUSES, (429,)),
    )
    for at, status in enumerate(statuses)
}
LATENCIES = slice(Column.HISTOGRAM, Column.BATCHES)
NO_SESSION = -1  # counts the requests that were refused before a version was found
NO_KEY = -2  # counts the requests of all callers who have no key
WIDTH = 64
CAPACITY = 65_536  # The file is sparse, so unused rows cost nothing. Row 0 counts the used ones.
ROWS_AHEAD = 512  # These have their disk space already, for when the disk is full.
_ZEROS: Counts = np.broadcast_to(np.int64(0), WIDTH)


class CounterRow:
    """One session's, alias's or key's row in this worker's slot. It is safe from any thread."""

    def __init__(self, cells: memoryview) -> None:
        self.cells = cells
        self._lock = threading.Lock()

    def succeeded(
        self,
        decode: int,
        queue: int,
        compute: int,
        encode: int,
        rows: int,
        batch: int,
        count: int = 1,
    ) -> None:
        """Counts `count` requests that took this long each, in one run if `batch` is over 1."""
        cells = self.cells
        with self._lock:
            # Plain numbers, because looking the enum's members up would double the cost.
            cells[1] = time.time_ns() // 1_000_000
            cells[2] += count
            cells[5] += decode * count
            cells[6] += queue * count
            cells[7] += compute * count
            cells[8] += encode * count
            cells[9] += rows * count
            if batch != 1:
                cells[33 + bisect_left(BATCH_SIZES, batch) if batch else 10] += 1
                cells[10] += count - 1
            cells[11 + bisect_left(BUCKET_NS, decode + queue + compute + encode)] += count

    def failed(self, status: int, nanoseconds: int) -> None:
        self.add({Column.FAILURES: 1, Column.FAILURE_NS: nanoseconds, STATUS_COLUMNS[status]: 1})

    def add(self, amounts: Mapping[int, int], peak: int = 0) -> None:
        """Adds to some columns, and raises the PEAK column to `peak`."""
        with self._lock:
            self.cells[PEAK] = max(self.cells[PEAK], peak)
            for column, amount in amounts.items():
                self.cells[column] += amount


class KeyCells(dict[int, memoryview]):
    """Each key's row in this worker's slot, by its counter id. It is safe from any thread.

    Every request adds to one, so there is no method and no lock: write `cells[id][column] += 1`.
    The interpreter changes threads only at calls and loops, so that statement is atomic.
    """

    def __init__(self, counters: Counters) -> None:
        self._counters = counters

    def __missing__(self, key: int) -> memoryview:
        return self.setdefault(key, self._counters.row_of(key).cells)


class Counters:
    """One worker's rows. Those that the disk has no room for are counted where no one reads."""

    def __init__(self, folder: RunFolder, slot: int, live: Callable[[], Container[int]]) -> None:
        self._path = folder.counters(slot)
        try:
            self._cells = map_integers(self._path, (CAPACITY + 1) * WIDTH, used=WIDTH)
            self._reserve_ahead()
        except OSError:
            self._cells = private_integers((CAPACITY + 1) * WIDTH)
        self._live = live
        self._lock = threading.Lock()
        self._rows = {self._cells[row * WIDTH]: row for row in range(1, self._cells[0] + 1)}
        self._counter_rows: dict[int, CounterRow] = {}

    def row_of(self, session: int) -> CounterRow:
        with self._lock:
            if session not in self._counter_rows:
                try:
                    row = self._rows.get(session) or self._allocate(session)
                    cells = self._cells[row * WIDTH : (row + 1) * WIDTH]
                except OSError:
                    cells = private_integers(WIDTH)
                self._counter_rows[session] = CounterRow(cells)
            return self._counter_rows[session]

    def _reserve_ahead(self) -> None:
        with suppress(OSError):
            reserve(self._path, 0, (self._cells[0] + ROWS_AHEAD) * WIDTH)

    def _allocate(self, session: int) -> int:
        if self._cells[0] < CAPACITY:
            row = self._cells[0] + 1
            self._reserve_ahead()
            reserve(self._path, row * WIDTH, (row + 1) * WIDTH)
            self._cells[0] = row
        else:
            live = self._live()
            ended = next(each for each in self._rows if each not in live)
            row = self._rows.pop(ended)
            self._counter_rows.pop(ended, None)
        for column in range(WIDTH):
            self._cells[row * WIDTH + column] = 0
        self._cells[row * WIDTH] = session
        self._rows[session] = row
        return row


class Totals:
    """Each counter id's row, summed over all slots. One that has had no request is all zeros.

    `table` has a row for each id that has been counted, in the order of the ids.
    """

    def __init__(
        self, folder: RunFolder, only: int | None = None, others: Iterable[Counts] = ()
    ) -> None:
        """`others` are more tables to add, such as those of other hosts."""
        tables = [*map(_read_table, folder.every_counters()), *others]
        if only is not None:
            tables = [table[table[:, Column.SESSION] == only] for table in tables]
        every_id = [np.empty(0, np.int64), *(table[:, Column.SESSION] for table in tables)]
        ids = np.unique(np.concatenate(every_id))
        self.table: Counts = np.zeros((len(ids), WIDTH), np.int64)
        self.table[:, Column.SESSION] = ids
        for table in tables:  # No id has two rows in one table.
            at = np.searchsorted(ids, table[:, Column.SESSION])
            self.table[at, PEAK] = np.maximum(self.table[at, PEAK], table[:, PEAK])
            self.table[at, PEAK + 1 :] += table[:, PEAK + 1 :]
        self._positions = dict(zip(ids.tolist(), range(len(ids)), strict=True))

    def __getitem__(self, counter_id: int) -> Counts:
        at = self._positions.get(counter_id)
        return _ZEROS if at is None else self.table[at]

    def called(self) -> Counts:
        """Returns the rows that have counted a request, and so not those that have only loads."""
        rows: Counts = self.table[self.table[:, PEAK + 1 : Column.HISTOGRAM].any(axis=1)]
        return rows


def _read_table(path: Path) -> Counts:
    used = np.fromfile(path, np.int64, 1).sum()
    return np.fromfile(path, np.int64, used * WIDTH, offset=WIDTH * 8).reshape(-1, WIDTH)


def percentile(latencies: Sequence[int] | Counts, share: float) -> float | None:
    """Returns seconds, from the counts of the latency buckets, or None if there are none."""
    reached = np.cumsum([0, *latencies])
    if not reached[-1]:
        return None
    bucket = int(np.searchsorted(reached, share * reached[-1])) - 1
    within = (share * reached[-1] - reached[bucket]) / latencies[bucket]
    return float(BUCKET_NS[0] * 2 ** (bucket - 1 + within) / 1e9)
