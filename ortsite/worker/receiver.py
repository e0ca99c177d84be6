"""Takes a request's body off a socket, whether it is gathered, streamed to a thread or skipped."""

import math
import socket
import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from inference.errors import BadRequest, ServerError
from inference.system.memory import Holding, NoRoom
from ortsite.worker.body import BLOCK, Body
from ortsite.worker.link import (
    BUSY,
    READY,
    RECEIVING,
    STALL_SECONDS,
    WOULD_BLOCK,
    Loop,
)
from ortsite.worker.sender import Parts, Sender

DRAIN_SECONDS = 10
# A request of up to this size is looked at only once all of it has arrived.
SMALL_REQUEST = 65536
TLS_RECORD, RECORDS_IN_A_ROW = 16_384, 64


class Receiver(Sender):
    """The part of a Connection that reads a body, which a reply may overtake. The loop calls it."""

    def __init__(self, loop: Loop, sock: socket.socket, address: str, holding: Holding) -> None:
        super().__init__(loop, sock, address, holding)
        self.received = b""  # what has arrived and is not yet part of a request
        self._body: Body | None = None  # while it arrives
        self._largest_body = 0
        self._then: Callable[[], None] | None = None  # what follows once it is gathered
        self._invitation = b""

    @abstractmethod
    def _on_end(self) -> None:
        """The client has stopped sending."""

    @abstractmethod
    def _rest(self) -> None:
        """Waits for the next request."""

    # What a dialect calls.

    def expect(self, body: Body, invitation: bytes = b"") -> None:
        """Gives it all that arrives until its end. `invitation` is sent once the body is wanted."""
        self._body, self._invitation = body, invitation
        self._begin_transfer()

    def gather(self, caller: str, largest: int, then: Callable[[], None]) -> None:
        """Calls `then` once the body is whole or has failed, or is larger than `largest`."""
        if self.is_refused:
            self._loop.mark_refused(self, False)
        self.state, self._then, self._largest_body = RECEIVING, then, largest
        self.caller = caller
        self.holding.hand_to(caller)
        self._invite()
        self._feed_received()

    def is_reusable(self) -> bool:
        """A client that was never invited to send its body may send it or not."""
        return self.stays_open and not self._invitation

    # Reading.

    def _read[Read: (bytes, int)](
        self, receive: Callable[[Any], Read], size_or_room: int | memoryview
    ) -> Read | None:
        """It must ask for a whole TLS record, as the poller cannot see the rest of one."""
        try:
            if read := receive(size_or_room):
                return read
        except WOULD_BLOCK:
            return None
        except OSError:
            self.close()
            return None
        self._on_end()
        return None

    def _read_body(self, body: Body) -> None:
        for _ in range(RECORDS_IN_A_ROW if self.is_tls else 1):
            before = body.arrived
            if self._then and not self.is_tls and (room := body.room()):
                if size := self._read(self.sock.recv_into, room):
                    body.filled(size)
                self._after_feeding(body, before)
                return
            left = SMALL_REQUEST if body.length is None else body.length - before
            if not (block := self._read(self.sock.recv, min(max(left, TLS_RECORD), BLOCK))):
                return
            self._feed(body, block)
            if self._body is not body:
                return

    def _feed_received(self) -> None:
        if self._body:
            block, self.received = self.received, b""
            self._feed(self._body, block)

    def _feed(self, body: Body, block: bytes) -> None:
        before = body.arrived
        if block:
            self._invitation = b""
        try:
            self.received = body.feed(block)
        except BadRequest as error:
            self._break_body(error)
            return
        self._after_feeding(body, before)

    def _after_feeding(self, body: Body, before: int) -> None:
        if self._body is not body:  # It has been cut short.
            return
        if self._then or self.state == BUSY:
            self._count(body.arrived - before)
            if body.size_in_memory > self.holding.held and (self._then or not body.is_whole):
                try:
                    self._loop.hold(self, body.size_in_memory)
                except NoRoom as error:
                    body.refuse(error)
        if body.is_whole:
            self._body, body.on_hunger = None, None
        if self._then:
            if body.is_whole or body.error or body.arrived > self._largest_body:
                self._end_gathering()
        elif body.is_whole and self.state == BUSY:
            self.deadline = math.inf
        elif body.is_whole and self.state == RECEIVING:
            self._rest()

    def _break_body(self, error: ServerError) -> None:
        assert self._body
        self.stays_open, self.deadline = False, math.inf
        body, self._body = self._body, None
        body.on_hunger = None
        body.refuse(error)
        if self._then:
            self._end_gathering()
        elif self.state == RECEIVING:
            self._begin_reply([])

    def _end_gathering(self) -> None:
        then, self._then, self.state = self._then, None, READY
        assert then
        then()

    def _on_hunger(self) -> None:
        if self._body and self.state == BUSY:
            self._invite()
            if self.deadline == math.inf:
                self.deadline = time.monotonic() + STALL_SECONDS
            self._watch()

    def _invite(self) -> None:
        invitation, self._invitation = self._invitation[self._sent_early :], b""
        if invitation:
            self._sent_early = 0
            try:
                is_sent = self.sock.send(invitation) == len(invitation)
            except OSError:
                is_sent = False
            if not is_sent:  # It waits for leave to go on, and yet has not read earlier replies.
                self.close()

    # Replying, perhaps before the body has ended.

    def _begin_reply(self, parts: Parts) -> None:
        self.stays_open = self.is_reusable()
        if self._body:
            self._body.refuse(BadRequest("the request has been answered"))
            self._body.on_hunger = None
        super()._begin_reply(parts)

    def _after_reply(self) -> None:
        if self.stays_open and not self._body:
            self._rest()
            return
        self.holding.hold(0)
        self.since = time.monotonic()
        if self.stays_open:  # The rest of the body is skipped, to reach the next request.
            self.state, self.deadline = RECEIVING, self.since + DRAIN_SECONDS
            self._feed_received()
        else:
            self.received, self._body = b"", None
            self._linger()
