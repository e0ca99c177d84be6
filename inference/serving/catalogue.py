"""What is served and who may call it, as of one snapshot. Never changed once built."""

import math
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from django.conf import settings

from inference.errors import NotFound, Unauthorized
from inference.serving.access import Caller, key_digest
from inference.serving.served import Served
from inference.wording import nearest, quote, quote_all
from models_app.models import LATEST, PRODUCTION


def latest(labels: Iterable[str]) -> str:
    """The highest label if all are integers, else the last. `labels` is oldest first."""
    labels = list(labels)
    return max(labels, key=int) if all(map(str.isdecimal, labels)) else labels[-1]


class Catalogue:
    def __init__(
        self, snapshot: Mapping[str, Any], worker: int, previous: "Catalogue | None"
    ) -> None:
        self.sessions: list[Served] = []
        self.versions: dict[str, dict[str, Served]] = {}
        for stored in snapshot["sessions"]:
            preset = snapshot["presets"].get(stored["preset"])
            served = previous and previous.find(stored["model"], stored["version"])
            if not served or (served.stored, served.preset) != (stored, preset):
                served = Served(stored, preset, worker)
            self.sessions.append(served)
            self.versions.setdefault(served.model, {})[served.version] = served
        self._aliases = {(model, name): label for model, name, label in snapshot["aliases"]}
        self._names = dict(self._every_name())
        self._keys = {key["digest"]: _caller(key) for key in snapshot["keys"]}
        scope = None if settings.ANONYMOUS == "none" else settings.ANONYMOUS
        self._anonymous = Caller("anonymous", scope, is_anonymous=True)

    def _every_name(self) -> Iterable[tuple[tuple[str, str | None], Served]]:
        for model, versions in self.versions.items():
            yield (model, LATEST), versions[latest(versions)]
            yield from (((model, label), served) for label, served in versions.items())
            # If production's version is not served, no other may quietly take its place.
            default = self._aliases.get((model, PRODUCTION), PRODUCTION)
            if default in versions:
                yield (model, None), versions[default]
            elif (model, PRODUCTION) not in self._aliases:
                yield (model, None), versions[latest(versions)]
        for (model, name), label in self._aliases.items():
            if label in self.versions.get(model, ()):
                yield (model, name), self.versions[model][label]

    def find(self, model: str, version: str | None) -> Served | None:
        """`version` is a label, an alias, `latest`, or None for the model's default."""
        return self._names.get((model, version))

    def resolve(self, model: str, version: str | None, caller: Caller) -> Served:
        served = self._names.get((model, version))
        if served is None:
            # Triton's clients look for these first words.
            raise NotFound(f"Request for unknown model: {self._why_not(model, version, caller)}")
        return served

    def _why_not(self, model: str, version: str | None, caller: Caller) -> str:
        if model not in self.versions:
            near = nearest(model, filter(caller.may_use, self.versions))
            return f"{quote(model)} is not served" + (
                f"; did you mean {quote(near)}?" if near else ""
            )
        version = version or PRODUCTION
        if label := self._aliases.get((model, version)):
            return (
                f"{quote(model)} {quote(version)} names version {quote(label)}, which is not served"
            )
        others = quote_all(self.versions[model])
        return f"{quote(model)} has no served version {quote(version)}, only {others}"

    def visible_to(self, caller: Caller) -> list[Served]:
        return [served for served in self.sessions if caller.may_use(served.model)]

    def identify(self, secret: str | None) -> Caller:
        if secret is None:
            return self._anonymous
        caller = self._keys.get(key_digest(secret))
        if caller is None:
            raise Unauthorized("this API key is unknown, or has been revoked")
        if caller.expires <= time.time():
            raise Unauthorized("this API key has expired")
        return caller


def _caller(key: Mapping[str, Any]) -> Caller:
    expires = (
        datetime.fromisoformat(key["expires_at"]).timestamp() if key["expires_at"] else math.inf
    )
    name = f"key {key['name']} ({key['prefix']})"
    return Caller(name, key["scope"], frozenset(key["allowed_models"]), expires)
