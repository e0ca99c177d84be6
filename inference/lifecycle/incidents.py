"""Turns the culprits of a crash into incidents of the versions that are served."""

import logging
import os
from collections.abc import Collection

from django.conf import settings

from inference.catalogue.follower import CatalogueFollower
from inference.engine.spec import content_number
from inference.monitoring.worker_status import WorkerStatus
from inference.serving.quarantine import forget_incidents, record_incident, reserve_room
from inference.system.crash_log import Culprit, clear_dump, examine, find_culprits
from inference.system.shared_files import try_lock

logger = logging.getLogger(__name__)


class Incidents:
    """Records each incident once, whichever worker sees it first. It is safe from any thread."""

    def __init__(self, follower: CatalogueFollower, status: WorkerStatus) -> None:
        self._follower, self._status = follower, status
        reserve_room()

    def blame(self, culprits: Collection[Culprit], own_process: str = "") -> None:
        """It never raises, as a worker must start, and a stuck one must end, in any outage."""
        for culprit in culprits:
            try:
                self._record(culprit, own_process)
            except Exception:
                logger.exception("A model %s, and that cannot be recorded", culprit.reason)

    def _record(self, culprit: Culprit, own_process: str) -> None:
        """In a version's own process only it is at fault, and elsewhere all with that content."""
        versions = [
            served
            for served in self._follower.current().loadable
            if content_number(served.record.digest) == culprit.number
            and (served.identity == own_process if own_process else not served.is_shadow)
        ]
        record_incident(versions, culprit.reason)
        for served in versions:
            self._status.note(served.counter_id, 0, f"the model {culprit.reason}")

    def forget_unserved(self) -> None:
        forget_incidents(lambda: self._follower.current().loadable)

    def examine_slot(self, slot: int) -> None:
        """Deals with the crash of a slot's last worker, if any. The caller holds its lock."""
        files = settings.RUN_FOLDER.crash_files(slot)
        self.blame(examine(files))
        clear_dump(files)

    def examine_others(self, alarms: memoryview) -> None:
        """The next worker in a slot would do this too, but takes a second or so to start."""
        for slot in _raised(alarms):
            if (lock := try_lock(settings.RUN_FOLDER.slot_lock(slot))) is not None:
                try:
                    self.examine_slot(slot)
                finally:
                    os.close(lock)


def unrecorded_culprits(alarms: memoryview) -> set[Culprit]:
    files = map(settings.RUN_FOLDER.crash_files, _raised(alarms))
    return {culprit for each in files for culprit in find_culprits(each)}


def _raised(alarms: memoryview) -> list[int]:
    return [slot for slot, alarm in enumerate(alarms) if alarm]
