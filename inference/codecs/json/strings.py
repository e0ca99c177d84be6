"""Reads a large array of strings from its text. It only accepts, and so words no error."""

import math

import numpy as np
import simdjson

from inference.codecs.json.values import HIGHEST_RANK
from inference.schema.element_types import Array
from inference.schema.packed_strings import WORTH_PACKING, PackedStrings, windows


def read_packed(value: simdjson.Array) -> PackedStrings | None:
    shape: list[int] = []
    first: object = value
    while type(first) is simdjson.Array and (size := len(first)):
        shape.append(size)
        first = first[0]
    if type(first) is not str or math.prod(shape) < WORTH_PACKING or len(shape) > HIGHEST_RANK:
        return None
    # The parser has checked the UTF-8. It writes no spaces, and escapes only what it must, as NUL.
    text: bytes = value.mini
    if b"\\" in text:
        return None
    quotes = np.flatnonzero(np.frombuffer(text, np.uint8) == ord('"'))
    if quotes.size != 2 * math.prod(shape):
        return None
    starts, ends = quotes[::2] + 1, quotes[1::2]
    if not _has_shape(text, ends.reshape(shape)):
        return None
    packed = PackedStrings.cut(text, starts, ends - starts)
    return None if packed is None else packed.reshape(shape)


def _has_shape(text: bytes, ends: Array) -> bool:
    """Says whether all that follows each closing quote, up to the next string, is as it must be."""
    for closed in range(ends.ndim):
        gap = b'"' + b"]" * closed + b"," + b"[" * closed + b'"'
        # After these strings, that many arrays end and the one around them goes on.
        before_gap = ends.reshape(*ends.shape[: ends.ndim - closed], -1)[..., :-1, -1]
        if (windows(text, len(gap))[before_gap] != gap).any():
            return False
    return text[ends.flat[-1] + 1 :] == b"]" * ends.ndim
