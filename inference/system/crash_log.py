"""Tells those who outlive a process which model, if any, has killed it."""

import faulthandler
import logging
import mmap
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from inference.system.shared_files import map_integers, private_integers, reserve

logger = logging.getLogger(__name__)

MOST_THREADS = 4096
DUMP_BYTES = 2**18  # Python writes the stacks of at most 100 threads.


class CrashFiles(NamedTuple):
    running: Path  # mapped pairs of a thread and the number of the model that it is running
    dump: Path  # why the process has ended, unless that was in order or from outside
    part: int = 0  # The workers' dumps are parts of one file, so that one look covers them all.


class Culprit(NamedTuple):
    number: int
    reason: str  # what it has done, as the rest of a sentence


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
        self._dump = -1
        if files:
            clear_dump(files)
            self._dump = os.open(files.dump, os.O_WRONLY | os.O_CREAT, 0o600)
            os.lseek(self._dump, files.part * DUMP_BYTES, os.SEEK_SET)
            faulthandler.enable(self._dump, all_threads=True)

    def write(self, culprits: Iterable[Culprit]) -> None:
        """A process that is about to end itself names the models that have made it."""
        lines = (f"Culprit {number}: {reason}\n" for number, reason in culprits)
        with suppress(OSError):
            os.write(self._dump, "".join(lines).encode())

    def own_cell(self) -> memoryview:
        """Returns the integer in which this thread keeps the model that it is running, or 0."""
        return self._own.cell or self._claim_cell()

    @contextmanager
    def blaming(self, number: int) -> Iterator[None]:
        """A crash of this thread within the block is held against that model."""
        cell = self.own_cell()
        cell[0] = number
        try:
            yield
        finally:
            cell[0] = 0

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


def watch_dumps(path: Path, parts: int) -> memoryview:
    """Returns an integer for each part of a file, which is not 0 from the moment of a crash."""
    step = DUMP_BYTES // 8
    try:
        cells = map_integers(path, parts * step, used=1)
        for part in range(parts):
            reserve(path, part * step, part * step + mmap.PAGESIZE // 8)
    except OSError:  # A worker must start on a full disk too.
        return private_integers(1)
    return cells[::step]


def has_dump(files: CrashFiles) -> bool:
    return bool(_read_dump(files))


def clear_dump(files: CrashFiles) -> None:
    if size := len(_read_dump(files)):
        with suppress(OSError), files.dump.open("r+b") as file:
            file.seek(files.part * DUMP_BYTES)
            file.write(bytes(size))


def examine(files: CrashFiles) -> set[Culprit]:
    """Logs the dump of a process that has ended, and returns its culprits."""
    if dump := _read_dump(files):
        logger.error("A process has ended:\n%s", dump[:20_000].decode(errors="replace"))
    return find_culprits(files)


def find_culprits(files: CrashFiles) -> set[Culprit]:
    dump = _read_dump(files).decode(errors="replace")
    if named := re.findall(r"^Culprit (\d+): (.*)", dump, re.MULTILINE):
        return {Culprit(int(number), reason) for number, reason in named}
    signal = re.match(r"Fatal Python error: (.*)", dump)
    if not signal:
        return set()
    running = running_models(files)
    if crashed := re.search(r"Current thread (0x\w+)", dump):
        suspects = {running.get(int(crashed[1], 16), 0)} - {0}
    else:  # It was one of the runtime's own threads, or one that the dump had no room for.
        suspects = set(running.values())
    verb = "crashed" if len(suspects) == 1 else "was among those running at a crash"
    return {Culprit(number, f"{verb} ({signal[1].lower()})") for number in suspects}


def running_models(files: CrashFiles) -> dict[int, int]:
    """Returns the number of the model that each thread is running, or was at the process's end."""
    try:
        cells = memoryview(files.running.read_bytes()).cast("q")
    except FileNotFoundError:
        return {}
    return {thread: model for thread, model in zip(cells[::2], cells[1::2], strict=True) if model}


def _read_dump(files: CrashFiles) -> bytes:
    try:
        with files.dump.open("rb") as file:
            file.seek(files.part * DUMP_BYTES)
            return file.read(DUMP_BYTES).partition(b"\0")[0]
    except FileNotFoundError:
        return b""


def _map_cells(files: CrashFiles) -> memoryview:
    try:
        return map_integers(files.running, 2 * MOST_THREADS)
    except OSError:  # A process must start on a full disk too.
        return private_integers(2 * MOST_THREADS)
