"""What the home page shows."""

from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest

from inference.admin.charts import charts_context
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.engine.devices import describe_device, find_cuda
from inference.lifecycle.worker_context import current
from inference.monitoring.cluster_status import ClusterStatus
from inference.monitoring.worker_status import RecentError, WorkerSummary
from inference.system.counters import LATENCIES, Column, Totals, percentile
from models_app.models import Change

MOST_SESSIONS = 25
MOST_EVENTS = 8


def dashboard_context(request: HttpRequest) -> dict[str, Any]:
    catalogue, fleet = current().catalogue(), ClusterStatus()
    status, totals = fleet.workers, fleet.totals()
    by_id = {served.counter_id: served for served in catalogue.sessions}

    def importance(served: ServedVersion) -> tuple[bool, int, int]:
        last_used = totals[served.counter_id][Column.LAST_SUCCESS] // 60_000
        return served.counter_id in status.failures, last_used, served.stored["version_id"]

    shown = sorted(catalogue.sessions, key=importance, reverse=True)[:MOST_SESSIONS]
    shown.sort(key=lambda served: (served.model, -served.stored["version_id"]))
    failures = [each for each in status.errors if not each.status and each.session in by_id]
    changes = Change.objects.defer("before", "after")[:MOST_EVENTS]
    return {
        "has_dashboard": True,
        "session_count": len(catalogue.sessions),
        "sessions": [_row(served, catalogue, status, totals) for served in shown],
        "hosts": [_host(*each) for each in fleet.hosts],
        "workers": status.count,
        "failures": [
            error_row(each) | {"served": by_id[each.session]} for each in failures[:MOST_EVENTS]
        ],
        "changes": changes if request.user.has_perm("models_app.view_change") else None,
        **charts_context(request, None),
    }


def state_of(served: ServedVersion, status: WorkerSummary) -> dict[str, str]:
    if failure := status.failures.get(served.counter_id):
        return {
            "kind": "bad",
            "text": "set aside" if "set aside" in failure else "failing",
            "why": failure,
        }
    warm = status.warm[served.counter_id]
    if not warm:
        return {"kind": "", "text": "cold", "why": "It loads on its next request."}
    text = "warm" if warm >= status.count else f"warm in {warm} of {status.count}"
    return {"kind": "good", "text": text, "why": ""}


def alias_labels(served: ServedVersion, catalogue: Catalogue) -> list[str]:
    labels = []
    for (model, name), alias in catalogue.aliases.items():
        if model == served.model:
            if alias["version"] == served.version:
                labels.append(
                    f"{name} {100 - alias['split_percent']:g}%" if alias["split"] else name
                )
            if alias["split"] == served.version:
                labels.append(f"{name} {alias['split_percent']:g}%")
            if alias["shadow"] == served.version:
                labels.append(f"shadow of {name}")
    return labels


def error_row(mishap: RecentError) -> dict[str, Any]:
    return {**mishap._asdict(), "at": datetime.fromtimestamp(mishap.at, UTC)}


def _row(
    served: ServedVersion, catalogue: Catalogue, status: WorkerSummary, totals: Totals
) -> dict[str, Any]:
    row = totals[served.counter_id]
    device = describe_device(served.options, find_cuda())
    return {
        "served": served,
        "aliases": alias_labels(served, catalogue),
        "device": device,
        "short_device": device.split(" ")[0].rstrip(":"),
        "state": state_of(served, status),
        "requests": row[Column.SUCCESSES] + row[Column.FAILURES],
        "errors": row[Column.FAILURES],
        "p50": percentile(row[LATENCIES], 0.5),
        "p99": percentile(row[LATENCIES], 0.99),
    }


def _host(name: str, report: dict[str, Any]) -> dict[str, Any]:
    workers = WorkerSummary(report["workers"])
    devices = [
        {"name": title, "used": workers.memory[gpu], "budget": budget}
        for gpu, title, budget in report["devices"]
    ]
    return {"name": name, "workers": workers.count, "devices": devices}
