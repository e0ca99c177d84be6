"""Decides whose run is next, so that callers share each model and the whole process evenly.

Each caller has a clock that counts the time of its runs, and the one that is furthest behind goes
first. A request that takes several runs queues anew for each, and so others get in between.
"""

import math
import threading
import time
from bisect import insort
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from inference.engine.backend import RunResult
from inference.engine.merging import MayPad
from inference.engine.run_slots import RunSlots
from inference.engine.ticket import Ticket
from inference.errors import ServerError
from inference.schema.signature import Tensors
from inference.schema.triton.queueing import LevelPolicy
from inference.system.worker_table import RUNS

# How far behind the others a caller's clock may be. Idle time earns no more than this.
CREDIT_NS = 100_000_000
# A CPU idles while a turn is handed over. With runs this short that shows, so one more overlaps.
BRIEF_NS = 8_000_000
# A caller's long run of one model holds up its calls to another for no longer than this.
LONGEST_HOLD_SECONDS = 0.5
# A worker has this many runs of a model at a GPU's process, so that the next batch is waiting there
# when a thread comes free. Any more requests wait in the worker, which merges them.
GPU_RUNS_SENT = 4


@dataclass(eq=False, slots=True)
class Job:
    tensors: Tensors
    output_names: Sequence[str]
    ticket: Ticket
    rows: int = 0
    kind: Hashable = None  # Jobs of one kind can be merged; None cannot.
    elements: int = 1  # in its inputs
    width: int = 0  # of its inputs, if they may be padded
    may_pad: MayPad | None = None
    # These three come from a queue policy. The last is on time.monotonic's clock.
    level: int = 0
    policy: LevelPolicy | None = None
    expires: float = math.inf
    result: RunResult | None = None
    refusal: ServerError | None = None
    has_turn: bool = False
    wake: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False, slots=True)
class Line:
    """The jobs of one model. The scheduler's lock guards it."""

    on_gpu: bool
    gathers: bool  # A run may wait for more jobs to merge, and no other may start meanwhile.
    waiting: dict[str, list[Job]] = field(default_factory=dict)  # by caller, in their order
    running: list[str] = field(default_factory=list)  # the caller of each run
    running_alone: int = 0  # the runs among them whose job cannot be merged
    is_gathering: bool = False
    last_start: float = 0
    last_start_of: dict[str, float] = field(default_factory=dict)  # by caller
    last_ns: int = BRIEF_NS
    last_ns_of: dict[str, int] = field(default_factory=dict)  # by caller


class Scheduler:
    """Owns the turns to run in one process. Any thread may call it while it holds `lock`."""

    def __init__(self, slots: RunSlots) -> None:
        self.lock = threading.Lock()
        self.holds_gpu = slots.limits.held_gpu is not None
        self._slots = slots
        self._on_gpu = 0  # runs
        self._lines: dict[Line, None] = {}  # those in which a job waits
        self._clocks: dict[str, int] = {}  # by caller, in nanoseconds
        self._latest_clock = 0  # of any caller when its turn came
        self._on_cpu: dict[str, int] = {}  # by caller, the runs that it has there

    def add(self, line: Line, job: Job) -> None:
        caller = job.ticket.caller
        self._clocks[caller] = max(self._clocks.get(caller, 0), self._latest_clock - CREDIT_NS)
        if not self._lines and self._has_room(line, job):
            self._start(line, job)
            return
        insort(line.waiting.setdefault(caller, []), job, key=lambda each: each.ticket.priority)
        self._lines[line] = None
        self.grant_turns()

    def remove(self, line: Line, job: Job) -> bool:
        """Says whether the job was still waiting."""
        jobs = line.waiting.get(job.ticket.caller, [])
        if job not in jobs:
            return False
        jobs.remove(job)
        if not jobs:
            del line.waiting[job.ticket.caller]
        if not line.waiting:
            del self._lines[line]
        return True

    def in_order(self, line: Line) -> Iterator[Job]:
        """Yields the waiting jobs, one of each caller's in turn. They may be removed meanwhile."""
        callers = sorted(line.waiting, key=self._clocks.__getitem__)
        rounds = zip_longest(*(line.waiting[caller].copy() for caller in callers))
        return filter(None, chain.from_iterable(rounds))

    def finish(self, line: Line, job: Job, batch: Sequence[Job], nanoseconds: int) -> None:
        """Ends a job's turn. `batch` has all the jobs that have shared its run."""
        caller = job.ticket.caller
        line.running.remove(caller)
        line.running_alone -= job.kind is None
        line.last_ns = line.last_ns_of[caller] = nanoseconds
        elements = sum(each.elements for each in batch)
        for each in batch:
            self._clocks[each.ticket.caller] += nanoseconds * each.elements // elements
        if line.on_gpu:
            self._on_gpu -= 1
        else:
            self._on_cpu[caller] -= 1
            if not self._on_cpu[caller]:
                del self._on_cpu[caller]
            self._slots.count(RUNS, -1)
        self.grant_turns()

    def has_cpu_to_spare(self) -> bool:
        """Says whether a run that has its turn would leave room for another beside it."""
        return self._slots.share > 1 or self._slots.has_idle_cpu()

    def grant_turns(self) -> None:
        while self._lines:
            ready = [
                (line, caller)
                for line in self._lines
                for caller, jobs in line.waiting.items()
                if self._has_room(line, jobs[0])
            ]
            if not ready:
                return
            line, caller = min(ready, key=self._rank)
            job = line.waiting[caller][0]
            self.remove(line, job)
            self._start(line, job)

    def _rank(self, waiter: tuple[Line, str]) -> tuple[int, int, float]:
        """A run is put on its caller's clock only when it ends, so those under way count first."""
        line, caller = waiter
        return line.running.count(caller), self._clocks[caller], line.last_start

    def _start(self, line: Line, job: Job) -> None:
        caller = job.ticket.caller
        line.running.append(caller)
        line.running_alone += job.kind is None
        line.last_start = line.last_start_of[caller] = time.monotonic()
        line.is_gathering = line.gathers and job.kind is not None
        self._latest_clock = max(self._latest_clock, self._clocks[caller])
        if line.on_gpu:
            self._on_gpu += 1
        else:
            self._on_cpu[caller] = self._on_cpu.get(caller, 0) + 1
            self._slots.count(RUNS, 1)
        job.has_turn = True
        job.wake.release()

    def _has_room(self, line: Line, job: Job) -> bool:
        if line.is_gathering:
            return False
        if line.on_gpu:
            if self.holds_gpu:
                return self._on_gpu < self._slots.limits.gpu_threads
            return len(line.running) < GPU_RUNS_SENT
        # Beyond its share, a worker borrows the CPUs that the others leave idle.
        has_own_room = len(line.running) < self._slots.share + self._may_overlap(line, job)
        return (has_own_room and not self._must_give_way(line, job.ticket.caller)) or (
            self._slots.has_idle_cpu()
        )

    def _may_overlap(self, line: Line, job: Job) -> bool:
        """One run may overlap the others if its caller has none, or if its caller's are brief."""
        caller = job.ticket.caller
        if job.kind is None:
            return caller not in line.running or line.last_ns_of.get(caller, BRIEF_NS) < BRIEF_NS
        # A brief wait makes for a larger batch, but a run that is too large to merge may be long.
        return caller not in line.running and (line.last_ns >= BRIEF_NS or line.running_alone > 0)

    def _must_give_way(self, line: Line, caller: str) -> bool:
        """Keeps a caller from getting more of the CPUs by calling several models at once."""
        elsewhere = self._on_cpu.get(caller, 0) - line.running.count(caller)
        if elsewhere < self._slots.share:
            return False
        if time.monotonic() - line.last_start_of.get(caller, 0) > LONGEST_HOLD_SECONDS:
            return False
        own = self._clocks[caller]
        return any(self._clocks[other] < own for other in self._on_cpu)
