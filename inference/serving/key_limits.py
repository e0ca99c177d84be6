"""Holds each key to its requests a minute and its calls at once, over all of a host's workers.

A lock that workers shared would let one that is busy or stopped hold up the others' loops. So
each worker writes only its own row of a key's mapped file. To take a place, it counts the call
there first, and then sums all the rows. Of two that race for the last place, at least one
therefore sees the other, and steps back. The last to step back finds the place free, and takes it.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from inference.catalogue.callers import KeyLimits
from inference.errors import RateLimited
from inference.system.counters import Counts
from inference.system.run_folder import RunFolder
from inference.system.shared_files import map_integers, private_integers
from inference.system.worker_table import SLOTS
from inference.wording import plural

WINDOW_MS = 60_000
# The file starts with a byte for each slot, which says whether it has a row. The rows follow.
HEADER = SLOTS // 8
# A row has the calls under way, and the worker whose they are. Then comes a ring, with a cell for
# each second: the Unix milliseconds of that second's last call, above the count of its calls.
UNDER_WAY, TENANT, RING = 0, 1, 2
SECONDS = 62
ROW = RING + SECONDS
COUNT_BITS = 20
COUNT = 2**COUNT_BITS - 1
MOST_MAPPED = 256  # Each mapped file takes a descriptor.


class Window:
    """One key's calls on this host: those under way, and those of the last minute."""

    def __init__(self, cells: memoryview, slot: int, tenants: Sequence[int]) -> None:
        self._cells, self._tenants, self._slot = cells, tenants, slot
        self.own = cells[HEADER + slot * ROW : HEADER + (slot + 1) * ROW]
        if self.own[TENANT] != tenants[slot]:
            self.own[UNDER_WAY] = 0
            self.own[TENANT] = tenants[slot]
        self._has_row = cells[:HEADER].cast("B")
        self._has_row[slot] = 1
        self._rings = np.frombuffer(cells, np.int64)[HEADER:].reshape(SLOTS, ROW)[:, RING:]

    def _span(self) -> int:
        return self._has_row.tobytes().rfind(1) + 1

    def under_way(self) -> int:
        """The calls of a worker that has died do not count, as its slot has another tenant."""
        cells, tenants, total = self._cells, self._tenants, 0
        for slot in range(self._span()):
            row = HEADER + slot * ROW
            if cells[row + TENANT] == tenants[slot]:
                total += cells[row + UNDER_WAY]
        return total

    def recent(self, now: int) -> Counts:
        """Returns the cells that count. One far in the future means that the clock was set back."""
        cells = self._rings[: self._span()].flatten()  # This copy holds still while it is read.
        recent: Counts = cells[abs((cells >> COUNT_BITS) - now) < WINDOW_MS]
        return recent


class KeyLimiter:
    """Owns one worker's part in every key's limits. It is safe from any thread, and never waits."""

    def __init__(
        self,
        folder: RunFolder,
        slot: int,
        tenants: Sequence[int],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._folder, self._slot, self._tenants, self._clock = folder, slot, tenants, clock
        self._lock = threading.Lock()
        self._fence = threading.Lock()
        self._mapped = lru_cache(MOST_MAPPED)(self._map)
        self._private: dict[str, Window] = {}

    def check(self, limits: KeyLimits) -> None:
        """Raises RateLimited if a call would be refused now. It takes nothing."""
        with self._lock:
            window = self._window(limits.digest)
            if limits.requests_per_minute:
                _check_rate(window, limits.requests_per_minute, self._now())
            if limits.max_concurrent:
                _check_places(window, limits.max_concurrent)

    def enter(self, limits: KeyLimits) -> Window:
        """Counts a call or raises RateLimited. What it returns must be given to `leave`."""
        with self._lock:
            window = self._window(limits.digest)
            self._take_place(window, limits.max_concurrent)
            try:
                if limits.requests_per_minute:
                    self._take_turn(window, limits.requests_per_minute)
            except BaseException:
                window.own[UNDER_WAY] -= 1
                raise
            return window

    def leave(self, window: Window) -> None:
        with self._lock:
            window.own[UNDER_WAY] -= 1

    def _take_place(self, window: Window, most: int | None) -> None:
        while True:
            window.own[UNDER_WAY] += 1
            if most is None:
                return
            self._publish()
            if window.under_way() <= most:
                return
            window.own[UNDER_WAY] -= 1
            self._publish()
            _check_places(window, most)

    def _take_turn(self, window: Window, most: int) -> None:
        while True:
            now = self._now()
            at = RING + now // 1000 % SECONDS
            before = window.own[at]
            count = before & COUNT if (before >> COUNT_BITS) // 1000 == now // 1000 else 0
            window.own[at] = now << COUNT_BITS | count + 1
            self._publish()
            if _count(window.recent(now)) <= most:
                return
            window.own[at] = before
            self._publish()
            _check_rate(window, most, now)

    def _publish(self) -> None:
        """A CPU may put off a write until after later reads, but not past an unlock and a lock."""
        with self._fence:
            pass
        with self._fence:
            pass

    def _now(self) -> int:
        return int(self._clock() * 1000)

    def _window(self, digest: str) -> Window:
        try:
            return self._mapped(digest)
        except OSError:  # Until the disk has room, this worker holds the key to its limits alone.
            if digest not in self._private:
                cells = private_integers(HEADER + SLOTS * ROW)
                self._private[digest] = Window(cells, self._slot, self._tenants)
            return self._private[digest]

    def _map(self, digest: str) -> Window:
        size, used = HEADER + SLOTS * ROW, HEADER + (self._slot + 1) * ROW
        cells = map_integers(self._folder.key_windows / digest, size, used)
        return Window(cells, self._slot, self._tenants)


def _count(recent: Counts) -> int:
    return sum((recent & COUNT).tolist())


def _check_places(window: Window, most: int) -> None:
    if window.under_way() >= most:
        raise RateLimited(
            f"this key is at its limit of {most} {plural('call', most)} at once; try again when "
            "one has ended",
            retry_after=1,
        )


def _check_rate(window: Window, most: int, now: int) -> None:
    recent = window.recent(now)
    count = _count(recent)
    if count < most:
        return
    # There is room again once enough of the oldest calls are a minute old.
    for cell in sorted(recent.tolist()):
        count -= cell & COUNT
        if count < most:
            seconds = math.ceil(((cell >> COUNT_BITS) + WINDOW_MS - now) / 1000)
            raise RateLimited(
                f"this key is at its limit of {most} {plural('request', most)} a minute; try "
                f"again in {seconds} {plural('second', seconds)}",
                retry_after=seconds,
            )
