"""Keeps a worker's catalogue in step with the host's snapshot."""

import threading
from collections.abc import Callable, Container

from inference.catalogue import snapshot
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.records import Snapshot
from inference.catalogue.snapshot import GENERATION


class CatalogueFollower:
    """Owns a worker's current catalogue. It is safe from any thread."""

    def __init__(self, worker: int, crashed: Callable[[], Container[str]] = tuple) -> None:
        """`crashed` is asked for each new catalogue."""
        self._worker, self._crashed = worker, crashed
        self._marks = snapshot.marks()
        self._lock = threading.Lock()
        self._generation = -1
        self._snapshot = Snapshot()
        self._catalogue = Catalogue(self._snapshot, worker)
        self._listeners: list[Callable[[Catalogue], None]] = []

    def on_change(self, listener: Callable[[Catalogue], None]) -> None:
        """The listener gets each new catalogue before any request does."""
        self._listeners.append(listener)

    def current(self) -> Catalogue:
        """Returns a catalogue with every change that has been acknowledged on this host."""
        if self._marks[GENERATION] != self._generation:
            with self._lock:
                generation = self._marks[GENERATION]
                if generation != self._generation:
                    self._snapshot, crashed = snapshot.read(self._snapshot), self._crashed()
                    catalogue = Catalogue(self._snapshot, self._worker, self._catalogue, crashed)
                    for listener in self._listeners:
                        listener(catalogue)
                    self._catalogue, self._generation = catalogue, generation
        return self._catalogue
