"""Creates and revokes API keys."""

import secrets
from collections.abc import Iterable
from datetime import datetime

from django.utils import timezone

from inference.catalogue.callers import Caller, key_digest
from inference.errors import BadRequest
from inference.operations.changes import changing, record
from inference.operations.lookups import check_name
from models_app.models import LONGEST_NAME, ApiKey, Scope

PREFIX_LENGTH = 12


def create_key(
    actor: Caller,
    name: str,
    scope: str,
    models: Iterable[str] = (),
    expires_at: datetime | None = None,
) -> tuple[ApiKey, str]:
    """Returns the key's record and its secret, which is not stored and cannot be shown again."""
    actor.require(Scope.MANAGE)
    if not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME:
        raise BadRequest(f"a key's name is one line of up to {LONGEST_NAME} characters")
    allowed = sorted({check_name(model, "a model's name") for model in models})
    secret = f"ort_{secrets.token_hex(24)}"
    with changing():
        key = ApiKey.objects.create(
            name=name,
            prefix=secret[:PREFIX_LENGTH],
            digest=key_digest(secret),
            scope=Scope(scope),
            allowed_models=allowed,
            expires_at=expires_at,
        )
        record(
            actor,
            "add key",
            key,
            after={
                "scope": scope,
                "models": allowed,
                "expires": expires_at and expires_at.isoformat(),
            },
        )
    return key, secret


def revoke_key(actor: Caller, key: ApiKey) -> None:
    actor.require(Scope.MANAGE)
    with changing():
        if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
            record(actor, "revoke key", key, {"revoked": False}, {"revoked": True})
