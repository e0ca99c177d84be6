"""Decodes many small inputs of one type and shape as the rows of one array.

It only accepts. Whatever is unusual or wrong is left to the reading of one input at a time.
"""

import math
from collections.abc import Callable
from itertools import accumulate, chain, pairwise, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from inference.codecs.json.readers import FastReader, Reader
from inference.codecs.v2 import rules
from inference.codecs.v2.binary import read_tensor
from inference.schema.element_types import Array
from inference.schema.signature import Port, Signature, Value

# For each input. The values of a larger one are better read with no Python object for each.
MOST_JSON_BYTES, MOST_BINARY_BYTES = 300, 4096
FIELDS = 4

# Given a port, the names of those like it and their shape, it returns them as one array.
type ReadStack = Callable[[Port, list[str], list[int]], Any]


class Unusual(Exception):
    pass


def read_columns(
    reader: Reader, value: Any, signature: Signature, tail: bytes | memoryview
) -> dict[str, Value] | None:
    """Takes the request's `inputs`, and returns them in their order."""
    if not isinstance(reader, FastReader):
        return None
    count = len(signature.inputs)
    if reader.size > MOST_JSON_BYTES * count or len(tail) > MOST_BINARY_BYTES * count:
        return None
    entries = reader.records(value, "inputs")
    if len(entries) != count or sum(map(len, entries)) != FIELDS * count:
        return None
    try:
        by_name = dict(zip(map(itemgetter("name"), entries), entries, strict=True))
        read = _binary(value.mini, by_name, memoryview(tail)) if tail else _json(reader, by_name)
        tensors: dict[str, Any] = dict.fromkeys(by_name)
        for names in signature.columns:
            port = signature.inputs[names[0]]
            shape = _common_shape(list(map(by_name.__getitem__, names)), port)
            stack = read(port, names, shape).reshape(len(names), *shape)
            tensors.update(zip(names, stack, strict=True))
    except Unusual, KeyError, TypeError:
        return None
    rules.check_inputs(tensors, signature)
    return tensors


def _common_shape(entries: list[Any], port: Port) -> list[int]:
    datatypes, shapes = (list(map(itemgetter(key), entries)) for key in ("datatype", "shape"))
    shape = shapes[0]
    if (
        not port.fits_v2
        or datatypes.count(port.element.v2_name) != len(entries)
        or type(shape) is not list
        or shapes.count(shape) != len(entries)
        or set(map(type, chain.from_iterable(shapes))) != {int}  # `true` and 1.0 are equal to 1.
    ):
        raise Unusual
    rules.check_input_shape(shape, port, port.label)
    return shape


def _json(reader: FastReader, by_name: dict[str, Any]) -> ReadStack:
    def read(port: Port, names: list[str], shape: list[int]) -> Array:
        data = [by_name[name]["data"] for name in names]
        stack = reader.plain_array(data, port.element, port.label)
        if list(stack.shape[1:]) not in (shape, [math.prod(shape)]):
            raise Unusual
        return stack

    return read


def _binary(text: bytes, by_name: dict[str, Any], tail: memoryview) -> ReadStack:
    sizes = [entry["parameters"]["binary_data_size"] for entry in by_name.values()]
    # Any other parameter, and one that is repeated, shows as a spare colon.
    colons = (FIELDS + 1) * len(sizes) + "".join(by_name).count(":")
    is_plain = text.count(b":") == colons and set(map(type, sizes)) == {int}
    if not is_plain or min(sizes) < 0 or sum(sizes) != len(tail):
        raise Unusual
    slices = starmap(slice, pairwise(accumulate(sizes, initial=0)))
    parts = dict(zip(by_name, map(bytes(tail).__getitem__, slices), strict=True))

    def read(port: Port, names: list[str], shape: list[int]) -> Array:
        own, element = list(map(parts.__getitem__, names)), port.element
        if element.kind == "string":  # Joined, one input's strings could pass for the next one's.
            return np.stack([read_tensor(memoryview(raw), element, shape, "") for raw in own])
        if len(set(map(len, own))) > 1:
            raise Unusual
        return np.asarray(read_tensor(memoryview(b"".join(own)), element, [len(own), *shape], ""))

    return read
