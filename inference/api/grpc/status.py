"""How gRPC says that a call has ended."""

from enum import IntEnum
from urllib.parse import quote

from inference.errors import BadRequest, ServerError, Unavailable

type Headers = list[tuple[bytes, bytes]]

# Clients fail a call whose trailers are over 8 KiB, and nginx one whose are over 4 KiB.
LONGEST_MESSAGE = 3000
PRINTABLE = "".join(map(chr, range(0x20, 0x7F))).replace("%", "")


class Code(IntEnum):
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    UNAUTHENTICATED = 16


BY_HTTP_STATUS = {
    400: Code.INVALID_ARGUMENT,
    401: Code.UNAUTHENTICATED,
    403: Code.PERMISSION_DENIED,
    404: Code.NOT_FOUND,
    405: Code.UNIMPLEMENTED,
    409: Code.FAILED_PRECONDITION,
    413: Code.RESOURCE_EXHAUSTED,
    415: Code.UNIMPLEMENTED,
    429: Code.RESOURCE_EXHAUSTED,
    503: Code.UNAVAILABLE,
    504: Code.DEADLINE_EXCEEDED,
}
SUCCESS: Headers = [(b"grpc-status", b"0")]


class Unstorable(BadRequest):
    """A file to load has a name that no disk takes. Triton's clients expect INTERNAL for that."""


def code_of(error: ServerError) -> Code:
    if isinstance(error, Unstorable):
        return Code.INTERNAL
    return BY_HTTP_STATUS.get(error.status, Code.INTERNAL)


def trailers(error: ServerError | None) -> Headers:
    if error is None:
        return SUCCESS
    text = error.message[:LONGEST_MESSAGE]
    while len(encoded := quote(text, PRINTABLE)) > LONGEST_MESSAGE:
        text = text[: len(text) * 3 // 4]
    if text != error.message:
        encoded += "..."
    headers = [
        (b"grpc-status", b"%d" % code_of(error)),
        (b"grpc-message", encoded.strip().encode()),
    ]
    if isinstance(error, Unavailable):  # A client with a retry policy obeys the second.
        headers.append((b"retry-after", b"%d" % error.retry_after))
        headers.append((b"grpc-retry-pushback-ms", b"%d" % (error.retry_after * 1000)))
    return headers
