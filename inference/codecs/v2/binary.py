"""Tensors as raw little-endian bytes, as the Open Inference Protocol sends them."""

import io
import math
import struct
from collections.abc import Sequence

import numpy as np

from inference.codecs.json.budget import BYTES_A_STRING, Budget
from inference.codecs.json.values import position
from inference.errors import BadRequest, unexpected
from inference.schema.element_types import Array, ElementType
from inference.schema.packed_strings import WORTH_PACKING, PackedStrings
from inference.schema.signature import Tensor

LENGTH = struct.Struct("<I")
GAP = "\0" * LENGTH.size
WORTH_NUMPY = 128  # strings
STRINGS_AT_ONCE, MOST_AT_ONCE = 4096, 2**18  # The second is in characters.
MOST_PACKED = 4 * 2**20  # bytes


def read_tensor(raw: memoryview, element: ElementType, shape: Sequence[int], where: str) -> Array:
    """Returns a view of the bytes, not a copy, unless they are strings or lie at an odd address."""
    count = math.prod(shape)
    if element.kind == "string":
        _reserve_for_strings(raw, count)
        return np.array(_read_strings(bytes(raw), shape, where), object).reshape(shape)
    if len(raw) != count * element.dtype.itemsize:
        raise BadRequest(
            f"{where}: the shape {list(shape)} of {element.v2_name} takes "
            f"{count * element.dtype.itemsize} bytes, got {len(raw)}"
        )
    if element.kind == "boolean" and count and (cells := np.frombuffer(raw, np.uint8)).max() > 1:
        at = int(cells.argmax())
        raise unexpected(position(where, shape, at), "the byte 0 or 1", str(cells[at]))
    array = np.frombuffer(raw, element.dtype).reshape(shape)
    return array if array.flags.aligned else array.copy()


def read_input(raw: memoryview, element: ElementType, shape: Sequence[int], where: str) -> Tensor:
    """Is like `read_tensor`, for a model's input, in which many short strings are packed."""
    if element.kind == "string" and (count := math.prod(shape)) >= WORTH_PACKING:
        _reserve_for_strings(raw, count)
        if len(raw) <= MOST_PACKED and (packed := _read_packed(bytes(raw), count)) is not None:
            return packed.reshape(shape)
    return read_tensor(raw, element, shape, where)


def _reserve_for_strings(raw: memoryview, count: int) -> None:
    # A shape that claims more strings than the bytes could hold is refused as they are read.
    strings = min(count, len(raw) // LENGTH.size)
    Budget(len(raw)).spend(strings * BYTES_A_STRING + 3 * len(raw))


def _read_packed(raw: bytes, count: int) -> PackedStrings | None:
    """Guesses that every NUL is one of the three that end a length, and then checks the guess."""
    marked = raw.replace(b"\0\0\0\0", b"\1\0\0\0")  # An empty string's length has four.
    is_nul = np.frombuffer(marked, np.uint8) == 0
    if np.count_nonzero(is_nul) != 3 * count:
        return None
    places = np.flatnonzero(is_nul)[::3] - 1
    if places[0] or places[-1] + LENGTH.size > len(raw):
        return None
    starts, lengths = places + LENGTH.size, _lengths_at(raw)[places].astype(np.intp)
    if not np.array_equal(starts + lengths, np.append(places[1:], len(raw))):
        return None
    text = bytearray(raw)
    _lengths_at(text)[places] = 0
    if np.count_nonzero(np.frombuffer(text, np.uint8)) != lengths.sum():
        return None
    try:
        text.decode()  # No character can span the NULs, so this checks each string on its own.
    except UnicodeDecodeError:
        return None
    return PackedStrings.cut(raw, starts, lengths)


def _read_strings(raw: bytes, shape: Sequence[int], where: str) -> list[str]:
    strings: list[str] = []
    end, read_length = 0, LENGTH.unpack_from
    try:
        for _ in range(math.prod(shape)):
            start = end + LENGTH.size
            end = start + read_length(raw, end)[0]
            strings.append(raw[start:end].decode())
    except struct.error:
        end = -1
    except UnicodeDecodeError:
        raise BadRequest(
            f"{position(where, shape, len(strings))}: an ONNX string must be UTF-8, and this is not"
        ) from None
    if end != len(raw):
        raise BadRequest(
            f"{where}: its {len(raw)} bytes are not the {math.prod(shape)} strings of the shape "
            f"{list(shape)}, each after its 4-byte length"
        )
    return strings


def write_tensor(array: Array) -> bytes | memoryview:
    if array.dtype.hasobject:
        written = io.BytesIO()  # Joining them would take over 100 bytes for each.
        flat = array.ravel()
        for start in range(0, flat.size, STRINGS_AT_ONCE):
            strings = flat[start : start + STRINGS_AT_ONCE].tolist()
            if together := _write_together(strings):
                written.write(together)
            else:
                written.writelines(LENGTH.pack(len(raw)) + raw for raw in map(str.encode, strings))
        return written.getvalue()
    return array.ravel().view(np.uint8).data


def _write_together(strings: list[str]) -> bytearray | None:
    """Leaves a gap of NULs for each length, and fills them all in. It is for many short strings."""
    if len(strings) < WORTH_NUMPY or sum(map(len, strings)) > MOST_AT_ONCE:
        return None
    raw = bytearray(GAP + GAP.join(strings), "utf-8")
    zeros = np.flatnonzero(np.frombuffer(raw, np.uint8) == 0)
    if zeros.size != LENGTH.size * len(strings):  # Some string has a NUL of its own.
        return None
    starts = zeros[:: LENGTH.size]
    _lengths_at(raw)[starts] = np.diff(starts, append=len(raw)) - LENGTH.size
    return raw


def _lengths_at(raw: bytes | bytearray) -> Array:
    """Returns a view whose item N is the length that the bytes from N on would spell."""
    return np.ndarray((len(raw) - LENGTH.size + 1,), LENGTH.format, raw, strides=(1,))
