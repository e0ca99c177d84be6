"""States how a version takes text or images, where its files do not say."""

from collections.abc import Mapping
from typing import Any

from inference.adapters.detection import NOUNS, STATED, obstacle
from inference.engine.signature import Signature
from inference.errors import BadRequest, Conflict
from inference.operations.changes import changing, record
from inference.operations.sessions import RACE
from inference.operations.trial import stored_content
from inference.serving.access import Caller
from models_app.models import Scope, Version


def state_settings(actor: Caller, version: Version, changes: Mapping[str, Any]) -> Version:
    """Each kind in `changes` replaces what was stated for it, and an empty one clears that."""
    actor.require(Scope.MANAGE, version.model.name)
    cleaned = STATED.clean(dict(changes), "settings")
    kept = {kind: each for kind, each in version.stated.items() if kind not in changes}
    stated = {kind: each for kind, each in (kept | cleaned).items() if each}
    signature = Signature.from_json(version.signature)
    adapters = stored_content(version).adapters(signature, version.operators, stated)
    for kind in stated.keys() & changes:
        if reason := obstacle(adapters, kind):
            raise BadRequest(f"with these settings, {version} cannot take {NOUNS[kind]}: {reason}")
    with changing():
        same = Version.objects.filter(pk=version.pk, digest=version.digest, stated=version.stated)
        if not same.update(stated=stated, adapters=adapters):
            raise Conflict(f"{version} {RACE}")
        if stated != version.stated:
            record(actor, "change settings", version, version.stated, stated)
    version.stated, version.adapters = stated, adapters
    return version
