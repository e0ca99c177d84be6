"""What each worker says of itself, and the sum of that."""

import os
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import psutil
from django.conf import settings

from inference.system.json_files import read_json, write_json
from inference.wording import shorten

ERRORS_KEPT = 10  # for each session, in each worker


class RecentError(NamedTuple):
    at: float  # Unix time
    session: int
    status: int  # 0 for a load that failed, or a worker that was lost
    message: str
    request_id: str


@lru_cache(maxsize=16)  # Under overload, the same message comes thousands of times a second.
def _storable(message: str) -> str:
    return shorten(message, 500)


class Status:
    """One worker's file. Its errors pass to the next worker in the slot."""

    def __init__(self, slot: int) -> None:
        self._path = settings.RUN_FOLDER.worker_report(slot)
        self._errors: dict[int, deque[RecentError]] = {}
        self._written: dict[str, Any] = {}
        self._writing = threading.Lock()
        for fields in (read_json(self._path) or {}).get("errors", ()):
            self._keep(RecentError(*fields))

    def note(self, session: int, status: int, message: str, request_id: str = "") -> None:
        text = _storable(shorten(message, 2000)) if status else shorten(message, 500)
        self._keep(RecentError(time.time(), session, status, text, request_id))

    def _keep(self, mishap: RecentError) -> None:
        self._errors.setdefault(mishap.session, deque(maxlen=ERRORS_KEPT)).append(mishap)

    def write(self, live: set[int], **fields: Any) -> None:
        for session in set(self._errors) - live:
            self._errors.pop(session, None)
        errors = [tuple(each) for kept in list(self._errors.values()) for each in list(kept)]
        content = {"pid": os.getpid(), "errors": errors, **fields}
        with self._writing, suppress(OSError):  # On a full disk, the last report stays.
            if content != self._written:
                write_json(self._path, content)
                self._written = content


def read_workers() -> list[dict[str, Any]]:
    """This host's. One that has died is kept, for its errors."""
    every = (
        each for path in settings.RUN_FOLDER.every_worker_report() if (each := read_json(path))
    )
    return [{**each, "is_alive": psutil.pid_exists(each["pid"])} for each in every]


class WorkerSummary:
    """The sum of what some workers say."""

    def __init__(self, every: list[dict[str, Any]]) -> None:
        alive = [each for each in every if each["is_alive"]]
        self.count = len(alive)
        self.warm = Counter(session for each in alive for session in each["warm"])  # in how many
        self.failures = {session: reason for each in alive for session, reason in each["failures"]}
        self.memory: Counter[int | None] = Counter()  # that the models take, by GPU
        for gpu, size in (pair for each in alive for pair in each["memory"]):
            self.memory[gpu] += size
        self.errors = sorted(
            (RecentError(*fields) for each in every for fields in each["errors"]), reverse=True
        )
        self.keys_used = dict(sorted(pair for each in every for pair in each["keys_used"].items()))
