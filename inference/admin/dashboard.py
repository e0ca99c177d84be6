"""What the home page shows."""

import heapq
from datetime import UTC, datetime

from django.http import HttpRequest

from inference.admin.changes import changes_for
from inference.admin.charts import charts_context
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.lifecycle.startup import current_worker
from inference.monitoring.cluster_status import ClusterStatus, HostReport
from inference.monitoring.worker_status import RecentError, WorkerSummary
from inference.system.counters import LATENCIES, Column, Totals, percentile
from inference.system.pacing import paced

MOST_SESSIONS = 25
MOST_EVENTS = 8


def dashboard_context(request: HttpRequest) -> dict[str, object]:
    catalogue, cluster = current_worker().follower.current(), ClusterStatus()
    status, totals = cluster.workers, cluster.totals()
    by_id = {served.counter_id: served for served in paced(catalogue.sessions)}

    def importance(served: ServedVersion) -> tuple[bool, int, int]:
        last_used = totals[served.counter_id][Column.LAST_SUCCESS] // 60_000
        return served.counter_id in status.failures, last_used, served.record.version_id

    shown = heapq.nlargest(MOST_SESSIONS, paced(reversed(catalogue.sessions)), key=importance)
    shown.sort(key=lambda served: (served.model, -served.record.version_id))
    failures = [each for each in status.errors if not each.status and each.session in by_id]
    changes = changes_for(request).defer("before", "after")[:MOST_EVENTS]
    return {
        "has_dashboard": True,
        "session_count": len(catalogue.sessions),
        "sessions": [_row(served, catalogue, status, totals) for served in shown],
        "hosts": [_host(each) for each in cluster.hosts],
        "workers": status.count,
        "failures": [
            error_row(each) | {"served": by_id[each.session]} for each in failures[:MOST_EVENTS]
        ],
        "changes": changes if request.user.has_perm("models_app.view_change") else None,
        **charts_context(request, None),
    }


def state_of(served: ServedVersion, status: WorkerSummary) -> dict[str, str]:
    if failure := status.failures.get(served.counter_id):
        text = "set aside" if served.counter_id in status.quarantined else "failing"
        return {"kind": "bad", "text": text, "why": failure}
    warm = status.warm[served.counter_id]
    if not warm:
        return {"kind": "", "text": "cold", "why": "It loads on its next request."}
    text = "warm" if warm >= status.count else f"warm in {warm} of {status.count}"
    return {"kind": "good", "text": text, "why": ""}


def alias_labels(served: ServedVersion, catalogue: Catalogue) -> list[str]:
    labels = []
    for (model, name), alias in catalogue.aliases.items():
        if model != served.model:
            continue
        if alias.version == served.label:
            labels.append(f"{name} {100 - alias.split_percent:g}%" if alias.split else name)
        if alias.split == served.label:
            labels.append(f"{name} {alias.split_percent:g}%")
        if alias.shadow == served.label:
            labels.append(f"shadow of {name}")
    return labels


def error_row(error: RecentError) -> dict[str, object]:
    return {**error._asdict(), "at": datetime.fromtimestamp(error.at, UTC)}


def _row(
    served: ServedVersion, catalogue: Catalogue, status: WorkerSummary, totals: Totals
) -> dict[str, object]:
    row = totals[served.counter_id]
    return {
        "served": served,
        "aliases": alias_labels(served, catalogue),
        "placement": served.placement(),
        "state": state_of(served, status),
        "requests": row[Column.SUCCESSES] + row[Column.FAILURES],
        "errors": row[Column.FAILURES],
        "p50": percentile(row[LATENCIES], 0.5),
        "p99": percentile(row[LATENCIES], 0.99),
    }


def _host(host: HostReport) -> dict[str, object]:
    workers = WorkerSummary(host.workers)
    devices = [
        {"name": title, "used": workers.memory[gpu], "budget": budget}
        for gpu, title, budget in host.devices
    ]
    return {"name": host.name, "workers": workers.count, "devices": devices}
