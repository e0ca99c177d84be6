"""Loads what has just become served, and unloads what no longer is."""

import time

from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import specs_of
from inference.lifecycle.worker_context import WorkerContext

REWARM_SECONDS = 30


class Warmer:
    """Decides which models the engine loads ahead of requests. Only its own thread calls it."""

    def __init__(self, worker: WorkerContext) -> None:
        self._follower, self._engine, self._health = worker.follower, worker.engine, worker.health
        self._loader, self._incidents = worker.loader, worker.incidents
        self._followed: Catalogue | None = None
        self._keys: set[str] = set()  # of the models that it has dealt with
        self._next_rewarm = 0.0

    def follow_catalogue(self) -> None:
        catalogue = self._follower.current()
        if catalogue is self._followed:
            self._maintain(catalogue)
        elif self._warm_up(catalogue):
            self._followed, self._next_rewarm = catalogue, time.monotonic() + REWARM_SECONDS
            self._health.mark_warm()

    def _warm_up(self, catalogue: Catalogue) -> bool:
        """Returns False if a newer catalogue has come before it was done."""
        engine = self._engine
        specs, favoured = specs_of(catalogue.loadable), specs_of(catalogue.wanted_warm())
        known = self._keys if self._followed else set()
        self._keys = {spec.key for spec in specs}
        self._loader.favoured = {spec.key for spec in favoured}
        engine.favour(self._loader.favoured)
        engine.retain(self._keys)
        self._incidents.forget_unserved()
        # The newest are the likeliest to be called.
        for spec in (*favoured, *(each for each in reversed(specs) if each.key not in known)):
            if self._follower.current() is not catalogue:
                self._keys &= known | engine.warm_keys()
                return False
            if spec.key not in known or not spec.options.unload_after_idle:
                engine.preload(spec)
        return True

    def _maintain(self, catalogue: Catalogue) -> None:
        engine = self._engine
        # A request that was under way may have loaded a version after its deletion.
        if not engine.warm_keys() <= self._keys:
            engine.retain(self._keys)
        for failure in engine.unreachable():
            engine.preload(failure.spec)  # The cache spaces the attempts.
        if time.monotonic() > self._next_rewarm:
            self._next_rewarm = time.monotonic() + REWARM_SECONDS
            for served in catalogue.loadable:
                # No request loads a shadow, as when its process has ended.
                is_wanted = served.options.keep_warm or served.is_shadow
                for spec in specs_of([served]):
                    if is_wanted or engine.load_failure(spec):
                        engine.preload(spec)
