"""One model's queue in one process. Each has its own, so that a slow model delays no other.

There is no scheduler thread. A request's own thread runs it when its turn comes, taking along
whichever waiting requests can be merged with it.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from inference.engine.backend import RunResult
from inference.engine.batch_policy import BatchPolicy
from inference.engine.merging import join, split, unpad, widen
from inference.engine.scheduler import BRIEF_NS, Job, Line, Scheduler
from inference.engine.ticket import Ticket
from inference.errors import CallerGone, Overloaded, ServerError, TimedOut, Unavailable
from inference.schema.signature import Tensors

# How often a job that waits looks whether its caller is still there.
POLL_SECONDS = 0.25
# A run stops gathering so long before one of its requests would be refused for waiting.
LEAD_SECONDS = 0.002
# Each wait in vain doubles the runs that then start without one, up to two to this power.
MOST_DOUBLINGS = 7

Run = Callable[[Tensors, Sequence[str], Ticket], RunResult]


class Returns:
    """Expects a run's callers to call again at once. The scheduler's lock guards it.

    Most do. If the first to return started a run, it would be alone in it, and the callers would
    take turns in two small batches ever after. A lone caller is all that is expected, so it never
    waits, and where callers do not return, they are soon no longer waited for.
    """

    def __init__(self, patience: float) -> None:
        self.missing = 0
        self.last_arrival = 0.0  # This and the next are on time.monotonic's clock.
        self._expires = 0.0
        self._patience = patience
        self._misses = self._runs_to_skip = 0

    def expect(self, callers: int) -> None:
        if self._runs_to_skip:
            self._runs_to_skip -= 1
            callers = 0
        # All their replies may be written before the first of them is heard from.
        self.missing, self._expires = callers, time.monotonic() + callers * self._patience

    def note_arrival(self) -> None:
        if self.missing:
            self.last_arrival = time.monotonic()
            self.missing = self.missing - 1 if self.last_arrival < self._expires else 0

    def note_wait(self, has_paid: bool) -> None:
        self._misses = 0 if has_paid else min(self._misses + 1, MOST_DOUBLINGS + 2)
        self._runs_to_skip = 2**self._misses // 4
        self.missing = 0


class BatchQueue:
    """Owns the requests that wait for one model in one process. It is safe from any thread."""

    def __init__(self, scheduler: Scheduler, run: Run, on_gpu: bool, policy: BatchPolicy) -> None:
        self._scheduler = scheduler
        self._run = run
        self._policy = policy
        self._line = Line(on_gpu, gathers=bool(policy.wait or policy.patience))
        self._returns = Returns(policy.patience)
        self._had_cpu_to_spare = True
        self._lock = scheduler.lock
        self._arrived = threading.Condition(scheduler.lock)

    @property
    def in_use(self) -> bool:
        return bool(self._line.running or self._line.waiting)

    def submit(self, job: Job, has_waited: bool = False) -> RunResult:
        """Returns once the job has its outputs, or raises what went wrong with it."""
        has_waited |= self._wait_for_turn(job)
        if job.refusal:
            raise job.refusal
        if job.result:
            return job.result
        if not job.has_turn:  # The run that it shared has failed, perhaps through another's fault.
            return self.submit(Job(job.tensors, job.output_names, job.ticket), has_waited=True)
        batch, started = [job], time.perf_counter_ns()
        try:
            if job.kind is not None:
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
            with self._lock:
                if self._policy.patience and job.kind is not None:
                    self._returns.expect(len(batch))
                self._scheduler.finish(self._line, job, batch, time.perf_counter_ns() - started)
            for follower in batch[1:]:
                follower.wake.release()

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
            if job.policy and 0 < job.policy.size <= self._count_waiting(job.level):
                # Here and below, Triton's clients may look for the first words.
                raise Overloaded(
                    f"Exceeds maximum queue size, which config.pbtxt gives as {job.policy.size}"
                )
            self._returns.note_arrival()
            self._scheduler.add(self._line, job)
            if job.has_turn:
                return False
            if self._line.is_gathering and (self._policy.wait or not self._returns.missing):
                self._arrived.notify()
        ticket = job.ticket
        while not job.wake.acquire(
            timeout=min(max(0, min(ticket.deadline, job.expires) - time.monotonic()), POLL_SECONDS)
        ):
            is_late, is_gone = time.monotonic() >= ticket.deadline, ticket.is_gone()
            with self._lock:
                if job.has_turn:
                    break
                if is_late or is_gone:
                    self._scheduler.remove(self._line, job)
                    late = TimedOut("the request's deadline passed while it was queued")
                    raise late if is_late else CallerGone
                if time.monotonic() >= job.expires:
                    self._expire(job)
                self._scheduler.grant_turns()  # Another worker may have left a CPU idle.
        return True

    def _count_waiting(self, level: int) -> int:
        return sum(job.level == level for jobs in self._line.waiting.values() for job in jobs)

    def _expire(self, job: Job) -> None:
        """A job that has been taken into another's run is no longer waiting, and so is spared."""
        assert job.policy
        job.expires = math.inf
        if self._scheduler.remove(self._line, job):
            if not job.policy.delays:
                raise Overloaded("Request timeout expired, by the queue policy in config.pbtxt")
            job.ticket = replace(job.ticket, priority=job.ticket.priority + 1)
            self._scheduler.add(self._line, job)

    def _gather(self, leader: Job) -> list[Job]:
        with self._lock:
            has_waited = False
            if self._policy.wait:
                self._wait_as_preset_says(leader)
            elif self._policy.patience:
                has_waited = self._wait_for_returns(leader)
            waiting = self._like(leader)
            batch = self._policy.choose(leader, waiting) if waiting else [leader]
            if has_waited:
                self._returns.note_wait(has_paid=len(batch) > 1 and not self._returns.missing)
            for job in batch[1:]:
                self._scheduler.remove(self._line, job)
            self._line.is_gathering = False
            self._scheduler.grant_turns()
        return batch

    def _like(self, leader: Job) -> list[Job]:
        if not self._line.waiting:
            return []
        jobs = [job for job in self._scheduler.in_order(self._line) if job.kind == leader.kind]
        return jobs if self._line.on_gpu else self._fair_part(leader, jobs)

    def _fair_part(self, leader: Job, jobs: list[Job]) -> list[Job]:
        """On a CPU each job makes the run longer, so a flood must not fill a modest caller's.

        Another caller adds at most as many as the leader's has, and none if it has a run under way.
        """
        own, taken = leader.ticket.caller, Counter[str]()
        most = 1 + sum(job.ticket.caller == own for job in jobs)
        part = []
        for job in jobs:
            caller = job.ticket.caller
            taken[caller] += 1
            if caller == own or (taken[caller] <= most and caller not in self._line.running):
                part.append(job)
        return part

    def _wait_as_preset_says(self, leader: Job) -> None:
        wait = self._policy.wait
        closes = time.monotonic() + wait
        while not self._policy.is_filled_by(jobs := [leader, *self._like(leader)]):
            limits = (min(job.ticket.deadline - wait, job.expires - LEAD_SECONDS) for job in jobs)
            left = min(closes, *limits) - time.monotonic()
            if left <= 0 or not self._arrived.wait(left):
                break

    def _wait_for_returns(self, leader: Job) -> bool:
        """Says whether it has waited."""
        returns, patience, started = self._returns, self._policy.patience, time.monotonic()
        # With a CPU to spare, runs side by side are quicker. One that was busy the last time is
        # probably just between two batches.
        had_cpu_to_spare = self._had_cpu_to_spare
        self._had_cpu_to_spare = self._scheduler.has_cpu_to_spare()
        if not returns.missing or (had_cpu_to_spare and self._had_cpu_to_spare):
            return False
        jobs = [leader, *self._like(leader)]
        answered = started + returns.missing * patience + 2 * self._line.last_ns / 1e9
        if self._policy.is_filled_by(jobs) or any(job.ticket.deadline < answered for job in jobs):
            return False
        while returns.missing:
            left = max(started, returns.last_arrival) + patience - time.monotonic()
            if left <= 0:
                break
            self._arrived.wait(left)
        return True

    def _run_merged(self, batch: Sequence[Job]) -> None:
        """Gives each job its result. One that gets none then goes on alone."""
        try:
            is_worth_asking = len(batch) > 1 and self._line.last_ns >= BRIEF_NS
            jobs = [job for job in batch if not (is_worth_asking and job.ticket.is_gone())]
            if len(jobs) > 1:
                self._share_run(jobs)
        except ServerError:
            pass  # Each job now runs alone, so that only the one at fault fails.

    def _share_run(self, jobs: Sequence[Job]) -> None:
        names = list(dict.fromkeys(name for job in jobs for name in job.output_names))
        first, deadline = jobs[0].ticket, max(job.ticket.deadline for job in jobs)
        ticket = Ticket(deadline, first.caller, first.priority)
        requests, widths = [job.tensors for job in jobs], {job.width for job in jobs}
        if is_padded := len(widths) > 1:
            assert jobs[0].may_pad
            if not jobs[0].may_pad(widths, lambda inputs, own: self._run(inputs, own, ticket)[0]):
                return
            requests = [widen(request, max(widths)) for request in requests]
        outputs, nanoseconds, inner = self._run(join(requests), names, ticket)
        # A backend in another process may have merged this run with those of other workers.
        size = inner and inner + len(jobs) - 1
        for job, share in zip(jobs, split(outputs, [job.rows for job in jobs]) or ()):  # noqa: B905
            own = [share[names.index(name)] for name in job.output_names]
            if is_padded:
                own = [unpad(output, job.width) for output in own]
            job.result = own, nanoseconds, size if job is jobs[0] else 0
