"""Changes a version's description, tags and metrics."""

from collections.abc import Mapping
from typing import Any

from inference.catalogue.callers import Caller
from inference.errors import BadRequest, Conflict
from inference.operations.changes import RACE, changing, record
from inference.operations.lookups import check_description
from inference.schema.notes import MOST_NOTES, NOTES
from models_app.models import Scope, Version


def notes_of(version: Version) -> dict[str, Any]:
    """Postgres keeps neither the order of the names, nor that a large number was a float."""
    return {
        "description": version.description,
        "tags": dict(sorted(version.tags.items())),
        "metrics": {name: float(value) for name, value in sorted(version.metrics.items())},
    }


def clean_notes(changes: Mapping[str, object]) -> dict[str, Any]:
    cleaned = NOTES.clean(dict(changes), "notes")
    check_description(cleaned.get("description", ""))
    return cleaned


def annotate(actor: Caller, version: Version, changes: Mapping[str, object]) -> Version:
    """The job that uploads a version may also say how it did, so this needs only that scope."""
    actor.require(Scope.UPLOAD, version.model.name)
    with changing():
        current = Version.objects.filter(pk=version.pk, digest=version.digest).first()
        if current is None:
            raise Conflict(f"{version} {RACE}")
        save_notes(actor, current, changes)
    return current


def save_notes(actor: Caller, version: Version, changes: Mapping[str, object]) -> None:
    """Call this within a change, with a version that was read in it."""
    notes, before, after = notes_of(version), {}, {}
    for field, value in clean_notes(changes).items():
        if isinstance(value, dict):
            merged = (notes[field] | value).items()
            value = {name: each for name, each in merged if each is not None}
            if len(value) > MOST_NOTES:
                raise BadRequest(f"a version may have at most {MOST_NOTES} {field}")
        if value != notes[field]:
            before[field], after[field] = notes[field], value
            setattr(version, field, value)
    if after:
        version.save(update_fields=list(after))
        record(actor, "annotate version", version, before, after)
