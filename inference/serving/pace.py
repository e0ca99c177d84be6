"""Learns which requests to a model are answered in less time than it takes to queue them."""

QUICK_NS = 250_000
STRIKES = 3  # One slow answer may only mean that the thread was descheduled.


class Pace:
    __slots__ = ("_quick_ns", "_strikes", "quick_size", "typical_seconds")

    def __init__(self, size_tells_cost: bool) -> None:
        self.quick_size = -1  # the largest body, in bytes, that is known to be quick
        self.typical_seconds = 0.0  # of the CPU, for a request that queues
        self._quick_ns = QUICK_NS if size_tells_cost else 0
        self._strikes = 0

    def observe_queued(self, nanoseconds: int) -> None:
        self.typical_seconds += (nanoseconds / 1e9 - self.typical_seconds) / 16

    def observe(self, size: int, nanoseconds: int) -> None:
        if nanoseconds < self._quick_ns:
            self._strikes = 0
            if size > self.quick_size:
                self.quick_size = size
        elif size <= self.quick_size:
            self._strikes += 1
            if self._strikes >= STRIKES:
                self.quick_size, self._strikes = size // 2, 0
