"""The request and reply that the API's views use. Django's and DRF's own cost more than a run."""

import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.types import WSGIEnvironment

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.served_version import ServedVersion
from inference.codecs.compression import inflate
from inference.codecs.json.budget import parse_settings
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest, ServerError, TooLarge, Unavailable
from inference.lifecycle.startup import current_worker
from inference.monitoring.access_log import request_id
from inference.monitoring.tracing.spans import Trace
from inference.monitoring.tracing.tracer import Tracer
from inference.schema.option_kinds import Body
from inference.system import memory
from inference.system.tars import Tar
from inference.wording import quote, size_text

JSON = "application/json"  # With a charset, kserve's client would hide an error's text.
PLAIN_TEXT = "text/plain"
BINARY = "application/octet-stream"
TRACEPARENT = "HTTP_TRACEPARENT"
STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}
PAYLOAD_LIMIT: int = settings.REQUEST_PAYLOAD_LIMIT
NOBODY = Caller(memory.STRANGER, None, is_anonymous=True)


class ApiRequest:
    """One request, which one thread at a time works on. META and `user` are DRF's names."""

    __slots__ = (
        "META",
        "catalogue",
        "id",
        "is_gone",
        "left",
        "method",
        "served",
        "started",
        "trace",
        "user",
        "worker",
    )

    def __init__(self, environ: WSGIEnvironment) -> None:
        self.started = time.perf_counter()
        self.META = environ
        self.id = request_id(environ.get("HTTP_X_REQUEST_ID"))
        self.served: ServedVersion | None = None  # the version that an inference went to
        self.method: str = environ["REQUEST_METHOD"]
        self.worker = current_worker()
        tracer = self.worker.tracer
        self.trace: Trace | None = None
        if tracer and tracer.takes(environ.get(TRACEPARENT)):
            self.trace = begin_trace(tracer, environ, self.id)
        self.catalogue = self.worker.follower.current()
        self.user = NOBODY
        self.is_gone: Callable[[], bool] | None = None  # Only our own worker can tell.
        # The body's bytes that are still unread, or None if it is chunked.
        self.left: int | None = None
        if (length := environ.get("CONTENT_LENGTH", "")).isdecimal():
            self.left = int(length)
        elif not environ.get("wsgi.input_terminated"):
            self.left = 0

    def latest_catalogue(self) -> Catalogue:
        """Unlike `catalogue`, this has any change that the request has made."""
        return self.worker.follower.current()

    def read(self, size: int, method: str = "read") -> bytes:
        """Returns `size` bytes of the body, or fewer only at its end."""
        if (left := self.left) is not None:
            size = size if size < left else left
            self.left = left - size
        try:
            block: bytes = getattr(self.META["wsgi.input"], method)(size)
        except ServerError:
            raise
        except BlockingIOError, TimeoutError:
            raise BadRequest("the body stopped arriving") from None
        except Exception:  # Each WSGI server has its own exceptions for a broken body.
            raise BadRequest("the body was cut short, or its chunks are malformed") from None
        if left is not None and len(block) < size:
            raise BadRequest("the body ended before its Content-Length")
        return block

    def read_rest(self) -> bytes | memoryview:
        """Returns the rest of a body of known length. Our own worker gives it with no copy."""
        is_ours = hasattr(self.META["wsgi.input"], "read_in_place")
        return self.read(PAYLOAD_LIMIT, "read_in_place" if is_ours else "read")

    def check_length(self) -> None:
        if self.left is not None and self.left > PAYLOAD_LIMIT:
            raise too_large()

    def body(self) -> bytes:
        if (self.left or 0) > PAYLOAD_LIMIT:
            raise too_large()
        body = self.read(PAYLOAD_LIMIT + 1)
        if len(body) > PAYLOAD_LIMIT:
            raise too_large()
        encoding = self.META.get("HTTP_CONTENT_ENCODING")
        return inflate(body, encoding, PAYLOAD_LIMIT) if encoding else body

    def json(self, described: Body) -> dict[str, Any]:
        """Parses the body, whatever its Content-Type says, and checks none of its fields."""
        largest = described.largest or PAYLOAD_LIMIT
        self.check_length()
        check_size(self.left or 0, largest)
        check_size(len(body := self.body()), largest)
        return {} if described.may_be_empty and not body.strip() else parse_settings(body)

    def fields(self, described: Body) -> dict[str, Any]:
        return described.clean(self.json(described), "the body")

    def query(self) -> dict[str, str]:
        given: dict[str, str] = {}
        for name, value in parse_qsl(self.META.get("QUERY_STRING", ""), keep_blank_values=True):
            if given.setdefault(name, value) != value:
                raise BadRequest(f"the query: {quote(name)} is given more than once")
        return given


def begin_trace(tracer: Tracer, environ: WSGIEnvironment, own_id: str) -> Trace:
    """Only an inference is ever ended and sent, which the data plane does."""
    return tracer.begin("http", own_id, environ.get(TRACEPARENT), environ.get("HTTP_TRACESTATE"))


def check_size(size: int, largest: int) -> None:
    if size > largest:
        raise TooLarge(f"this call's body is over its limit of {size_text(largest)}")


def too_large() -> TooLarge:
    return TooLarge(
        f"the body is over the limit of {size_text(PAYLOAD_LIMIT)} ({PAYLOAD_LIMIT} bytes, "
        "--request-payload-limit)"
    )


class Reply:
    __slots__ = ("body", "headers", "status", "stream")

    def __init__(self, body: bytes, content_type: str = JSON, status: int = 200) -> None:
        self.body = body
        self.stream: Tar | None = None  # This goes in place of `body`, a block at a time.
        self.status = status
        self.headers = [("Content-Type", content_type)]


def json_reply(value: Any, status: int = 200) -> Reply:
    return Reply(dumps(value), JSON, status)


def no_content() -> Reply:
    return Reply(b"", JSON, 204)


def error_reply(error: ServerError, body: Any = None) -> Reply:
    reply = json_reply(body or error.as_json(), error.status)
    if error.status == 401:
        reply.headers.append(("WWW-Authenticate", "Bearer"))
    elif isinstance(error, Unavailable):
        reply.headers.append(("Retry-After", str(error.retry_after)))
    return reply
