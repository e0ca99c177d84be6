"""The chores that a host needs done once. Whichever worker holds the lock does them."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error as DatabaseError
from django.db import connection

from inference.catalogue import snapshot
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.loading import load_checker
from inference.catalogue.served_version import specs_of
from inference.lifecycle import spool
from inference.monitoring import cluster_status, history
from inference.system.pacing import paced
from inference.system.shared_files import try_lock
from models_app import store
from models_app.deadlines import database_deadline
from models_app.models import ApiKey

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
FLUSH_SECONDS = 5
SWEEP_SECONDS = 60
# The layers above add theirs here before a worker starts, each with the seconds between its calls.
OTHER_CHORES: dict[Callable[[], None], float] = {}


class HostLeader:
    """Follows the database for the host, and reports to it. Only its own thread calls it."""

    def __init__(self, catalogue: Callable[[], Catalogue]) -> None:
        self._catalogue = catalogue
        self._lock: int | None = None
        self._keys_flushed: dict[str, float] = {}
        self._database_is_down = False
        self._sweeper = threading.Thread()
        self._chores = {
            self._report: cluster_status.REPORT_SECONDS,
            self._flush: FLUSH_SECONDS,
            self._sweep: SWEEP_SECONDS,
            **OTHER_CHORES,
        }
        self._due = dict.fromkeys(self._chores, 0.0)

    def poll(self) -> None:
        """Returns after POLL_SECONDS, or sooner if another host has made a change."""
        if self._lock is None:
            self._lock = try_lock(settings.RUN_FOLDER.leader_lock)
        if self._lock is None or not self._do_chores():
            time.sleep(POLL_SECONDS)

    def _do_chores(self) -> bool:
        try:
            snapshot.publish_if_behind()
            for chore, seconds in self._chores.items():
                if time.monotonic() > self._due[chore]:
                    self._due[chore] = time.monotonic() + seconds
                    _attempt(chore)
            snapshot.wait_for_change(POLL_SECONDS)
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
        return not self._database_is_down

    def _report(self) -> None:
        if connection.vendor == "postgresql":  # SQLite has only this host.
            cluster_status.report_host(self._catalogue().counter_ids())

    def _flush(self) -> None:
        history.flush_usage(self._catalogue())
        history.flush_key_use(self._keys_flushed)

    def _sweep(self) -> None:
        spool.clear_abandoned()
        cluster_status.forget_old_hosts()
        history.forget_old_usage()
        forget_revoked_keys()
        SessionStore.clear_expired()  # Django leaves the rows of ended logins to its host.
        load_checker().sweep(paced(specs_of(self._catalogue().sessions)), spare_recent=True)
        # It may wait for an upload, or for a store that is down, and changes must not wait for it.
        if not self._sweeper.is_alive():
            self._sweeper = threading.Thread(target=_sweep_store, name="sweeper", daemon=True)
            self._sweeper.start()


def _attempt(chore: Callable[[], None]) -> None:
    """A full disk, or a row that a frozen backend has locked, must not hold up the changes."""
    with database_deadline(snapshot.QUERY_SECONDS), suppress(OSError):
        if connection.vendor == "postgresql":
            connection.cursor().execute("SET lock_timeout = '2s'")
        chore()


def forget_revoked_keys() -> None:
    """The file of a key that has only lost its limits must stay, as workers may have it mapped."""
    files = {path.name: path for path in settings.RUN_FOLDER.key_windows.glob("*")}
    if files:
        revoked = ApiKey.objects.exclude(revoked_at=None).values_list("digest", flat=True)
        for digest in files.keys() & revoked:
            files[digest].unlink()


def _sweep_store() -> None:
    with suppress(DatabaseError, OSError), closing(connection):
        store.sweep()
