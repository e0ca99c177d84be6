"""All the hosts that run on one database. Each keeps a row there, in which it reports on itself."""

import socket
from collections.abc import Container
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
import orjson
from django.conf import settings
from django.db.models.functions import Now

from inference.catalogue.loading import limits
from inference.engine.devices import find_cuda
from inference.monitoring.worker_status import WorkerSummary, read_workers
from inference.system.counters import Column, Totals
from inference.system.shared_files import map_integers
from models_app.models import Host, random_id

REPORT_SECONDS = 2
# By the database's clock, so that the hosts' own need not agree.
GONE_AFTER = timedelta(seconds=10)
FORGOTTEN_AFTER = timedelta(hours=1)


@cache
def _own_id() -> memoryview:
    """A host is a data folder, whichever processes use it. Zero until it has first reported."""
    return map_integers(settings.RUN_FOLDER.host_id, 1)


def _own_report() -> dict[str, Any]:
    gpus = [(at, f"GPU {at}: {gpu.name}") for at, gpu in enumerate(find_cuda().gpus)]
    return {
        "workers": read_workers(),
        "devices": [(gpu, name, int(limits().budget(gpu))) for gpu, name in [(None, "RAM"), *gpus]],
        "store": settings.STORE,
    }


def report_host(live: Container[int]) -> None:
    """`live` has the ids of the counters that are in use. Only the steward calls this."""
    rows = [
        [session, *row[Column.SESSION + 1 :].tolist()]
        for session, row in Totals(settings.RUN_FOLDER).items()
        if session in live
    ]
    own = _own_id()
    own[0] = own[0] or random_id()
    report = orjson.dumps({**_own_report(), "counters": rows}).decode()
    fields = {"name": socket.gethostname(), "report": report, "seen_at": Now()}
    Host.objects.update_or_create(id=own[0], defaults=fields)


def forget_old_hosts() -> None:
    Host.objects.filter(seen_at__lt=Now() - FORGOTTEN_AFTER).delete()


def other_hosts() -> list[tuple[str, dict[str, Any]]]:
    """The name and the report of each that is running."""
    running = Host.objects.filter(seen_at__gt=Now() - GONE_AFTER).exclude(id=_own_id()[0])
    return [(host.name, orjson.loads(host.report)) for host in running]


class ClusterStatus:
    """This host as it is now, and the others as of their last reports."""

    def __init__(self) -> None:
        self._others = other_hosts()
        self.hosts = sorted(
            [(socket.gethostname(), _own_report()), *self._others], key=lambda pair: pair[0]
        )
        self.workers = WorkerSummary(
            [each for _, report in self.hosts for each in report["workers"]]
        )

    def totals(self) -> Totals:
        totals = Totals(settings.RUN_FOLDER)
        for _, report in self._others:
            totals.add(np.array(report["counters"], np.int64))
        return totals
