"""Turns the culprits of a crash into incidents of the versions that are served."""

import os
from collections.abc import Collection

from django.conf import settings

from inference.catalogue.follower import CatalogueFollower
from inference.engine.spec import content_number
from inference.monitoring.worker_status import WorkerStatus
from inference.serving.quarantine import record_incident
from inference.system.crash_log import Culprit, clear_dump, examine, find_culprits
from inference.system.shared_files import try_lock


class Incidents:
    """Records each incident once, whichever worker sees it first. It is safe from any thread."""

    def __init__(self, follower: CatalogueFollower, status: WorkerStatus) -> None:
        self._follower, self._status = follower, status

    def blame(self, culprits: Collection[Culprit], own_process: str = "") -> None:
        """In a version's own process only it is at fault, and elsewhere all with that content."""
        loadable = self._follower.current().loadable
        for number, reason in culprits:
            versions = [
                served
                for served in loadable
                if content_number(served.record.digest) == number
                and (served.identity == own_process if own_process else not served.is_shadow)
            ]
            record_incident(versions, reason, loadable)
            for served in versions:
                self._status.note(served.counter_id, 0, f"the model {reason}")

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
