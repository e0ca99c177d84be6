"""Stops overdue runs. If one cannot be stopped, only ending the process frees what it holds."""

import logging
import os
from contextlib import suppress

from inference.engine.spec import ModelSpec
from inference.errors import ServerError, TimedOut, TooLarge
from inference.lifecycle.reporting import report_state
from inference.lifecycle.worker_context import WorkerContext
from inference.system.crash_log import Culprit

logger = logging.getLogger(__name__)


class Watchdog:
    """Decides when a run or the whole worker must be ended. Only its own thread calls it."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._abandoned: set[int] = set()

    def watch(self) -> None:
        slots = self._worker.slots
        for thread, spec in slots.stop_overdue_runs().items():
            if thread not in self._abandoned:
                self._give_up_on(thread, spec)
        if slots.is_out_of_memory():
            self._end_for_memory(slots.running())
        self._worker.incidents.examine_others(self._worker.alarms)

    def _give_up_on(self, thread: int, spec: ModelSpec) -> None:
        engine, health = self._worker.engine, self._worker.health
        self._abandoned.add(thread)
        engine.refuse_waiting(spec, "the model is stuck, and its worker is being replaced")
        self._blame(spec, "stuck inside one operator")
        health.retire("a run is stuck inside one operator")
        health.abandon(thread, TimedOut("the run could not be stopped at the request's deadline"))

    def _end_for_memory(self, running: dict[int, ModelSpec]) -> None:
        suspects = {spec.digest: spec for spec in running.values()}
        verb = "used up" if len(suspects) == 1 else "was among those that used up"
        for spec in suspects.values():
            self._blame(spec, f"{verb} its worker's memory")
        if len(suspects) == 1:
            error = TooLarge("the run needed too much memory (--run-memory-limit)")
            for thread in running:
                self._worker.health.abandon(thread, error)
        logger.error("This worker is ending, before the kernel picks a process to kill")
        os._exit(1)

    def _blame(self, spec: ModelSpec, reason: str) -> None:
        self._worker.incidents.blame([Culprit(spec.content_number, reason)])
        with suppress(OSError, ServerError):  # The worker must end in an outage too.
            report_state(self._worker)
