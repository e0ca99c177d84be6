"""The short path for plain API requests. All else goes to the stock worker, untouched.

gunicorn's own parser reads every head and builds its environ. A client sends the same few heads
over and over, so the result is kept.
"""

import io
import socket
import time
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache, partial
from typing import Any
from wsgiref.types import WSGIEnvironment

import gunicorn_h1c
from gunicorn import http, util
from gunicorn.http import wsgi
from gunicorn.http.body import LengthReader

from inference.api.handler import find_view, respond
from inference.api.http.messages import STATUS_LINES, Reply
from inference.api.http.views import ApiView
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest, ServerError
from inference.monitoring.access_log import request_id
from ortsite.worker.connection import SMALL_REQUEST, STALL_SECONDS, Body, Connection, Work
from ortsite.wsgi import is_page

LONGEST_HEAD = 8192
UNUSUAL_HEADERS = {"EXPECT", "UPGRADE", "TRANSFER-ENCODING"}
# The starts of the names of all headers that gunicorn or the API reads.
READ_HEADERS = (
    *(b"accept-encoding", b"authorization", b"connection", b"content", b"expect", b"host"),
    *(b"inference-", b"origin", b"script", b"transfer", b"upgrade", b"x-forwarded-"),
)
PER_CONNECTION = ("wsgi.input", "wsgi.early_hints", "gunicorn.socket", "REMOTE_PORT")


def error_message(error: ServerError, status: int | None = None) -> bytes:
    """Returns a whole reply, for a request that the application has not answered."""
    body = dumps(error.as_json())
    return (
        f"HTTP/1.1 {STATUS_LINES[status or error.status]}\r\nConnection: close\r\n"
        f"X-Request-Id: {request_id()}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode() + body


def write_error(sock: socket.socket, status: int, reason: str, text: str) -> None:
    """Replaces gunicorn's own, which writes HTML."""
    util.write_nonblock(
        sock, error_message((ServerError if status == 500 else BadRequest)(text or reason), status)
    )


@lru_cache(maxsize=2)
def _standard_headers(second: int) -> str:
    return f"\r\nServer: gunicorn\r\nDate: {formatdate(second, usegmt=True)}\r\nConnection: "


def _head(reply: Reply, stays_open: bool) -> bytes:
    parts = [
        "HTTP/1.1 ",
        STATUS_LINES[reply.status],
        _standard_headers(int(time.time())),
        "keep-alive\r\n" if stays_open else "close\r\n",
        *[f"{name}: {value}\r\n" for name, value in reply.headers],
        "\r\n",
    ]
    return "".join(parts).encode("latin-1")


class Http:
    """The Dialect of HTTP. The loop calls it, and it hands slow work to a thread."""

    def __init__(self, worker: Any, server: Any) -> None:
        self._worker = worker
        self._server = server
        self.idle_seconds: float = worker.cfg.keepalive
        self._prepare = lru_cache(maxsize=256)(self._parse)
        self._environ = lru_cache(maxsize=1024)(self._build_environ)

    def stalled(self) -> bytes:
        return error_message(
            BadRequest(f"the request was cut short, or stalled for {STALL_SECONDS} seconds"), 408
        )

    def failure(self, error: ServerError) -> bytes:
        return error_message(error)

    def advance(self, conn: Connection) -> Work | bool:
        received = conn.received
        start = received.find(b"\r\n\r\n", 0, LONGEST_HEAD) + 4
        if start < 4:
            may_be_head = (
                len(received) < LONGEST_HEAD and received[:1].isupper() and b"\n\n" not in received
            )
            return False if may_be_head else self._leave_to_stock(conn)
        prepared = self._prepare(received[:start], conn.client[0])
        if prepared is None or not self._worker.alive:
            return self._leave_to_stock(conn)
        template, length = prepared
        end = start + length
        if len(received) < end <= SMALL_REQUEST:
            return False
        environ = template.copy()
        view = find_view(environ)
        if len(received) < end or not view.is_inline():
            conn.received = received[start:]
            return partial(self._answer_on_thread, conn, view, length)
        environ["wsgi.input"] = io.BytesIO(received[start:end])
        conn.received = received[end:]
        reply = respond(view)
        if reply.status == 503:
            self._worker.refusals += 1
        return conn.send_now(_head(reply, stays_open=True) + reply.body)

    def _parse(self, head: bytes, address: str) -> tuple[WSGIEnvironment, int] | None:
        """Returns the environ and body length of a plain API request, or None for any other."""
        try:
            parsed = gunicorn_h1c.parse_request(head)
        except (gunicorn_h1c.ParseError, gunicorn_h1c.IncompleteError):
            return None
        if parsed["consumed"] != len(head):
            return None
        # A tracing header makes every head unique, so what nothing reads is left out of the key.
        lines = [
            b"%s: %s" % pair
            for pair in parsed["headers"]
            if pair[0].lower().startswith(READ_HEADERS)
        ]
        prepared = self._environ(
            b"\r\n".join([head[: head.index(b"\r\n")], *lines, b"\r\n"]), address
        )
        given = [value for name, value in parsed["headers"] if name.lower() == b"x-request-id"]
        if prepared and given:
            environ, length = prepared
            return environ | {"HTTP_X_REQUEST_ID": b",".join(given).decode("latin-1")}, length
        return prepared

    def _build_environ(self, head: bytes, address: str) -> tuple[WSGIEnvironment, int] | None:
        cfg, client = self._worker.cfg, (address, 0)
        try:
            request = next(http.get_parser(cfg, [head], client))
            is_plain = (
                request.method in ("GET", "POST")
                and request.version == (1, 1)
                and not request.should_close()
                and not any(name in UNUSUAL_HEADERS for name, _ in request.headers)
                and isinstance(request.body.reader, LengthReader)
                and not request.unreader.take_buffered()
            )
            if not is_plain:
                return None
            _, environ = wsgi.create(request, None, client, self._server, cfg)
        except Exception:  # The stock worker will meet the same error, and answer it.
            return None
        if is_page(environ["PATH_INFO"]):
            return None
        for name in PER_CONNECTION:
            del environ[name]
        environ["wsgi.multithread"] = True
        return environ, request.body.reader.length

    def _answer_on_thread(self, conn: Connection, view: ApiView, length: int) -> bool:
        view.request.META["wsgi.input"] = stream = Body(conn, length)
        reply, stays_open = respond(view), bool(self._worker.alive)
        return conn.send_all(_head(reply, stays_open), reply.body) and stays_open and stream.drain()

    def _leave_to_stock(self, conn: Connection) -> Callable[[], bool]:
        return partial(self._worker.handle_as_stock, conn)
