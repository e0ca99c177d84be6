"""Sets aside a version that keeps killing or jamming workers, and never a bystander."""

import faulthandler
import logging
import re
import threading
import time
from contextlib import suppress
from typing import Any

from django.conf import settings
from filelock import FileLock

from inference.catalogue import snapshot
from inference.catalogue.served_version import ServedVersion
from inference.system.counters import Column, Totals
from inference.system.json_files import read_json, write_json
from inference.system.shared_files import map_integers, private_integers

logger = logging.getLogger(__name__)

IN_A_ROW = 3
FIRST_PAUSE_SECONDS = 10
LONGEST_PAUSE_SECONDS = 600
MOST_THREADS = 4096
FORGOTTEN_AFTER_SECONDS = 7 * 86_400


def read_strikes() -> dict[str, dict[str, Any]]:
    """By a version's identity: its `count` in a row, the last `reason`, and `until` when."""
    return read_json(settings.RUN_FOLDER.quarantine) or {}


def strike(served: ServedVersion, reason: str) -> None:
    successes = int(
        Totals(settings.RUN_FOLDER, served.counter_id)[served.counter_id][Column.SUCCESSES]
    )
    now = time.time()
    with FileLock(settings.RUN_FOLDER.quarantine_lock):
        strikes = {
            key: each
            for key, each in read_strikes().items()
            if now - each["at"] < FORGOTTEN_AFTER_SECONDS
        }
        last = strikes.get(served.identity)
        count = last["count"] + 1 if last and last["successes"] == successes else 1
        pause = min(FIRST_PAUSE_SECONDS * 2 ** min(count - IN_A_ROW, 16), LONGEST_PAUSE_SECONDS)
        until = now + pause if count >= IN_A_ROW else 0
        strikes[served.identity] = {
            "count": count,
            "successes": successes,
            "reason": reason,
            "at": now,
            "until": until,
        }
        with suppress(OSError):  # On a full disk, the worker must still be replaced.
            write_json(settings.RUN_FOLDER.quarantine, strikes)
    logger.error("%s/%s %s (%d in a row)", served.model, served.version, reason, count)
    snapshot.announce()


def why_set_aside(served: ServedVersion) -> str:
    if served.set_aside_until < time.time():
        return ""
    last = read_strikes().get(served.identity, {})
    return (
        f"the version is set aside: it {last.get('reason')}, {last.get('count')} times in a row. "
        f"It will be tried again in {served.set_aside_until - time.time():.0f} seconds"
    )


class Flights(threading.local):
    """Which session each thread is running, in a file that outlives a crash."""

    cell: memoryview | None = None


class CrashLog:
    """Tells the next worker in this slot which version, if any, killed this one."""

    def __init__(self, slot: int) -> None:
        try:
            self._cells = map_integers(settings.RUN_FOLDER.running_versions(slot), 2 * MOST_THREADS)
        except OSError:  # A worker must start on a full disk too.
            self._cells = private_integers(2 * MOST_THREADS)
        self._lock = threading.Lock()
        self._flights = Flights()
        path = settings.RUN_FOLDER.crash_dump(slot)
        self.culprit = self._read(path.read_text(errors="replace") if path.exists() else "")
        for at in range(len(self._cells)):
            self._cells[at] = 0
        self._dump = path.open("w")
        faulthandler.enable(self._dump, all_threads=True)

    def _read(self, dump: str) -> tuple[int, str] | None:
        """The session and the signal. A worker that was killed from outside leaves no dump."""
        signal = re.search(r"Fatal Python error: (.*)", dump)
        if not signal:
            return None
        logger.error("The last worker in this slot crashed:\n%s", dump[:20_000])
        running = {thread: session for thread, session in self._pairs() if session}
        if crashed := re.search(r"Current thread (0x\w+)", dump):
            suspects = {running.get(int(crashed[1], 16), 0)} - {0}
        else:  # It was one of the runtime's own threads.
            suspects = set(running.values())
        return (suspects.pop(), signal[1]) if len(suspects) == 1 else None

    def _pairs(self) -> "zip[tuple[int, int]]":
        return zip(self._cells[0::2], self._cells[1::2], strict=True)

    def session_of(self, thread: int) -> int:
        return dict(self._pairs()).get(thread, 0)

    def own_cell(self) -> memoryview:
        """One integer, in which the calling thread keeps the session that it is running, or 0."""
        return self._flights.cell or self._claim_cell()

    def _claim_cell(self) -> memoryview:
        with self._lock:
            threads, own = self._cells[0::2].tolist(), threading.get_ident()
            alive = {each.ident for each in threading.enumerate()}
            at = (
                threads.index(own)
                if own in threads
                else next(at for at, each in enumerate(threads) if each not in alive)
            )
            self._cells[2 * at] = own
            self._flights.cell = self._cells[2 * at + 1 : 2 * at + 2]
            return self._flights.cell
