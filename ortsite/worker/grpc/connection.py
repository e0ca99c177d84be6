"""A client's HTTP/2 connection, which carries many gRPC calls at once."""

import math
import socket
import time
from operator import attrgetter
from selectors import EVENT_READ, EVENT_WRITE

from h2 import events
from h2.exceptions import ProtocolError

from inference.api.grpc.calls import Rpc
from inference.errors import ServerError
from inference.system.memory import STRANGER, Holding, NoRoom
from ortsite.worker.grpc.http2 import TURN_SECONDS, Http2
from ortsite.worker.grpc.streams import Stream
from ortsite.worker.link import (
    BUSY,
    CLOSED,
    LINGERING,
    PARTING_SECONDS,
    READY,
    SHAKING_HANDS,
    SLOWEST_BYTES,
    STALL_SECONDS,
    WOULD_BLOCK,
    Link,
    Loop,
)

BLOCK = 2**18
# Beyond this, replies wait in their streams. Beyond twice this, which takes a client that asks
# without listening, nothing more is read.
MOST_UNSENT = 2**18
NOT_HTTP2 = (
    b"HTTP/1.1 505 HTTP Version Not Supported\r\nContent-Type: application/json\r\n"
    b'Connection: close\r\n\r\n{"error":"this port is for gRPC (--grpc-port); send HTTP to '
    b'--http-port","error_type":"bad_request_error"}'
)


class GrpcConnection(Link):
    """Owns the state of HTTP/2 and the open streams, whose Carrier it is. The loop calls it."""

    def __init__(
        self, loop: Loop, sock: socket.socket, address: str, holding: Holding, idle_seconds: float
    ) -> None:
        super().__init__(loop, sock, address, holding)
        self.loop, self.http2 = loop, Http2()
        self.deadline = self.since + STALL_SECONDS
        self._idle_seconds = idle_seconds
        self._streams: dict[int, Stream] = {}
        self._due: dict[Stream, None] = {}  # Each has something to do, in this order.
        self._blocked: dict[Stream, None] = {}  # Each has more to send than there was room for.
        self._threads = 0
        self._stalls_at = math.inf  # if what is unsent stays so
        self._moved = 0  # since that was last renewed
        self._has_spoken = self._is_postponed = self._is_parting = False
        self._watch()

    # What a stream calls.

    def room(self, stream: Stream) -> int:
        """Returns the size of the next frame that it may send. If none, it is woken for one."""
        http2 = self.http2
        room = min(http2.local_flow_control_window(stream.number), http2.max_outbound_frame_size)
        if room > 0 and len(http2.unsent) < MOST_UNSENT:
            stream.sent_at = time.monotonic()
            return min(room, MOST_UNSENT)
        self._blocked[stream] = None
        return 0

    def wake(self, stream: Stream) -> None:
        self._due[stream] = None

    def release(self, stream: Stream) -> None:
        del self._streams[stream.number]
        self._blocked.pop(stream, None)
        self.since = time.monotonic()

    def count_thread(self, change: int) -> None:
        self._threads += change
        if self.state in (READY, BUSY):
            self.state = BUSY if self._threads else READY

    def proceed_soon(self) -> None:
        if not self._is_postponed and self.state in (READY, BUSY):
            self._is_postponed = True
            self._postpone(self._resume)

    def proceed(self) -> None:
        """Does what can be done in one turn, and then waits for the right event."""
        ends, due, http2 = time.monotonic() + TURN_SECONDS, self._due, self.http2
        while self.state in (READY, BUSY):
            if due:
                del due[stream := next(iter(due))]
                stream.advance()
            elif http2.incoming_buffer.has_more and len(http2.unsent) < 2 * MOST_UNSENT:
                self._take(b"")
            elif not (http2.unsent and self._flush()):
                break
            if time.monotonic() > ends and (due or http2.incoming_buffer.has_more):
                self._flush()
                self.proceed_soon()
                break
        if self.state in (READY, BUSY):
            self._count_memory()
        self._watch()

    # What the loop calls.

    def on_event(self) -> None:
        if self.state == SHAKING_HANDS:
            self._postpone(self._shake_hands)  # One may take a millisecond.
            return
        if self._events & EVENT_READ and (block := self._read()) and self.state != LINGERING:
            if self._has_spoken or block.startswith(b"PRI "[: len(block)]):
                self._take(block)
            else:
                self.http2.unsent[:] = NOT_HTTP2
                self._hang_up()
        self.proceed()

    def on_deadline(self) -> None:
        now = time.monotonic()
        if self.state == LINGERING or not self._has_spoken:
            self.close()
            return
        for stream in [each for each in self._streams.values() if each.deadline < now]:
            stream.on_deadline()
        self.proceed()
        if self.state not in (READY, BUSY):
            return
        if self._stalls_at < now:
            self.close()
        elif self._streams or self.http2.unsent:
            own = min(self._stalls_at, now + self._idle_seconds)
            self.deadline = min([own, *(each.deadline for each in self._streams.values())])
        elif self.since + self._idle_seconds < now:
            self.give_up()
        else:
            self.deadline = self.since + self._idle_seconds

    def wind_down(self, began: float, is_orphan: bool) -> None:
        if self.state not in (READY, BUSY) or not self._has_spoken:
            self.deadline = min(self.deadline, began + PARTING_SECONDS)
            return
        if not self._is_parting:
            self._is_parting, self._idle_seconds = True, PARTING_SECONDS
            self.since = max(self.since, began)
            self.http2.announce_end()
        for stream in list(self._streams.values()):
            stream.wind_down(began, is_orphan)
        self.deadline = 0

    def give_up(self, error: ServerError | None = None) -> None:
        if self.state in (READY, BUSY) and self._has_spoken:
            for stream in list(self._streams.values()):
                stream.give_up(error)
            self.http2.close_connection()
            self._hang_up()

    def close(self) -> None:
        if self.state != CLOSED:
            self._close_streams()
            self._let_go(bool(self.http2.unsent))
            self.http2.release_memory()

    # Reading and writing.

    def _resume(self) -> None:
        self._is_postponed = False
        self.proceed()

    def _read(self) -> bytes:
        block = b""
        try:
            while more := self.sock.recv(BLOCK):
                block += more
                if not self.is_tls or len(block) >= BLOCK:  # TLS gives one record at a time.
                    return block
        except WOULD_BLOCK:
            return block
        except OSError:
            pass
        self.close()
        return b""

    def _take(self, block: bytes) -> None:
        """It sends nothing, as h2 is ahead of the events: a later one may have ended a stream."""
        self._has_spoken = True
        try:
            happened = self.http2.take(block)
        except ProtocolError:  # h2 has queued its GOAWAY.
            self._hang_up()
            return
        streams, due = self._streams, self._due
        for event in happened:
            if type(event) is events.RequestReceived:
                rpc = Rpc(event.headers, self.address)
                stream = streams[event.stream_id] = Stream(self, event.stream_id, rpc)
                due[stream] = None
            elif known := streams.get(getattr(event, "stream_id", 0)):
                due[known] = None
                if type(event) is events.DataReceived:
                    known.feed(event.data, event.flow_controlled_length)
                elif type(event) is events.StreamEnded:
                    known.has_ended = True
                elif type(event) is events.StreamReset:
                    known.close()
            elif type(event) in (events.WindowUpdated, events.RemoteSettingsChanged):
                self._unblock()

    def _unblock(self) -> None:
        """The first may take all the room, so that is the one which has waited longest."""
        self._due.update(dict.fromkeys(sorted(self._blocked, key=attrgetter("sent_at"))))
        self._blocked.clear()

    def _flush(self) -> bool:
        """Says whether it has sent anything."""
        unsent = self.http2.unsent
        try:
            sent = self.sock.send(unsent)
        except WOULD_BLOCK:
            sent = 0
        except OSError:
            self.close()
            return False
        del unsent[:sent]
        self._moved += sent
        if not unsent:
            self._stalls_at = math.inf
        elif self._moved >= SLOWEST_BYTES or self._stalls_at == math.inf:
            self._moved, self._stalls_at = 0, time.monotonic() + STALL_SECONDS
            self.deadline = min(self.deadline, self._stalls_at)
        if sent and self._blocked and len(unsent) < MOST_UNSENT:
            self._unblock()
        return sent > 0

    def _count_memory(self) -> None:
        size = len(self.http2.unsent) + self.http2.incoming_buffer.size
        if size or self.holding.held:
            # The latest caller with a key answers for it, though not from the share of its
            # requests: when those have filled that, the ones under way must still be answered.
            owner = STRANGER if self.caller == STRANGER else f"the connections of {self.caller}"
            if self.holding.owner != owner:
                self.holding.hand_to(owner)
            try:
                self.loop.hold(self, size)
            except NoRoom as error:
                self.give_up(error)

    def _hang_up(self) -> None:
        self._close_streams()
        self._flush()
        if self.http2.unsent:
            self.close()
        elif self.state != CLOSED:
            self.http2.release_memory()
            self.holding.hold(0)
            self.since = time.monotonic()
            self._linger()
            self._is_postponed = False
            self._watch()

    def _close_streams(self) -> None:
        for stream in list(self._streams.values()):
            stream.close()
        self._due.clear()

    def _watch(self) -> None:
        if self.state == CLOSED or self._is_postponed:
            return
        http2, wanted = self.http2, EVENT_READ
        if self._has_spoken and http2.unsent:
            is_far_ahead = len(http2.unsent) >= 2 * MOST_UNSENT
            wanted = EVENT_WRITE if is_far_ahead else EVENT_READ | EVENT_WRITE
        self.set_events(wanted)
