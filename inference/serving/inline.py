"""Learns which requests to a model are answered in less time than it takes to queue them."""

INLINE_NS = 250_000
SLOW_IN_A_ROW = 3  # One slow answer may only mean that the thread was descheduled.


class InlineLimit:
    """The largest body that one version may answer inline. A race here only delays its learning."""

    __slots__ = ("_limit_ns", "_slow_answers", "size")

    def __init__(self, size_tells_cost: bool) -> None:
        self.size = -1  # in bytes
        self._limit_ns = INLINE_NS if size_tells_cost else 0
        self._slow_answers = 0

    def observe(self, size: int, nanoseconds: int) -> None:
        if nanoseconds < self._limit_ns:
            self._slow_answers = 0
            if size > self.size:
                self.size = size
        elif size <= self.size:
            self._slow_answers += 1
            if self._slow_answers >= SLOW_IN_A_ROW:
                self.size, self._slow_answers = size // 2, 0
