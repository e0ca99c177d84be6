"""Learns which requests to a model are answered in less time than it takes to queue them."""

from collections.abc import Hashable

INLINE_NS = 250_000
SLOW_IN_A_ROW = 3  # One slow answer may only mean that the thread was descheduled.
# A body's size does not bound what it decodes to, but it does bound the time that this takes.
LARGEST_BODY = 65536
MOST_KINDS = 512


class InlineLimit:
    """Which requests one version may answer inline. A race here only delays its learning.

    A body of up to `size` bytes is decoded inline. It is also run there only if its exchange's
    `cost_key` is among the `kinds` that have been answered quickly, and so within every limit.
    """

    __slots__ = ("_limit_ns", "_slow_answers", "kinds", "size")

    def __init__(self, size_tells_cost: bool) -> None:
        self.size = -1  # in bytes
        self.kinds: set[Hashable] = set()
        self._limit_ns = INLINE_NS if size_tells_cost else 0
        self._slow_answers = 0

    def observe(self, size: int, kind: Hashable, nanoseconds: int) -> None:
        if nanoseconds >= self._limit_ns:
            if kind in self.kinds:
                self._note_slow(size, kind)
        elif kind is not None and size <= LARGEST_BODY:
            self._slow_answers = 0
            if size > self.size:
                self.size = size
            if kind not in self.kinds:
                if len(self.kinds) >= MOST_KINDS:
                    self.kinds.pop()
                self.kinds.add(kind)

    def observe_unanswered(self, size: int, nanoseconds: int) -> None:
        """Takes the time that the loop has spent on a request that failed, or that it passed on."""
        if nanoseconds >= self._limit_ns:
            self._note_slow(size, None)

    def _note_slow(self, size: int, kind: Hashable) -> None:
        if size <= self.size:
            self._slow_answers += 1
            if self._slow_answers >= SLOW_IN_A_ROW:
                self.size, self._slow_answers = size // 2, 0
                self.kinds.discard(kind)
