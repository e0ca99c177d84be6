"""Remembers which models have crashed or jammed a process.

After its first time a model is isolated, and so it can harm only its own calls. One that keeps at
it is also set aside for a while, as each new process costs the host a second of a CPU.
"""

import logging
import time
from collections.abc import Callable, Collection, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from django.conf import settings
from filelock import FileLock

from inference.catalogue import snapshot
from inference.catalogue.served_version import ServedVersion, why_any_step
from inference.engine.spec import content_number
from inference.system.crash_log import Culprit
from inference.system.json_files import read_json, reserve_json, write_json
from inference.system.pacing import paced

logger = logging.getLogger(__name__)

IN_A_ROW = 3
ROW_SECONDS = 60  # An incident is in a row with the last if the version has served for no longer.
FIRST_PAUSE_SECONDS = 10
LONGEST_PAUSE_SECONDS = 600
RESERVED_BYTES = 2**16  # enough for the incidents of over a hundred versions


@dataclass(frozen=True)
class Incident:
    """The last time that a model has ended a process. Its successes change nothing here."""

    count: int
    in_a_row: int
    reason: str
    at: float  # This and `until` are Unix times.
    until: float  # when it may run again


class Quarantine:
    """One worker's copy of the host's incidents. It is safe from any thread."""

    def __init__(
        self, alarms: Iterable[int], unrecorded: Callable[[], Collection[Culprit]]
    ) -> None:
        """An alarm is raised from a worker's crash until its `unrecorded` culprits are recorded."""
        self._alarms, self._unrecorded = alarms, unrecorded
        self._incidents: dict[str, Incident] = {}

    def reload(self) -> Container[str]:
        """Returns the digests of the models that must be isolated."""
        self._incidents = read_incidents()
        return self._incidents

    def why_set_aside(self, served: ServedVersion) -> str:
        """Returns "" if the version may run."""
        if served.is_pipeline:
            return served.why_broken or why_any_step(served, self.why_set_aside)
        # Its caller's next request may come sooner than the news, and would crash this worker too.
        if any(self._alarms) and not served.is_isolated:
            own = content_number(served.record.digest)
            if any(each.number == own for each in self._unrecorded()):
                return "the model has crashed, and is being moved to a process of its own"
        last = self._incidents.get(served.identity)
        if last is None or last.until < time.time():
            return ""
        return (
            f"the version is set aside: it {last.reason}, {last.in_a_row} times in a row. "
            f"It will be tried again in {last.until - time.time():.0f} seconds"
        )


def record_incident(culprits: Collection[ServedVersion], reason: str) -> None:
    """Every worker on the host learns of it before its next request.

    It is kept under the culprits' content, which isolates all that have it, and under each of their
    identities, which sets only them aside.
    """
    with FileLock(settings.RUN_FOLDER.quarantine_lock):
        incidents = read_incidents()
        for key in _keys_of(culprits):
            incidents[key] = _next_incident(incidents.get(key), reason)
        _write_incidents(incidents)
    for each in culprits:
        logger.error("%s/%s %s, and is isolated", each.model, each.label, reason)
    snapshot.announce()


def forget_incidents(served: Callable[[], Iterable[ServedVersion]]) -> None:
    """Keeps only the incidents of what is served, which is asked under the lock, to be current."""
    if not read_incidents():
        return
    with suppress(OSError), FileLock(settings.RUN_FOLDER.quarantine_lock):
        incidents, keys = read_incidents(), _keys_of(paced(served()))
        if not incidents.keys() <= keys:
            _write_incidents({key: each for key, each in incidents.items() if key in keys})


def reserve_room() -> None:
    """A model that crashes while the disk is full must be isolated all the same."""
    with suppress(OSError), FileLock(settings.RUN_FOLDER.quarantine_lock):
        reserve_json(settings.RUN_FOLDER.incidents, RESERVED_BYTES)


def _write_incidents(incidents: dict[str, Incident]) -> None:
    write_json(settings.RUN_FOLDER.incidents, incidents)
    with suppress(OSError):
        reserve_json(settings.RUN_FOLDER.incidents, RESERVED_BYTES)


def _keys_of(versions: Iterable[ServedVersion]) -> set[str]:
    return {key for each in versions for key in (each.record.digest, each.identity)}


def _next_incident(last: Incident | None, reason: str) -> Incident:
    now = time.time()
    if last and now < last.until:  # The call was queued before the pause, which is thus untried.
        return replace(last, count=last.count + 1, at=now)
    in_a_row = last.in_a_row + 1 if last and now < last.until + ROW_SECONDS else 1
    pause = min(FIRST_PAUSE_SECONDS * 2 ** min(in_a_row - IN_A_ROW, 16), LONGEST_PAUSE_SECONDS)
    until = now + pause if in_a_row >= IN_A_ROW else now
    return Incident(last.count + 1 if last else 1, in_a_row, reason, now, until)


def read_incidents() -> dict[str, Incident]:
    stored = read_json(settings.RUN_FOLDER.incidents) or {}
    return {key: Incident(**each) for key, each in stored.items()}
