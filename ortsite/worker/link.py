"""What the worker's loop knows of a connection, whether that has one request at a time or many."""

import socket
import ssl
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from selectors import EVENT_WRITE
from typing import Protocol

from inference.errors import ServerError
from inference.system.memory import STRANGER, Holding

# A head, a body or a reply has this long for each SLOWEST_BYTES of it, or for the last of it.
STALL_SECONDS = 30
SLOWEST_BYTES = 16_384
LINGER_SECONDS = 2
# A worker that is stopping keeps an idle connection this long, for a request that is on its way.
PARTING_SECONDS = 2
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
NO_THREAD = "the server is overloaded: this caller has its share of the threads already"

# READY waits for a request, and RECEIVING for a body. A thread has a connection that is BUSY.
READY, RECEIVING, BUSY, SENDING, LINGERING, SHAKING_HANDS, CLOSED = range(7)


class Party(ABC):
    """Whatever has a part of the worker's memory or one of its threads, on behalf of a caller."""

    caller: str
    holding: Holding
    state: int

    @abstractmethod
    def give_up(self, error: ServerError | None = None) -> None:
        """Waits for the client no longer, and tells it so if it is in the middle of a request."""

    @abstractmethod
    def close(self) -> None: ...

    def abandon(self, error: ServerError) -> None:
        """Answers for a thread that is stuck in a run, and waits for it no longer."""
        self.give_up(error)


class Loop(Protocol):
    """What a connection needs from its worker. Only `defer` may be called from a thread."""

    def watch(self, conn: Link, old: int, new: int) -> None: ...
    def mark_refused(self, conn: Link, is_refused: bool) -> None: ...
    def submit(self, party: Party, job: Callable[[], None]) -> bool: ...
    def defer(self, party: Party, step: Callable[[], None]) -> None: ...
    def postpone(self, conn: Link, step: Callable[[], None]) -> None: ...
    def hold(self, party: Party, size: int) -> None: ...
    def forget(self, party: Party) -> None: ...
    def note(self, error: Exception) -> None: ...


class Link(Party):
    """Owns a client's socket, which never blocks. The loop calls it."""

    deadline: float  # when the loop is to call `on_deadline`

    def __init__(self, loop: Loop, sock: socket.socket, address: str, holding: Holding) -> None:
        self.sock, self.address, self.holding = sock, address, holding
        self.is_tls = isinstance(sock, ssl.SSLSocket)
        self.state = SHAKING_HANDS if self.is_tls else READY
        self.caller = STRANGER  # who made the latest request
        self.is_refused = False  # Its latest request met an overload.
        self.since = time.monotonic()  # when it began to wait for what it waits for now
        self._loop = loop
        self._events = 0

    @abstractmethod
    def on_event(self) -> None: ...

    @abstractmethod
    def on_deadline(self) -> None: ...

    @abstractmethod
    def wind_down(self, began: float, is_orphan: bool) -> None:
        """A worker calls this again and again, from when it began to stop."""

    @abstractmethod
    def _watch(self) -> None:
        """Waits for the event that its state calls for."""

    def set_events(self, events: int) -> int:
        """Returns what it was being watched for."""
        old, self._events = self._events, events
        if events != old:
            self._loop.watch(self, old, events)
        return old

    def _postpone(self, step: Callable[[], None]) -> None:
        self.set_events(0)
        self._loop.postpone(self, step)

    def _shake_hands(self) -> None:
        assert isinstance(self.sock, ssl.SSLSocket)
        try:
            self.sock.do_handshake()
            self.state = READY
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLWantWriteError:
            self.set_events(EVENT_WRITE)
            return
        self._watch()

    def _linger(self) -> None:
        """Closing with bytes unread would reset the connection, and the client lose the reply."""
        self.state, self.deadline = LINGERING, self.since + LINGER_SECONDS
        try:
            self.sock.shutdown(socket.SHUT_WR)
        except OSError:
            self.close()

    def _let_go(self, has_unsent: bool) -> None:
        if has_unsent:  # The kernel would otherwise go on holding its part of the reply.
            with suppress(OSError):
                self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.state = CLOSED
        self.set_events(0)
        self.holding.hold(0)
        self._loop.forget(self)
        self.sock.close()
