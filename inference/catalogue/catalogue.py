"""What is served and who may call it, as of one snapshot. Never changed once built."""

import math
import random
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings

from inference.catalogue.callers import Caller, key_digest
from inference.catalogue.served_version import ServedVersion
from inference.errors import NotFound, Unauthorized, Unavailable
from inference.system.counters import NO_SESSION
from inference.wording import nearest, quote, quote_all
from models_app.defaults import latest, why_no_default
from models_app.models import LATEST


@dataclass(frozen=True, slots=True)
class Route:
    """Where the requests to one name go."""

    main: ServedVersion
    split: ServedVersion | None = None
    split_share: float = 0
    shadow: ServedVersion | None = None
    shadow_share: float = 0
    counter_id: int = 0  # of the shadow's counters

    def choose(self) -> ServedVersion:
        return self.split if self.split and random.random() < self.split_share else self.main

    def is_shadowed(self, served: ServedVersion) -> bool:
        """Whether to repeat on the shadow a request that `served` has answered."""
        return served is self.main and random.random() < self.shadow_share


class Catalogue:
    def __init__(
        self, snapshot: Mapping[str, Any], worker: int, previous: "Catalogue | None"
    ) -> None:
        self.sessions: list[ServedVersion] = []
        self.versions: dict[str, dict[str, ServedVersion]] = {}
        self.keys_used: dict[str, float] = previous.keys_used if previous else {}  # by digest
        for stored in snapshot["sessions"]:
            preset = snapshot["presets"].get(stored["preset"])
            served = previous and previous.find(stored["model"], stored["version"])
            if not served or (served.stored, served.preset) != (stored, preset):
                served = ServedVersion(stored, preset, worker)
            self.sessions.append(served)
            self.versions.setdefault(served.model, {})[served.version] = served
        self.aliases = {(alias["model"], alias["name"]): alias for alias in snapshot["aliases"]}
        self._defaults: Mapping[str, str] = snapshot["defaults"]
        self.routes = dict(self._every_route())
        for model, name in self._defaults.items():
            if route := self.routes.get((model, name)):
                self.routes[model, None] = route
        self._keys = {key["digest"]: _caller(key) for key in snapshot["keys"]}
        self.is_unknown: bool = snapshot.get("is_unknown", False)
        scope = None if settings.ANONYMOUS == "none" else settings.ANONYMOUS
        self._anonymous = Caller("anonymous", scope, is_anonymous=True)

    def _every_route(self) -> Iterator[tuple[tuple[str, str | None], Route]]:
        """By label, alias and `latest`."""
        for model, versions in self.versions.items():
            yield (model, LATEST), Route(versions[latest(versions)])
            yield from (((model, label), Route(served)) for label, served in versions.items())
        for (model, name), alias in self.aliases.items():
            versions = self.versions.get(model, {})
            if main := versions.get(alias["version"]):
                split = versions.get(alias["split"]), alias["split_percent"] / 100
                shadow = versions.get(alias["shadow"]), alias["shadow_percent"] / 100
                yield (model, name), Route(main, *split, *shadow, alias["counter_id"])

    def find(self, model: str, version: str | None) -> ServedVersion | None:
        route = self.routes.get((model, version))
        return route.main if route else None

    def route(self, model: str, version: str | None, caller: Caller) -> Route:
        route = self.routes.get((model, version))
        if route is None:
            # Triton's clients look for these first words.
            raise NotFound(f"Request for unknown model: {self._why_not(model, version, caller)}")
        return route

    def resolve(self, model: str, version: str | None, caller: Caller) -> ServedVersion:
        return self.route(model, version, caller).main

    def _why_not(self, model: str, version: str | None, caller: Caller) -> str:
        if model not in self.versions:
            near = nearest(model, filter(caller.may_use, self.versions))
            return f"{quote(model)} is not served" + (
                f"; did you mean {quote(near)}?" if near else ""
            )
        version = version or self._defaults.get(model)
        if version is None:
            return why_no_default(model)
        if alias := self.aliases.get((model, version)):
            label = quote(alias["version"])
            return f"{quote(model)} {quote(version)} names version {label}, which is not served"
        others = quote_all(self.versions[model])
        return f"{quote(model)} has no served version {quote(version)}, only {others}"

    def wanted_warm(self) -> list[ServedVersion]:
        """What a preset keeps warm, and then what an alias needs, now or for a rollback."""
        named = (
            self.versions.get(alias["model"], {}).get(alias[role])
            for role in ("version", "split", "previous", "shadow")
            for alias in self.aliases.values()
        )
        kept = (served for served in self.sessions if served.options.get("keep_warm"))
        return list(dict.fromkeys(filter(None, (*kept, *named))))

    def counter_ids(self) -> set[int]:
        shadows = (route.counter_id for route in self.routes.values())
        return {NO_SESSION, *shadows, *(served.counter_id for served in self.sessions)}

    def visible_to(self, caller: Caller) -> list[ServedVersion]:
        return [served for served in self.sessions if caller.may_use(served.model)]

    def identify(self, secret: str | None) -> Caller:
        if self.is_unknown:
            raise Unavailable("this host's disk is full, and the database does not answer")
        if secret is None:
            return self._anonymous
        digest = key_digest(secret)
        caller = self._keys.get(digest)
        if caller is None:
            raise Unauthorized("this API key is unknown, or has been revoked")
        now = time.time()
        if caller.expires <= now:
            raise Unauthorized("this API key has expired")
        self.keys_used[digest] = now
        return caller


def _caller(key: Mapping[str, Any]) -> Caller:
    expires = (
        datetime.fromisoformat(key["expires_at"]).timestamp() if key["expires_at"] else math.inf
    )
    name = f"key {key['name']} ({key['prefix']})"
    return Caller(name, key["scope"], frozenset(key["allowed_models"]), expires)
