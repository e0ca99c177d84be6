"""Turns the head of an HTTP request into its environ, with gunicorn's own parser.

A client sends the same few heads over and over, so the result is kept.
"""

from functools import lru_cache
from typing import Any, NamedTuple
from wsgiref.types import WSGIEnvironment

import gunicorn_h1c
from gunicorn import http
from gunicorn.http import errors, wsgi

from inference.errors import BadRequest
from inference.monitoring.tracing.variables import IS_WANTED
from ortsite.wsgi import is_page

LONGEST_HEAD = 65536
LONGEST_KEPT = 8192
# The starts of the names of all headers that gunicorn or the API reads.
READ_HEADERS = (
    *(b"accept", b"authorization", b"connection", b"content", b"expect", b"host"),
    *(b"if-", b"inference-", b"origin", b"script", b"transfer", b"upgrade", b"x-forwarded-"),
)
# These differ in every request, so they are kept apart from the head that is looked up.
UNIQUE_HEADERS = {b"x-request-id": "HTTP_X_REQUEST_ID"}
if IS_WANTED:
    UNIQUE_HEADERS |= {b"traceparent": "HTTP_TRACEPARENT", b"tracestate": "HTTP_TRACESTATE"}
PER_CONNECTION = ("wsgi.early_hints", "gunicorn.socket", "REMOTE_PORT")
# Requests of one form may differ in these, as no answer depends on them.
PER_REQUEST = ("CONTENT_LENGTH", "HTTP_X_FORWARDED_FOR", "REMOTE_ADDR")
STATUSES = {
    errors.LimitRequestLine: 414,
    errors.ExpectationFailed: 417,
    errors.LimitRequestHeaders: 431,
    errors.UnsupportedTransferCoding: 501,
}


class BadHead(BadRequest):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Head(NamedTuple):
    environ: WSGIEnvironment  # It is shared, so each request takes a copy.
    length: int | None  # of the body, or None if that is chunked
    invitation: bytes  # what the client waits for before it sends the body
    stays_open: bool
    is_page: bool
    form: str = ""  # Requests that have the same one may be answered as a group.


class _Recorder:
    """Stands in for the socket, to which gunicorn would send `100 Continue` unasked."""

    sent = b""

    def send(self, data: bytes) -> None:
        self.sent = data


class Heads:
    """Owns the parsed heads of one listener. Only the loop calls it."""

    def __init__(self, cfg: Any, server: Any, scheme: str) -> None:
        self._cfg, self._server, self._scheme = cfg, server, scheme
        self.parse_usual = lru_cache(maxsize=256)(self._parse_what_is_read)
        self._parse_kept = lru_cache(maxsize=1024)(self._parse_with_form)

    def _parse_what_is_read(self, text: bytes, address: str) -> tuple[Head, dict[str, str]]:
        """Returns a head that many requests share, and what this one adds to its environ.

        A tracing header makes every head unique, so what nothing reads is left out.
        """
        try:
            parsed = gunicorn_h1c.parse_request(text)
        except gunicorn_h1c.ParseError, gunicorn_h1c.IncompleteError:
            return self.parse(text, address), {}
        lines = [text[: text.index(b"\r\n")]]
        unique: dict[str, str] = {}
        for pair in parsed["headers"]:
            if (name := pair[0].lower()).startswith(READ_HEADERS):
                lines.append(b"%s: %s" % pair)
            elif key := UNIQUE_HEADERS.get(name):
                value = pair[1].decode("latin-1")
                unique[key] = f"{unique[key]},{value}" if key in unique else value
        head = self._parse_kept(b"\r\n".join(lines) + b"\r\n\r\n", address)
        if head.is_page or parsed["consumed"] != len(text):
            return self.parse(text, address), {}
        return head, unique

    def _parse_with_form(self, text: bytes, address: str) -> Head:
        head = self.parse(text, address)
        environ = head.environ
        if head.is_page or head.invitation or environ["QUERY_STRING"] or not head.stays_open:
            return head
        texts = [pair for pair in environ.items() if type(pair[1]) is str]
        return head._replace(form=repr([pair for pair in texts if pair[0] not in PER_REQUEST]))

    def parse(self, text: bytes, address: str) -> Head:
        """Raises BadHead, unless the text is exactly one whole head."""
        client, recorder = (address, 0), _Recorder()
        try:
            request = next(http.get_parser(self._cfg, [text], client))
            _, environ = wsgi.create(request, recorder, client, self._server, self._cfg)
        except errors.ParseException as error:
            raise BadHead(str(error), STATUSES.get(type(error), 400)) from None
        except errors.NoMoreData, StopIteration:
            raise BadHead("this is not the head of an HTTP request") from None
        if request.unreader.take_buffered():
            raise BadHead("each line of a request's head must end with CR LF")
        if request.version >= (1, 1) and "HTTP_HOST" not in environ:
            raise BadHead("an HTTP/1.1 request needs a Host header")
        for name in PER_CONNECTION:
            del environ[name]
        environ = {**environ, "wsgi.input": None, "wsgi.multithread": True}
        if self._scheme == "https":
            environ["wsgi.url_scheme"] = "https"
        length = getattr(request.body.reader, "length", None)
        invitation = recorder.sent if length != 0 else b""
        stays_open = not request.should_close()
        return Head(environ, length, invitation, stays_open, is_page(environ["PATH_INFO"]))
