"""Copies this host's counters into the database, minute by minute, for the admin's charts."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from inference.catalogue.callers import key_counter_id
from inference.catalogue.catalogue import Catalogue
from inference.monitoring.worker_status import WorkerSummary, read_workers
from inference.system.counters import LATENCIES, NO_SESSION, Column, KeyColumn, Totals
from inference.system.json_files import read_json, write_json
from inference.system.pacing import paced
from models_app.models import ApiKey, KeyUsage, Usage, Version

KEPT_FOR = timedelta(days=7)
# On SQLite, changes wait for any transaction that writes, so each one has few rows.
ROWS_AT_ONCE = 500
# Django builds a statement without letting go of the GIL.
ROWS_IN_A_STATEMENT = 25
# A change that waits for SQLite only polls, and would never find a gap between two transactions.
TURN_SECONDS = 0.03
FORGETTING_SECONDS = 0.3  # The leader has changes to follow, and will come back to the rest.

Gains = Mapping[int, Sequence[int]]  # what has been counted since the last flush, by counter id


def flush_usage(catalogue: Catalogue) -> None:
    """Adds what has been counted since the last time. Only the host's leader calls this."""
    versions = {each.counter_id: each.record.version_id for each in paced(catalogue.sessions)}
    # A session's last calls are counted after it has ended.
    ended = Version.objects.filter(last_session__ended_at__gt=time.time() - 3600)
    versions |= dict(ended.values_list("last_session__counter_id", "pk"))
    # A key's last calls, before it was revoked, may be the ones that matter most.
    revoked = ApiKey.objects.filter(revoked_at__gt=timezone.now() - timedelta(hours=1))
    digests = (*catalogue.key_digests(), *revoked.values_list("digest", flat=True))
    keys = {key_counter_id(digest): digest for digest in paced(digests)}
    counted = {}
    for row in paced(Totals(settings.RUN_FOLDER).called()):
        counts = row.tolist()
        counter_id = counts[Column.SESSION]
        if counter_id in keys:
            counted[counter_id] = [counts[column] for column in KeyColumn]
        elif counter_id in versions or counter_id == NO_SESSION:
            outcomes = counts[Column.SUCCESSES], counts[Column.FAILURES]
            counted[counter_id] = [*outcomes, *counts[LATENCIES]]

    path = settings.RUN_FOLDER.flushed_counts
    stored = read_json(path) or {}
    flushed = {str(each): stored.get(str(each), []) for each in paced(counted)}
    behind = [each for each in paced(counted) if counted[each] != flushed[str(each)]]
    minute = timezone.now().replace(second=0, microsecond=0)
    for start in range(0, len(behind), ROWS_AT_ONCE):
        gains = {}
        for each in paced(behind[start : start + ROWS_AT_ONCE]):
            pairs = zip_longest(counted[each], flushed[str(each)], fillvalue=0)
            gains[each] = [max(now - before, 0) for now, before in pairs]
            flushed[str(each)] = counted[each]
        with transaction.atomic():
            _add_to_versions({at: gains[at] for at in gains if at not in keys}, versions, minute)
            _add_to_keys({keys[at]: gains[at] for at in gains if at in keys}, minute)
            # If this fails the rows are rolled back, or the same requests would be added again.
            write_json(path, flushed)
        time.sleep(TURN_SECONDS)


def _add_to_versions(gains: Gains, versions: Mapping[int, int], minute: datetime) -> None:
    if not gains:
        return
    named = {versions[each]: gain for each, gain in gains.items() if each in versions}
    stored = Version.objects.filter(pk__in=named).values_list("pk", flat=True)
    by_version: dict[int | None, Sequence[int]] = {pk: named[pk] for pk in stored}
    by_version[None] = [sum(column) for column in zip(*gains.values(), strict=True)]

    def add(usage: Usage, gain: Sequence[int]) -> None:
        successes, failures, *latencies = gain
        usage.requests += successes + failures
        usage.errors += failures
        usage.latencies = list(map(sum, zip_longest(usage.latencies, latencies, fillvalue=0)))

    _update(Usage, "version_id", by_version, minute, add, ["requests", "errors", "latencies"])


def _add_to_keys(gains: Mapping[str, Sequence[int]], minute: datetime) -> None:
    stored = ApiKey.objects.filter(digest__in=gains).values_list("pk", "digest")
    by_key = {pk: gains[digest] for pk, digest in stored}

    def add(usage: KeyUsage, gain: Sequence[int]) -> None:
        _, failed, limited = gain
        usage.requests += sum(gain)
        usage.errors += failed
        usage.refusals += limited

    _update(KeyUsage, "key_id", by_key, minute, add, ["requests", "errors", "refusals"])


def _update[Row: (Usage, KeyUsage)](
    table: type[Row],
    owner: str,
    gains: Mapping[Any, Sequence[int]],
    minute: datetime,
    add: Callable[[Row, Sequence[int]], None],
    fields: Iterable[str],
) -> None:
    """Two hosts may each make a row for the same minute. Readers add them up."""
    owners = Q(**{f"{owner}__in": gains})
    if None in gains:
        owners |= Q(**{owner: None})
    # In one order, or two hosts could each hold a row that the other waits for.
    locked = table.objects.select_for_update().filter(owners, minute=minute).order_by("pk")
    found = {getattr(row, owner): row for row in paced(locked.iterator(ROWS_IN_A_STATEMENT))}
    rows = []
    for pk, gain in paced(gains.items()):
        rows.append(found.get(pk) or table(minute=minute, **{owner: pk}))
        add(rows[-1], gain)
    table.objects.bulk_create(
        rows,
        ROWS_IN_A_STATEMENT,
        update_conflicts=True,
        update_fields=list(fields),
        unique_fields=["id"],
    )


def flush_key_use(flushed: dict[str, float]) -> None:
    """`flushed` is what earlier calls have written, and is brought up to date."""
    for digest, at in paced(WorkerSummary(read_workers()).keys_used.items()):
        if flushed.get(digest) != at:
            when = datetime.fromtimestamp(at, UTC)
            older = Q(last_used_at=None) | Q(last_used_at__lt=when)
            ApiKey.objects.filter(older, digest=digest).update(last_used_at=when)
            flushed[digest] = at


def forget_old_usage() -> None:
    """After a long stop there are many such rows, so they go a few at a time."""
    for table in (Usage, KeyUsage):
        old = table.objects.filter(minute__lt=timezone.now() - KEPT_FOR).values_list(
            "pk", flat=True
        )
        ends = time.monotonic() + FORGETTING_SECONDS
        while table.objects.filter(pk__in=old[: 10 * ROWS_AT_ONCE]).delete()[0]:
            if time.monotonic() > ends:
                break
            time.sleep(TURN_SECONDS)
