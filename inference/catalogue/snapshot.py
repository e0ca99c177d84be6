"""The file that tells this host's workers what is served, and the number that says it changed."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

import orjson
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from filelock import FileLock

from inference.catalogue import data_folder
from inference.catalogue.records import KeyRecord, Snapshot, snapshot_text
from inference.system.json_files import write_json
from inference.system.pacing import paced
from inference.system.shared_files import map_integers
from models_app.deadlines import database_deadline
from models_app.defaults import default_names
from models_app.models import Alias, ApiKey, Model, Preset, Revision, Session
from models_app.reading import consistent_read

logger = logging.getLogger(__name__)

CHANNEL = "ortsite_changes"
GENERATION, TOKEN, UNSAVED, CONFIRMED_AT = range(4)
QUERY_SECONDS = 10

SESSION_FIELDS = {
    "model": "version__model__name",
    "version": "version__label",
    "version_id": "version_id",
    "digest": "version__digest",
    "entry": "version__entry",
    "triton_config": "version__triton_config",
    "adapters": "version__adapters",
    "unproved_because": "version__unproved_because",
    "preset": "preset__name",
    "option": "option",
    "signature": "signature",
    "provider_options": "provider_options",
    "counter_id": "counter_id",
    "created_at": "created_at",
    "pipeline": "version__pipeline",
}
ALIAS_FIELDS = {
    "model": "model__name",
    **{name: f"{name}__label" for name in ("version", "previous", "split", "shadow")},
    **{name: name for name in ("name", "split_percent", "shadow_percent", "counter_id")},
}
KEY_FIELDS = {each.name: each.name for each in fields(KeyRecord)}
# The database has these as JSON already. Decoding them would be most of what publishing costs.
JSON_FIELDS = {"triton_config", "adapters", "option", "signature", "provider_options", "pipeline"}


@cache
def marks() -> memoryview:
    """Returns the integers that describe the snapshot. Writing them needs no room on the disk.

    They are its generation, the database's revision that it stands for, whether its file is out of
    date, and the Unix time at which the database last confirmed it.
    """
    return map_integers(settings.RUN_FOLDER.snapshot_marks, 4)


def read(previous: Snapshot | None = None) -> Snapshot:
    """If the file is out of date or of another release, the database is asked in its place."""
    if not marks()[UNSAVED]:
        try:
            return Snapshot.parse(settings.RUN_FOLDER.snapshot.read_bytes(), previous)
        except FileNotFoundError, orjson.JSONDecodeError:  # A power cut may leave it empty.
            return Snapshot()
        except KeyError, TypeError:
            pass
    # This has a thread of its own, as the caller's connection may be in use.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_read_from_database).result()


def _read_from_database() -> Snapshot:
    try:
        return Snapshot.parse(_query()[1])
    except DatabaseError:
        # The old snapshot may have a revoked key. This has the host's leader publish a new one.
        marks()[TOKEN] = 0
        return Snapshot(is_unknown=True)
    finally:
        connection.close()


def announce() -> None:
    """Has every worker read its files again."""
    with FileLock(settings.RUN_FOLDER.snapshot_lock):
        marks()[GENERATION] += 1


def publish() -> None:
    """Replaces the snapshot. It is read under the lock, so an older one never follows a newer."""
    with FileLock(settings.RUN_FOLDER.snapshot_lock):
        check_database()
        revision, content = _query()
        with suppress(OSError):
            data_folder.claim_folder(revision.database_id)
        cells = marks()
        try:
            write_json(settings.RUN_FOLDER.snapshot, orjson.Fragment(content))
            cells[UNSAVED] = False
        except OSError as error:
            if cells[UNSAVED] and cells[TOKEN] == revision.token:
                return
            logger.warning(
                "Workers will ask the database, as %s is unwritable: %s",
                settings.RUN_FOLDER.snapshot,
                error,
            )
            cells[UNSAVED] = True
        cells[TOKEN] = revision.token
        cells[GENERATION] += 1


def check_database() -> None:
    data_folder.check_database(was_used=bool(marks()[TOKEN]))


def publish_if_behind() -> None:
    with database_deadline(QUERY_SECONDS):
        token = Revision.objects.get().token
    if token != marks()[TOKEN] or marks()[UNSAVED] or not settings.RUN_FOLDER.snapshot.exists():
        publish()
    marks()[CONFIRMED_AT] = int(time.time())


def age() -> float:
    """Returns the seconds since the database last confirmed that this host has every change."""
    return max(0, time.time() - marks()[CONFIRMED_AT])


def wake_other_hosts() -> None:
    """They hear of it when the transaction commits."""
    if connection.vendor == "postgresql":
        connection.cursor().execute(f"NOTIFY {CHANNEL}")


def wait_for_change(seconds: float) -> None:
    """Returns early if any host makes one. A pooler may drop that news, so the caller polls too."""
    if connection.vendor != "postgresql":
        time.sleep(seconds)
        return
    with database_deadline(seconds + QUERY_SECONDS), connection.wrap_database_errors:
        connection.cursor().execute(f"LISTEN {CHANNEL}")
        list(connection.connection.notifies(timeout=seconds, stop_after=1))


def _query() -> tuple[Revision, bytes]:
    with database_deadline(QUERY_SECONDS), consistent_read():
        keys = ApiKey.objects.filter(revoked_at=None)
        return Revision.objects.get(), _content(Model.objects.all(), keys)


def of_models(names: Collection[str], previous: Snapshot | None = None) -> Snapshot:
    """Returns these models as the caller's transaction sees them, and no keys."""
    text = _content(Model.objects.filter(name__in=names), ApiKey.objects.none())
    return Snapshot.parse(text, previous)


def _content(models: QuerySet[Model], keys: QuerySet[ApiKey]) -> bytes:
    others = {
        "presets": dict(Preset.objects.values_list("name", "options")),
        "defaults": default_names(models),
    }
    sessions = Session.objects.filter(version__model__in=models).order_by("version_id")
    lists = {
        "sessions": _rows(sessions, SESSION_FIELDS),
        "aliases": _rows(Alias.objects.filter(model__in=models), ALIAS_FIELDS),
        "keys": _rows(keys, KEY_FIELDS),
    }
    return snapshot_text(others, lists)


def _rows(records: QuerySet[Any], lookups: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    as_text = JSON_FIELDS.intersection(lookups)
    columns = (
        Cast(each, TextField()) if name in as_text else each for name, each in lookups.items()
    )
    for row in paced(records.values_list(*columns).iterator(200)):
        values = dict(zip(lookups, row, strict=True))
        for name in as_text:
            values[name] = orjson.Fragment(values[name] or "null")
        yield values
