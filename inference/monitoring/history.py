"""Copies this host's counters into the database, minute by minute, for the admin's charts."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import zip_longest

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from inference.catalogue.served_version import ServedVersion
from inference.monitoring.worker_status import WorkerSummary, read_workers
from inference.schema.element_types import Array
from inference.system.counters import LATENCIES, NO_SESSION, Column, Totals
from inference.system.json_files import read_json, write_json
from models_app.models import ApiKey, Usage, Version

KEPT_FOR = timedelta(days=7)


def flush_usage(sessions: Iterable[ServedVersion]) -> None:
    """Adds what has been counted since the last time. Only the host's leader calls this."""
    path = settings.RUN_FOLDER.flushed_counts
    before, totals = read_json(path) or {}, Totals(settings.RUN_FOLDER)
    versions = {served.counter_id: served.record.version_id for served in sessions}
    counted = {
        str(session): [
            int(row[Column.SUCCESSES]),
            int(row[Column.FAILURES]),
            *row[LATENCIES].tolist(),
        ]
        for session, row in totals.items()
        if session in versions or session == NO_SESSION
    }
    gains = {
        int(session): np.maximum(np.subtract(counts, before.get(session, 0)), 0)
        for session, counts in counted.items()
        if counts != before.get(session)
    }
    gains = {session: gain for session, gain in gains.items() if gain.any()}
    if not gains:
        return
    minute = timezone.now().replace(second=0, microsecond=0)
    with transaction.atomic():
        stored = set(
            Version.objects.filter(
                pk__in=[versions[each] for each in gains.keys() & versions]
            ).values_list("pk", flat=True)
        )
        # In one order, or two hosts could each hold a row that the other waits for.
        for session, gain in sorted(gains.items()):
            if versions.get(session) in stored:
                _add(versions[session], minute, gain)
        _add(None, minute, np.sum(list(gains.values()), axis=0))
        # If this fails the rows are rolled back, or the same requests would be added again.
        write_json(path, counted)


def _add(version: int | None, minute: datetime, gain: Array) -> None:
    """Two hosts may each make a row for the same minute. Readers add them up."""
    rows = Usage.objects.select_for_update().filter(version_id=version, minute=minute)  # type: ignore[misc]
    usage = rows.first() or Usage(version_id=version, minute=minute)
    successes, failures, *latencies = gain.tolist()
    usage.requests += successes + failures
    usage.errors += failures
    usage.latencies = [sum(pair) for pair in zip_longest(usage.latencies, latencies, fillvalue=0)]
    usage.save()


def flush_key_use(flushed: dict[str, float]) -> None:
    """`flushed` is what earlier calls have written, and is brought up to date."""
    for digest, at in WorkerSummary(read_workers()).keys_used.items():
        if flushed.get(digest) != at:
            when = datetime.fromtimestamp(at, UTC)
            older = Q(last_used_at=None) | Q(last_used_at__lt=when)
            ApiKey.objects.filter(older, digest=digest).update(last_used_at=when)
            flushed[digest] = at


def forget_old_usage() -> None:
    Usage.objects.filter(minute__lt=timezone.now() - KEPT_FOR).delete()
