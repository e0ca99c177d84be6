"""Builds the parts of one serving process, and connects them."""

from functools import partial

from django.conf import settings

from inference.catalogue.follower import CatalogueFollower
from inference.catalogue.loading import limits, load_checker, obtain_content
from inference.engine.cache import Event
from inference.engine.engine import Engine
from inference.engine.onnx.backend import OnnxLoader
from inference.engine.process.backend import ProcessLoader
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.lifecycle.health import WorkerHealth
from inference.lifecycle.incidents import Incidents, unrecorded_culprits
from inference.monitoring.tracing.tracer import start_tracer
from inference.monitoring.worker_status import WorkerStatus
from inference.serving.admission import Admission
from inference.serving.data_plane import DataPlane
from inference.serving.key_limits import KeyLimiter
from inference.serving.quarantine import Quarantine
from inference.system.counters import Column, Counters
from inference.system.crash_log import CrashLog, watch_dumps
from inference.system.memory import MemoryAccount
from inference.system.resources import return_free_memory
from inference.system.worker_table import WorkerTable

EVENT_COLUMNS = {
    "loaded": Column.LOADS,
    "evicted": Column.EVICTIONS,
    "failed": Column.LOAD_FAILURES,
}


class WorkerContext:
    """Holds one of each part. It is built once, after the fork, and any thread may read it."""

    def __init__(self) -> None:
        self.table = WorkerTable(settings.RUN_FOLDER, limits().processes)
        self.table.clear_abandoned()
        slot = self.table.slot
        self.status = WorkerStatus(slot)
        self.alarms = watch_dumps(settings.RUN_FOLDER.crash_dumps, self.table.span)
        self.quarantine = Quarantine(self.alarms, partial(unrecorded_culprits, self.alarms))
        self.follower = CatalogueFollower(slot, self.quarantine.reload)
        self.incidents = Incidents(self.follower, self.status)
        self.incidents.examine_slot(slot)
        self._counters = Counters(
            settings.RUN_FOLDER, slot, lambda: self.follower.current().counter_ids()
        )
        self.slots = RunSlots(limits(), self.table, CrashLog(settings.RUN_FOLDER.crash_files(slot)))
        self.loader = ProcessLoader(
            OnnxLoader(self.slots),
            self.slots,
            settings.RUN_FOLDER,
            load_checker(),
            self.incidents.blame,
        )
        self.engine = Engine(
            self.slots,
            load_checker(),
            self.loader,
            verify=lambda spec: obtain_content(spec.digest),
            notice=self._count_cache_event,
        )
        self.memory = MemoryAccount(settings.REQUEST_MEMORY_LIMIT, self.trim_memory)
        self.health = WorkerHealth(self.table, self.engine)
        self.tracer = start_tracer()
        self.plane = DataPlane(
            self.follower,
            self.engine,
            Admission(settings.QUEUE_LIMIT, self.slots),
            self.memory,
            KeyLimiter(settings.RUN_FOLDER, slot, self.table.tenants),
            self.quarantine,
            self._counters,
            self.status,
        )

    def trim_memory(self) -> None:
        """Gives back the buffers that are kept for reuse."""
        self.engine.trim_memory()
        return_free_memory()

    def _count_cache_event(self, event: Event, spec: ModelSpec, reason: str) -> None:
        """Several versions may share the loaded model, and each of them counts the event."""
        for served in self.follower.current().sessions:
            is_alike = served.record.digest == spec.digest and served.options == spec.options
            if is_alike and spec.own_process in ("", served.identity, served.as_shadow.identity):
                self._counters.row_of(served.counter_id).add({EVENT_COLUMNS[event]: 1})
                if reason:
                    self.status.note(served.counter_id, 0, reason)
