"""What one worker's models share: its part of the CPUs, and the watch on deadlines."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from inference.engine.limits import Limits
from inference.errors import TimedOut
from inference.system.worker_table import REQUESTS, RUNS, WorkerTable


class RunningRun(NamedTuple):
    started: float  # This and the deadline are on time.monotonic's clock.
    deadline: float
    stop: Callable[[], None]


class RunSlots:
    """Owns the count and the deadlines of this worker's runs. It is safe from any thread."""

    def __init__(self, limits: Limits, table: WorkerTable) -> None:
        self.limits = limits
        self._table = table
        self._lock = threading.Lock()
        self._running: dict[int, RunningRun] = {}  # by thread
        runs, extra = divmod(limits.runs_at_once or limits.cpus, limits.processes)
        takes_extra = table.slot % limits.processes < extra
        self.share = max(1, runs + 1 if takes_extra else runs)  # the runs that it may have at once
        self._permits = threading.Semaphore(self.share) if limits.runs_at_once else None

    def count(self, column: int, change: int) -> None:
        """Tells the other workers that this one has more or fewer REQUESTS or RUNS."""
        with self._lock:
            self._table.own[column] += change

    def has_idle_cpu(self) -> bool:
        return self._table.total(RUNS) < self.limits.cpus

    def is_quiet(self) -> bool:
        """Says whether the caller's request is the only one that this host is working on."""
        return self._table.total(REQUESTS) <= 1

    def has_spare_time(self) -> bool:
        return self._table.total(REQUESTS) < (self.limits.runs_at_once or self.limits.cpus)

    def begin_run(self, deadline: float, stop: Callable[[], None]) -> None:
        """Waits until --workers allows this thread a run. `stop` is called if that is overdue."""
        now = time.monotonic()
        if now >= deadline or (self._permits and not self._permits.acquire(timeout=deadline - now)):
            raise TimedOut("the request's deadline passed before its run could start")
        self._running[threading.get_ident()] = RunningRun(now, deadline, stop)

    def end_run(self) -> None:
        del self._running[threading.get_ident()]
        if self._permits:
            self._permits.release()

    def running_threads(self) -> list[int]:
        return list(self._running)

    def stop_overdue_runs(self) -> dict[int, float]:
        """Returns the seconds for which each overdue run has run, by its thread."""
        now, overdue = time.monotonic(), {}
        for thread, run in self._running.copy().items():
            if run.deadline < now:
                run.stop()
                overdue[thread] = now - run.started
        return overdue
