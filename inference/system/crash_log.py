"""Tells whoever comes after a process which model, if any, has killed it."""

import faulthandler
import logging
import re
import threading
from pathlib import Path
from typing import IO, NamedTuple

from inference.system.shared_files import map_integers, private_integers

logger = logging.getLogger(__name__)

MOST_THREADS = 4096


class CrashFiles(NamedTuple):
    running: Path  # mapped pairs of a thread and the number of the model that it is running
    dump: Path  # why the process has ended, unless that was in order or from outside


class Culprit(NamedTuple):
    number: int
    reason: str


class OwnCell(threading.local):
    """Remembers each thread's cell, so that it is looked for only once."""

    cell: memoryview | None = None


class CrashLog:
    """Owns the record of which model each thread is running. It is safe from any thread."""

    def __init__(self, files: CrashFiles | None = None) -> None:
        """With files, the record outlives a crash. Whatever they have held is lost."""
        self._cells = _map_cells(files) if files else private_integers(2 * MOST_THREADS)
        self._cells[:] = private_integers(2 * MOST_THREADS)
        self._lock = threading.Lock()
        self._own = OwnCell()
        self._dump: IO[str] | None = None
        if files:
            self._dump = files.dump.open("w")
            faulthandler.enable(self._dump, all_threads=True)

    def own_cell(self) -> memoryview:
        """Returns the integer in which this thread keeps the model that it is running, or 0."""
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


def find_culprit(files: CrashFiles) -> Culprit | None:
    """Reads the files of a process that has ended. One that was killed from outside has no dump."""
    dump = files.dump.read_text(errors="replace") if files.dump.exists() else ""
    signal = re.search(r"Fatal Python error: (.*)", dump)
    if not signal:
        return None
    logger.error("A process has crashed:\n%s", dump[:20_000])
    cells = _map_cells(files)
    running = dict(zip(cells[0::2], cells[1::2], strict=True))
    if crashed := re.search(r"Current thread (0x\w+)", dump):
        suspects = {running.get(int(crashed[1], 16), 0)} - {0}
    else:  # It was one of the runtime's own threads.
        suspects = set(running.values()) - {0}
    return Culprit(suspects.pop(), f"crashed ({signal[1].lower()})") if len(suspects) == 1 else None


def _map_cells(files: CrashFiles) -> memoryview:
    try:
        return map_integers(files.running, 2 * MOST_THREADS)
    except OSError:  # A process must start on a full disk too.
        return private_integers(2 * MOST_THREADS)
