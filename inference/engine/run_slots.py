"""What one worker's models share: its part of the CPUs, and the watch on deadlines."""

import threading
import time
from dataclasses import dataclass

import onnxruntime as ort

from inference.engine.onnx.arena import Arena
from inference.engine.onnx.runtime import run_options
from inference.errors import TimedOut
from inference.system.worker_table import REQUESTS, RUNS, WorkerTable

GPU_BUDGET_SHARE = 0.7  # The rest is for CUDA's contexts and the runs' own tensors.


@dataclass(frozen=True)
class Limits:
    cpus: int
    processes: int
    runs_at_once: int | None  # over all processes; None follows the CPUs
    memory_budget: int
    gpu_memory: tuple[int, ...] = ()
    run_memory: int | None = None  # for one worker's runs, beyond its models

    def budget(self, gpu: int | None) -> float:
        """For the models on a device, in all workers together."""
        return self.memory_budget if gpu is None else self.gpu_memory[gpu] * GPU_BUDGET_SHARE

    def workers_on(self, gpu: int | None) -> int:
        return self.processes if gpu is None else -(-self.processes // len(self.gpu_memory))


class RunSlots:
    def __init__(self, limits: Limits, board: WorkerTable) -> None:
        self.limits = limits
        self.board = board
        self._lock = threading.Lock()
        self._deadlines: dict[ort.RunOptions, tuple[float, int, float]] = {}  # thread, start
        self.arena = (
            Arena(limits.run_memory + limits.memory_budget // limits.processes)
            if limits.run_memory
            else None
        )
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

    def begin_run(self, deadline: float) -> ort.RunOptions:
        """Give options with which a run ends at its deadline, once --workers allows another."""
        remaining = deadline - time.monotonic()
        if remaining <= 0 or (self._permits and not self._permits.acquire(timeout=remaining)):
            raise TimedOut("the request's deadline passed before its run could start")
        options = run_options()
        self._deadlines[options] = deadline, threading.get_ident(), deadline - remaining
        return options

    def end_run(self, options: ort.RunOptions) -> None:
        del self._deadlines[options]
        if self._permits:
            self._permits.release()

    def running_threads(self) -> list[int]:
        return [thread for _, thread, _ in self._deadlines.copy().values()]

    def stop_overdue_runs(self) -> dict[int, float]:
        """A run stops between nodes. Gives the seconds of each overdue one, by its thread."""
        now, overdue = time.monotonic(), {}
        for options, (deadline, thread, started) in self._deadlines.copy().items():
            if deadline < now:
                options.terminate = True
                overdue[thread] = now - started
        return overdue
