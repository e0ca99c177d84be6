"""Stops overdue runs. If one cannot be stopped, only ending the process frees what it holds."""

import logging
import os

from django.conf import settings

from inference.catalogue.served_version import ServedVersion, specs_of
from inference.errors import TimedOut, TooLarge
from inference.lifecycle.reporting import report_state
from inference.lifecycle.worker_context import WorkerContext
from inference.serving.quarantine import record_incident
from inference.system.child import private_memory

logger = logging.getLogger(__name__)

STUCK_SECONDS = 2  # beyond the request timeout


class Watchdog:
    """Decides when a run or the whole worker must be ended. Only its own thread calls it."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._abandoned: set[int] = set()
        limits = worker.slots.limits
        # Strings are allocated outside the arena, where its limit does not reach.
        self._most_memory = (
            limits.memory_budget // limits.processes + 2 * (limits.run_memory or 0) + 2**30
        )

    def blame_last_crash(self) -> None:
        if culprit := self._worker.crash_log.culprit:
            counter_id, signal = culprit
            served = self._worker.follower.current().counted_as(counter_id)
            self._blame(served, f"crashed its worker ({signal.lower()})")

    def watch(self) -> None:
        for thread, seconds in self._worker.slots.stop_overdue_runs().items():
            served = self._running_on(thread)
            # A caller's own timeout does not count, or any caller could have a worker replaced.
            preset_timeout = served.options.request_timeout if served else None
            allowed = min(preset_timeout or settings.REQUEST_TIMEOUT, settings.REQUEST_TIMEOUT)
            if seconds > allowed + STUCK_SECONDS and thread not in self._abandoned:
                self._give_up_on(thread, served)
        self._watch_memory()

    def _give_up_on(self, thread: int, served: ServedVersion | None) -> None:
        engine, health = self._worker.engine, self._worker.health
        self._abandoned.add(thread)
        if not health.is_retiring:
            self._blame(served, "stuck inside one operator")
        for spec in specs_of([served] if served else []):
            engine.refuse_waiting(spec, "the model is stuck, and its worker is being replaced")
        health.retire("a run is stuck inside one operator")
        health.abandon(thread, TimedOut("the run could not be stopped at the request's deadline"))

    def _watch_memory(self) -> None:
        worker = self._worker
        threads = worker.slots.running_threads()
        if not threads or private_memory() <= self._most_memory:
            return
        if len(set(map(worker.crash_log.session_of, threads))) == 1:
            self._blame(self._running_on(threads[0]), "used up its worker's memory")
            error = TooLarge("the run needed too much memory (--run-memory-limit)")
            for thread in threads:
                worker.health.abandon(thread, error)
        logger.error("This worker is ending, before the kernel picks a process to kill")
        os._exit(1)

    def _running_on(self, thread: int) -> ServedVersion | None:
        return self._worker.follower.current().counted_as(self._worker.crash_log.session_of(thread))

    def _blame(self, served: ServedVersion | None, reason: str) -> None:
        if served:
            record_incident(served, reason)
            self._worker.status.note(served.counter_id, 0, f"the model {reason}")
            report_state(self._worker)
