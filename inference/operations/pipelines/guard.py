"""Refuses any change that would take from a pipeline what it needs.

Every change ends with the same test, so no operation has to know how it could break one.
"""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from inference.catalogue import snapshot
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.records import Snapshot
from inference.catalogue.served_version import ServedVersion
from inference.errors import Conflict
from inference.operations.pipelines.steps import models_of
from inference.schema.pipelines.definition import StepDefinition
from inference.system.pacing import paced
from models_app.models import SESSION_ORIGINS, Alias, Version
from models_app.reading import consistent_read

type Identity = tuple[int, str]  # a version's id and its digest

# The last that was read. Its plans are used again for the pipelines that have not changed.
_last: list[tuple[Snapshot | None, Catalogue | None]] = [(None, None)]


def served_pipelines() -> list[ServedVersion]:
    """Returns them as the caller's transaction sees them."""
    versions = Version.objects.filter(pipeline__isnull=False, session__isnull=False)
    names = set[str]()
    for name, definition in paced(versions.values_list("model__name", "pipeline")):
        names.update([name], models_of(definition) if definition else ())
    if not names:
        return []
    last_snapshot, last = _last[0]
    found = snapshot.of_models(names, last_snapshot)
    catalogue = Catalogue(found, previous=last)
    _last[0] = found, catalogue
    return catalogue.pipelines


def check_pipelines() -> None:
    """Ends a change. A pipeline that was broken before it does not hold it back."""
    broken = [each for each in paced(served_pipelines()) if each.why_broken]
    stranded = _stranded()
    if not (broken or stranded):
        return
    # Changes happen one at a time, so another connection sees what this one began with.
    with ThreadPoolExecutor(1) as thread:
        before, was_stranded = thread.submit(_read_committed).result()
    excused = {_identity(each) for each in before if each.why_broken}
    for served in broken:
        if _identity(served) not in excused:
            raise Conflict(
                f"that would break the pipeline {served.model}/{served.label}, as "
                f"{served.why_broken}"
            )
    for version, step in stranded.items():
        if version not in was_stranded:
            raise Conflict(
                f"the pipeline {version} is stored, and needs {_name_of(step)} to be served "
                "again; delete that pipeline first"
            )


def _read_committed() -> tuple[list[ServedVersion], Collection[Version]]:
    try:
        with consistent_read():
            return served_pipelines(), _stranded()
    finally:
        connection.close()


def _identity(served: ServedVersion) -> Identity:
    return served.record.version_id, served.record.digest


def _name_of(step: StepDefinition) -> str:
    return f"{step['model']}/{step['version']}" if "version" in step else step["model"]


def _stopped_steps() -> list[tuple[Version, StepDefinition]]:
    """The model folder's pipelines are left out, as it keeps them and their steps."""
    stopped = Version.objects.filter(pipeline__isnull=False, session__isnull=True)
    kept = stopped.exclude(origin__in=SESSION_ORIGINS).select_related("model")
    return [(each, step) for each in kept if each.pipeline for step in each.pipeline["steps"]]


def _stranded() -> dict[Version, StepDefinition]:
    """Returns the stopped pipelines with a step that names nothing, not even what is stored."""
    stopped = _stopped_steps()
    if not stopped:
        return {}
    models = {step["model"] for _, step in stopped}
    names: set[tuple[str, str | None]] = {
        *Version.objects.filter(model__name__in=models).values_list("model__name", "label"),
        *Alias.objects.filter(model__name__in=models).values_list("model__name", "name"),
    }
    names |= {(model, None) for model, _ in names}
    return {
        each: step for each, step in stopped if (step["model"], step.get("version")) not in names
    }


def needed_versions(model: str) -> dict[str, list[str]]:
    """Returns, by label, the pipelines that call a version, or that are stopped and name it."""
    needed: dict[str, dict[str, None]] = {}
    for served in served_pipelines():
        for step in served.found:
            if step and step.model == model:
                needed.setdefault(step.label, {})[f"{served.model}/{served.label}"] = None
    for version, stated in _stopped_steps():
        if stated["model"] == model and "version" in stated:
            needed.setdefault(stated["version"], {})[str(version)] = None
    return {label: list(names) for label, names in needed.items()}


def pipelines_needing(version: Version) -> list[str]:
    return needed_versions(version.model.name).get(version.label, [])


def is_pinned(version: Version) -> bool:
    """Says whether a served pipeline names it by its label."""
    served = Version.objects.filter(pipeline__isnull=False, session__isnull=False)
    definitions = filter(None, served.values_list("pipeline", flat=True))
    named = ((step["model"], step.get("version")) for each in definitions for step in each["steps"])
    return (version.model.name, version.label) in named
