"""Finds the fields of a large protobuf message, so that its tensors are neither parsed nor copied.

Protobuf's own parser would copy each tensor twice, and may take 30 times a message's size with no
way to count that. It still parses all that is not a tensor.
"""

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError

from inference.codecs.json.budget import Budget
from inference.system.pacing import CODEC_STRETCH_SECONDS, paced

VARINT, DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}  # by wire type
LONGEST_VARINT = 10
# At worst, parsing takes this many times the bytes, as for a list of empty messages.
PARSING_GROWTH = 64
BYTES_A_FIELD = 256


class Field(NamedTuple):
    number: int
    is_delimited: bool
    start: int
    value_start: int
    end: int


def fields(message: memoryview) -> Iterator[Field]:
    """Raises DecodeError, as the parser would."""
    return paced(_fields(message), CODEC_STRETCH_SECONDS)


def _fields(message: memoryview) -> Iterator[Field]:
    end = 0
    while (start := end) < len(message):
        tag, value_start = _read_varint(message, start)
        if (kind := tag & 7) == DELIMITED:
            size, value_start = _read_varint(message, value_start)
            end = value_start + size
        elif kind == VARINT:
            _, end = _read_varint(message, value_start)
        elif kind in FIXED_SIZES:
            end = value_start + FIXED_SIZES[kind]
        else:
            raise DecodeError(f"the field at byte {start} has the wire type {kind}")
        if end > len(message):
            raise DecodeError(f"the field at byte {start} is cut short")
        yield Field(tag >> 3, kind == DELIMITED, start, value_start, end)


def _read_varint(message: memoryview, start: int) -> tuple[int, int]:
    """Returns the number, and where it ends."""
    value = 0
    for place, byte in enumerate(message[start : start + LONGEST_VARINT]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise DecodeError(f"the number at byte {start} has no end")


def lift(
    message: memoryview, budget: Budget, *numbers: int
) -> tuple[bytes, list[list[memoryview]]]:
    """Returns the message without these fields, and the values of each. It pays for the parsing."""
    rest = bytearray()
    lifted: dict[int, list[memoryview]] = {number: [] for number in numbers}
    for number, is_delimited, start, value_start, end in fields(message):
        if is_delimited and number in lifted:
            budget.spend(BYTES_A_FIELD)
            lifted[number].append(message[value_start:end])
        else:
            budget.spend(PARSING_GROWTH * (end - start))
            rest += message[start:end]
    return bytes(rest), list(lifted.values())


def field_head(number: int, size: int) -> bytes:
    """Returns what goes before a value of this size. The field's number must be under 16."""
    head = [number << 3 | DELIMITED]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size])
