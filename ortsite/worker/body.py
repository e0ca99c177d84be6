"""A request's body, which the loop fills as it arrives and the application reads."""

import io
import threading
from collections import deque
from collections.abc import Callable

import gunicorn_h1c

from inference.errors import BadRequest, ServerError

BLOCK = 2**20
# The loop stops reading a body that a thread is streaming when it is this far ahead.
READ_AHEAD = 2 * BLOCK
# A body of up to this size gets one buffer, into which the rest is received with no further copy.
LARGEST_IN_PLACE = 4 * BLOCK
SHARE_BEFORE_BUFFER = 1 / 20  # So much must have arrived, as the buffer then counts in full.
ALIGNMENT = 16
CHUNKED_HEAD = b"POST / HTTP/1.1\r\nHost: -\r\nTransfer-Encoding: chunked\r\n\r\n"


class Body(io.RawIOBase):
    """Owns the bytes that have arrived and are unread. The loop feeds it, and one thread reads."""

    def __init__(self, length: int | None) -> None:
        """A length of None means HTTP's chunks."""
        self.length = length
        self.arrived = self.unread = 0
        self.is_whole = length == 0
        self.error: ServerError | None = None  # Once it is set, what arrives is thrown away.
        self.on_hunger: Callable[[], None] | None = None  # called before a read waits
        self._blocks: deque[bytes | memoryview] = deque()
        self._last = io.BytesIO()
        self._buffer: memoryview | None = None
        self._wanted = 0
        self._lock = threading.Lock()
        self._fed: threading.Condition | None = None
        if length is None:
            self._decoded: list[bytes] = []
            self._chunks = gunicorn_h1c.H1CProtocol(on_body=self._decoded.append, limit_remaining=0)
            self._chunks.feed(CHUNKED_HEAD)

    @property
    def is_far_ahead(self) -> bool:
        return self.unread >= max(READ_AHEAD, self._wanted)

    @property
    def size_in_memory(self) -> int:
        return len(self._buffer) if self._buffer else self.unread

    def room(self) -> memoryview | None:
        """Returns where the rest may be received, if it has a buffer. No one may be reading."""
        length = self.length or 0
        is_worth_it = 0 < length <= min(LARGEST_IN_PLACE, self.arrived / SHARE_BEFORE_BUFFER)
        if self._buffer is None and is_worth_it:
            # Binary tensors come last, so with the end aligned they can be used where they lie.
            import numpy as np  # The master imports this module, and must not load NumPy.

            skipped = -length % ALIGNMENT
            self._buffer = np.empty(skipped + length, np.uint8).data[skipped:]
            self._buffer[: self.arrived], self._last = self._last.getvalue(), io.BytesIO()
        return self._buffer[self.arrived :] if self._buffer else None

    def filled(self, size: int) -> None:
        """Says that so much has been received into its `room`."""
        self.arrived = self.unread = self.arrived + size
        if self._buffer and self.arrived == self.length:
            self._blocks.append(self._buffer)
            self._buffer, self.is_whole = None, True

    def take(self, data: bytes) -> bytes:
        """Is like `feed`, but uses its `room` if it has any. No one may be reading."""
        if not (room := self.room()):
            return self.feed(data)
        size = min(len(data), len(room))
        room[:size] = data[:size]
        self.filled(size)
        return data[size:]

    def feed(self, data: bytes) -> bytes:
        """Returns what lies beyond the body's end. Raises BadRequest if that cannot be found."""
        if self.length is not None:
            left = self.length - self.arrived
            self._append(data[:left], len(data) >= left)
            return data[left:]
        try:
            self._chunks.feed(data)
        except ValueError:  # Its parse errors have no other base in common.
            raise BadRequest("the body's chunks are malformed") from None
        self._append(b"".join(self._decoded), self._chunks.is_complete)
        self._decoded.clear()
        return bytes(self._chunks.remaining())

    def _append(self, block: bytes, is_last: bool) -> None:
        with self._lock:
            self.arrived += len(block)
            self.is_whole = is_last
            if self.error:
                return
            self.unread += len(block)
            self._last.write(block)
            if self._fed and (is_last or self.unread >= self._wanted):
                self._fed.notify()

    def _seal(self) -> None:
        if self._last.tell():
            self._blocks.append(self._last.getvalue())  # This makes no copy.
            self._last = io.BytesIO()

    def refuse(self, error: ServerError) -> None:
        """Lets go of the bytes, and has every read raise the error."""
        with self._lock:
            self.error, self.unread, self._last = self.error or error, 0, io.BytesIO()
            self._buffer = None
            self._blocks.clear()
            if self._fed:
                self._fed.notify()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_in_place(size))

    def read_in_place(self, size: int) -> bytes | memoryview:
        """Waits for `size` bytes or the end. The loop's deadlines bound that wait."""
        size = size if size >= 0 else 2**62
        with self._lock:
            while self.unread < size and not self.is_whole and not self.error:
                assert self.on_hunger, "the loop would wait for itself"
                self._wanted, self._fed = size, self._fed or threading.Condition(self._lock)
                self.on_hunger()
                self._fed.wait()
            if self.error:
                # A raised error leads back to this body, and keeping it would make a cycle.
                raise type(self.error)(*self.error.args)
            self._seal()
            parts, size = [], min(size, self.unread)
            self.unread -= size
            while size:
                block = self._blocks.popleft()
                if len(block) > size:
                    self._blocks.appendleft(memoryview(block)[size:])
                    block = memoryview(block)[:size]
                parts.append(block)
                size -= len(block)
        return parts[0] if len(parts) == 1 else b"".join(parts)
