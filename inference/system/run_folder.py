"""The files through which one host's processes tell each other things."""

from collections.abc import Iterator
from pathlib import Path

from inference.system.crash_log import CrashFiles


class RunFolder:
    """Names the files in a data folder's `run/`. The names are part of the stored format."""

    def __init__(self, data_folder: Path) -> None:
        self.root = root = data_folder / "run"
        self.snapshot = root / "catalogue.json"  # what is served, and who may call it
        self.snapshot_marks = root / "generation"  # mapped integers that say when that changes
        self.database_claim = root / "database.json"  # which database the folder belongs to
        self.worker_table = root / "board"  # how busy each worker is
        self.quarantine = root / "strikes.json"  # the versions that have crashed or stuck
        self.flushed_counts = root / "flushed.json"  # the counts that the database has already
        self.host_id = root / "host"  # the id of this host's row in the database
        self.url = root / "url"  # where the server listens, for a container's health check
        self.content_marks = root / "content"  # the file store's marks and locks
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
        return CrashFiles(self.root / f"flights-{slot}", self.root / f"crash-{slot}")
