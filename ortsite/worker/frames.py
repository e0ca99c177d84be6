"""Moves the frames of the TCP protocol."""

from functools import partial
from typing import Any

from django.conf import settings

from inference.api.sessions.tcp import Frame, error_frame
from inference.codecs.frames import HEADER, Header, read_header
from inference.errors import BadRequest, ServerError
from inference.lifecycle.startup import current_worker
from ortsite.worker.connection import SMALL_REQUEST, STALL_SECONDS, Body, Connection, Work

STALLED = (
    f"the frame stopped arriving for {STALL_SECONDS} seconds, or was shorter than its header said"
)


class Posted:
    def __init__(self, body: Body) -> None:
        self._body = body

    def read(self, size: int) -> bytes:
        try:
            return self._body.read(size)
        except OSError:
            raise BadRequest(STALLED) from None


class Frames:
    """The Dialect of the TCP protocol. The loop calls it, and it hands slow work to a thread."""

    idle_seconds = 1e9  # Its clients keep one connection for good, and do not reconnect.

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._limits = settings.REQUEST_PAYLOAD_LIMIT, settings.MODEL_UPLOAD_LIMIT

    def stalled(self) -> bytes:
        return error_frame(BadRequest(STALLED))

    def failure(self, error: ServerError) -> bytes:
        return error_frame(error)

    def advance(self, conn: Connection) -> Work | bool:
        received = conn.received
        if len(received) < HEADER.size:
            return False
        try:
            header = read_header(received, *self._limits)
        except ServerError as error:
            return partial(self._refuse, conn, error)
        end = HEADER.size + header.json_length
        if len(received) < end <= SMALL_REQUEST:
            return False
        if len(received) < end:
            conn.received = received[HEADER.size :]
            return partial(self._answer_on_thread, conn, header, None)
        frame = Frame(header.type, received[HEADER.size : end])
        conn.received = received[end:]
        if self._worker.alive and frame.is_inline():
            return conn.send_now(frame.reply(conn.client[0]))
        return partial(self._answer_on_thread, conn, header, frame)

    def _refuse(self, conn: Connection, error: ServerError) -> bool:
        conn.send_all(error_frame(error))
        return False

    def _answer_on_thread(self, conn: Connection, header: Header, frame: Frame | None) -> bool:
        try:
            with current_worker().plane.receiving(header.json_length):
                text = Posted(Body(conn, header.json_length))
                frame = frame or Frame(header.type, text.read(header.json_length))
        except ServerError as error:
            return self._refuse(conn, error)
        body = Body(conn, header.post_length)
        reply = frame.reply(conn.client[0], Posted(body) if header.post_length else None)
        return conn.send_all(reply) and self._worker.alive and body.drain()
