"""Sets aside a version that keeps killing or jamming workers, and never a bystander."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings
from filelock import FileLock

from inference.catalogue import snapshot
from inference.catalogue.served_version import ServedVersion
from inference.system.counters import Column, Totals
from inference.system.json_files import read_json, write_json

logger = logging.getLogger(__name__)

IN_A_ROW = 3
FIRST_PAUSE_SECONDS = 10
LONGEST_PAUSE_SECONDS = 600
FORGOTTEN_AFTER_SECONDS = 7 * 86_400


@dataclass(frozen=True)
class Incident:
    """The last time that a version crashed a worker, or stuck in one."""

    count: int  # in a row, with no success between
    successes: int  # its count of them at the time
    reason: str
    at: float  # This and `until` are Unix times.
    until: float  # when its quarantine ends, or 0 if it has none


class Quarantine:
    """One worker's copy of the host's incidents. It is safe from any thread."""

    def __init__(self) -> None:
        self._incidents: dict[str, Incident] = {}  # by a version's identity

    def reload(self) -> None:
        self._incidents = _read()

    def why_set_aside(self, served: ServedVersion) -> str:
        """Returns "" if the version may run."""
        last = self._incidents.get(served.identity)
        if last is None or last.until < time.time():
            return ""
        return (
            f"the version is set aside: it {last.reason}, {last.count} times in a row. "
            f"It will be tried again in {last.until - time.time():.0f} seconds"
        )


def record_incident(served: ServedVersion, reason: str) -> None:
    """Every worker on the host learns of it before its next request."""
    totals = Totals(settings.RUN_FOLDER, served.counter_id)
    successes, now = int(totals[served.counter_id][Column.SUCCESSES]), time.time()
    with FileLock(settings.RUN_FOLDER.quarantine_lock):
        incidents = {
            key: each for key, each in _read().items() if now - each.at < FORGOTTEN_AFTER_SECONDS
        }
        last = incidents.get(served.identity)
        count = last.count + 1 if last and last.successes == successes else 1
        pause = min(FIRST_PAUSE_SECONDS * 2 ** min(count - IN_A_ROW, 16), LONGEST_PAUSE_SECONDS)
        until = now + pause if count >= IN_A_ROW else 0
        incidents[served.identity] = Incident(count, successes, reason, now, until)
        with suppress(OSError):  # On a full disk, the worker must still be replaced.
            write_json(settings.RUN_FOLDER.quarantine, incidents)
    logger.error("%s/%s %s (%d in a row)", served.model, served.label, reason, count)
    snapshot.announce()


def _read() -> dict[str, Incident]:
    stored = read_json(settings.RUN_FOLDER.quarantine) or {}
    return {identity: Incident(**each) for identity, each in stored.items()}
