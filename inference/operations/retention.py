"""Deletes the old versions of a model that keeps only its last few."""

from collections.abc import Callable

from inference.catalogue.callers import Caller
from inference.operations.changes import changing, record, rehearsing
from inference.operations.lookups import find_default, get_model
from inference.operations.names import aliases_needing, retire
from inference.operations.pipelines.guard import needed_versions
from inference.operations.sessions.ending import free_content, remove_session
from models_app.defaults import latest
from models_app.models import Model, Version


def prune(actor: Caller, name: str) -> None:
    models = Model.objects.filter(name=name, keep_versions__isnull=False)
    if not models.exists():
        return
    freed = set()
    with changing():
        for model in models:
            for version in surplus(model):
                remove_version(actor, version, f"the model keeps its last {model.keep_versions}")
                freed.add(version.digest)
    for digest in freed:
        free_content(digest)


def surplus(model: Model, adding: str | None = None) -> list[Version]:
    """Returns the versions that the model has no place for, once it serves the label `adding`."""
    if model.keep_versions is None:
        return []
    served = [*model.versions.filter(session__isnull=False).values_list("label", flat=True)]
    places = model.keep_versions
    if adding:
        served.append(adding)
        places -= 0 if model.versions.filter(label=adding).exists() else 1
    default, newest = find_default(model.name), latest(served) if served else None
    needed = {newest, *needed_versions(model.name)}
    return [
        version
        for version in model.versions.order_by("-id")[places:]
        if version != default and version.label not in needed and not aliases_needing(version)
    ][::-1]


def surplus_after(name: str, change: Callable[[], object]) -> list[Version]:
    """Returns the versions that a change to the records would leave no place for."""
    with rehearsing():
        change()
        return surplus(get_model(name))


def remove_version(actor: Caller, version: Version, reason: str = "") -> None:
    """Call this within a change, and free the content after it."""
    if version.serving:
        remove_session(actor, version.session)
    after = {"because": reason} if reason else None
    record(actor, "delete version", version, {"digest": version.digest}, after)
    retire(version)
    version.delete()
