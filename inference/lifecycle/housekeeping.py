"""The background threads of a serving process."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from inference.catalogue import data_folder, snapshot
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion, specs_of
from inference.errors import TimedOut, TooLarge
from inference.lifecycle.host_leader import HostLeader
from inference.lifecycle.worker_context import Process
from inference.serving.quarantine import strike
from inference.system.child import private_memory
from inference.system.resources import return_free_memory
from inference.system.worker_table import WARM

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.05
POLL_SECONDS = 0.5
IDLE_SECONDS = 2
IDLE_SHARE = 0.02  # of one CPU
REWARM_SECONDS = 30
STUCK_SECONDS = 2  # beyond the request timeout


def keep_house(process: Process) -> None:
    data_folder.mark_running()
    if not snapshot.marks()[snapshot.GENERATION]:  # It was not started by `ortsite serve`.
        with suppress(DatabaseError):
            snapshot.publish()
        connection.close()
    watchdog = Watchdog(process)
    watchdog.blame_last_crash()
    _repeat(watchdog.watch, TICK_SECONDS)
    _repeat(Warmer(process).follow_catalogue, TICK_SECONDS)
    _repeat(HostLeader(process.catalogue).poll, 0)
    _repeat(lambda: _report(process), POLL_SECONDS)
    _repeat(Trimmer(process).trim_when_idle, IDLE_SECONDS)


def _repeat(chore: Callable[[], None], seconds: float) -> None:
    def loop() -> None:
        while True:
            try:
                chore()
            except Exception:
                logger.exception("A background task failed, and will be tried again")
                time.sleep(5)
            time.sleep(seconds)

    threading.Thread(target=loop, name=chore.__name__, daemon=True).start()


def _report(process: Process) -> None:
    process.board.clear_abandoned()
    catalogue, cache = process.catalogue(), process.engine.cache
    cache.unload_unused()
    failures = [
        (each.counter_id, why) for each in catalogue.sessions if (why := process.load_failure(each))
    ]
    failed = dict(failures)
    devices = (None, *range(len(process.host.limits.gpu_memory)))
    process.status.write(
        {served.counter_id for served in catalogue.sessions},
        warm=[
            each.counter_id
            for each in catalogue.sessions
            if each.counter_id not in failed and each.spec.key in cache.warm
        ],
        failures=failures,
        memory=[(gpu, cache.used(gpu)) for gpu in devices],
        keys_used=catalogue.keys_used.copy(),
    )


class Watchdog:
    """Stops overdue runs. If one cannot be stopped, only ending the process frees what it holds."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._abandoned: set[int] = set()
        limits = process.host.limits
        # Strings are allocated outside the arena, where its limit does not reach.
        self._most_memory = (
            limits.memory_budget // limits.processes + 2 * (limits.run_memory or 0) + 2**30
        )

    def blame_last_crash(self) -> None:
        if culprit := self._process.crash_log.culprit:
            self._strike(culprit[0], f"crashed its worker ({culprit[1].lower()})")

    def watch(self) -> None:
        for thread, seconds in self._process.host.stop_overdue_runs().items():
            # By the operator's limit, or any caller's short timeout could have a worker replaced.
            allowed = [each.timeout for each in self._running(thread) if each.timeout]
            is_stuck = seconds > min([settings.REQUEST_TIMEOUT, *allowed]) + STUCK_SECONDS
            if is_stuck and thread not in self._abandoned:
                self._give_up_on(thread)
        self._watch_memory()

    def _give_up_on(self, thread: int) -> None:
        process = self._process
        self._abandoned.add(thread)
        if not process.is_retiring:
            self._strike(process.crash_log.session_of(thread), "stuck inside one operator")
        for spec in specs_of(self._running(thread)):
            if model := process.engine.cache.warm.get(spec.key):
                model.lane.refuse_waiting("the model is stuck, and its worker is being replaced")
        process.retire("a run is stuck inside one operator")
        process.abandon(thread, TimedOut("the run could not be stopped at the request's deadline"))

    def _watch_memory(self) -> None:
        process = self._process
        threads = process.host.running_threads()
        if threads and private_memory() > self._most_memory:
            if len(sessions := set(map(process.crash_log.session_of, threads))) == 1:
                self._strike(sessions.pop(), "used up its worker's memory")
                for thread in threads:
                    process.abandon(
                        thread, TooLarge("the run needed too much memory (--run-memory-limit)")
                    )
            logger.error("This worker is ending, before the kernel picks a process to kill")
            os._exit(1)

    def _running(self, thread: int) -> list[ServedVersion]:
        return self._sessions(self._process.crash_log.session_of(thread))

    def _sessions(self, counter_id: int) -> list[ServedVersion]:
        return [
            each for each in self._process.catalogue().sessions if each.counter_id == counter_id
        ]

    def _strike(self, counter_id: int, reason: str) -> None:
        for served in self._sessions(counter_id):
            strike(served, reason)
            self._process.status.note(counter_id, 0, f"the model {reason}")
            _report(self._process)


class Warmer:
    """Loads what has just become served, and unloads what no longer is."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._followed: Catalogue | None = None
        self._keys: set[str] = set()
        self._next_rewarm = 0.0

    def follow_catalogue(self) -> None:
        catalogue, cache = self._process.catalogue(), self._process.engine.cache
        if catalogue is self._followed:
            # A request that was under way may have loaded a version after its deletion.
            if not self._keys.issuperset(list(cache.warm)):
                cache.retain(self._keys)
            if time.monotonic() > self._next_rewarm:  # after a failure, or an eviction
                self._next_rewarm = time.monotonic() + REWARM_SECONDS
                for spec in specs_of(catalogue.sessions):
                    if spec.options.get("keep_warm") or cache.failure(spec):
                        cache.preload(spec)
            return
        specs, favoured = specs_of(catalogue.sessions), specs_of(catalogue.wanted_warm())
        known = self._keys if self._followed else set()
        self._keys = {spec.key for spec in specs}
        cache.favoured = {spec.key for spec in favoured}
        cache.retain(self._keys)
        # The newest are the likeliest to be called.
        for spec in (*favoured, *(each for each in reversed(specs) if each.key not in known)):
            if self._process.catalogue() is not catalogue:
                self._keys &= known | set(cache.warm)
                return
            if spec.key not in known or not spec.options.get("unload_after_idle"):
                cache.preload(spec)
        self._followed, self._next_rewarm = catalogue, time.monotonic() + REWARM_SECONDS
        self._process.board.own[WARM] = 1


class Trimmer:
    """Buffers are kept for reuse while requests come, and given back when they stop."""

    def __init__(self, process: Process) -> None:
        self._arena = process.host.arena
        self._cpu_seconds = 0.0
        self._was_idle = False

    def trim_when_idle(self) -> None:
        is_idle = time.process_time() - self._cpu_seconds < IDLE_SECONDS * IDLE_SHARE
        if is_idle and not self._was_idle:
            if self._arena:
                self._arena.shrink()
            return_free_memory()
        self._cpu_seconds, self._was_idle = time.process_time(), is_idle
