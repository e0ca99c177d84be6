"""Creates, changes and revokes API keys. A key reaches only keys that may do no more than it."""

import math
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from django.utils import timezone

from inference.catalogue.callers import NEEDS_KEY, RANKS, Caller, key_digest
from inference.errors import BadRequest, Conflict, Forbidden, NotFound, Unauthorized
from inference.operations.changes import changing, record
from inference.operations.lookups import check_name
from inference.schema.option_kinds import Whole
from inference.system.pacing import paced
from inference.wording import quote_all
from models_app.models import LONGEST_NAME, ApiKey, Scope

PREFIX_LENGTH = 12
LIMITS = ("requests_per_minute", "max_concurrent")
A_LIMIT = Whole(lowest=1, highest=10**9)


def create_key(
    actor: Caller,
    name: str,
    scope: str = Scope.INFER,
    models: Iterable[str] = (),
    expires_at: datetime | None = None,
    requests_per_minute: int | None = None,
    max_concurrent: int | None = None,
) -> tuple[ApiKey, str]:
    """Returns the key's record and its secret, which is not stored and cannot be shown again."""
    require_manager(actor)
    key = ApiKey(
        name=name,
        scope=scope,
        allowed_models=models,
        expires_at=expires_at,
        requests_per_minute=requests_per_minute,
        max_concurrent=max_concurrent,
    )
    _clean(key)
    _require_reach(actor, key, "make a key")
    with changing():
        while not key.prefix or ApiKey.objects.filter(prefix=key.prefix).exists():
            secret = f"ort_{secrets.token_hex(24)}"
            key.prefix, key.digest = secret[:PREFIX_LENGTH], key_digest(secret)
        key.save()
        record(actor, "add key", key, after=describe(key))
    return key, secret


def change_key(actor: Caller, key: ApiKey, **changes: Any) -> ApiKey:
    """Takes the arguments of `create_key`. What is left out stays, and None removes a limit."""
    require_manager(actor)
    with changing():
        key = ApiKey.objects.get(pk=key.pk)
        _require_reach(actor, key, "change a key")
        if key.revoked_at:
            raise Conflict(f"the key {key} is revoked, and cannot be changed")
        before = describe(key)
        for name, value in changes.items():
            setattr(key, "allowed_models" if name == "models" else name, value)
        _clean(key)
        _require_reach(actor, key, "make a key")
        if describe(key) != before:
            key.save(update_fields=["name", "scope", "allowed_models", "expires_at", *LIMITS])
            record(actor, "change key", key, before, describe(key))
    return key


def revoke_key(actor: Caller, key: ApiKey) -> None:
    require_manager(actor)
    with changing():
        _require_reach(actor, ApiKey.objects.get(pk=key.pk), "revoke a key")
        if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
            record(actor, "revoke key", key, {"revoked": False}, {"revoked": True})


def list_keys(actor: Caller, **lookups: object) -> Iterable[ApiKey]:
    require_manager(actor)
    found = ApiKey.objects.filter(**lookups).iterator(100)
    return (key for key in paced(found) if not _excess(actor, key))


def get_key(actor: Caller, prefix: str) -> ApiKey:
    require_manager(actor)
    is_prefix = len(prefix) == PREFIX_LENGTH and prefix.isprintable()
    key = ApiKey.objects.filter(prefix=prefix).first() if is_prefix else None
    if key is None:
        # What was sent may be a whole key, which must not be repeated.
        raise NotFound(
            f"there is no such key; name one by its first {PREFIX_LENGTH} characters, its prefix"
        )
    _require_reach(actor, key, "see or change a key")
    return key


def require_manager(actor: Caller) -> None:
    """With --anonymous manage, a stranger could otherwise make a key that outlasts the flag."""
    if actor.is_anonymous:
        raise Unauthorized(NEEDS_KEY)
    actor.require(Scope.MANAGE)


def _require_reach(actor: Caller, key: ApiKey, verb: str) -> None:
    if excess := _excess(actor, key):
        raise Forbidden(f"this key cannot {verb} that {excess}")


def _excess(actor: Caller, key: ApiKey) -> str:
    """Says in what `key` goes beyond the actor, who may manage, or returns "" if in nothing."""
    if actor.models and not (key.allowed_models and actor.models.issuperset(key.allowed_models)):
        return f"is for other models than its own, {quote_all(sorted(actor.models))}"
    if (key.expires_at.timestamp() if key.expires_at else math.inf) > actor.expires:
        own_end = datetime.fromtimestamp(actor.expires, UTC).isoformat()
        return f"expires later than it does itself, at {own_end}"
    for name in LIMITS:
        own = getattr(actor.limits, name, None)
        if own and (getattr(key, name) or math.inf) > own:
            return f"has a looser `{name}` than its own, {own}"
    return ""


def _check_key_name(name: str) -> None:
    if not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME:
        raise BadRequest(f"a key's name is one line of up to {LONGEST_NAME} characters")


def _clean(key: ApiKey) -> None:
    _check_key_name(key.name)
    if key.scope not in RANKS:
        raise BadRequest(f"a key's scope is one of {quote_all(RANKS)}")
    key.allowed_models = sorted({check_name(each, "a model's name") for each in key.allowed_models})
    for name in LIMITS:
        if getattr(key, name) is not None:
            setattr(key, name, A_LIMIT.clean(getattr(key, name), name))


def describe(key: ApiKey) -> dict[str, object]:
    return {
        "name": key.name,
        "scope": key.scope,
        "models": key.allowed_models,
        "expires": key.expires_at and key.expires_at.isoformat(),
        **{name: getattr(key, name) for name in LIMITS},
    }
