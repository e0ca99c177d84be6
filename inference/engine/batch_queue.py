"""One model's queue in one worker. Each has its own, so that a slow model delays no other.

There is no scheduler thread. A request's own thread runs it when its turn comes, taking along
whichever waiting requests can be merged with it.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from inference.engine.merging import join, split
from inference.engine.run_slots import RunSlots
from inference.errors import ServerError, TimedOut, Unavailable
from inference.schema.signature import Tensors
from inference.system.worker_table import RUNS

# Two keep a GPU busy while one of them copies its tensors; more would only shrink the batches.
GPU_RUNS_AT_ONCE = 2
# A CPU idles while a turn is handed over. With runs this short that shows, so one more overlaps.
BRIEF_NS = 8_000_000

Run = Callable[[Tensors, Sequence[str], float], list[Any]]


@dataclass(eq=False, slots=True)
class Job:
    tensors: Tensors
    output_names: Sequence[str]
    deadline: float
    rows: int = 0
    kind: Hashable = None  # Jobs of one kind can be merged; None cannot.
    outputs: list[Any] | None = None
    compute_ns: int = 0
    batch: int = 1  # the jobs in the run that it led, or 0 if it rode along in another's
    refusal: ServerError | None = None
    has_turn: bool = False
    wake: threading.Lock = field(default_factory=threading.Lock)


class BatchQueue:
    """Owns the requests that wait for one model in one worker. It is safe from any thread."""

    def __init__(
        self, slots: RunSlots, run: Run, on_gpu: bool, batch_rows: int, wait: float
    ) -> None:
        self._slots = slots
        self._run = run
        self._on_gpu = on_gpu
        self._batch_rows = batch_rows
        self._wait = wait
        self._changed = threading.Condition(threading.Lock())
        self._waiting: deque[Job] = deque()
        self._running = 0
        self._is_brief = False
        self._gathering: Job | None = None

    @property
    def in_use(self) -> bool:
        return bool(self._running or self._waiting)

    def submit(self, job: Job) -> None:
        """Returns once the job has its outputs, or raises what went wrong with it."""
        self._wait_for_turn(job)
        if job.refusal:
            raise job.refusal
        if job.outputs is not None:
            return
        try:
            if job.has_turn and job.kind is not None:
                self._run_merged(job)
            if job.outputs is None:
                started = time.perf_counter_ns()
                job.outputs = self._run(job.tensors, job.output_names, job.deadline)
                job.compute_ns = time.perf_counter_ns() - started
                self._is_brief = job.compute_ns < BRIEF_NS and not self._batch_rows
        finally:
            if job.has_turn:
                with self._changed:
                    self._running -= 1
                    self._slots.count(RUNS, -1)
                    self._grant_turns()

    def refuse_waiting(self, reason: str) -> None:
        with self._changed:
            while self._waiting:
                job = self._waiting.popleft()
                job.refusal = Unavailable(reason)
                job.wake.release()

    def _wait_for_turn(self, job: Job) -> None:
        job.wake.acquire()
        with self._changed:
            self._waiting.append(job)
            self._grant_turns()
            self._changed.notify()
        if job.wake.acquire(timeout=max(0, job.deadline - time.monotonic())):
            return
        with self._changed:
            if job.has_turn:
                return
            if job in self._waiting:
                self._waiting.remove(job)
        raise TimedOut("the request's deadline passed while it was queued")

    def _has_room(self) -> bool:
        if self._on_gpu:
            return self._running < GPU_RUNS_AT_ONCE
        # Beyond its share, a worker borrows the CPUs that the others leave idle.
        share = self._slots.share + 1 if self._is_brief else self._slots.share
        return self._running < share or self._slots.has_idle_cpu()

    def _grant_turns(self) -> None:
        while self._waiting and self._gathering is None and self._has_room():
            job = self._waiting.popleft()
            job.has_turn = True
            if self._wait and job.kind is not None:
                self._gathering = job
            self._running += 1
            self._slots.count(RUNS, 1)
            job.wake.release()

    def _gather(self, leader: Job) -> list[Job]:
        batch, room = [leader], self._batch_rows - leader.rows
        closes = min(time.monotonic() + self._wait, leader.deadline)
        with self._changed:
            while True:
                for job in list(self._waiting):
                    if job.kind == leader.kind and job.rows <= room:
                        self._waiting.remove(job)
                        batch.append(job)
                        room -= job.rows
                closes = min(closes, *(job.deadline - self._wait for job in batch))
                if room <= 0 or not self._changed.wait(closes - time.monotonic()):
                    break
            self._gathering = None
            self._grant_turns()
        return batch

    def _run_merged(self, leader: Job) -> None:
        batch = self._gather(leader)
        if len(batch) == 1:
            return
        names = list(dict.fromkeys(name for job in batch for name in job.output_names))
        try:
            started = time.perf_counter_ns()
            tensors = join([job.tensors for job in batch])
            outputs = self._run(tensors, names, max(job.deadline for job in batch))
            elapsed = time.perf_counter_ns() - started
            for job, share in zip(batch, split(outputs, [job.rows for job in batch]) or ()):  # noqa: B905
                job.outputs = [share[names.index(name)] for name in job.output_names]
                job.compute_ns, job.batch = elapsed, len(batch) if job is leader else 0
        except ServerError:
            pass  # Each job now runs alone, so that only the one at fault fails.
        finally:
            for job in batch[1:]:
                job.wake.release()
