"""Who is calling, and what they may do."""

import hashlib
import math
from dataclasses import dataclass

from inference.errors import Forbidden, Unauthorized
from inference.system.counters import NO_KEY
from inference.wording import quote, quote_all
from models_app.models import Scope

RANKS = {scope: rank for rank, scope in enumerate(Scope.values)}
NEEDS_KEY = "this call needs an API key: send `Authorization: Bearer KEY`, or `api_key` over TCP"


@dataclass(frozen=True, slots=True)
class KeyLimits:
    """At least one of the two is set."""

    digest: str
    requests_per_minute: int | None
    max_concurrent: int | None


@dataclass(frozen=True, slots=True)
class Caller:
    name: str  # as a Change records it
    scope: str | None
    models: frozenset[str] = frozenset()  # Empty means all.
    expires: float = math.inf
    is_anonymous: bool = False
    is_operator: bool = False  # On the host's command line, and so free to name any path.
    counter_id: int = NO_KEY
    limits: KeyLimits | None = None

    def may_use(self, model: str) -> bool:
        return not self.models or model in self.models

    def require(self, scope: str, model: str | None = None) -> None:
        if self.scope is None or RANKS[self.scope] < RANKS[scope]:
            if self.is_anonymous:
                raise Unauthorized(NEEDS_KEY)
            raise Forbidden(f"this call needs the scope '{scope}', and the key has '{self.scope}'")
        if self.models and model is not None and model not in self.models:
            raise Forbidden(f"this key is for {quote_all(sorted(self.models))}, not {quote(model)}")

    def require_all_models(self, what: str) -> None:
        if self.models:
            raise Forbidden(f"{what} needs a key that is not limited to some models")


OPERATOR = Caller("command line", Scope.MANAGE, is_operator=True)


def key_counter_id(digest: str) -> int:
    return int(digest[:15], 16)


def key_digest(secret: str) -> str:
    """A key is long and random, so it needs no slow hash, and looking this up leaks nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
