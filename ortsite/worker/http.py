"""Takes HTTP requests off a connection, and gives them to the API's views or to Django."""

import io
import socket
import time
from collections.abc import Iterable, Sequence
from email.utils import formatdate
from functools import lru_cache, partial
from typing import Any
from wsgiref.types import WSGIEnvironment

from django.http import StreamingHttpResponse

from inference.admin.versions.uploads import FORM_LIMIT
from inference.api.handler import complete, find_view, respond
from inference.api.http.messages import (
    PAYLOAD_LIMIT,
    STATUS_LINES,
    TRACEPARENT,
    begin_trace,
    error_reply,
    too_large,
)
from inference.api.http.views import ApiView
from inference.errors import ServerError, Unavailable
from inference.monitoring.access_log import request_id
from inference.system.memory import STRANGER
from ortsite.worker.body import Body
from ortsite.worker.connection import Connection, Member
from ortsite.worker.heads import LONGEST_HEAD, LONGEST_KEPT, BadHead, Heads
from ortsite.worker.link import STALL_SECONDS
from ortsite.worker.receiver import SMALL_REQUEST
from ortsite.worker.sender import Parts
from ortsite.wsgi import application

# Only someone who is logged in gets a large body read, and so can keep one of these threads.
LARGE_FORMS = "the admin's uploads"


@lru_cache(maxsize=64)
def _opening(status: int, second: int, stays_open: bool) -> str:
    return (
        f"HTTP/1.1 {STATUS_LINES[status]}\r\nServer: gunicorn\r\n"
        f"Date: {formatdate(second, usegmt=True)}\r\n"
        f"Connection: {'keep-alive' if stays_open else 'close'}\r\n"
    )


def _head(status: int, headers: Iterable[tuple[str, str]], stays_open: bool) -> bytes:
    lines = "\r\n".join(map(": ".join, headers))
    return f"{_opening(status, int(time.time()), stays_open)}{lines}\r\n\r\n".encode("latin-1")


class FormBody(Body):
    def read(self, size: int = -1) -> bytes:
        """Django expects an OSError from a body that fails."""
        try:
            return super().read(size)
        except ServerError as error:
            raise ConnectionError(error.message) from None


class Http:
    """The Dialect of HTTP. The loop calls it, and it hands slow work to a thread."""

    first_seconds: float = STALL_SECONDS
    cut_short = f"the request was cut short, or stopped arriving for {STALL_SECONDS} seconds"

    def __init__(self, worker: Any, listener: Any, scheme: str) -> None:
        self._worker = worker
        self._heads = Heads(worker.cfg, listener.getsockname(), scheme)
        self.idle_seconds: float = worker.cfg.keepalive

    def failure(self, error: ServerError) -> bytes:
        reply = error_reply(error)
        more = [("X-Request-Id", request_id()), ("Content-Length", str(len(reply.body)))]
        return _head(reply.status, reply.headers + more, stays_open=False) + reply.body

    def probe(self, sock: socket.socket) -> int:
        return sock.send(b"H")  # Every reply begins so.

    def peek(self, conn: Connection) -> Member | None:
        received = conn.received
        start = received.find(b"\r\n\r\n", 0, LONGEST_KEPT) + 4
        if start <= 4 or not received.startswith(b"POST "):
            return None
        try:
            head, unique = self._heads.parse_usual(received[:start], conn.address)
        except BadHead:
            return None
        if head.form and head.length == len(received) - start:
            return Member(conn, head.form, received[start:], head.environ, unique)
        return None

    def answer_group(self, group: Sequence[Member]) -> tuple[str, list[bytes]] | None:
        first = group[0]
        view = find_view(first.head | {"wsgi.input": io.BytesIO(first.body)})
        request, written, traces = view.request, [], []
        ids = [request_id(member.unique.get("HTTP_X_REQUEST_ID")) for member in group]
        if tracer := request.worker.tracer:
            takes = tracer.takes
            for at, member in enumerate(group):
                if takes(member.unique.get(TRACEPARENT)):
                    traces.append(begin_trace(tracer, member.unique, ids[at]))
        if not (replies := view.post_group([member.body for member in group], first.form, traces)):
            return None
        for member, own_id, reply in zip(group, ids, replies, strict=True):
            complete(reply, request, member.head, own_id)
            written.append(_head(reply.status, reply.headers, True) + reply.body)
        return request.user.name, written

    def advance(self, conn: Connection) -> bool:
        received = conn.received
        start = received.find(b"\r\n\r\n", 0, LONGEST_HEAD) + 4
        unique: dict[str, str] = {}
        try:
            if 4 < start <= LONGEST_KEPT and received[0] > 32:
                head, unique = self._heads.parse_usual(received[:start], conn.address)
            elif received[0] in b"\r\n":  # Some clients end a body with a line break.
                conn.received = received.lstrip(b"\r\n")
                return bool(conn.received)
            elif start > 4:
                head = self._heads.parse(received[:start], conn.address)
            elif len(received) >= LONGEST_HEAD:
                raise BadHead(f"the request's head is over {LONGEST_HEAD} bytes", 431)
            elif received[:1].isupper() and b"\n\n" not in received:
                return False
            else:
                head = self._heads.parse(received, conn.address)
        except BadHead as error:
            conn.refuse(error)
            return True
        template, length, invitation, stays_open, is_page, _ = head
        end = start + (length or 0)
        if len(received) < end <= SMALL_REQUEST and not invitation:
            return False
        conn.stays_open = stays_open and self._worker.alive
        environ = template | unique
        if length is None or len(received) < end:
            conn.received = received[start:]
            environ["wsgi.input"] = body = FormBody(length) if is_page else Body(length)
            conn.expect(body, invitation)
            (self._begin_form if is_page else self._begin_call)(conn, environ, body)
            return True
        environ["wsgi.input"] = io.BytesIO(received[start:end])
        conn.received = received[end:]
        if is_page:
            self._show_page(conn, environ, STRANGER, length)
        elif (view := find_view(environ)).is_inline():
            conn.caller = view.request.user.name
            self._answer_inline(conn, view)
        else:
            self._answer_on_thread(conn, view, length)
        return True

    def _begin_call(self, conn: Connection, environ: WSGIEnvironment, body: Body) -> None:
        view = find_view(environ)
        if view.needs_whole_body():
            conn.gather(
                view.caller_name(), PAYLOAD_LIMIT, partial(self._end_call, conn, view, body)
            )
        elif view.is_inline():
            self._answer_inline(conn, view)
        else:
            self._answer_on_thread(conn, view, 0)

    def _end_call(self, conn: Connection, view: ApiView, body: Body) -> None:
        if body.arrived > PAYLOAD_LIMIT:
            body.refuse(too_large())
        if body.error:
            self._answer_inline(conn, view.refusing(body.error))
        else:
            self._answer_on_thread(conn, view, body.arrived)

    def _answer_inline(self, conn: Connection, view: ApiView) -> None:
        reply = respond(view)
        head = _head(reply.status, reply.headers, conn.is_reusable())
        conn.send(head + reply.body, reply.status in (429, 503))

    def _answer_on_thread(self, conn: Connection, view: ApiView, size: int) -> None:
        view.request.is_gone = conn.is_gone
        try:
            conn.hand_over(view.caller_name(), partial(self._respond, conn, view), size)
        except Unavailable as error:
            self._answer_inline(conn, view.refusing(error))

    def _respond(self, conn: Connection, view: ApiView) -> Parts:
        reply = respond(view)
        if reply.stream:
            conn.blocks = iter(reply.stream)
        return self._closing_head(conn, reply.status, reply.headers), reply.body

    def _closing_head(self, conn: Connection, status: int, headers: list[tuple[str, str]]) -> bytes:
        if not (self._worker.alive and conn.is_reusable()):
            conn.stays_open = False
        return _head(status, headers, conn.stays_open)

    def _begin_form(self, conn: Connection, environ: WSGIEnvironment, body: Body) -> None:
        def end() -> None:
            if body.error:
                conn.refuse(body.error)
            else:
                self._show_page(conn, environ, STRANGER, body.arrived)

        if body.length is None:  # Django reads no body that has no length.
            self._show_page(conn, environ, STRANGER, 0)
        elif body.length <= FORM_LIMIT:
            conn.gather(STRANGER, FORM_LIMIT, end)
        else:
            self._show_page(conn, environ, LARGE_FORMS, 0)

    def _show_page(self, conn: Connection, environ: WSGIEnvironment, owner: str, size: int) -> None:
        try:
            conn.hand_over(owner, partial(self._render, conn, environ), size)
        except Unavailable as error:
            conn.refuse(error)

    def _render(self, conn: Connection, environ: WSGIEnvironment) -> Parts:
        started: list[Any] = []
        blocks = application(environ, lambda *arguments: started.extend(arguments))  # type: ignore[arg-type]
        # A download may be of any size. Static files have a subclass, and are small.
        is_long = type(blocks) is StreamingHttpResponse
        try:
            content = b"" if is_long else b"".join(blocks)
        finally:
            if close := getattr(blocks, "close", None):
                close()
        status, headers = int(started[0][:3]), started[1]
        if status not in (204, 304) and all(
            name.lower() != "content-length" for name, _ in headers
        ):
            headers.append(("Content-Length", str(len(content))))
        has_body = environ["REQUEST_METHOD"] != "HEAD" and status not in (204, 304)
        if is_long and has_body:
            conn.blocks = iter(blocks)
        # Django refuses a line break in a header, and begins a cookie's value with a space.
        headers = [(name, value.strip()) for name, value in headers]
        return self._closing_head(conn, status, headers), content if has_body else b""
