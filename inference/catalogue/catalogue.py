"""What is served and who may call it, as of one snapshot."""

import math
import random
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from django.conf import settings

from inference.catalogue import folder_notes
from inference.catalogue.callers import Caller, KeyLimits, key_counter_id, key_digest
from inference.catalogue.records import KeyRecord, Snapshot
from inference.catalogue.served_version import ServedVersion
from inference.errors import NotFound, Unauthorized, Unavailable
from inference.schema.pipelines.definition import Definition
from inference.system.counters import NO_KEY, NO_SESSION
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
        """Says whether to repeat on the shadow a request that `served` has answered."""
        return served is self.main and random.random() < self.shadow_share


type Routes = dict[tuple[str, str | None], Route]


class UnknownModel(NotFound):
    """Its message is worded when it is read, as finding a near name is too slow for the loop."""

    def __init__(self, explain: Callable[[], str]) -> None:
        super().__init__("")
        self._explain = explain

    def __str__(self) -> str:
        # Triton's clients look for these first words.
        return f"Request for unknown model: {self._explain()}"


class Catalogue:
    """Owns the only rule for routing a name, and for knowing a key. Any thread may use it.

    It never changes once it is built, apart from noting when each key was last used.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        worker: int = 0,
        previous: Catalogue | None = None,
        crashed: Container[str] = (),
    ) -> None:
        """`crashed` has the digests of the models that have ended a process on this host."""
        self._snapshot = snapshot
        self.sessions: list[ServedVersion] = []
        for record in snapshot.sessions:
            preset = snapshot.presets.get(record.preset or "")
            served = previous and previous._labelled(record.model, record.version)
            has_crashed = record.digest in crashed
            wanted = record, preset, has_crashed
            if not served or (served.record, served.preset, served.has_crashed) != wanted:
                served = ServedVersion(record, preset, worker, has_crashed)
            self.sessions.append(served)
        self.aliases = {(alias.model, alias.name): alias for alias in snapshot.aliases}
        self._make_routes(previous.routes if previous else {})
        self.pipelines = self._bind_pipelines()
        shadows = (route.shadow for route in self.routes.values() if route.shadow)
        self._shadows = list({model: None for shadow in shadows for model in shadow.models})
        self.loadable = [*self.sessions, *self._shadows]
        self.keys_used: dict[str, float] = previous.keys_used if previous else {}  # by digest
        self._keys: Mapping[str, Caller] = (
            previous._keys
            if previous and previous._snapshot.keys == snapshot.keys
            else {key.digest: _caller(key) for key in snapshot.keys}
        )
        scope = None if settings.ANONYMOUS == "none" else settings.ANONYMOUS
        self._anonymous = Caller("anonymous", scope, is_anonymous=True)

    def _make_routes(self, before: Routes) -> None:
        self.versions: dict[str, dict[str, ServedVersion]] = {}  # by model and label
        for served in self.sessions:
            self.versions.setdefault(served.record.model, {})[served.record.version] = served
        # By model and name. None is the model's default.
        self.routes: Routes = dict(self._named_routes(before))
        for model, name in self._snapshot.defaults.items():
            if route := self.routes.get((model, name)):
                self.routes[model, None] = route

    def _bind_pipelines(self) -> list[ServedVersion]:
        """Gives each pipeline the versions that its steps name now, and returns the pipelines.

        One whose steps have moved becomes another object, so a request keeps those it began with.
        """
        pipelines = [served for served in self.sessions if served.record.pipeline]
        while moved := {
            each: replace(each, found=[])
            for each in pipelines
            if each.found and each.found != self.find_steps(each.record.pipeline)
        }:
            self.sessions = [moved.get(each, each) for each in self.sessions]
            pipelines = [moved.get(each, each) for each in pipelines]
            self._make_routes(self.routes)
        for each in pipelines:
            if not each.found:
                each.found.extend(self.find_steps(each.record.pipeline))
        return pipelines

    def find_steps(self, definition: Definition | None) -> list[ServedVersion | None]:
        """A step that follows an alias gets the alias's own version, and never its split."""
        steps = definition["steps"] if definition else ()
        return [self.find(step["model"], step.get("version")) for step in steps]

    def _named_routes(self, before: Routes) -> Iterator[tuple[tuple[str, str | None], Route]]:
        """Yields a route for each label, each alias and `latest`."""
        for model, versions in self.versions.items():
            yield (model, LATEST), Route(versions[latest(versions)])
            for label, served in versions.items():
                route = before.get((model, label))
                if route is None or route.main is not served or route.counter_id:
                    route = Route(served)
                yield (model, label), route
        for key, alias in self.aliases.items():
            if main := self._labelled(alias.model, alias.version):
                split = self._labelled(alias.model, alias.split), alias.split_percent / 100
                candidate = self._labelled(alias.model, alias.shadow)
                shadow = candidate and candidate.as_shadow, alias.shadow_percent / 100
                yield key, Route(main, *split, *shadow, alias.counter_id)

    def _labelled(self, model: str, label: str | None) -> ServedVersion | None:
        versions: Mapping[str, ServedVersion] = self.versions.get(model, {})
        return versions.get(label) if label else None

    def find(self, model: str, version: str | None) -> ServedVersion | None:
        route = self.routes.get((model, version))
        return route.main if route else None

    def route(self, model: str, version: str | None, caller: Caller) -> Route:
        route = self.routes.get((model, version))
        if route is None:
            raise UnknownModel(partial(self._why_no_route, model, version, caller))
        return route

    def resolve(self, model: str, version: str | None, caller: Caller) -> ServedVersion:
        return self.route(model, version, caller).main

    def resolve_all(self, model: str, version: str | None, caller: Caller) -> list[ServedVersion]:
        """Returns the version that is named, or with no name, all that the model has served."""
        served = self.resolve(model, version, caller)
        return [served] if version else list(self.versions[model].values())

    def _why_no_route(self, model: str, version: str | None, caller: Caller) -> str:
        if model not in self.versions:
            if caller.may_use(model) and (failure := folder_notes.failure_of(model)):
                return f"{quote(model)} cannot be served: {failure}"
            near = nearest(model, filter(caller.may_use, self.versions))
            hint = f"; did you mean {quote(near)}?" if near else ""
            return f"{quote(model)} is not served{hint}"
        version = version or self._snapshot.defaults.get(model)
        if version is None:
            return why_no_default(model)
        if alias := self.aliases.get((model, version)):
            label = quote(alias.version)
            return f"{quote(model)} {quote(version)} names version {label}, which is not served"
        others = quote_all(self.versions[model])
        return f"{quote(model)} has no served version {quote(version)}, only {others}"

    def wanted_warm(self) -> list[ServedVersion]:
        """Lists what a preset keeps warm, and then what an alias needs, now or for a rollback."""
        kept = (served for served in self.sessions if served.options.keep_warm)
        named = (
            self._labelled(alias.model, getattr(alias, role))
            for role in ("version", "split", "previous")
            for alias in self.aliases.values()
        )
        wanted = filter(None, (*kept, *named, *self._shadows))
        return list({model: None for served in wanted for model in served.models})

    def counter_ids(self) -> set[int]:
        shadows = (route.counter_id for route in self.routes.values())
        keys = (caller.counter_id for caller in self._keys.values())
        return {
            NO_SESSION,
            NO_KEY,
            *shadows,
            *keys,
            *(each for pipeline in self.pipelines for each in pipeline.step_counter_ids),
            *(served.counter_id for served in self.sessions),
        }

    def key_digests(self) -> Iterable[str]:
        return self._keys.keys()

    def visible_to(self, caller: Caller) -> list[ServedVersion]:
        return [served for served in self.sessions if caller.may_use(served.model)]

    def identify(self, secret: str | None) -> Caller:
        if self._snapshot.is_unknown:
            raise Unavailable(
                "this host cannot read its snapshot, and the database does not answer"
            )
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


def _caller(key: KeyRecord) -> Caller:
    expires = datetime.fromisoformat(key.expires_at).timestamp() if key.expires_at else math.inf
    limits = key.requests_per_minute, key.max_concurrent
    return Caller(
        f"key {key.name} ({key.prefix})",
        key.scope,
        frozenset(key.allowed_models),
        expires,
        counter_id=key_counter_id(key.digest),
        limits=KeyLimits(key.digest, *limits) if any(limits) else None,
    )
