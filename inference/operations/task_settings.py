"""States how a version takes text or images, where its files do not say."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from inference.catalogue.callers import Caller
from inference.errors import BadRequest, Conflict
from inference.operations.changes import RACE, changing, record
from inference.operations.ingest.staging import Content
from inference.operations.load_check import stored_content
from inference.schema.signature import Signature
from inference.tasks.files import Folder
from inference.tasks.table import NOUNS, STATED, detect, obstacle
from models_app.models import Scope, Version


class Adapters(NamedTuple):
    before: Mapping[str, Any]  # what was stated when these were worked out
    stated: dict[str, Any]
    in_effect: dict[str, Any]


def state_settings(actor: Caller, version: Version, changes: Mapping[str, Any]) -> Version:
    actor.require(Scope.MANAGE, version.model.name)
    signature = Signature.from_json(version.signature)
    found = work_out(stored_content(version), signature, version.stated, changes)
    with changing():
        save_adapters(actor, version, found)
    return version


def work_out(
    content: Content,
    signature: Signature,
    before: Mapping[str, Any],
    changes: Mapping[str, Any],
) -> Adapters:
    """Each kind in `changes` replaces what was stated for it, and an empty one clears that."""
    kept = {kind: each for kind, each in before.items() if kind not in changes}
    cleaned = STATED.clean(dict(changes), "settings")
    stated = {kind: each for kind, each in (kept | cleaned).items() if each}
    folder = Folder(content.folder, content.entry, content.files)
    found = detect(folder, signature, stated)
    for kind in stated.keys() & changes:
        if reason := obstacle(found, kind):
            raise BadRequest(f"with these settings, it cannot take {NOUNS[kind]}: {reason}")
    return Adapters(before, stated, found)


def save_adapters(actor: Caller, version: Version, found: Adapters) -> None:
    """For use within a change."""
    same = Version.objects.filter(pk=version.pk, digest=version.digest, stated=found.before)
    if not same.update(stated=found.stated, adapters=found.in_effect):
        raise Conflict(f"{version} {RACE}")
    if found.stated != found.before:
        record(actor, "change settings", version, found.before, found.stated)
    version.stated, version.adapters = found.stated, found.in_effect
