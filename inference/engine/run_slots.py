"""What one process's models share: its part of the CPUs, and the watch on their runs."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from inference.engine.limits import Limits
from inference.engine.spec import ModelSpec
from inference.errors import TimedOut
from inference.system.child import private_memory
from inference.system.crash_log import CrashLog
from inference.system.resources import usable_memory
from inference.system.worker_table import REQUESTS, RUNS, WorkerTable

STUCK_SECONDS = 2  # beyond the request timeout
KERNEL_KILLS_SHARE = 0.95  # of the usable memory. A process that the kernel kills blames no one.


class RunningRun(NamedTuple):
    spec: ModelSpec
    started: float  # This and the deadline are on time.monotonic's clock.
    deadline: float
    stop: Callable[[], None]


class RunSlots:
    """Owns the count and the deadlines of this process's runs. It is safe from any thread."""

    def __init__(
        self, limits: Limits, table: WorkerTable, crash_log: CrashLog | None = None
    ) -> None:
        self.limits = limits
        self.crash_log = crash_log or CrashLog()
        self._table = table
        self._lock = threading.Lock()
        self._running: dict[int, RunningRun] = {}  # by thread
        runs, extra = divmod(limits.runs_at_once or limits.cpus, limits.processes)
        takes_extra = table.slot % limits.processes < extra
        self.share = max(1, runs + 1 if takes_extra else runs)  # the runs that it may have at once
        self._permits = threading.Semaphore(self.share) if limits.runs_at_once else None
        self._most_memory = _most_memory(limits)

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

    def take_permit(self, deadline: float) -> None:
        """Waits until --workers allows this thread a run."""
        left = deadline - time.monotonic()
        if left <= 0 or (self._permits and not self._permits.acquire(timeout=left)):
            raise TimedOut("the request's deadline passed before its run could start")

    def return_permit(self) -> None:
        if self._permits:
            self._permits.release()

    def begin_run(self, spec: ModelSpec, deadline: float, stop: Callable[[], None]) -> None:
        """Takes a permit, and has the run watched. `stop` is called if it is overdue."""
        self.take_permit(deadline)
        self._running[threading.get_ident()] = RunningRun(spec, time.monotonic(), deadline, stop)
        self.crash_log.own_cell()[0] = spec.content_number

    def end_run(self) -> None:
        self.crash_log.own_cell()[0] = 0
        del self._running[threading.get_ident()]
        self.return_permit()

    def running(self) -> dict[int, ModelSpec]:
        """Returns the model that each thread is running."""
        return {thread: run.spec for thread, run in self._running.copy().items()}

    def stop_overdue_runs(self) -> dict[int, ModelSpec]:
        """Returns, by thread, the models of those that have long been told to stop, in vain."""
        now, stuck, longest = time.monotonic(), {}, self.limits.request_timeout
        for thread, run in self._running.copy().items():
            if run.deadline < now:
                run.stop()
                # A caller's own timeout does not count, or any caller could have a process ended.
                allowed = min(run.spec.options.request_timeout or longest, longest)
                if now - run.started > allowed + STUCK_SECONDS:
                    stuck[thread] = run.spec
        return stuck

    def is_out_of_memory(self) -> bool:
        """Strings are allocated outside the arena, where its limit does not reach."""
        return bool(self._running) and private_memory() > self._most_memory


def _most_memory(limits: Limits) -> float:
    allowed = limits.memory_budget // limits.processes + (limits.run_memory or 0)
    far_beyond = allowed + (limits.run_memory or 0) + 2**30
    return min(far_beyond, max(allowed, KERNEL_KILLS_SHARE * usable_memory()))
