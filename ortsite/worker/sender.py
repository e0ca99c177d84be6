"""Writes a reply to a socket that never blocks, as fast as the client takes it."""

import math
import socket
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

from inference.system.memory import Holding, NoRoom
from ortsite.worker.body import BLOCK
from ortsite.worker.link import (
    BUSY,
    SENDING,
    SLOWEST_BYTES,
    STALL_SECONDS,
    WOULD_BLOCK,
    Link,
    Loop,
)

Parts = Sequence[bytes | memoryview]


class Sender(Link):
    """The part of a Connection that writes. The loop calls it."""

    def __init__(self, loop: Loop, sock: socket.socket, address: str, holding: Holding) -> None:
        super().__init__(loop, sock, address, holding)
        self.stays_open = True
        self.blocks: Iterator[bytes] | None = None  # A thread sets this if its reply goes on.
        self._unsent: list[memoryview] = []
        self._sent_early = 0  # of a reply that has yet to be queued
        self._moved = 0  # in either direction, since the deadline was last renewed

    @abstractmethod
    def proceed(self) -> None:
        """Does all that can be done now, and then waits for the right event."""

    @abstractmethod
    def _after_reply(self) -> None:
        """Follows the last byte of a reply that was queued."""

    def _take_back(self, parts: Parts) -> None:
        if self.state == BUSY:
            self._begin_reply(parts)
            self.proceed()

    def _begin_reply(self, parts: Parts) -> None:
        if self.is_refused:  # There is more to do than to wait for its next request.
            self._loop.mark_refused(self, False)
        self.state, self._unsent = SENDING, _after(parts, self._sent_early)
        self._sent_early = 0
        self._begin_transfer()
        self._flush()
        if self.state == SENDING:
            try:
                self._loop.hold(self, sum(map(len, parts)))
            except NoRoom:
                self.close()

    def _flush(self) -> None:
        budget = BLOCK
        while self._unsent:
            if budget <= 0:
                return
            try:
                sent = self.sock.send(self._unsent[0])
            except WOULD_BLOCK:
                return
            except OSError:
                self.close()
                return
            self._unsent = _after(self._unsent, sent)
            self._count(sent)
            budget -= sent
        if self.blocks:
            self._ask_for_block(self.blocks)
        else:
            self._after_reply()

    def _ask_for_block(self, blocks: Iterator[bytes]) -> None:
        """A thread reads it, as the disk may be slow. None is kept while the client is slow."""

        def read() -> None:
            try:
                block = next(blocks, b"")
            except OSError:  # The client can tell, as the reply ends before its length.
                block, self.stays_open = b"", False
            if not block:
                self.blocks = None
            self._loop.defer(self, partial(self._take_back, [block]))

        self.state, self.deadline = BUSY, math.inf
        if not self._loop.submit(self, read):
            read()

    def _begin_transfer(self) -> None:
        self._moved, self.since = 0, time.monotonic()
        self.deadline = self.since + STALL_SECONDS

    def _count(self, size: int) -> None:
        self._moved += size
        if self._moved >= SLOWEST_BYTES:
            self._moved, self.deadline = 0, time.monotonic() + STALL_SECONDS


def _after(parts: Parts, count: int) -> list[memoryview]:
    """Returns the parts, less their first `count` bytes."""
    rest = []
    for part in parts:
        if count < len(part):
            rest.append(memoryview(part)[count:])
        count = max(0, count - len(part))
    return rest
