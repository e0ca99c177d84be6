"""Takes the frames of the TCP protocol off a connection."""

import socket
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.conf import settings

from inference.api.sessions.tcp import EXECUTE, Frame, error_frame
from inference.codecs.frames import HEADER, Header, read_header
from inference.codecs.frames import header as pack_header
from inference.errors import ServerError, Unavailable
from ortsite.worker.body import Body
from ortsite.worker.connection import Connection, Member
from ortsite.worker.link import STALL_SECONDS
from ortsite.worker.receiver import SMALL_REQUEST
from ortsite.worker.sender import Parts


class Frames:
    """The Dialect of the TCP protocol. The loop calls it, and it hands slow work to a thread."""

    # Its clients keep one connection for good, and do not reconnect.
    first_seconds = idle_seconds = 1e9
    cut_short = (
        f"the frame stopped arriving for {STALL_SECONDS} seconds, or was shorter than its header "
        "said"
    )

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._limits = settings.REQUEST_PAYLOAD_LIMIT, settings.MODEL_UPLOAD_LIMIT

    def failure(self, error: ServerError) -> bytes:
        return error_frame(error)

    def probe(self, sock: socket.socket) -> int:
        """An answer and an error differ from their first byte. Urgent data is no part of either."""
        sock.send(b"\0", socket.MSG_OOB)
        return 0

    def peek(self, conn: Connection) -> Member | None:
        json = conn.received[HEADER.size :]
        if (
            not conn.received.startswith(pack_header(EXECUTE, len(json)))
            or len(json) > self._limits[0]
        ):
            return None
        # This only guesses which frames name one key and one model. Their pattern makes sure.
        return Member(conn, json.partition(b'"data"')[0], json)

    def answer_group(self, group: Sequence[Member]) -> tuple[str, list[bytes]] | None:
        first = Frame(EXECUTE, group[0].body)
        jsons, addresses = [each.body for each in group], [each.conn.address for each in group]
        replies = first.reply_to_group(jsons, addresses, group[0].form)
        return (first.caller_name(), replies) if replies else None

    def advance(self, conn: Connection) -> bool:
        received = conn.received
        if len(received) < HEADER.size:
            return False
        try:
            header = read_header(received, *self._limits)
        except ServerError as error:
            conn.refuse(error)
            return True
        end = HEADER.size + header.json_length
        if len(received) < end <= SMALL_REQUEST:
            return False
        conn.stays_open = self._worker.alive
        if len(received) < end:
            # The key is inside, so until then it counts as from whoever sent the last frame.
            conn.received, text = received[HEADER.size :], Body(header.json_length)
            conn.expect(text)
            conn.gather(conn.caller, end, partial(self._end_text, conn, header, text))
            return True
        frame = Frame(header.type, received[HEADER.size : end], conn.is_gone)
        conn.received = received[end:]
        if frame.is_inline():
            conn.caller = frame.caller_name()
            conn.send(b"".join(frame.reply(conn.address)), frame.status in (429, 503))
        else:
            self._answer_on_thread(conn, header, frame, frame.caller_name())
        return True

    def _end_text(self, conn: Connection, header: Header, text: Body) -> None:
        if text.error and header.post_length:
            conn.refuse(text.error)
        elif text.error:
            conn.send(error_frame(text.error))
        else:
            self._answer_on_thread(
                conn, header, Frame(header.type, text.read(), conn.is_gone), None
            )

    def _answer_on_thread(
        self, conn: Connection, header: Header, frame: Frame, caller: str | None
    ) -> None:
        """`caller` is None if the JSON is too long for the loop to read."""
        posted = Body(header.post_length) if header.post_length else None
        if posted:
            conn.expect(posted)
        work = partial(self._respond, conn, frame, posted)
        try:
            conn.hand_over(caller or conn.caller, work, header.json_length)
        except Unavailable as error:
            conn.send(b"".join(frame.refusing(error).reply(conn.address)))

    def _respond(self, conn: Connection, frame: Frame, posted: Body | None) -> Parts:
        parts = frame.reply(conn.address, posted)
        conn.caller = frame.caller_name()
        return parts
