"""The file that tells this host's workers what is served, and the number that says it changed."""

import time
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from filelock import FileLock

from inference.engine.shared_files import map_integers
from inference.serving.json_files import read_json, write_json
from models_app.defaults import default_names
from models_app.models import Alias, ApiKey, Model, Preset, Revision, Session

CHANNEL = "ortsite_changes"
GENERATION, TOKEN = range(2)
EMPTY: dict[str, Any] = {"presets": {}, "sessions": [], "aliases": [], "defaults": {}, "keys": []}

SESSION_FIELDS = {
    "model": "version__model__name",
    "version": "version__label",
    "version_id": "version_id",
    "digest": "version__digest",
    "entry": "version__entry",
    "triton_config": "version__triton_config",
    "adapters": "version__adapters",
    "preset": "preset__name",
    "option": "option",
    "signature": "signature",
    "provider_options": "provider_options",
    "counter_id": "counter_id",
    "created_at": "created_at",
}
ALIAS_FIELDS = {
    "model": "model__name",
    **{name: f"{name}__label" for name in ("version", "previous", "split", "shadow")},
    **{name: name for name in ("name", "split_percent", "shadow_percent", "counter_id")},
}


@cache
def marks() -> memoryview:
    """The snapshot's generation, and the database's revision that it was made from."""
    return map_integers(settings.RUN_DIR / "generation", 2)


def _path() -> Path:
    return Path(settings.RUN_DIR, "catalogue.json")


def read() -> dict[str, Any]:
    return read_json(_path()) or EMPTY


def announce() -> None:
    """Have every worker read its files again."""
    with FileLock(settings.RUN_DIR / "catalogue.lock"):
        marks()[GENERATION] += 1


def publish() -> None:
    """Replace the snapshot. It is read under the lock, so an older one never follows a newer."""
    with FileLock(settings.RUN_DIR / "catalogue.lock"):
        with transaction.atomic():
            if connection.vendor == "postgresql":
                connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            token, content = Revision.objects.get().token, _query()
        write_json(_path(), content)
        marks()[TOKEN] = token
        marks()[GENERATION] += 1


def publish_if_behind() -> None:
    if Revision.objects.get().token != marks()[TOKEN] or not _path().exists():
        publish()


def wake_other_hosts() -> None:
    """They hear of it when the transaction commits."""
    if connection.vendor == "postgresql":
        connection.cursor().execute(f"NOTIFY {CHANNEL}")


def wait_for_change(seconds: float) -> None:
    """Return early if any host makes one. A pooler may drop that news, so poll regardless."""
    if connection.vendor != "postgresql":
        time.sleep(seconds)
        return
    connection.cursor().execute(f"LISTEN {CHANNEL}")
    with connection.wrap_database_errors:
        list(connection.connection.notifies(timeout=seconds, stop_after=1))


def _query() -> dict[str, Any]:
    sessions = Session.objects.order_by("version_id").values_list(*SESSION_FIELDS.values())
    aliases = Alias.objects.values_list(*ALIAS_FIELDS.values())
    keys = ApiKey.objects.filter(revoked_at=None)
    return {
        "presets": dict(Preset.objects.values_list("name", "options")),
        "sessions": [dict(zip(SESSION_FIELDS, row, strict=True)) for row in sessions],
        "aliases": [dict(zip(ALIAS_FIELDS, row, strict=True)) for row in aliases],
        "defaults": default_names(Model.objects.all()),
        "keys": list(
            keys.values("name", "prefix", "digest", "scope", "allowed_models", "expires_at")
        ),
    }
