"""A client's connection, and the ways of reading and writing it that the protocols share."""

import io
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from gunicorn.workers.gthread import TConn

from inference.errors import ServerError

STALL_SECONDS = 30
SLOWEST_BYTES = 16_384  # within STALL_SECONDS
DRAIN_SECONDS = 10
LINGER_SECONDS = 2
# A request of up to this size is gathered on the loop, and holds no thread while it arrives.
SMALL_REQUEST = 65536
BLOCK = 2**20

# What is left to do on a thread. It says whether the connection can take another request.
Work = Callable[[], bool]


class Dialect(Protocol):
    idle_seconds: float

    def advance(self, conn: "Connection") -> Work | bool:
        """Takes the first request in `conn.received`. It must not block.

        True: it has been answered. False: more must arrive first. Or the task that will answer it.
        """

    def stalled(self) -> bytes:
        """Returns the last words to a client that stopped in the middle of a request."""

    def failure(self, error: ServerError) -> bytes:
        """Returns a whole reply that says so."""


class Connection(TConn):  # type: ignore[misc]
    sock: socket.socket
    timeout: float

    def __init__(
        self, cfg: Any, sock: socket.socket, client: Any, server: Any, dialect: Dialect | None
    ) -> None:
        super().__init__(cfg, sock, client, server)
        self.dialect = dialect  # None for TLS, which the stock worker does alone.
        self.received = b""
        self.data_ready = True  # It waits in the poller, and so never on a thread.
        stall = struct.pack("ll", STALL_SECONDS, 0)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, stall)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, stall)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def send_now(self, reply: bytes) -> Work | bool:
        """Sends from the loop, leaving to a thread whatever does not fit the socket."""
        try:
            sent = self.sock.send(reply)
        except BlockingIOError:
            sent = 0
        return sent == len(reply) or (lambda: self.send_all(memoryview(reply)[sent:]))

    def send_all(self, *parts: bytes | memoryview) -> bool:
        sent = self.sock.sendmsg(parts)
        for part in parts:
            if sent < len(part):
                self.sock.sendall(memoryview(part)[sent:])
            sent = max(0, sent - len(part))
        return True

    def linger(self) -> None:
        """Closing with bytes unread would reset the connection, and the client lose the reply."""
        ends = time.monotonic() + DRAIN_SECONDS
        with suppress(OSError, ValueError):
            self.sock.shutdown(socket.SHUT_WR)
            self.sock.settimeout(LINGER_SECONDS)
            while self.sock.recv(BLOCK) and time.monotonic() < ends:
                pass

    def close(self, graceful: bool = False) -> None:
        """It never waits, as it runs on the loop."""
        if self.received and self.dialect:
            with suppress(OSError):
                self.sock.send(self.dialect.stalled(), socket.MSG_DONTWAIT)
        super().close(graceful=False)


class Body(io.RawIOBase):
    """The next `length` bytes of a connection, for a thread to read."""

    def __init__(self, conn: Connection, length: int) -> None:
        self._conn = conn
        self._failed = False
        self.left = length

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        conn = self._conn
        if size := min(len(buffer), len(conn.received)):
            buffer[:size], conn.received = conn.received[:size], conn.received[size:]
            return size
        # One call, so that the GIL is given up once and not for every packet.
        size = conn.sock.recv_into(buffer, 0, socket.MSG_WAITALL)
        if size < min(len(buffer), SLOWEST_BYTES):  # The client has gone, or is only trickling.
            raise TimeoutError if size else ConnectionResetError
        return size

    def read(self, size: int = -1) -> bytes:
        conn = self._conn
        size = self.left if size < 0 else min(size, self.left)
        if size <= len(conn.received):
            block, conn.received = conn.received[:size], conn.received[size:]
        else:
            self._failed = True
            # This has `readinto` fill the very bytes that it returns, with no copy.
            reader = io.BufferedReader(self, buffer_size=1)
            block = reader.read(size)
            reader.detach()
            self._failed = False
        self.left -= size
        return block

    def drain(self) -> bool:
        """Skips what was not read, and says whether the next request's start has been reached."""
        return not self._failed and (not self.left or drain(self.read))


def drain(read: Callable[[int], bytes]) -> bool:
    ends = time.monotonic() + DRAIN_SECONDS
    while read(SMALL_REQUEST):
        if time.monotonic() > ends:
            return False
    return True
