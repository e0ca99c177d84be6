"""Failures that a caller is told about. The class says whose fault it is."""

from collections.abc import Iterator
from contextlib import contextmanager


class ServerError(Exception):
    """The message is shown to the caller as it is, over whichever protocol they used."""

    status = 500
    error_type = "runtime_error"

    def as_json(self) -> dict[str, str]:
        # A name quoted from a request may hold a lone surrogate, which JSON cannot carry.
        message = str(self).encode(errors="backslashreplace").decode()
        return {"error": message, "error_type": self.error_type}


class BadRequest(ServerError):
    status = 400
    error_type = "bad_request_error"


class LoadFailed(BadRequest):
    """The model, or the options it was given, cannot be loaded."""


class Unauthorized(ServerError):
    status = 401
    error_type = "unauthorized_error"


class Forbidden(ServerError):
    status = 403
    error_type = "forbidden_error"


class NotFound(ServerError):
    status = 404
    error_type = "not_found_error"


class MethodNotAllowed(ServerError):
    status = 405
    error_type = "method_not_allowed_error"


class Conflict(ServerError):
    status = 409
    error_type = "conflict_error"


class TooLarge(ServerError):
    status = 413
    error_type = "payload_too_large_error"


class UnsupportedEncoding(ServerError):
    status = 415
    error_type = "unsupported_encoding_error"


class Unavailable(ServerError):
    status = 503
    error_type = "unavailable_error"


class DeviceFull(Unavailable):
    """The GPU has no memory left."""


class DeviceLost(Unavailable):
    """CUDA has failed in a way that only a new process recovers from."""


class TimedOut(ServerError):
    status = 504
    error_type = "timeout_error"


@contextmanager
def blaming(what: object) -> Iterator[None]:
    """Start the message of any error in the block with what it was about."""
    try:
        yield
    except ServerError as error:
        raise type(error)(f"{what}: {error}") from None
