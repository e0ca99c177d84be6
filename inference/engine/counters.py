"""Each session's request counters. A worker writes its own slot's file, and readers sum the files.

A slot outlives its worker, and the next one to claim it goes on counting there.
"""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Container
from enum import IntEnum
from pathlib import Path

import numpy as np

from inference.engine.board import map_integers
from inference.engine.element_types import Array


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
    HISTOGRAM = 11


# Upper bounds of the latency buckets, from 50 microseconds to 52 seconds; one more takes the rest.
BUCKET_NS = tuple(50_000 * 2**power for power in range(21))
WIDTH = 40
CAPACITY = 65_536  # The file is sparse, so unused rows cost nothing. Row 0 counts the used ones.


class Tally:
    """One session's row in this worker's slot."""

    def __init__(self, cells: memoryview) -> None:
        self._cells = cells
        self._lock = threading.Lock()

    def succeeded(
        self, decode: int, queue: int, compute: int, encode: int, rows: int, merged: bool
    ) -> None:
        cells = self._cells
        with self._lock:
            # Plain numbers, because looking the enum's members up would double the cost.
            cells[1] = time.time_ns() // 1_000_000
            cells[2] += 1
            cells[5] += decode
            cells[6] += queue
            cells[7] += compute
            cells[8] += encode
            cells[9] += rows
            cells[10] += merged
            cells[11 + bisect_left(BUCKET_NS, decode + queue + compute + encode)] += 1

    def failed(self, nanoseconds: int) -> None:
        with self._lock:
            self._cells[Column.FAILURES] += 1
            self._cells[Column.FAILURE_NS] += nanoseconds


class Counters:
    def __init__(self, folder: Path, slot: int, live: Callable[[], Container[int]]) -> None:
        self._cells = map_integers(folder / f"counters-{slot}", (CAPACITY + 1) * WIDTH)
        self._live = live
        self._lock = threading.Lock()
        self._rows = {self._cells[row * WIDTH]: row for row in range(1, self._cells[0] + 1)}
        self._tallies: dict[int, Tally] = {}

    def tally(self, session: int) -> Tally:
        with self._lock:
            if session not in self._tallies:
                row = self._rows.get(session) or self._allocate(session)
                self._tallies[session] = Tally(self._cells[row * WIDTH : (row + 1) * WIDTH])
            return self._tallies[session]

    def _allocate(self, session: int) -> int:
        if self._cells[0] < CAPACITY:
            self._cells[0] += 1
            row = self._cells[0]
        else:
            live = self._live()
            ended = next(each for each in self._rows if each not in live)
            row = self._rows.pop(ended)
            self._tallies.pop(ended, None)
        for column in range(WIDTH):
            self._cells[row * WIDTH + column] = 0
        self._cells[row * WIDTH] = session
        self._rows[session] = row
        return row


class Totals(dict[int, Array]):
    """Each session's row, summed over all slots. A session that has had no request is all zeros."""

    def __init__(self, folder: Path, only: int | None = None) -> None:
        for path in folder.glob("counters-*"):
            used = np.fromfile(path, np.int64, 1).sum()
            table = np.fromfile(path, np.int64, used * WIDTH, offset=WIDTH * 8).reshape(-1, WIDTH)
            for row in table if only is None else table[table[:, Column.SESSION] == only]:
                total = self[int(row[Column.SESSION])]
                last = max(total[Column.LAST_SUCCESS], row[Column.LAST_SUCCESS])
                total[Column.SUCCESSES :] += row[Column.SUCCESSES :]
                total[Column.LAST_SUCCESS] = last

    def __missing__(self, session: int) -> Array:
        return self.setdefault(session, np.zeros(WIDTH, np.int64))
