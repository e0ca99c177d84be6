"""Gives the session cache its files, and counts its loads and evictions for each version."""

from collections.abc import Callable

from inference.catalogue.catalogue import Catalogue
from inference.catalogue.loading import obtain_content
from inference.engine.cache import Event, Keeper
from inference.engine.spec import ModelSpec
from inference.monitoring.worker_status import Status
from inference.system.counters import Column, Counters

EVENT_COLUMNS = {
    "loaded": Column.LOADS,
    "evicted": Column.EVICTIONS,
    "failed": Column.LOAD_FAILURES,
}


class Bookkeeper(Keeper):
    def __init__(
        self, catalogue: Callable[[], Catalogue], counters: Counters, status: Status
    ) -> None:
        self._catalogue, self._counters, self._status = catalogue, counters, status

    def verify(self, spec: ModelSpec) -> None:
        obtain_content(spec.digest)

    def notice(self, event: Event, spec: ModelSpec, reason: str = "") -> None:
        for served in self._catalogue().sessions:
            if served.stored["digest"] == spec.digest and served.options == spec.options:
                self._counters.row_of(served.counter_id).add({EVENT_COLUMNS[event]: 1})
                if reason:
                    self._status.note(served.counter_id, 0, reason)
