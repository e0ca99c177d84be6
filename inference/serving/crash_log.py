"""Tells the next worker in a slot which version, if any, has killed the last one."""

import faulthandler
import logging
import re
import threading

from django.conf import settings

from inference.system.shared_files import map_integers, private_integers

logger = logging.getLogger(__name__)

MOST_THREADS = 4096


class OwnCell(threading.local):
    """Remembers each thread's cell, so that it is looked for only once."""

    cell: memoryview | None = None


class CrashLog:
    """Owns a file that says which session each thread is running. It is safe from any thread.

    The file outlives a crash, so the next worker in this slot learns which session was at fault.
    """

    def __init__(self, slot: int) -> None:
        try:
            self._cells = map_integers(settings.RUN_FOLDER.running_versions(slot), 2 * MOST_THREADS)
        except OSError:  # A worker must start on a full disk too.
            self._cells = private_integers(2 * MOST_THREADS)
        self._lock = threading.Lock()
        self._own = OwnCell()
        path = settings.RUN_FOLDER.crash_dump(slot)
        self.culprit = self._read(path.read_text(errors="replace") if path.exists() else "")
        for at in range(len(self._cells)):
            self._cells[at] = 0
        self._dump = path.open("w")
        faulthandler.enable(self._dump, all_threads=True)

    def _read(self, dump: str) -> tuple[int, str] | None:
        """Returns the session and the signal. A worker that is killed from outside has no dump."""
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
        """Returns the integer in which this thread keeps the session that it is running, or 0."""
        return self._own.cell or self._claim_cell()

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
            self._own.cell = self._cells[2 * at + 1 : 2 * at + 2]
            return self._own.cell
