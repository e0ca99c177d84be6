"""Failures that a caller is told about. The class says whose fault it is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self


class ServerError(Exception):
    """The message is shown to the caller as it is, over whichever protocol they used."""

    status = 500
    error_type = "runtime_error"

    def __init__(self, message: str, without_values: str = "") -> None:
        """A message that quotes a caller's values must come with a wording that does not."""
        super().__init__(message)
        self._without_values = without_values

    @property
    def message(self) -> str:
        return _encodable(str(self))

    @property
    def without_values(self) -> str:
        """Returns the message as it may be stored."""
        return _encodable(self._without_values or str(self))

    def about(self, subject: object) -> None:
        """Starts the message with what it is about."""
        if self._without_values:
            self._without_values = f"{subject}: {self._without_values}"
        self.args = (f"{subject}: {self}",)

    def adding(self, sentence: str) -> Self:
        """Ends the message with a further sentence, unless that is empty or is there already."""
        if sentence not in str(self):
            if self._without_values:
                self._without_values = _join(self._without_values, sentence)
            self.args = (_join(str(self), sentence),)
        return self

    def detach(self) -> Self:
        """Drops what leads back to the request, whose body would else stay until a collection."""
        self.__traceback__ = self.__context__ = self.__cause__ = None
        return self

    def as_json(self) -> dict[str, str]:
        return {"error": self.message, "error_type": self.error_type}


def _join(first: str, second: str) -> str:
    return f"{first} {second}" if first.endswith("?") else f"{first}. {second}"


def _encodable(text: str) -> str:
    """A name that is quoted from a request may hold a lone surrogate, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()


class BadRequest(ServerError):
    status = 400
    error_type = "bad_request_error"


class WrongTask(BadRequest):
    """The version cannot do what it was called for."""


class WrongInputs(BadRequest):
    """A request for tensors has none of the model's inputs, and may be meant for its task."""


class MissingColumns(BadRequest):
    """A file lacks some of the model's columns."""


class Blank(BadRequest):
    """A row has a blank (null or NaN) for which the model cannot answer."""

    row: int
    columns: Mapping[str, Sequence[int]]  # by input, the positions of the row's blanks

    @classmethod
    def at(cls, row: int, columns: Mapping[str, Sequence[int]], places: str) -> Self:
        error = cls(
            f"row {row}, {places}: expected a number, as the model cannot answer for a blank (null "
            "or NaN). Fill it in, or export the model with an imputer"
        )
        error.row, error.columns = row, columns
        return error


class TooManyTokens(BadRequest):
    """A text is longer than the model takes, and was not to be cut."""


class EmptyInput(BadRequest):
    """There are no texts, or one of them has no tokens."""


class LoadFailed(BadRequest):
    """The model, or the options it was given, cannot be loaded."""


class ProviderFailed(LoadFailed):
    """An execution provider did not start. The runtime says why only in its log."""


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


class PreconditionFailed(Conflict):
    status = 412


class TooLarge(ServerError):
    status = 413
    error_type = "payload_too_large_error"


class UnsupportedEncoding(ServerError):
    status = 415
    error_type = "unsupported_encoding_error"


class Unavailable(ServerError):
    status = 503
    error_type = "unavailable_error"
    retry_after = 1  # in whole seconds


class Overloaded(Unavailable):
    """More requests are waiting than can be answered."""


class RateLimited(Unavailable):
    """The caller's key is at one of its limits."""

    status = 429
    error_type = "rate_limit_error"

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class DeviceFull(Unavailable):
    """The GPU has no memory left."""


class DeviceUnreachable(Unavailable):
    """CUDA does not start on a GPU that the host has, as when other programs have filled it."""


class DeviceLost(Unavailable):
    """CUDA has failed in a way that only a new process recovers from."""


class TimedOut(ServerError):
    status = 504
    error_type = "timeout_error"


class CallerGone(TimedOut):
    def __init__(self, message: str = "the caller had left before the request's run") -> None:
        super().__init__(message)


def unexpected(where: str, expected: str, got: str) -> BadRequest:
    """Returns the error for a wrong value. `got` describes that value, and is never stored."""
    return BadRequest(f"{where}: expected {expected}, got {got}", f"{where}: expected {expected}")


@contextmanager
def blaming(subject: object) -> Iterator[None]:
    """Starts the message of any error in the block with what it was about."""
    try:
        yield
    except ServerError as error:
        error.about(subject)
        raise
