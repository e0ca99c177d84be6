"""Tells how busy the host's server is, and holds a job's process still while it is."""

import os
import signal
import threading
import time
from collections import deque
from typing import NamedTuple

from inference.system.counters import LATENCIES, Column, Totals
from inference.system.run_folder import RunFolder
from inference.system.worker_table import REQUESTS, SLOTS, WorkerTable

BUSY = 0.25  # A job runs only beside a load of at most this.
NICENESS = 10
SAMPLE_SECONDS = 0.02
SAMPLES_A_MARK = 10
MARKS_TO_RESUME = 5
# What HTTP costs, which the counters leave out. For a small model, that is most of the work.
SECONDS_A_REQUEST = 50e-6


class Mark(NamedTuple):
    at: float
    occupied: float  # the seconds so far in which a request was under way
    counted: float  # the seconds of work in the counters, for each CPU

    def load_since(self, earlier: Mark) -> float:
        """Returns 0 for an idle server, and about 1 for one that is never idle.

        A long request is counted only at its end, and one that is inline is never seen under way.
        """
        spent = max(self.occupied - earlier.occupied, self.counted - earlier.counted)
        return spent / (self.at - earlier.at)


class Traffic:
    """Reads the workers' mapped files. One thread calls `watch`, and any may call `mark`."""

    def __init__(self, folder: RunFolder, cpus: int) -> None:
        self._folder, self._cpus = folder, cpus
        self._table = WorkerTable(folder, SLOTS, is_worker=False)
        self._occupied = 0.0

    def mark(self) -> Mark:
        table = Totals(self._folder).table
        worked = table[:, [Column.DECODE_NS, Column.COMPUTE_NS, Column.ENCODE_NS]].sum(dtype=float)
        requests = table[:, LATENCIES].sum() + table[:, Column.FAILURES].sum()
        counted = (worked / 1e9 + requests * SECONDS_A_REQUEST) / self._cpus
        return Mark(time.monotonic(), self._occupied, float(counted))

    def watch(self) -> Mark:
        """Looks for requests under way for a fifth of a second, and returns a mark."""
        for _ in range(SAMPLES_A_MARK):
            started = time.monotonic()
            time.sleep(SAMPLE_SECONDS)
            if self._table.total(REQUESTS):
                self._occupied += time.monotonic() - started
        return self.mark()

    def is_busy(self) -> bool:
        before = self.mark()
        return self.watch().load_since(before) > BUSY


class Yielding:
    """Owns the pauses of a child process. With no `traffic`, it never pauses.

    The main thread makes it, and is held wherever it is. Any other thread calls `wait`.
    """

    def __init__(self, traffic: Traffic | None, is_paused: memoryview) -> None:
        """`is_paused` is one integer, which the parent reads."""
        self._traffic, self._is_paused = traffic, is_paused
        self.pauses = 0
        if traffic:
            os.nice(NICENESS)
            # Unlike SIGSTOP, this leaves the thread running that ends a child with its parent.
            signal.signal(signal.SIGUSR1, lambda *_: self.wait())
            threading.Thread(target=self._follow, args=[traffic], daemon=True).start()

    def wait(self) -> None:
        while self._is_paused[0]:  # It polls, as a signal's handler must take no lock.
            time.sleep(SAMPLE_SECONDS)

    def mark(self) -> Mark:
        return self._traffic.mark() if self._traffic else Mark(time.monotonic(), 0, 0)

    def _follow(self, traffic: Traffic) -> None:
        marks = deque([traffic.mark()], MARKS_TO_RESUME + 1)
        while True:
            marks.append(traffic.watch())
            # One slow request should not pause it, so the last two periods count together.
            if marks[-1].load_since(marks[max(-3, -len(marks))]) > BUSY:
                if not self._is_paused[0]:
                    self.pauses += 1
                    self._is_paused[0] = True
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
            elif marks[-1].load_since(marks[0]) <= BUSY:
                self._is_paused[0] = False
