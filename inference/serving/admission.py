"""Bounds the work that a worker takes on. The rest is refused before it costs anything."""

import threading
from collections.abc import Callable

from inference.engine.run_slots import RunSlots
from inference.errors import Overloaded
from inference.serving.version_state import VersionState
from inference.system.worker_table import REQUESTS

MOST_IN_FLIGHT = 400  # Each holds a thread, and some must be left for health and the admin.
ALWAYS_ADMITTED = 4  # for each model, so that one which is overloaded cannot shut out the others


class Admission:
    """Owns the counts of a worker's queued requests, by caller. It is safe from any thread.

    When a limit is reached, only a caller that has its even share of it is refused. Another goes
    past the limit, until the first has drained to its share.
    """

    def __init__(self, per_model: int, slots: RunSlots) -> None:
        self._per_model = per_model
        self._slots = slots
        self._lock = threading.Lock()
        self._count = 0
        self._callers: dict[str, int] = {}

    def check(self, state: VersionState, caller: str) -> None:
        """Raises Overloaded if this caller's request would be refused now."""
        if reason := self._overload_reason(state, caller):
            raise Overloaded(reason)

    def _overload_reason(self, state: VersionState, caller: str) -> str:
        waiting, runs_at_once = state.in_flight, self._slots.share
        # Callers take turns, so it waits for at most one run of each for each of its own.
        own = state.callers.get(caller, 0)
        ahead = min(waiting, own * len(state.callers))
        if ahead >= self._per_model + runs_at_once:
            return (
                f"the model is overloaded: {self._per_model} requests are waiting already "
                "(--queue-limit)"
            )
        if own < ALWAYS_ADMITTED:
            return ""
        if min(self._count, self._callers.get(caller, 0) * len(self._callers)) >= MOST_IN_FLIGHT:
            return f"the server is overloaded: this worker has {MOST_IN_FLIGHT} requests under way"
        if ahead * state.typical_seconds / runs_at_once > state.timeout:
            return (
                "the model is overloaded: the requests that are waiting would take this one past "
                "its deadline"
            )
        return ""

    def enter(self, state: VersionState, caller: str) -> None:
        with self._lock:
            self.check(state, caller)
            self._add(state, caller, 1)
        self._slots.count(REQUESTS, 1)

    def leave(self, state: VersionState, caller: str) -> None:
        with self._lock:
            self._add(state, caller, -1)
        self._slots.count(REQUESTS, -1)

    def count_step(self, state: VersionState, caller: str, change: int) -> None:
        """A pipeline's step waits among its model's requests, on a thread already counted."""
        with self._lock:
            state.in_flight += change
            _add_to(state.callers, caller, change)

    def beside(self, job: Callable[[], None]) -> None:
        """Does work for a request on a further thread, so that no run takes all the CPUs."""
        self._slots.count(REQUESTS, 1)
        try:
            job()
        finally:
            self._slots.count(REQUESTS, -1)

    def _add(self, state: VersionState, caller: str, change: int) -> None:
        state.in_flight += change
        self._count += change
        _add_to(state.callers, caller, change)
        _add_to(self._callers, caller, change)


def _add_to(counts: dict[str, int], caller: str, change: int) -> None:
    if count := counts.get(caller, 0) + change:
        counts[caller] = count
    else:
        del counts[caller]
