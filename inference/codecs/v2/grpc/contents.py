"""Tensors whose values are in one of the typed lists of `contents`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from inference.codecs.json.budget import BYTES_A_STRING, Budget
from inference.codecs.json.values import position
from inference.codecs.v2.binary import LENGTH, read_input
from inference.codecs.v2.grpc.wire import LONGEST_VARINT, field_head, fields
from inference.errors import BadRequest, unexpected
from inference.schema.element_types import Array, ElementType
from inference.schema.signature import Tensor
from inference.schema.triton.messages import message
from inference.system.pacing import CODEC_STRETCH_SECONDS, paced

Contents = message("InferTensorContents")
PIECE = 2**16  # in bytes, and a multiple of each float's
LISTS: dict[str | None, FieldDescriptor] = {
    datatype: Contents.DESCRIPTOR.fields_by_name[f"{name}_contents"]
    for name, datatypes in {
        "bool": ["BOOL"],
        "int": ["INT8", "INT16", "INT32"],
        "int64": ["INT64"],
        "uint": ["UINT8", "UINT16", "UINT32"],
        "uint64": ["UINT64"],
        "fp32": ["FP32"],
        "fp64": ["FP64"],
        "bytes": ["BYTES"],
    }.items()
    for datatype in datatypes
}


def read_parsed(contents: Any, element: ElementType, shape: Sequence[int], where: str) -> Tensor:
    """Takes the `contents` of a small message, which has been parsed whole."""
    lists = contents.ListFields()
    for field, _ in lists:
        _check_list(field.number, element, where)
    return _join([values for _, values in lists], contents.ByteSize(), element, shape, where)


def read_unparsed(
    parts: Sequence[memoryview],
    budget: Budget,
    element: ElementType,
    shape: Sequence[int],
    where: str,
) -> Tensor:
    """Takes the `contents` of a large message, and parses a piece of them at a time."""
    size = sum(map(len, parts))
    is_text = element.kind == "string"
    budget.spend(3 * size if is_text else min(math.prod(shape), size) * element.dtype.itemsize)
    pieces = (piece for part in parts for piece in _cut(part, budget, element, where))
    lists = (
        values
        for piece in paced(pieces, CODEC_STRETCH_SECONDS)
        for _, values in Contents.FromString(piece).ListFields()
    )
    try:
        return _join(lists, size, element, shape, where)
    except DecodeError as error:
        raise BadRequest(f"{where}: its contents are not valid protobuf: {error}") from None


def _check_list(number: int, element: ElementType, where: str) -> None:
    own = LISTS.get(element.v2_name)
    if own is None:
        raise BadRequest(f"{where}: {element.v2_name} must be sent in raw_input_contents")
    if number != own.number:
        other = Contents.DESCRIPTOR.fields_by_number.get(number)
        got = other.name if other else f"the unknown field {number}"
        raise BadRequest(f"{where}: {element.v2_name} goes in contents.{own.name}, not in {got}")


def _cut(part: memoryview, budget: Budget, element: ElementType, where: str) -> Iterator[bytes]:
    """Yields small messages, whose lists add up to this one's."""
    begun = 0
    for number, is_delimited, start, value_start, end in fields(part):
        _check_list(number, element, where)
        budget.spend(BYTES_A_STRING)  # Numbers come packed into one field, and strings do not.
        if is_delimited and element.kind != "string":
            yield bytes(part[begun:start])
            yield from _cut_packed(part[value_start:end], number, element.kind != "float")
            begun = end
        elif end - begun > PIECE:
            yield bytes(part[begun:end])
            begun = end
    yield bytes(part[begun:])


def _cut_packed(numbers: memoryview, number: int, are_varints: bool) -> Iterator[bytes]:
    while numbers:
        end = min(PIECE, len(numbers))
        furthest = min(end + LONGEST_VARINT, len(numbers))
        while are_varints and end < furthest and numbers[end - 1] > 127:
            end += 1
        yield field_head(number, end) + numbers[:end]
        numbers = numbers[end:]


def _join(
    lists: Iterable[Any], size: int, element: ElementType, shape: Sequence[int], where: str
) -> Tensor:
    """`size` is in bytes. Each value takes at least one, whatever the shape claims."""
    count, got, strings = math.prod(shape), 0, bytearray()
    is_text = element.kind == "string"
    flat = np.empty(0 if is_text else min(count, size), element.dtype)
    for values in lists:
        start, got = got, got + len(values)
        if is_text:
            strings += b"".join([LENGTH.pack(len(value)) + value for value in values])
        elif got <= count <= size:
            flat[start:got] = _in_range(np.asarray(values), start, element, shape, where)
    if got != count:
        hint = "" if got else "; send them in contents or in raw_input_contents"
        raise BadRequest(f"{where}: the shape {list(shape)} takes {count} values, got {got}{hint}")
    return (
        read_input(memoryview(strings), element, shape, where) if is_text else flat.reshape(shape)
    )


def _in_range(
    values: Array, start: int, element: ElementType, shape: Sequence[int], where: str
) -> Array:
    """The narrow integers travel as 32 bits, and a cast would wrap them."""
    if element.kind == "integer" and element.bits < 32:
        is_outside = (values < element.lowest) | (values > element.highest)
        if is_outside.any():
            at = int(is_outside.argmax())
            expected = f"an integer from {element.lowest} to {element.highest} ({element.name})"
            raise unexpected(position(where, shape, start + at), expected, str(values[at]))
    return values
