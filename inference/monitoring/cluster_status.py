"""All the hosts that run on one database. Each keeps a row there, in which it reports on itself."""

import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache

import numpy as np
import orjson
from django.conf import settings
from django.db.models.functions import Now

from inference.catalogue.loading import limits
from inference.engine.devices import find_cuda
from inference.monitoring.worker_status import WorkerReport, WorkerSummary, read_workers
from inference.system.counters import WIDTH, Column, Counts, Totals
from inference.system.shared_files import map_integers
from models_app.models import Host, random_id

REPORT_SECONDS = 2
# By the database's clock, so that the hosts' own need not agree.
GONE_AFTER = timedelta(seconds=10)
FORGOTTEN_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class HostReport:
    name: str
    workers: Sequence[WorkerReport]
    devices: Sequence[tuple[int | None, str, int]]  # each one's GPU number, title and budget
    store: str | None
    counters: Sequence[Sequence[int]] | Counts = ()  # its rows of counters, for the other hosts


@cache
def _own_id() -> memoryview:
    """A host is a data folder, whichever processes use it. Its id is 0 until it has reported."""
    return map_integers(settings.RUN_FOLDER.host_id, 1)


def _own_report() -> HostReport:
    gpus = [(at, f"GPU {at}: {gpu.name}") for at, gpu in enumerate(find_cuda().gpus)]
    devices = [(gpu, title, int(limits().budget(gpu))) for gpu, title in [(None, "RAM"), *gpus]]
    return HostReport(socket.gethostname(), read_workers(), devices, settings.STORE)


def report_host(live: Collection[int]) -> None:
    """`live` has the ids of the counters that are in use. Only the host's leader calls this."""
    called = Totals(settings.RUN_FOLDER).called()
    rows = called[np.isin(called[:, Column.SESSION], list(live))]
    own, report = _own_id(), replace(_own_report(), counters=rows)
    own[0] = own[0] or random_id()
    text = orjson.dumps(report, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    fields = {"name": report.name, "report": text, "seen_at": Now()}
    Host.objects.update_or_create(id=own[0], defaults=fields)


def forget_old_hosts() -> None:
    Host.objects.filter(seen_at__lt=Now() - FORGOTTEN_AFTER).delete()


def other_hosts() -> list[HostReport]:
    """Returns the last report of each other host that is running."""
    reports = []
    for host in Host.objects.filter(seen_at__gt=Now() - GONE_AFTER).exclude(id=_own_id()[0]):
        stored = orjson.loads(host.report)
        workers = [WorkerReport.from_json(each) for each in stored["workers"]]
        reports.append(
            HostReport(host.name, workers, stored["devices"], stored["store"], stored["counters"])
        )
    return reports


class ClusterStatus:
    """This host as it is now, and the others as of their last reports. Making one is a query."""

    def __init__(self) -> None:
        self._others = other_hosts()
        self.hosts = sorted([_own_report(), *self._others], key=lambda host: host.name)
        self.workers = WorkerSummary([each for host in self.hosts for each in host.workers])

    def totals(self) -> Totals:
        others = (np.array(host.counters, np.int64).reshape(-1, WIDTH) for host in self._others)
        return Totals(settings.RUN_FOLDER, others=others)
