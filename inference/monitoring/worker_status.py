"""What each worker says of itself, and the sum of that."""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import psutil
from django.conf import settings

from inference.system.json_files import read_json, write_json
from inference.wording import shorten

ERRORS_KEPT = 10  # for each session, in each worker
LONGEST_MESSAGE = 500


class RecentError(NamedTuple):
    at: float  # Unix time
    session: int
    status: int  # 0 for a load that failed, or a worker that was lost
    message: str
    request_id: str


@dataclass(frozen=True)
class WorkerReport:
    """One worker's state. A session is known here by its counter id."""

    warm: Sequence[int] = ()
    failures: Sequence[tuple[int, str]] = ()  # the sessions that it cannot run, with the reasons
    quarantined: Sequence[int] = ()  # those among them that are set aside
    # For None, the bytes that its models take. For a GPU, those that all programs have taken.
    memory: Sequence[tuple[int | None, int]] = ()
    keys_used: Mapping[str, float] = field(default_factory=dict)  # when, by digest
    errors: Sequence[tuple[float, int, int, str, str]] = ()  # the fields of each RecentError
    pid: int = 0
    is_alive: bool = True

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Another host may run a later release, whose reports have more fields."""
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})


class WorkerStatus:
    """Owns one worker's report file and its recent errors. It is safe from any thread.

    The errors pass to the next worker in the slot.
    """

    def __init__(self, slot: int) -> None:
        self._path = settings.RUN_FOLDER.worker_report(slot)
        self._errors: dict[int, deque[RecentError]] = {}
        self._written: WorkerReport | None = None
        self._writing = threading.Lock()
        for values in WorkerReport.from_json(read_json(self._path) or {}).errors:
            self._keep(RecentError(*values))

    def note(self, session: int, status: int, message: str, request_id: str = "") -> None:
        """The message is stored, and so must have none of a caller's values."""
        text = shorten(message, LONGEST_MESSAGE)
        self._keep(RecentError(time.time(), session, status, text, request_id))

    def _keep(self, error: RecentError) -> None:
        self._errors.setdefault(error.session, deque(maxlen=ERRORS_KEPT)).append(error)

    def write(self, report: WorkerReport, served: Collection[int]) -> None:
        """Adds the errors of the sessions that are still served, and forgets the others'."""
        for session in set(self._errors).difference(served):
            self._errors.pop(session, None)
        errors = [each[:] for kept in list(self._errors.values()) for each in list(kept)]
        report = replace(report, pid=os.getpid(), errors=errors)
        with self._writing, suppress(OSError):  # On a full disk, the last report stays.
            if report != self._written:
                write_json(self._path, report)
                self._written = report


def read_workers() -> list[WorkerReport]:
    """Returns this host's reports. That of a worker which has died is kept, for its errors."""
    stored = filter(None, map(read_json, settings.RUN_FOLDER.every_worker_report()))
    reports = map(WorkerReport.from_json, stored)
    return [replace(each, is_alive=psutil.pid_exists(each.pid)) for each in reports]


class WorkerSummary:
    """The sum of some workers' reports."""

    def __init__(self, reports: Sequence[WorkerReport]) -> None:
        alive = [each for each in reports if each.is_alive]
        self.count = len(alive)
        self.warm = Counter(session for each in alive for session in each.warm)  # in how many
        self.failures = {session: reason for each in alive for session, reason in each.failures}
        self.quarantined = {session for each in alive for session in each.quarantined}
        self.memory: Counter[int | None] = Counter()
        for gpu, size in (pair for each in alive for pair in each.memory):
            known = self.memory[gpu]
            self.memory[gpu] = known + size if gpu is None else max(known, size)
        errors = (RecentError(*values) for each in reports for values in each.errors)
        self.errors = sorted(errors, reverse=True)
        # Of several times for one key, the latest is sorted last, and so is kept.
        self.keys_used = dict(sorted(pair for each in reports for pair in each.keys_used.items()))
