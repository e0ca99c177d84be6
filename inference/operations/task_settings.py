"""States a version's settings for a task, where its files do not give them."""

from collections.abc import Mapping
from dataclasses import dataclass

from inference.catalogue.callers import Caller
from inference.codecs.exchange import TaskSettings
from inference.errors import BadRequest, Conflict
from inference.operations.changes import RACE, changing, record
from inference.operations.ingest.staging import Content
from inference.operations.load_check import stored_content
from inference.schema.signature import Signature
from inference.tasks.files import Folder
from inference.tasks.table import ADAPTERS, STATED, detect
from models_app.models import Scope, Version


@dataclass(frozen=True)
class DetectedTasks:
    stated_before: TaskSettings  # what was stated when these were worked out
    stated: TaskSettings
    in_effect: TaskSettings


def state_settings(actor: Caller, version: Version, changes: Mapping[str, object]) -> Version:
    actor.require(Scope.MANAGE, version.model.name)
    signature = Signature.from_json(version.signature)
    detected = detect_tasks(stored_content(version), signature, version.stated, changes)
    with changing():
        save_tasks(actor, version, detected)
    return version


def detect_tasks(
    content: Content, signature: Signature, before: TaskSettings, changes: Mapping[str, object]
) -> DetectedTasks:
    """Each task in `changes` replaces what was stated for it, and an empty one clears that."""
    cleaned = STATED.clean(dict(changes), "settings")
    stated = {name: each for name, each in {**before, **cleaned}.items() if each}
    in_effect = detect(Folder(content.folder, content.entry, content.files), signature, stated)
    for name in stated.keys() & changes:
        if reason := ADAPTERS[name].why_unsupported(in_effect):
            raise BadRequest(f"with these settings, it cannot take {ADAPTERS[name].noun}: {reason}")
    return DetectedTasks(before, stated, in_effect)


def save_tasks(actor: Caller, version: Version, detected: DetectedTasks) -> None:
    """Call this within a change."""
    before = detected.stated_before
    same = Version.objects.filter(pk=version.pk, digest=version.digest, stated=before)
    if not same.update(stated=detected.stated, adapters=detected.in_effect):
        raise Conflict(f"{version} {RACE}")
    if detected.stated != before:
        record(actor, "change settings", version, before, detected.stated)
    version.stated, version.adapters = detected.stated, detected.in_effect
