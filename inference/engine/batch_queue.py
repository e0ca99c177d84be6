"""One model's queue in one process. Each has its own, so that a slow model delays no other.

There is no scheduler thread. A request's own thread runs it when its turn comes, taking along
whichever waiting requests can be merged with it.
"""

import threading
import time
from collections.abc import Callable, Sequence

from inference.engine.backend import RunResult
from inference.engine.merging import join, split
from inference.engine.scheduler import BRIEF_NS, Job, Line, Scheduler
from inference.engine.ticket import Ticket
from inference.errors import CallerGone, ServerError, TimedOut, Unavailable
from inference.schema.signature import Tensors

# How often a job that waits looks whether its caller is still there.
POLL_SECONDS = 0.25

Run = Callable[[Tensors, Sequence[str], Ticket], RunResult]


class BatchQueue:
    """Owns the requests that wait for one model in one process. It is safe from any thread."""

    def __init__(
        self, scheduler: Scheduler, run: Run, on_gpu: bool, batch_rows: int, wait: float
    ) -> None:
        self._scheduler = scheduler
        self._run = run
        self._batch_rows = batch_rows
        self._wait = wait
        self._line = Line(on_gpu, merges=bool(batch_rows), gathers=bool(wait))
        self._lock = scheduler.lock
        self._arrived = threading.Condition(scheduler.lock)

    @property
    def in_use(self) -> bool:
        return bool(self._line.running or self._line.waiting)

    def submit(self, job: Job) -> RunResult:
        """Returns once the job has its outputs, or raises what went wrong with it."""
        has_waited = self._wait_for_turn(job)
        if job.refusal:
            raise job.refusal
        if job.result:
            return job.result
        batch, started = [job], time.perf_counter_ns()
        try:
            if job.has_turn and job.kind is not None:
                batch = self._gather(job)
                started = time.perf_counter_ns()
                self._run_merged(batch)
            if job.result:
                return job.result
            # Asking takes a system call, which a brief run that has not waited is not worth.
            if (has_waited or self._line.last_ns >= BRIEF_NS) and job.ticket.is_gone():
                raise CallerGone
            return self._run(job.tensors, job.output_names, job.ticket)
        finally:
            if job.has_turn:
                with self._lock:
                    self._scheduler.finish(self._line, job, batch, time.perf_counter_ns() - started)

    def refuse_waiting(self, reason: str) -> None:
        with self._lock:
            for job in self._scheduler.in_order(self._line):
                self._scheduler.remove(self._line, job)
                job.refusal = Unavailable(reason)
                job.wake.release()

    def _wait_for_turn(self, job: Job) -> bool:
        """Says whether the job has had to wait."""
        job.wake.acquire()
        with self._lock:
            self._scheduler.add(self._line, job)
            if job.has_turn:
                return False
            self._arrived.notify()
        ticket = job.ticket
        while not job.wake.acquire(
            timeout=min(max(0, ticket.deadline - time.monotonic()), POLL_SECONDS)
        ):
            is_late, is_gone = time.monotonic() >= ticket.deadline, ticket.is_gone()
            with self._lock:
                if job.has_turn:
                    break
                if is_late or is_gone:
                    self._scheduler.remove(self._line, job)
                    late = TimedOut("the request's deadline passed while it was queued")
                    raise late if is_late else CallerGone
                self._scheduler.grant_turns()  # Another worker may have left a CPU idle.
        return True

    def _gather(self, leader: Job) -> list[Job]:
        batch, room = [leader], self._batch_rows - leader.rows
        closes = min(time.monotonic() + self._wait, leader.ticket.deadline)
        with self._lock:
            while True:
                for job in self._scheduler.in_order(self._line):
                    if job.kind == leader.kind and job.rows <= room:
                        self._scheduler.remove(self._line, job)
                        batch.append(job)
                        room -= job.rows
                        closes = min(closes, job.ticket.deadline - self._wait)
                left = min(closes, leader.ticket.deadline - self._wait) - time.monotonic()
                if room <= 0 or left <= 0 or not self._arrived.wait(left):
                    break
            self._line.is_gathering = False
            self._scheduler.grant_turns()
        return batch

    def _run_merged(self, batch: Sequence[Job]) -> None:
        """Gives each job its result. One that gets none then goes on alone."""
        try:
            is_worth_asking = len(batch) > 1 and self._line.last_ns >= BRIEF_NS
            jobs = [job for job in batch if not (is_worth_asking and job.ticket.is_gone())]
            if len(jobs) > 1:
                self._share_run(jobs)
        except ServerError:
            pass  # Each job now runs alone, so that only the one at fault fails.
        finally:
            for job in batch[1:]:
                job.wake.release()

    def _share_run(self, jobs: Sequence[Job]) -> None:
        names = list(dict.fromkeys(name for job in jobs for name in job.output_names))
        first, deadline = jobs[0].ticket, max(job.ticket.deadline for job in jobs)
        outputs, nanoseconds, inner = self._run(
            join([job.tensors for job in jobs]),
            names,
            Ticket(deadline, first.caller, first.priority),
        )
        # A backend in another process may have merged this run with those of other workers.
        size = inner and inner + len(jobs) - 1
        for job, share in zip(jobs, split(outputs, [job.rows for job in jobs]) or ()):  # noqa: B905
            own = [share[names.index(name)] for name in job.output_names]
            job.result = own, nanoseconds, size if job is jobs[0] else 0
