"""Bounds the work that a worker takes on. The rest is refused before it costs anything."""

import threading
from contextlib import AbstractContextManager, nullcontext

from inference.engine.run_slots import RunSlots
from inference.errors import Unavailable
from inference.serving.version_state import VersionState
from inference.system.allowance import Allowance
from inference.system.worker_table import REQUESTS

MOST_IN_FLIGHT = 400  # Each holds a thread, and some must be left for health and the admin.
ALWAYS_ADMITTED = 4  # for each model, so that one which is overloaded cannot shut out the others
LARGE_BODY = 2 * 2**20
BODIES_AT_THE_LIMIT = 4
PATIENCE_SECONDS = 5


class Admission:
    """Owns the count and the bytes of a worker's queued requests. It is safe from any thread."""

    def __init__(self, per_model: int, payload_limit: int, slots: RunSlots) -> None:
        self._per_model = per_model
        self._most_bytes = max(BODIES_AT_THE_LIMIT * payload_limit, ALWAYS_ADMITTED * LARGE_BODY)
        self._slots = slots
        self._lock = threading.Lock()
        self._count = self._bytes = 0
        self._arriving = Allowance(
            Unavailable, "the server is overloaded: too many large bodies are arriving"
        )

    def check(self, state: VersionState, size: int) -> None:
        """Raises Unavailable if a request of this size would be refused now."""
        if reason := self._overload_reason(state, size):
            raise Unavailable(f"the model is overloaded: {reason}")

    def _overload_reason(self, state: VersionState, size: int) -> str:
        waiting, runs_at_once = state.in_flight, self._slots.share
        if waiting >= self._per_model + runs_at_once:
            return f"{self._per_model} requests are waiting already (--queue-limit)"
        if self._bytes + size > self._most_bytes and (waiting or size > LARGE_BODY):
            return "the requests that are waiting fill the memory for them"
        if waiting < ALWAYS_ADMITTED:
            return ""
        if self._count >= MOST_IN_FLIGHT:
            return f"this worker has {MOST_IN_FLIGHT} requests under way"
        if waiting * state.typical_seconds / runs_at_once > state.timeout:
            return "the requests that are waiting would take it past its deadline"
        return ""

    def enter(self, state: VersionState, size: int) -> None:
        with self._lock:
            self.check(state, size)
            state.in_flight += 1
            self._count += 1
            self._bytes += size
        self._slots.count(REQUESTS, 1)

    def leave(self, state: VersionState, size: int) -> None:
        with self._lock:
            state.in_flight -= 1
            self._count -= 1
            self._bytes -= size
        self._slots.count(REQUESTS, -1)

    def receiving(self, size: int) -> AbstractContextManager[None]:
        """Makes room for a large body to arrive in. Its sender may be slow, so it is not queued."""
        if size <= LARGE_BODY:
            return nullcontext()
        return self._arriving.share(size, self._most_bytes, PATIENCE_SECONDS)
