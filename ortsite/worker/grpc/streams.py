"""One gRPC call: takes its messages off a stream, has them answered, and writes the replies."""

import math
import struct
import time
from collections import deque
from functools import partial
from typing import Protocol

from h2.errors import ErrorCodes

from inference.api.grpc.calls import Rpc
from inference.api.grpc.requests import Reply, Request
from inference.errors import BadRequest, ServerError, Unavailable
from inference.system.memory import HOLDING, STRANGER, Holding, NoRoom
from ortsite.worker.body import Body
from ortsite.worker.grpc.http2 import STREAM_WINDOW, Http2
from ortsite.worker.link import (
    BUSY,
    CLOSED,
    NO_THREAD,
    PARTING_SECONDS,
    READY,
    SLOWEST_BYTES,
    STALL_SECONDS,
    Loop,
    Party,
)
from ortsite.worker.receiver import SMALL_REQUEST

PREFIX = struct.Struct(">BI")  # whether a message is compressed, and its length
# What an open stream counts as in the memory account, which so bounds how many a caller has.
STREAM_BYTES = 8192
# With this many requests or bytes unanswered or unsent, a stream takes no more for now.
MOST_UNDER_WAY, MOST_BYTES_UNDER_WAY = 64, 32 * 2**20
# A stream cannot move to another worker. One that is in use has this long to finish by itself.
LAST_CALL_SECONDS = 10
WATCH_SECONDS = 1
CUT_SHORT = f"the message stopped arriving for {STALL_SECONDS} seconds"
STOPPING = "this worker is stopping; open the stream again, and resend what has had no reply"


class Carrier(Protocol):
    """What a stream needs from its connection."""

    loop: Loop
    http2: Http2
    holding: Holding
    caller: str
    deadline: float

    def room(self, stream: Stream) -> int: ...
    def wake(self, stream: Stream) -> None: ...
    def release(self, stream: Stream) -> None: ...
    def count_thread(self, change: int) -> None: ...
    def proceed(self) -> None: ...
    def proceed_soon(self) -> None: ...
    def close(self) -> None: ...


class Stream(Party):
    """Owns a call's unread bytes and unsent replies. A thread only asks `is_gone`.

    It has a thread only while a whole message is being answered, and never to wait for a client.
    """

    def __init__(self, conn: Carrier, number: int, rpc: Rpc) -> None:
        self.number, self.caller, self.state = number, STRANGER, READY
        self.holding = Holding(conn.holding.account)
        self.deadline = math.inf
        self.has_ended = False  # The client has sent all that it will.
        self.sent_at = 0.0  # when it last had room for a part of a reply
        self._conn, self._rpc = conn, rpc
        self._backlog = bytearray()
        self._body: Body | None = None  # a large message, while it arrives
        self._is_compressed = False
        self._window = STREAM_WINDOW
        self._turns: deque[Turn] = deque()  # in the order of their requests
        self._weight = 0  # of the turns: the bytes of each one's request, and then of its reply
        self._unsent: list[memoryview] = []  # of the first turn's reply
        self._ending: ServerError | None = None  # what it ends with, once the turns are done
        self._stalls_at = math.inf
        self._moved = 0  # since that was last renewed
        self._is_open = self._is_taken = self._has_begun = self._has_held = False

    def is_gone(self) -> bool:
        return self.state == CLOSED

    def feed(self, data: bytes, counted: int) -> None:
        self._window -= counted
        self._moved += len(data)
        if self._body and not self._body.is_whole:
            data = self._body.take(data)
        if not self._ending:
            self._backlog += data

    def advance(self) -> None:
        """Does all that can be done now."""
        if self.state == CLOSED:
            return
        try:
            if not self._is_open:
                self._open()
            while not (self._ending or self._is_taken or self._is_full) and self._take_message():
                pass
        except ServerError as error:
            self._stop_taking(self._rpc.refuse(error))
        was_full = self._is_full
        self._write()
        if self.state != CLOSED:
            if was_full and not self._is_full:
                self._conn.wake(self)
            self._wait()

    def on_deadline(self) -> None:
        now, rpc = time.monotonic(), self._rpc
        if rpc.deadline < now:
            self._break_off(rpc.overdue())
        elif self._stalls_at < now:
            self._break_off(BadRequest(CUT_SHORT))
        elif rpc.is_watch and self._is_taken and not self._turns and (news := rpc.news()):
            self._turns.append(Turn(self, news))
            self._weight += len(news.body)
            self._conn.wake(self)

    def wind_down(self, began: float, is_orphan: bool) -> None:
        rpc, now = self._rpc, time.monotonic()
        if is_orphan and self._stalls_at < math.inf:  # No one would end it if a client stalled.
            self._stalls_at = self.deadline = min(self._stalls_at, began + PARTING_SECONDS)
        is_idle = not (self._turns or self._backlog or self._body)
        has_rested = is_idle and now > max(began, self.sent_at) + PARTING_SECONDS
        is_over = rpc.takes_many and (has_rested or now > began + LAST_CALL_SECONDS)
        if (is_over and not self._is_taken) or rpc.is_watch:
            self._stop_taking(Unavailable(STOPPING))
            self._conn.wake(self)

    def give_up(self, error: ServerError | None = None) -> None:
        if self.state == CLOSED:
            return
        if self._unsent:  # A status cannot follow half a message.
            self._conn.http2.reset_stream(self.number, ErrorCodes.CANCEL)
            self.close()
        else:
            self._end(error or Unavailable(STOPPING))
        self._conn.proceed_soon()

    def _break_off(self, error: ServerError) -> None:
        """A request that has been taken is counted and logged where it is answered."""
        self.give_up(error if self._turns else self._rpc.refuse(error))

    def close(self) -> None:
        if self.state != CLOSED:
            self.state, self._body, self._unsent = CLOSED, None, []
            self._backlog.clear()
            self._turns.clear()
            self._conn.release(self)
        if self._has_held:
            self.holding.hold(0)
            self._conn.loop.forget(self)

    # Reading.

    @property
    def _is_full(self) -> bool:
        return len(self._turns) >= MOST_UNDER_WAY or self._weight >= MOST_BYTES_UNDER_WAY

    def _open(self) -> None:
        self._is_open, rpc = True, self._rpc
        if refusal := rpc.open():
            self._stop_taking(refusal)
            return
        self.caller = self.holding.owner = rpc.caller_name
        if self.caller != STRANGER:
            self._conn.caller = self.caller
        if rpc.takes_many:
            self._begin(None)

    def _stop_taking(self, error: ServerError) -> None:
        self._ending, self._body = self._ending or error, None
        self._backlog.clear()

    def _take_message(self) -> bool:
        backlog, rpc, end = self._backlog, self._rpc, 0
        if not self._body and len(backlog) >= PREFIX.size:
            flag, length = PREFIX.unpack_from(backlog)
            self._is_compressed, end = rpc.check_prefix(flag, length), PREFIX.size + length
            if length > SMALL_REQUEST:
                self._body, end = Body(length), 0
                backlog[:] = self._body.take(bytes(backlog[PREFIX.size :]))
        body = self._body
        if not (body.is_whole if body else 0 < end <= len(backlog)):
            if self.has_ended and (body or backlog or not rpc.takes_many):
                raise BadRequest("the call ended before a whole message had arrived")
            self._is_taken = self.has_ended
            return False
        if not rpc.takes_many:
            if len(backlog) > end:
                raise BadRequest("this call takes one message, and got more")
            if not self.has_ended:
                return False
            self._is_taken = True
        message = body.read_in_place(-1) if body else bytes(backlog[PREFIX.size : end])
        del backlog[:end]
        self._body, self._stalls_at = None, math.inf
        self._answer(rpc.request(message, self._is_compressed, self.is_gone), len(message))
        return True

    def _answer(self, request: Request, size: int) -> None:
        reply = request.answer_inline()
        turn = Turn(self, reply)
        if not reply:
            self.holding.hold(0)  # The message now counts as the turn's.
            try:
                turn.start(self._conn, request, size)
            except Unavailable as error:
                turn.reply = reply = request.refuse(error)
        self._turns.append(turn)
        self._weight += len(reply.body) if reply else size

    def take_back(self, turn: Turn, reply: Reply) -> None:
        if self.state != CLOSED:
            turn.reply = reply
            self._weight += len(reply.body) - turn.size
            self._conn.wake(self)
            self._conn.proceed()

    # Writing.

    def _begin(self, reply: Reply | None) -> None:
        self._has_begun = True
        self._conn.http2.send_headers(self.number, self._rpc.headers(reply))

    def _write(self) -> None:
        conn, turns = self._conn, self._turns
        while turns and (reply := turns[0].reply):
            if reply.error:
                self._end(reply.error, reply)
                return
            if not self._has_begun:
                self._begin(reply)
            unsent = self._unsent = self._unsent or _framed(reply.body)
            while unsent:
                if not (room := conn.room(self)):
                    return
                conn.http2.send_piece(self.number, piece := unsent[0][:room])
                self._moved += len(piece)
                unsent[0] = unsent[0][room:]
                if not unsent[0]:
                    del unsent[0]
            turns.popleft()
            self._weight -= len(reply.body)
            self._stalls_at = math.inf
        if not turns and (self._ending or (self._is_taken and not self._rpc.is_watch)):
            self._end(self._ending)

    def _end(self, error: ServerError | None, reply: Reply | None = None) -> None:
        http2, trailers = self._conn.http2, self._rpc.trailers(error)
        if not self._has_begun:
            trailers = self._rpc.headers(reply, error) + trailers
        http2.send_headers(self.number, trailers, end_stream=True)
        if not self.has_ended:
            http2.reset_stream(self.number, ErrorCodes.NO_ERROR)
        self.close()

    def _wait(self) -> None:
        """Says how much more the client may send and how soon, and counts what is here."""
        conn, body, now = self._conn, self._body, time.monotonic()
        is_taking = not (self.has_ended or self._ending)
        if is_taking:
            left = (body.length or 0) - body.arrived if body else 0
            if (more := STREAM_WINDOW + left - len(self._backlog) - self._window) >= SMALL_REQUEST:
                conn.http2.increment_flow_control_window(more, self.number)
                self._window += more
        is_owed = body or self._backlog or not self._rpc.takes_many
        if not (self._unsent or (is_taking and is_owed and not self._is_full)):
            self._stalls_at = math.inf
        elif self._stalls_at == math.inf or self._moved >= SLOWEST_BYTES:
            self._moved, self._stalls_at = 0, now + STALL_SECONDS
        wakes_at = now + WATCH_SECONDS if self._rpc.is_watch else math.inf
        self.deadline = min(self._stalls_at, self._rpc.deadline, wakes_at)
        conn.deadline = min(conn.deadline, self.deadline)

        replies = [len(turn.reply.body) for turn in self._turns if turn.reply]
        size = len(self._backlog) + (body.size_in_memory if body else 0) + sum(replies)
        if len(replies) == len(self._turns):  # Otherwise it has a thread, and those are bounded.
            size += max(STREAM_BYTES, self._rpc.memory)
        if size or self._has_held:
            self._has_held = True
            try:
                conn.loop.hold(self, size)
            except NoRoom as error:
                self._break_off(error)
            if self.state == CLOSED:  # Its own connection may have been the one to make way.
                self.close()


class Turn(Party):
    """One request of a stream, until its reply is sent. Its thread only runs `_work`."""

    size = 0  # of a request that has a thread

    def __init__(self, stream: Stream, reply: Reply | None) -> None:
        self.reply = reply
        self._stream: Stream | None = stream

    def start(self, conn: Carrier, request: Request, size: int) -> None:
        """Raises Unavailable if it may not have the memory or a thread."""
        assert self._stream
        self.caller, self.state = self._stream.caller, BUSY
        self.holding = Holding(conn.holding.account, self.caller)
        self.holding.hold(size)
        self._conn, self._request, self.size = conn, request, size
        if not conn.loop.submit(self, self._work):
            self.holding.hold(0)
            raise Unavailable(NO_THREAD)
        conn.count_thread(1)

    def _work(self) -> None:
        HOLDING.set(self.holding)
        self._conn.loop.defer(self, partial(self._finish, self._request.answer()))

    def _finish(self, reply: Reply) -> None:
        self.holding.hold(0)
        self._deliver(reply)

    def _deliver(self, reply: Reply) -> None:
        stream, self._stream = self._stream, None
        if stream:
            self._conn.count_thread(-1)
            stream.take_back(self, reply)

    def give_up(self, error: ServerError | None = None) -> None:
        """Its thread is stuck in a run, and keeps the holding."""
        self._deliver(self._request.reply_to_error(error or Unavailable(STOPPING)))

    def close(self) -> None:
        """The loop calls this when delivering the reply has failed."""
        self._conn.close()


def _framed(body: bytes) -> list[memoryview]:
    prefix = PREFIX.pack(0, len(body))
    parts = [prefix + body] if len(body) <= SMALL_REQUEST else [prefix, body]
    return [memoryview(part) for part in parts]
