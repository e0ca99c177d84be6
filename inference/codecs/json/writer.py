"""Writes replies as strict JSON, with NaN and the infinities as strings."""

import math
from collections.abc import Iterator
from itertools import batched, takewhile
from typing import Any

import numpy as np
import orjson

from inference.codecs.json.budget import memory_of
from inference.schema.element_types import BY_DTYPE, Array
from inference.schema.packed_strings import unpacked
from inference.system.memory import HOLDING
from inference.system.pacing import CODEC_STRETCH_SECONDS, paced

OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
WORDS = np.array([b'"NaN"', b'"Infinity"', b'"-Infinity"'], object)
PIECE = 4096  # orjson holds the GIL throughout, and takes about 0.1 ms for this many floats.
WORTH_CUTTING = 4 * PIECE
MOST_COUNTED = 32  # The items of anything longer are taken to be like the first.


def dumps(value: Any) -> bytes:
    """A request that has a thread writes a large value in pieces, and lets the loop in between."""
    if HOLDING.get() and _count_values(value) > WORTH_CUTTING:
        return b"".join(paced(_pieces(value), CODEC_STRETCH_SECONDS))
    return _dump_whole(value)


def _count_values(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    if type(value) not in (dict, list):
        return 1
    items = value.values() if type(value) is dict else value
    if len(items) > MOST_COUNTED:
        return len(items) * _count_values(next(iter(items)))
    return sum(map(_count_values, items))


def _pieces(value: Any) -> Iterator[bytes]:
    count = _count_values(value)
    if count <= PIECE:
        yield bytes(memoryview(_dump_whole(value)))  # orjson's own keeps a buffer of 4 KB or more.
        return
    step = PIECE * len(value) // count  # the items in a piece, or 0 if one is too many
    if type(value) is dict and len(value) > MOST_COUNTED and step:
        for at, items in enumerate(batched(value.items(), step, strict=False)):
            yield (b"," if at else b"{") + _dump_whole(dict(items))[1:-1]
        yield b"}"
    elif type(value) is dict:
        for at, (key, item) in enumerate(value.items()):
            yield (b"," if at else b"{") + _dump_whole({key: 0})[1:-2]
            yield from _pieces(item)
        yield b"}"
    else:
        for at in range(0, len(value), step or 1):
            yield b"," if at else b"["
            yield from [_dump_whole(value[at : at + step])[1:-1]] if step else _pieces(value[at])
        yield b"]"


def _dump_whole(value: Any) -> bytes:
    text = orjson.dumps(value, _native, OPTIONS)
    # orjson writes all three non-finite values as null, so only a reply with one needs more work.
    if _has_null(text):
        return orjson.dumps(_spell_non_finite(value), _native, OPTIONS)
    return text


def memory_to_dump(value: Any) -> int:
    """Estimates the memory for the text of an output, and for the buffer that it grows in."""
    if isinstance(value, np.ndarray):
        # An empty array still takes brackets, for each place in its outer axes.
        places = value.size or math.prod(takewhile(bool, value.shape))
        if value.size and value.dtype.hasobject:
            return memory_of(value)
        return 2 * places * (3 * value.itemsize + 1)
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return sum(map(memory_to_dump, value))
    return 0  # Python objects are larger than their text.


def _has_null(text: bytes) -> bool:
    if len(text) < 512:
        return b"null" in text
    # A search for one byte is twenty times faster. Numbers hold no "l", and booleans no "n".
    start, end = (
        max(text.find(b"n"), text.find(b"l") - 2, 0),
        min(text.rfind(b"n") + 4, text.rfind(b"l") + 1),
    )
    return text.find(b"null", start, end) >= 0


def _native(value: Any) -> Any:
    """Returns what orjson can write, for a NumPy value that it cannot."""
    value = unpacked(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(type(value))
    element = BY_DTYPE[value.dtype]
    if element.kind == "string":
        return value.tolist()
    if element.is_low_precision:
        value = value.astype(np.float32 if element.kind == "float" else np.int8)
    if value.ndim:
        return np.ascontiguousarray(value)
    return value[()] if element.kind == "float" else value.item()


def _spell_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spell_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spell_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return _spelled(np.array(value))
    if isinstance(value, np.ndarray) and BY_DTYPE[value.dtype].kind == "float":
        return _spelled(value)
    return value


def _spelled(array: Array) -> orjson.Fragment:
    with np.errstate(invalid="ignore"):
        special = array[~np.isfinite(array)].astype(np.float32)
    words = WORDS[(special > 0) + 2 * (special < 0).view(np.int8)]
    pattern = orjson.dumps(array, _native, OPTIONS).replace(b"null", b"%b")
    return orjson.Fragment(pattern % tuple(words))
