"""A call as a whole: whether it may go on, which messages it takes, and what frames its replies."""

from collections.abc import Callable, Iterable

from inference.api.grpc import status
from inference.api.grpc.health import watched_status
from inference.api.grpc.metadata import Metadata, overdue
from inference.api.grpc.methods import METHODS, UNKNOWN, Method
from inference.api.grpc.requests import Reply, Request
from inference.api.grpc.status import Headers
from inference.api.http.ignored import list_ignored
from inference.api.http.messages import PAYLOAD_LIMIT, check_size, too_large
from inference.errors import BadRequest, MethodNotAllowed, ServerError, Unauthorized
from inference.lifecycle.startup import current_worker
from inference.monitoring import access_log
from inference.serving.failures import as_server_error
from inference.wording import quote

OPENING: Headers = [(b":status", b"200"), (b"content-type", b"application/grpc")]
ENCODINGS = b"grpc-accept-encoding", b"identity,deflate,gzip"
LOWER_CASE = "In gRPC's metadata, write the name `authorization` in lower case"


class Rpc:
    """The worker's loop calls it, so it never waits."""

    trailers = staticmethod(status.trailers)
    overdue = staticmethod(overdue)

    def __init__(self, headers: Iterable[tuple[bytes, bytes]], peer: str) -> None:
        self._metadata = Metadata(headers, peer)
        self._method: Method = METHODS.get(self._metadata.path, UNKNOWN)
        self.takes_many, self.is_watch = self._method.takes_many, self._method.is_watch
        self._told = b""  # by a watch

    @property
    def deadline(self) -> float:
        return self._metadata.deadline

    @property
    def caller_name(self) -> str:
        return self._metadata.caller_name

    @property
    def memory(self) -> int:
        return self._metadata.memory

    def open(self) -> ServerError | None:
        """Returns the refusal of a call that may not go on, before any of its bytes are kept."""
        metadata, method, worker = self._metadata, self._method, current_worker()
        try:
            metadata.check()
            if method is UNKNOWN:
                raise MethodNotAllowed(f"there is no method {quote(metadata.path)}")
            if method.scope is None:
                return None
            caller = metadata.identify(worker.follower.current())
            caller.require(method.scope)
        except Unauthorized as error:
            has_key = metadata.text(b"authorization")
            return self.refuse(error if has_key else error.adding(LOWER_CASE))
        except Exception as error:
            return self.refuse(as_server_error(error))
        is_screened = method.is_inference and not method.takes_many
        if is_screened and (
            failure := worker.plane.screen(caller, metadata.id, metadata.begin_trace())
        ):
            return self._logged(failure.error)
        return None

    def check_prefix(self, flag: int, length: int) -> bool:
        """Takes what comes before a message, and says whether that is compressed."""
        if flag > 1 or (flag and self._metadata.encoding == "identity"):
            raise BadRequest(
                "a message must begin with the byte 0, or with 1 under a grpc-encoding"
            )
        if length > PAYLOAD_LIMIT:
            raise too_large()
        check_size(length, self._method.largest)
        return flag == 1

    def request(
        self, message: bytes | memoryview, is_compressed: bool, is_gone: Callable[[], bool]
    ) -> Request:
        return self._method.request(self._metadata, message, is_compressed, is_gone)

    def refuse(self, error: ServerError) -> ServerError:
        """Counts and logs a call that ends without a request to do so."""
        if self._method.is_inference:
            metadata = self._metadata
            current_worker().plane.refuse(
                error, metadata.caller, metadata.id, metadata.begin_trace()
            )
        return self._logged(error.detach())

    def _logged(self, error: ServerError) -> ServerError:
        if access_log.IS_ON:
            metadata = self._metadata
            metadata.log("", error.status, 0, metadata.arrived, metadata.id, "")
        return error

    def news(self) -> Reply | None:
        """Returns a watch's next reply, if its last one is no longer true."""
        latest = watched_status(self._told)
        if latest == self._told:
            return None
        self._told = latest
        return Reply(latest)

    def headers(self, reply: Reply | None, error: ServerError | None = None) -> Headers:
        """`reply` is the first, if there is one yet."""
        headers = [*OPENING, (b"x-request-id", self._metadata.id.encode())]
        if error:
            headers.append(ENCODINGS)
            if not self._metadata.is_grpc:  # Any other client would take a 200 for a success.
                headers[0] = b":status", b"415"
        if reply:
            if reply.version:
                headers.append((b"x-model-version", reply.version.encode()))
            if reply.ignored:
                headers.append((b"x-ignored", list_ignored(reply.ignored).encode()))
            if self.is_watch:
                self._told = reply.body
        return headers
