"""Bounds the work that a worker takes on. The rest is refused before it costs anything."""

import threading
from contextlib import AbstractContextManager, nullcontext

from inference.catalogue.served_version import ServedVersion
from inference.errors import Unavailable
from inference.system.allowance import Allowance

MOST_IN_FLIGHT = 400  # Each holds a thread, and some must be left for health and the admin.
ALWAYS_ADMITTED = 4  # for each model, so that one which is overloaded cannot shut out the others
LARGE_BODY = 2 * 2**20
BODIES_AT_THE_LIMIT = 4
PATIENCE_SECONDS = 5


class Admission:
    def __init__(
        self, per_model: int, payload_limit: int, timeout: float, runs_at_once: int
    ) -> None:
        self._per_model = per_model
        self._most_bytes = max(BODIES_AT_THE_LIMIT * payload_limit, ALWAYS_ADMITTED * LARGE_BODY)
        self._timeout = timeout
        self._runs_at_once = runs_at_once
        self._lock = threading.Lock()
        self._count = self._bytes = 0
        self._arriving = Allowance(
            Unavailable, "the server is overloaded: too many large bodies are arriving"
        )

    def obstacle(self, served: ServedVersion, size: int) -> str:
        """Why a request would be refused now, or ""."""
        reason = self._reason(served, size)
        return reason and f"the model is overloaded: {reason}"

    def _reason(self, served: ServedVersion, size: int) -> str:
        waiting = served.in_flight
        if waiting >= self._per_model + self._runs_at_once:
            return f"{self._per_model} requests are waiting already (--queue-limit)"
        if self._bytes + size > self._most_bytes and (waiting or size > LARGE_BODY):
            return "the requests that are waiting fill the memory for them"
        if waiting < ALWAYS_ADMITTED:
            return ""
        if self._count >= MOST_IN_FLIGHT:
            return f"this worker has {MOST_IN_FLIGHT} requests under way"
        if waiting * served.pace.typical_seconds / self._runs_at_once > (
            served.timeout or self._timeout
        ):
            return "the requests that are waiting would take it past its deadline"
        return ""

    def check(self, served: ServedVersion, size: int) -> None:
        if obstacle := self.obstacle(served, size):
            raise Unavailable(obstacle)

    def enter(self, served: ServedVersion, size: int) -> None:
        with self._lock:
            self.check(served, size)
            served.in_flight += 1
            self._count += 1
            self._bytes += size

    def leave(self, served: ServedVersion, size: int) -> None:
        with self._lock:
            served.in_flight -= 1
            self._count -= 1
            self._bytes -= size

    def receiving(self, size: int) -> AbstractContextManager[None]:
        """Room for a large body to arrive in. Not a place in a queue: its sender may be slow."""
        if size <= LARGE_BODY:
            return nullcontext()
        return self._arriving.share(size, self._most_bytes, PATIENCE_SECONDS)
