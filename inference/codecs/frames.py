"""The TCP protocol's framing: a fixed header, then JSON, then any posted bytes."""

import struct
from enum import IntEnum
from typing import NamedTuple

from inference.errors import BadRequest, TooLarge
from inference.wording import size_text

HEADER = struct.Struct(">hqqq")
ERROR = -1


class FrameType(IntEnum):
    CREATE = 1
    EXECUTE = 5
    DESTROY = 9
    LIST = 21
    GET = 22


FRAME_TYPES = {kind.value: kind for kind in FrameType}


class Header(NamedTuple):
    type: int
    json_length: int
    post_length: int


def read_header(raw: bytes, json_limit: int, post_limit: int) -> Header:
    """After an error from here, the next frame's start is unknown and the connection must close."""
    kind, length, json_length, post_length = HEADER.unpack_from(raw)
    if json_length < 0 or post_length < 0 or length != json_length + post_length:
        raise BadRequest(
            f"bad header: length ({length}) must be json_length ({json_length}) plus post_length "
            f"({post_length}), as big-endian integers from 0 up"
        )
    if json_length > json_limit:
        raise TooLarge(
            f"the JSON is over the limit of {size_text(json_limit)} (--request-payload-limit)"
        )
    if post_length > post_limit:
        raise TooLarge(
            f"the model is over the limit of {size_text(post_limit)} (--model-upload-limit)"
        )
    if post_length and kind != FrameType.CREATE:
        raise BadRequest(
            f"bad header: only create (type 1) takes post bytes, and this is type {kind}"
        )
    return Header(kind, json_length, post_length)


def header(kind: int, json_length: int) -> bytes:
    return HEADER.pack(kind, json_length, json_length, 0)


def frame(kind: int, json: bytes) -> bytes:
    return header(kind, len(json)) + json
