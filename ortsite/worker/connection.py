"""A connection from one request to the next, for the protocols that have one at a time."""

import math
import socket
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any, Protocol

from inference.errors import BadRequest, ServerError, Unavailable
from inference.system.memory import HOLDING, STRANGER, UNCOUNTED, Holding, NoRoom
from ortsite.worker.body import BLOCK
from ortsite.worker.link import (
    BUSY,
    CLOSED,
    LINGER_SECONDS,
    LINGERING,
    NO_THREAD,
    PARTING_SECONDS,
    READY,
    RECEIVING,
    SENDING,
    SHAKING_HANDS,
    SLOWEST_BYTES,
    STALL_SECONDS,
    WOULD_BLOCK,
    Loop,
)
from ortsite.worker.receiver import DRAIN_SECONDS, SMALL_REQUEST, Receiver
from ortsite.worker.sender import Parts

# In bytes, with its head. Beyond this, what a group shares is little beside the cost of each body.
LARGEST_MEMBER = 8192
# One client that sends many requests at once must not keep the loop to itself.
MOST_ANSWERS_IN_A_ROW = 32

# What a thread does. It returns the reply.
Work = Callable[[], Parts]


@dataclass(slots=True)
class Member:
    """A request that may be answered in a group, with others that have its form."""

    conn: Connection
    form: Hashable
    body: bytes
    head: Any = None  # whatever else its dialect needs for the reply
    unique: Any = None  # the part of that which no other request shares


class Dialect(Protocol):
    first_seconds: float  # how long a new connection may stay silent
    idle_seconds: float
    cut_short: str  # what a client is told if its request stops arriving

    def peek(self, conn: Connection) -> Member | None:
        """Takes nothing, but says whether all that has arrived is one request fit for a group."""

    def answer_group(self, group: Sequence[Member]) -> tuple[str, list[bytes]] | None:
        """Returns who is calling and each one's reply, or None if each must go on alone."""

    def advance(self, conn: Connection) -> bool:
        """Takes the first request in `conn.received`, or returns False if more must arrive first.

        It must not block. It ends by having the connection `send`, `gather` or `hand_over`.
        """

    def failure(self, error: ServerError) -> bytes:
        """Returns a whole reply that says so."""

    def probe(self, sock: socket.socket) -> int:
        """Sends something harmless, and returns how many bytes of the next reply that was."""


class GroupingLoop(Loop, Protocol):
    arrived: list[Connection]  # They have read a little in this turn, and have yet to `proceed`.


class Connection(Receiver):
    """Gives each request to its dialect, lends it to a thread if asked, and says when to give up.

    The loop calls it. A thread only runs `_work` and asks `is_gone`, and never waits on the socket.
    """

    _loop: GroupingLoop

    def __init__(
        self,
        loop: GroupingLoop,
        sock: socket.socket,
        address: str,
        holding: Holding,
        dialect: Dialect,
    ) -> None:
        super().__init__(loop, sock, address, holding)
        self.dialect = dialect
        self.deadline = self.since + dialect.first_seconds
        self._is_begun = False  # A part of the next request has arrived.
        self._has_ended = self._is_lost = self._is_replying = self._has_probed = False
        self._watch()

    # What a dialect calls.

    def send(self, reply: bytes, is_refusal: bool = False) -> None:
        """`is_refusal` says that the reply is one for overload."""
        if is_refusal != self.is_refused:
            self._loop.mark_refused(self, is_refusal)
        if self._sent_early or self._body or not self.stays_open:
            self._begin_reply([reply])
            return
        try:
            sent = self.sock.send(reply)
        except WOULD_BLOCK:
            sent = 0
        if sent < len(reply):
            self._sent_early = sent
            self._begin_reply([reply])
        else:
            self._rest()

    def refuse(self, error: ServerError) -> None:
        """Answers with an error and closes, as the next request's start is unknown."""
        self.stays_open, self.received = False, b""
        self._begin_reply([self.dialect.failure(error)])

    def hand_over(self, caller: str, work: Work, size: int = 0) -> None:
        """Has a thread answer a request of this size. Raises Unavailable if it may not have one."""
        if caller != self.holding.owner:
            self.holding.hand_to(caller)
        self.caller = caller
        self._loop.hold(self, size + len(self.received))
        if self.is_refused:
            self._loop.mark_refused(self, False)
        self.state, self._is_replying = BUSY, False
        if body := self._body:
            body.on_hunger = partial(self._loop.defer, self, self._on_hunger)
            self._feed_received()
        else:
            self.deadline = math.inf
        if self._has_ended:
            self._probe()
        if not self._loop.submit(self, partial(self._work, work)):
            self.state = READY
            raise Unavailable(NO_THREAD)

    # What a thread calls.

    def is_gone(self) -> bool:
        if self._has_ended and not self._is_lost:
            try:
                self._is_lost = bool(self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
            except OSError:
                self._is_lost = True
        return self._is_lost

    def _work(self, work: Work) -> None:
        HOLDING.set(self.holding)
        try:
            parts = work()
        except Exception as error:
            self._loop.note(error)
            parts = [
                self.dialect.failure(ServerError("the server failed; its log has the details"))
            ]
            self.stays_open = False
        # The loop sets `_has_ended` and then reads this, so one of the two sees the other's write.
        self._is_replying = True
        if self.stays_open and not (self._has_ended or self._body or self.is_tls or self.blocks):
            # Sending from here saves waking the loop. It meets any error again.
            try:
                sent = self.sock.sendmsg(parts)
            except OSError:
                sent = 0
            if sent == sum(map(len, parts)):
                self._rest()
                if self.received or self._has_ended or not self._events:
                    self._loop.defer(self, self.proceed)
                return
            self._sent_early = sent
        self._loop.defer(self, partial(self._take_back, parts))

    # What the loop calls.

    def on_event(self) -> None:
        if self.state > BUSY or self._body:
            self._on_unusual_event()
        elif block := self._read(self.sock.recv, SMALL_REQUEST):
            self.received += block
            if len(self.received) <= LARGEST_MEMBER:
                self._loop.arrived.append(self)
            else:  # Until it proceeds, what it has read is in no one's share of the memory.
                self.proceed()

    def proceed(self) -> None:
        answers = 0
        while self.received and self.state == READY:
            if answers == MOST_ANSWERS_IN_A_ROW:
                self._postpone(self.proceed)
                return
            answers += 1
            if not self.dialect.advance(self):
                self._await_rest()
                break
        if self._has_ended or self.state != READY or self._events != EVENT_READ:
            if self._has_ended and self.state in (READY, RECEIVING, LINGERING):
                self.give_up()
            self._watch()

    def on_deadline(self) -> None:
        if self.state == SENDING:
            self._flush()  # A socket is announced as writable only once much of it is free.
            if self.state == SENDING and self.deadline < time.monotonic():
                self.close()
        else:
            self.give_up()
        self.proceed()

    def wind_down(self, began: float, is_orphan: bool) -> None:
        is_idle = self.state == READY and not self.received
        # No one would end an orphan, so it waits for no client that may be stalling.
        if is_idle or (is_orphan and self.deadline < math.inf):
            since = max(began, self.since) if is_idle else began
            self.deadline = min(self.deadline, since + PARTING_SECONDS)

    def give_up(self, error: ServerError | None = None) -> None:
        if self._body and (self._then or self.state == BUSY):
            self._break_body(error or BadRequest(self.dialect.cut_short))
        elif self.state == READY and self.received:
            self.refuse(error or Stalled(self.dialect.cut_short))
        elif self.state != BUSY:
            self.close()

    def abandon(self, error: ServerError) -> None:
        if self.state == BUSY and not self._is_replying:
            self.holding = Holding(self.holding.account)  # The thread keeps the old one.
            self.refuse(error)
            self._watch()

    def close(self) -> None:
        self._has_ended = self._is_lost = True
        self.stays_open, self.received, self.blocks = False, b"", None
        if self._body:
            self._break_body(BadRequest(self.dialect.cut_short))
        if self.state not in (BUSY, CLOSED):  # A thread may be about to use the descriptor.
            unsent, self._unsent = self._unsent, []
            self._let_go(bool(unsent))
        self._watch()

    # Waiting.

    def _on_unusual_event(self) -> None:
        if self.state == SENDING:
            self._flush()
        elif self.state == SHAKING_HANDS:
            self._postpone(self._shake_hands)  # One may take a millisecond.
            return
        elif self.state == LINGERING:
            if self._read(self.sock.recv, BLOCK):
                self.deadline = min(time.monotonic() + LINGER_SECONDS, self.since + DRAIN_SECONDS)
        elif self._body:
            self._read_body(self._body)
        self.proceed()

    def _on_end(self) -> None:
        self._has_ended = True
        if self.state == BUSY and self._body:
            self.give_up()
        elif self.state == BUSY:
            self._probe()
        self.proceed()

    def _probe(self) -> None:
        """A client that has stopped sending may still be listening. If not, this gets a reset."""
        if not (self._is_replying or self._has_probed or self._is_lost):
            self._has_probed = True  # Any later request follows a reply, which does as well.
            try:
                self._sent_early = self.dialect.probe(self.sock)
            except WOULD_BLOCK:
                pass  # What is unsent already does as well.
            except OSError:
                self._is_lost = True

    def _await_rest(self) -> None:
        if not self._is_begun:
            self._is_begun, self.since = True, time.monotonic()
        self.deadline = self.since + STALL_SECONDS * (1 + len(self.received) // SLOWEST_BYTES)
        if len(self.received) > UNCOUNTED:
            if self.holding.owner != STRANGER:  # A proxy's connection serves many callers.
                self.holding.hand_to(STRANGER)
            try:
                self._loop.hold(self, len(self.received))
            except NoRoom as error:
                self.refuse(error)

    def _rest(self) -> None:
        """Waits for the next request. A thread may call this, so it sets the state last."""
        if self.holding.held or self.holding.working:
            self.holding.hold(0)
        self.since = now = time.monotonic()
        self.deadline, self._is_begun = now + self.dialect.idle_seconds, False
        self.state = READY

    def _watch(self) -> None:
        state, body, events = self.state, self._body, EVENT_READ
        if state == SENDING:
            events = EVENT_WRITE
        elif self._has_ended:
            events = 0
        elif state == BUSY and body and body.is_far_ahead:
            events, self.deadline = 0, math.inf
        elif state == BUSY and len(self.received) > UNCOUNTED:
            events = 0
        self.set_events(events)


class Stalled(BadRequest):
    status = 408
