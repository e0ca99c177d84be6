"""What all processes know of the simulated GPUs. It is kept in a folder."""

import fcntl
import json
import mmap
import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

FOLDER_VARIABLE = "SIMULATED_GPUS"
HERE = Path(__file__).parent
MIB = 2**20
CLOCK_FIELDS = 4  # when a GPU is next free, and then the fields of Work

_numbers = count()


@dataclass(frozen=True)
class Settings:
    count: int = 1
    memory: int = 1024 * MIB
    context_bytes: int = 32 * MIB  # that each process pays on each GPU
    stream_bytes: int = 4 * MIB  # that each thread pays in each session, until that is dropped
    architecture: int = 90
    run_seconds: float = 0.002
    run_rows: int = 32  # A run of more rows takes longer in proportion.
    computes: bool = True  # If not, each row gets the answer of the first that had its shape.
    has_nvml: bool = True
    # In a container NVML may give the host's process ids, so that no process finds its own.
    pid_offset: int = 0
    unknown_options: tuple[str, ...] = ()  # An older release lacks some of the provider's.


class Fault(NamedTuple):
    stage: str  # "load" or "run"
    operator: str  # Only a model that has it meets the fault.
    kind: str  # the name of the exception's class
    message: str
    is_sticky: bool


class Work(NamedTuple):
    seconds: float
    runs: float
    rows: float


class Cards:
    """One process's view of the GPUs. It is safe from any thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.settings = Settings(**json.loads((folder / "settings").read_text()))
        self.contexts: dict[int, Memory] = {}
        self.is_broken = False  # by a sticky error, for the rest of this process's life
        self._faults, self._lock_file = str(folder / "faults"), str(folder / "lock")
        with (folder / "clocks").open("r+b") as file:
            self._clocks = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")

    @classmethod
    def create(cls, folder: Path, **changes: Any) -> Self:
        settings = Settings(**changes)
        for name in ("memory", "faults"):
            (folder / name).mkdir(parents=True)
        for name in ("lock", "events"):
            (folder / name).touch()
        (folder / "settings").write_text(json.dumps(asdict(settings)))
        (folder / "clocks").write_bytes(bytes(8 * CLOCK_FIELDS * settings.count))
        return cls(folder)

    @property
    def environment(self) -> dict[str, str]:
        paths = [str(HERE / "site"), str(HERE.parents[1]), os.environ.get("PYTHONPATH")]
        return {
            FOLDER_VARIABLE: str(self.folder),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }

    @contextmanager
    def locked(self) -> Iterator[None]:
        descriptor = os.open(self._lock_file, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child that is being started has a copy.
            os.close(descriptor)

    def memory_by_process(self, gpu: int) -> Counter[int]:
        """A process that has ended holds nothing, however it has ended."""
        taken = Counter[int]()
        for path in self.folder.glob(f"memory/{gpu}-*"):
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                process = psutil.Process(int(path.name.split("-")[1]))
                if process.status() != psutil.STATUS_ZOMBIE:
                    taken[process.pid] += int(path.read_text())
        return taken

    def used(self, gpu: int = 0) -> int:
        return self.memory_by_process(gpu).total()

    def free(self, gpu: int) -> int:
        return self.settings.memory - self.used(gpu)

    def make_context(self, gpu: int) -> bool:
        """Says whether this process has a context on the GPU now."""
        context = self.contexts.setdefault(gpu, Memory(self, gpu))
        return context.resize(self.settings.context_bytes)

    def occupy(self, gpu: int, rows: int, slowness: float) -> None:
        """Waits for a run. A GPU does one at a time, in the order in which they have come."""
        seconds = self.settings.run_seconds * max(1, rows / self.settings.run_rows) * slowness
        clocks, at = self._clocks, gpu * CLOCK_FIELDS
        with self.locked():
            ends = clocks[at] = max(clocks[at], time.monotonic()) + seconds
            for offset, amount in enumerate(Work(seconds, 1, rows), 1):
                clocks[at + offset] += amount
        time.sleep(max(0, ends - time.monotonic()))

    def work(self, gpu: int = 0) -> Work:
        return Work(*self._clocks[gpu * CLOCK_FIELDS + 1 : (gpu + 1) * CLOCK_FIELDS])

    def fail_next(
        self, stage: str, operator: str, error: Exception, times: int = 1, is_sticky: bool = False
    ) -> None:
        fault = Fault(stage, operator, type(error).__name__, str(error), is_sticky)
        for _ in range(times):
            _write(self.folder, Path(self._faults, f"{next(_numbers):09}"), json.dumps(fault))

    def pending_faults(self) -> list[str]:
        return sorted(os.listdir(self._faults))  # noqa: PTH208

    def clear_faults(self) -> None:
        for name in self.pending_faults():
            Path(self._faults, name).unlink(missing_ok=True)

    def take_fault(self, stage: str, operators: Counter[str]) -> Fault | None:
        for name in self.pending_faults():
            with suppress(FileNotFoundError):  # Another thread was first.
                fault = Fault(*json.loads(Path(self._faults, name).read_text()))
                if fault.stage == stage and fault.operator in operators:
                    Path(self._faults, name).unlink()
                    return fault
        return None

    def note_thread(self, gpu: int) -> None:
        """Records that the calling thread has used the GPU."""
        with (self.folder / "events").open("a") as file:
            file.write(f"{gpu} {os.getpid()} {threading.get_native_id()}\n")

    def threads(self, pid: int) -> set[int]:
        """Returns the threads of a process that have ever loaded or run a session."""
        lines = (
            map(int, line.split()) for line in (self.folder / "events").read_text().splitlines()
        )
        return {thread for _, process, thread in lines if process == pid}


class Memory:
    """Some of a GPU's memory, which is freed when the last reference to this goes."""

    def __init__(self, cards: Cards, gpu: int) -> None:
        self.size = 0
        self._cards, self._gpu = cards, gpu
        self._path = cards.folder / "memory" / f"{gpu}-{os.getpid()}-{next(_numbers)}"
        weakref.finalize(self, partial(self._path.unlink, missing_ok=True))

    def resize(self, size: int) -> bool:
        """Says whether there was room."""
        if size != self.size:
            with self._cards.locked():
                if size - self.size > self._cards.free(self._gpu):
                    return False
                _write(self._cards.folder, self._path, str(size))
                self.size = size
        return True


def _write(scratch: Path, path: Path, text: str) -> None:
    """No reader sees half of it."""
    draft = scratch / f"draft-{threading.get_native_id()}"
    draft.write_text(text)
    draft.replace(path)
