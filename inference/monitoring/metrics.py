"""This host's counters, summed over its workers, in Prometheus's text format.

The text is written here, since prometheus_client is slow, and holds the GIL throughout.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from django.conf import settings

from inference.catalogue import snapshot
from inference.catalogue.loading import limits
from inference.catalogue.served_version import ServedVersion
from inference.monitoring.worker_status import WorkerSummary, read_workers
from inference.system.counters import (
    BATCH_SIZES,
    BUCKET_NS,
    LATENCIES,
    NO_SESSION,
    STATUS_COLUMNS,
    Column,
    Totals,
)
from inference.system.pacing import paced

# A version that has answered nothing for this long is idle. Its timings are nine tenths of its
# lines, and they no longer change, so they are left out.
IDLE_AFTER_SECONDS = 3600

STAGES = {
    "decode": Column.DECODE_NS,
    "queue": Column.QUEUE_NS,
    "compute": Column.COMPUTE_NS,
    "encode": Column.ENCODE_NS,
}
EVENTS = {
    "loads_total": Column.LOADS,
    "load_failures_total": Column.LOAD_FAILURES,
    "evictions_total": Column.EVICTIONS,
}
OUTCOMES = {200: Column.SUCCESSES, **STATUS_COLUMNS}
BOUNDS = {
    "request_seconds": [*(str(each / 1e9) for each in BUCKET_NS), "+Inf"],
    "batch_size": [*(str(float(each)) for each in (1, *BATCH_SIZES)), "+Inf"],
}
FAMILIES = {
    "requests_total": (
        "counter",
        "Inference requests. With no model, those refused before a version was found.",
    ),
    "request_seconds": ("histogram", "From decoding to encoding, of answered requests."),
    "batch_size": ("histogram", "Requests in each run."),
    **{
        f"{stage}_seconds_total": ("counter", f"Time that answered requests took to {stage}.")
        for stage in STAGES
    },
    "rows_total": ("counter", "Rows in the requests that were answered."),
    "loads_total": ("counter", "Loads into a worker."),
    "load_failures_total": ("counter", "Loads into a worker that failed."),
    "evictions_total": ("counter", "Unloads from a worker, to make room or when idle."),
    "warm_workers": ("gauge", "Workers that have it loaded."),
    "memory_bytes": ("gauge", "Taken by loaded models."),
    "memory_budget_bytes": ("gauge", "For loaded models."),
    "workers": ("gauge", "Worker processes."),
    "database_age_seconds": (
        "gauge",
        "Since the database last confirmed that this host has every change.",
    ),
}


def exposition(sessions: Sequence[ServedVersion]) -> bytes:
    page, totals = _Page(), Totals(settings.RUN_FOLDER)
    status = WorkerSummary(read_workers())
    active_since = (time.time() - IDLE_AFTER_SECONDS) * 1000
    counted = set(totals.table[:, Column.SESSION].tolist())
    for served in paced(sessions):
        warm = status.warm.get(served.counter_id, 0)
        if warm or served.counter_id in counted:
            row = totals[served.counter_id].tolist()
            # A name has no character that would need escaping.
            labels = f'model="{served.model}",version="{served.label}"'
            page.add_version(labels, row, warm, row[Column.LAST_SUCCESS] > active_since)
    page.add_requests('model="",version=""', totals[NO_SESSION].tolist())
    for gpu in limits().devices:
        device = 'device="cpu"' if gpu is None else f'device="cuda:{gpu}"'
        page.add("memory_bytes", device, status.memory[gpu])
        page.add("memory_budget_bytes", device, limits().budget(gpu))
    page.add("workers", "", status.count)
    page.add("database_age_seconds", "", snapshot.age())
    return b"".join(page.parts())


class _Page:
    """Gathers the lines by family, as each family's must stand together."""

    def __init__(self) -> None:
        self._lines: defaultdict[str, bytearray] = defaultdict(bytearray)

    def add(self, family: str, labels: str, value: float) -> None:
        braces = f"{{{labels}}}" if labels else ""
        self._lines[family] += f"ortsite_{family}{braces} {float(value)}\n".encode()

    def add_version(self, labels: str, row: Sequence[int], warm: int, is_active: bool) -> None:
        """An idle version has only the counts that are not zero."""
        if row[Column.SUCCESSES] or row[Column.FAILURES]:
            self.add_requests(labels, row)
        for family, column in EVENTS.items():
            if is_active or row[column]:
                self.add(family, labels, row[column])
        if is_active or warm:
            self.add("warm_workers", labels, warm)
        if is_active:
            self._add_timings(labels, row)

    def add_requests(self, labels: str, row: Sequence[int]) -> None:
        model, _, version = labels.rpartition(",")
        for status, column in OUTCOMES.items():
            if row[column]:
                self.add("requests_total", f'{model},status="{status}",{version}', row[column])

    def _add_timings(self, labels: str, row: Sequence[int]) -> None:
        for stage, column in STAGES.items():
            self.add(f"{stage}_seconds_total", labels, row[column] / 1e9)
        self.add("rows_total", labels, row[Column.ROWS])
        spent = sum(row[column] for column in STAGES.values()) / 1e9
        self._add_histogram("request_seconds", labels, row[LATENCIES], spent)
        merged = row[Column.BATCHES : Column.STATUSES]
        alone = row[Column.SUCCESSES] - row[Column.MERGED] - sum(merged)
        self._add_histogram("batch_size", labels, [alone, *merged], row[Column.SUCCESSES])

    def _add_histogram(self, family: str, labels: str, counts: Sequence[int], total: float) -> None:
        name = f"ortsite_{family}"
        lines = [
            f'{name}_bucket{{le="{bound}",{labels}}} {count}.0\n'
            for bound, count in zip(BOUNDS[family], accumulate(counts), strict=True)
        ]
        lines.append(f"{name}_count{{{labels}}} {sum(counts)}.0\n")
        lines.append(f"{name}_sum{{{labels}}} {float(total)}\n")
        self._lines[family] += "".join(lines).encode()

    def parts(self) -> Iterator[bytes]:
        for family, (kind, summary) in paced(FAMILIES.items()):
            yield f"# HELP ortsite_{family} {summary}\n# TYPE ortsite_{family} {kind}\n".encode()
            yield bytes(self._lines.pop(family, b""))
