"""The background threads of a serving process."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from inference.engine.board import try_lock
from inference.engine.resources import return_free_memory
from inference.engine.spec import ModelSpec
from inference.errors import Unavailable
from inference.serving import snapshot, spool
from inference.serving.catalogue import Catalogue
from inference.serving.loading import trials
from models_app import store

if TYPE_CHECKING:
    from inference.serving.process import Process

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.05
POLL_SECONDS = 0.5
SWEEP_SECONDS = 60
IDLE_SECONDS = 2
IDLE_SHARE = 0.02  # of one CPU


def keep_house(process: "Process") -> None:
    steward = Steward(process)
    steward.poll()  # Under a WSGI server other than ours, nothing has published a snapshot yet.
    _repeat(process.host.stop_overdue_runs, TICK_SECONDS)
    _repeat(process.board.clear_abandoned, 1)
    _repeat(Warmer(process).follow_catalogue, TICK_SECONDS)
    _repeat(steward.poll, POLL_SECONDS)
    _repeat(Trimmer().trim_when_idle, IDLE_SECONDS)
    connection.close()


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


def _specs(catalogue: Catalogue) -> list[ModelSpec]:
    specs = []
    for served in catalogue.sessions:
        with suppress(Unavailable):
            specs.append(served.spec)
    return specs


class Warmer:
    """Loads what has just become served, and unloads what no longer is."""

    def __init__(self, process: "Process") -> None:
        self._process = process
        self._followed: Catalogue | None = None
        self._keys: set[str] = set()

    def follow_catalogue(self) -> None:
        catalogue, cache = self._process.catalogue(), self._process.engine.cache
        if catalogue is self._followed:
            # A request that was under way may have loaded a version after its deletion.
            if not cache.warm.keys() <= self._keys:
                cache.retain(self._keys)
            return
        specs = _specs(catalogue)
        self._keys = {spec.key for spec in specs}
        cache.retain(self._keys)
        for spec in reversed(specs):  # The newest are the likeliest to be called.
            if self._process.catalogue() is not catalogue:
                return
            cache.preload(spec)
        self._followed = catalogue


class Trimmer:
    """Buffers are kept for reuse while requests come, and given back when they stop."""

    def __init__(self) -> None:
        self._cpu_seconds = 0.0
        self._was_idle = False

    def trim_when_idle(self) -> None:
        is_idle = time.process_time() - self._cpu_seconds < IDLE_SECONDS * IDLE_SHARE
        if is_idle and not self._was_idle:
            return_free_memory()
        self._cpu_seconds, self._was_idle = time.process_time(), is_idle


class Steward:
    """The chores that a host needs done once. Whichever worker holds the lock does them."""

    def __init__(self, process: "Process") -> None:
        self._process = process
        self._lock: int | None = None
        self._next_sweep = 0.0
        self._database_is_down = False

    def poll(self) -> None:
        if self._lock is None:
            self._lock = try_lock(settings.RUN_DIR / "steward.lock")
            if self._lock is None:
                return
        try:
            snapshot.publish_if_behind()
            if time.monotonic() > self._next_sweep:
                self._sweep()
                self._next_sweep = time.monotonic() + SWEEP_SECONDS
        except DatabaseError as error:
            connection.close()
            if not self._database_is_down:
                logger.warning(
                    "The database does not answer; serving goes on without it: %s", error
                )
            self._database_is_down = True
        else:
            if self._database_is_down:
                logger.info("The database answers again")
            self._database_is_down = False

    def _sweep(self) -> None:
        spool.clear_abandoned()
        store.release_interrupted()
        trials().sweep(_specs(self._process.catalogue()))
