"""Starts a serving process: its parts, and then its background threads."""

import gc
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.db import Error as DatabaseError
from django.db import connection

from inference.catalogue import data_folder, snapshot
from inference.lifecycle.host_leader import HostLeader
from inference.lifecycle.reporting import report_state
from inference.lifecycle.trimmer import IDLE_SECONDS, Trimmer
from inference.lifecycle.warmer import Warmer
from inference.lifecycle.watchdog import Watchdog
from inference.lifecycle.worker_context import WorkerContext
from inference.system.collector import Freezer

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.05
REPORT_SECONDS = 0.5
RETRY_SECONDS = 5

_current: WorkerContext | None = None
_starting = threading.Lock()


def current_worker() -> WorkerContext:
    """It is made on first use, so that a WSGI server may import the application before it forks."""
    return _current or _start()


def _start() -> WorkerContext:
    global _current
    with _starting:
        if _current is None:
            data_folder.mark_running()
            if not snapshot.marks()[snapshot.GENERATION]:  # `ortsite serve` did not start it.
                with suppress(DatabaseError):
                    snapshot.publish()
                connection.close()
            worker = WorkerContext()
            freezer = Freezer()
            worker.follower.on_change(lambda new: freezer.note_versions(len(new.sessions)))
            gc.callbacks.append(freezer.watch)
            _start_threads(worker)
            _current = worker
        return _current


def _start_threads(worker: WorkerContext) -> None:
    _repeat("watchdog", Watchdog(worker).watch, TICK_SECONDS)
    _repeat("warmer", Warmer(worker).follow_catalogue, TICK_SECONDS)
    _repeat("leader", HostLeader(worker.follower.current).poll, 0)
    _repeat("reporter", partial(report_state, worker), REPORT_SECONDS)
    _repeat("trimmer", Trimmer(worker.trim_memory).trim_when_idle, IDLE_SECONDS)


def _repeat(name: str, chore: Callable[[], None], seconds: float) -> None:
    def loop() -> None:
        while True:
            try:
                chore()
            except Exception:
                logger.exception("The %s has failed, and will try again", name)
                time.sleep(RETRY_SECONDS)
            time.sleep(seconds)

    threading.Thread(target=loop, name=name, daemon=True).start()


def _forget() -> None:
    global _current
    _current = None


os.register_at_fork(after_in_child=_forget)
