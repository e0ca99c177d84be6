"""This host's counters, summed over its workers, for Prometheus."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from django.conf import settings
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from inference.catalogue import snapshot
from inference.catalogue.loading import limits
from inference.catalogue.served_version import ServedVersion
from inference.monitoring.worker_status import WorkerSummary, read_workers
from inference.system.counters import (
    BATCH_SIZES,
    BUCKET_NS,
    FAILURE_STATUSES,
    LATENCIES,
    NO_SESSION,
    Column,
    Totals,
)

LABELS = ["model", "version"]
STAGES = {
    "decode": Column.DECODE_NS,
    "queue": Column.QUEUE_NS,
    "compute": Column.COMPUTE_NS,
    "encode": Column.ENCODE_NS,
}
COUNTS = {
    "rows": (Column.ROWS, "Rows in the requests that were answered."),
    "loads": (Column.LOADS, "Loads into a worker."),
    "load_failures": (Column.LOAD_FAILURES, "Loads into a worker that failed."),
    "evictions": (Column.EVICTIONS, "Unloads from a worker, to make room or when idle."),
}


class Metrics(Collector):
    def __init__(self, sessions: Sequence[ServedVersion]) -> None:
        totals = Totals(settings.RUN_FOLDER)
        self._sessions = sessions
        self._rows = [
            ([each.model, each.label], totals[each.counter_id].tolist()) for each in sessions
        ]
        self._unrouted = (["", ""], totals[NO_SESSION].tolist())

    def collect(self) -> Iterator[Metric]:
        yield self._requests()
        yield from self._histograms()
        for stage, column in STAGES.items():
            yield self._counter(
                f"{stage}_seconds", f"Time that answered requests took to {stage}.", column, 1e-9
            )
        for name, (column, summary) in COUNTS.items():
            yield self._counter(name, summary, column, 1)
        yield from self._gauges()

    def _counter(self, name: str, summary: str, column: int, unit: float) -> Metric:
        family = CounterMetricFamily(f"ortsite_{name}", summary, labels=LABELS)
        for labels, row in self._rows:
            family.add_metric(labels, row[column] * unit)
        return family

    def _requests(self) -> Metric:
        summary = "Inference requests. With no model, those refused before a version was found."
        family = CounterMetricFamily("ortsite_requests", summary, labels=[*LABELS, "status"])
        for labels, row in (*self._rows, self._unrouted):
            failures = zip(FAILURE_STATUSES, row[Column.STATUSES :], strict=False)
            for status, count in ((200, row[Column.SUCCESSES]), *failures):
                if count or (status == 200 and labels[0]):
                    family.add_metric([*labels, str(status)], count)
        return family

    def _histograms(self) -> Iterator[Metric]:
        seconds = HistogramMetricFamily(
            "ortsite_request_seconds",
            "From decoding to encoding, of answered requests.",
            labels=LABELS,
        )
        batches = HistogramMetricFamily(
            "ortsite_batch_size", "Requests in each run.", labels=LABELS
        )
        for labels, row in self._rows:
            spent = sum(row[column] for column in STAGES.values()) / 1e9
            seconds.add_metric(
                labels, _buckets([each / 1e9 for each in BUCKET_NS], row[LATENCIES]), spent
            )
            merged = row[Column.BATCHES : Column.STATUSES]
            alone = row[Column.SUCCESSES] - row[Column.MERGED] - sum(merged)
            batches.add_metric(
                labels, _buckets([1, *BATCH_SIZES], [alone, *merged]), row[Column.SUCCESSES]
            )
        yield from (seconds, batches)

    def _gauges(self) -> Iterator[Metric]:
        status = WorkerSummary(read_workers())
        warm = GaugeMetricFamily(
            "ortsite_warm_workers", "Workers that have it loaded.", labels=LABELS
        )
        for served in self._sessions:
            warm.add_metric([served.model, served.label], status.warm[served.counter_id])
        used = GaugeMetricFamily(
            "ortsite_memory_bytes", "Taken by loaded models.", labels=["device"]
        )
        budget = GaugeMetricFamily(
            "ortsite_memory_budget_bytes", "For loaded models.", labels=["device"]
        )
        for gpu in limits().devices:
            device = ["cpu" if gpu is None else f"cuda:{gpu}"]
            used.add_metric(device, status.memory[gpu])
            budget.add_metric(device, limits().budget(gpu))
        yield from (
            warm,
            used,
            budget,
            GaugeMetricFamily("ortsite_workers", "Worker processes.", status.count),
            GaugeMetricFamily(
                "ortsite_database_age_seconds",
                "Since the database last confirmed that this host has every change.",
                snapshot.age(),
            ),
        )


def _buckets(bounds: Sequence[float], counts: Sequence[int]) -> list[tuple[str, int]]:
    return list(zip([*map(str, map(float, bounds)), "+Inf"], accumulate(counts), strict=True))
