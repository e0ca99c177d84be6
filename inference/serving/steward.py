"""The chores that a host needs done once. Whichever worker holds the lock does them."""

import logging
import time
from collections.abc import Callable

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from inference.engine.board import try_lock
from inference.serving import history, snapshot, spool
from inference.serving.catalogue import Catalogue
from inference.serving.loading import trials
from inference.serving.served import specs_of
from models_app import store

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 5
SWEEP_SECONDS = 60


class Steward:
    def __init__(self, catalogue: Callable[[], Catalogue]) -> None:
        self._catalogue = catalogue
        self._lock: int | None = None
        self._next_flush = self._next_sweep = 0.0
        self._keys_flushed: dict[str, float] = {}
        self._database_is_down = False

    def poll(self) -> None:
        if self._lock is None:
            self._lock = try_lock(settings.RUN_DIR / "steward.lock")
            if self._lock is None:
                return
        try:
            snapshot.publish_if_behind()
            if time.monotonic() > self._next_flush:
                self._next_flush = time.monotonic() + FLUSH_SECONDS
                history.flush_usage(self._catalogue().sessions)
                history.flush_key_use(self._keys_flushed)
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
        history.forget_old_usage()
        trials().sweep(specs_of(self._catalogue().sessions), spare_recent=True)
