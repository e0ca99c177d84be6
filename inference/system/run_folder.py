"""The files through which one host's processes tell each other things."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from inference import VERSION
from inference.system.crash_log import CrashFiles


class ProcessFiles(NamedTuple):
    lock: Path  # held by a model process for as long as it lives
    socket: Path
    crash: CrashFiles


class RunFolder:
    """Names the files in a data folder's `run/`. The names are part of the stored format."""

    def __init__(self, data_folder: Path) -> None:
        self.root = root = data_folder / "run"
        self.snapshot = root / "catalogue.json"  # what is served, and who may call it
        self.snapshot_marks = root / "generation"  # mapped integers that say when that changes
        self.database_claim = root / "database.json"  # which database the folder belongs to
        self.worker_table = root / "board"  # how busy each worker is
        self.incidents = root / "incidents.json"  # the models that have crashed or stuck
        self.crash_dumps = root / "crash-dumps"  # a part for each slot
        self.flushed_counts = root / "flushed.json"  # the counts that the database has already
        self.host_id = root / "host"  # the id of this host's row in the database
        self.url = root / "url"  # where the server listens, for a container's health check
        self.content_marks = root / "content"  # the file store's marks and locks
        self.repository = root / "repository"  # by model, how its folder has last been loaded
        self.key_windows = root / "keys"  # by digest, the recent calls of each key that has limits

        self.snapshot_lock = root / "catalogue.lock"
        self.quarantine_lock = root / "strikes.lock"
        self.leader_lock = root / "steward.lock"  # held by the worker that leads the host
        self.server_lock = root / "server.lock"  # shared by every process that serves
        self.start_lock = root / "start.lock"  # held while migrating, and on the first run
        self.secret_key_lock = root / "secret-key.lock"

    # Each worker claims a slot. A slot's files outlive the worker, and pass to the next one.

    def slot_lock(self, slot: int) -> Path:
        return self.root / f"slot-{slot}.lock"

    def counters(self, slot: int) -> Path:
        return self.root / f"counters-{slot}"

    def every_counters(self) -> Iterator[Path]:
        return self.root.glob("counters-*")

    def worker_report(self, slot: int) -> Path:
        return self.root / f"worker-{slot}.json"

    def every_worker_report(self) -> Iterator[Path]:
        return self.root.glob("worker-*.json")

    def crash_files(self, slot: int) -> CrashFiles:
        return CrashFiles(self.root / f"flights-{slot}", self.crash_dumps, slot)

    def model_process(self, name: str) -> ProcessFiles:
        # After an upgrade and a reload, the new workers must not use the old ones' processes.
        start = f"{self.root}/processes/{name}-{VERSION}"
        crash = CrashFiles(Path(f"{start}.running"), Path(f"{start}.dump"))
        return ProcessFiles(Path(f"{start}.lock"), Path(f"{start}.socket"), crash)
