"""What a call's headers say: its method, its key, its deadline and its encoding."""

import math
import re
import time
from collections.abc import Iterable

from inference.api.http.addresses import client_address
from inference.api.http.authentication import identify_caller
from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.codecs.compression import WINDOW_BITS
from inference.errors import BadRequest, TimedOut, UnsupportedEncoding, unexpected
from inference.lifecycle.startup import current_worker
from inference.monitoring import access_log
from inference.monitoring.tracing.spans import Trace
from inference.system.memory import STRANGER
from inference.wording import quote

READ_HEADERS = {
    *(b":method", b":path", b"authorization", b"content-type", b"grpc-encoding", b"grpc-timeout"),
    *(b"traceparent", b"tracestate", b"triton_grpc_error", b"x-forwarded-for", b"x-request-id"),
}
CONTENT_TYPES = ("application/grpc", "application/grpc+proto")
TIMEOUT = re.compile(r"([0-9]{1,8})([HMSmun])")
SECONDS = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}


class Metadata:
    """It is read on the loop. After `check`, the threads of the call's requests share it."""

    def __init__(self, headers: Iterable[tuple[bytes, bytes]], peer: str) -> None:
        self._headers = {name: value for name, value in headers if name in READ_HEADERS}
        self._peer = peer
        self.arrived = time.monotonic()
        self.deadline = math.inf
        self.path = self.text(b":path")
        self.id = access_log.request_id(self.text(b"x-request-id"))
        self.encoding = self.text(b"grpc-encoding") or "identity"
        self.caller: Caller | None = None
        self._credentials = {"HTTP_AUTHORIZATION": self.text(b"authorization")}

    def text(self, name: bytes) -> str:
        return self._headers.get(name, b"").decode("latin-1")

    @property
    def is_grpc(self) -> bool:
        return self.text(b"content-type").partition(";")[0] in CONTENT_TYPES

    @property
    def caller_name(self) -> str:
        return self.caller.name if self.caller else STRANGER

    @property
    def memory(self) -> int:
        """Some headers are kept as text too."""
        return 2 * sum(map(len, self._headers.values()))

    def check(self) -> None:
        if not self.is_grpc:
            rule = "this port is for gRPC, so content-type must be application/grpc"
            raise UnsupportedEncoding(rule)
        if self._headers.get(b":method") != b"POST":
            raise BadRequest("a gRPC call is a POST")
        if self.encoding != "identity" and self.encoding not in WINDOW_BITS:
            rule = "grpc-encoding must be gzip or deflate"
            raise UnsupportedEncoding(f"{rule}, got {quote(self.encoding)}", rule)
        if timeout := self.text(b"grpc-timeout"):
            if not (match := TIMEOUT.fullmatch(timeout)):
                raise unexpected("grpc-timeout", "a number and a unit, as in 250m", quote(timeout))
            self.deadline = self.arrived + int(match[1]) * SECONDS[match[2]]

    def identify(self, catalogue: Catalogue) -> Caller:
        """Each request of a stream asks again, so that a key that is revoked stops at once."""
        self.caller = caller = identify_caller(self._credentials, catalogue)
        return caller

    def begin_trace(self) -> Trace | None:
        """Each request of a stream has a trace of its own, under the same parent."""
        tracer = current_worker().tracer
        if tracer and tracer.takes(parent := self.text(b"traceparent")):
            return tracer.begin("grpc", self.id, parent, self.text(b"tracestate"))
        return None

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise overdue()
        return left

    def log(
        self, subject: str, status: int, size: int, started: float, own_id: str, version: str
    ) -> None:
        forwarded = self.text(b"x-forwarded-for")
        access_log.log_access(
            client_address({"REMOTE_ADDR": self._peer, "HTTP_X_FORWARDED_FOR": forwarded}),
            "gRPC",
            f"{self.path.rpartition('/')[2]} {subject}".strip()[:500],
            status,
            size,
            time.monotonic() - started,
            caller=self.caller_name,
            request=own_id,
            version=version or "-",
        )


def overdue() -> TimedOut:
    return TimedOut("the call's deadline has passed")
