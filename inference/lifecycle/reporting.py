"""Tells the rest of the host how this worker is doing."""

from inference.engine.cuda.memory import used_memory
from inference.lifecycle.worker_context import WorkerContext
from inference.monitoring.worker_status import WorkerReport
from inference.system.pacing import paced


def report_state(worker: WorkerContext) -> None:
    worker.table.clear_abandoned()
    catalogue, engine = worker.follower.current(), worker.engine
    engine.unload_unused()
    warm, failures, quarantined = [], [], []
    for served in paced(catalogue.sessions):
        if reason := worker.plane.why_unavailable(served):
            failures.append((served.counter_id, reason))
            if worker.quarantine.why_set_aside(served):
                quarantined.append(served.counter_id)
        elif all(engine.is_warm(each.spec) for each in served.models):
            warm.append(served.counter_id)
    gpus = [(at, used_memory(gpu) or 0) for at, gpu in enumerate(worker.slots.limits.gpus)]
    memory = [(None, engine.memory_used()), *gpus]
    report = WorkerReport(warm, failures, quarantined, memory, catalogue.keys_used.copy())
    worker.status.write(report, {served.counter_id for served in catalogue.sessions})
