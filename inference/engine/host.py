"""What one worker's models share: its part of the CPUs, and the watch on deadlines."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import onnxruntime as ort

from inference.engine.board import REQUESTS, RUNS, Board
from inference.engine.runtime import run_options
from inference.errors import TimedOut


@dataclass(frozen=True)
class Limits:
    cpus: int
    processes: int
    runs_at_once: int | None  # over all processes; None follows the CPUs
    memory_budget: int
    gpu_memory: tuple[int, ...] = ()


class Host:
    def __init__(self, limits: Limits, board: Board) -> None:
        self.limits = limits
        self.board = board
        self._lock = threading.Lock()
        self._deadlines: dict[ort.RunOptions, float] = {}
        runs, extra = divmod(limits.runs_at_once or limits.cpus, limits.processes)
        self.share = max(1, runs + (board.slot % limits.processes < extra))
        self._permits = threading.Semaphore(self.share) if limits.runs_at_once else None

    def count(self, column: int, change: int) -> None:
        with self._lock:
            self.board.own[column] += change

    def has_idle_cpu(self) -> bool:
        return self.board.total(RUNS) < self.limits.cpus

    def is_quiet(self) -> bool:
        """Whether the caller's request is the only one that this host is working on."""
        return self.board.total(REQUESTS) <= 1

    @contextmanager
    def running(self, deadline: float) -> Iterator[ort.RunOptions]:
        """Give options with which a run ends at its deadline, once --workers allows another."""
        remaining = deadline - time.monotonic()
        if remaining <= 0 or (self._permits and not self._permits.acquire(timeout=remaining)):
            raise TimedOut("the request's deadline passed before its run could start")
        options = run_options()
        self._deadlines[options] = deadline
        try:
            yield options
        finally:
            del self._deadlines[options]
            if self._permits:
                self._permits.release()

    def stop_overdue_runs(self) -> None:
        now = time.monotonic()
        for options, deadline in self._deadlines.copy().items():
            if deadline < now:
                options.terminate = True
