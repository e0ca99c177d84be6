"""Decodes many small inputs of one type and shape as the rows of one array.

It only accepts. Whatever is unusual or wrong is left to the reading of one input at a time. A
client's requests mostly differ only in their values, so the check of all the rest is remembered.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
import orjson
import simdjson

from inference.codecs.json.readers import FastReader, Reader
from inference.codecs.v2 import rules
from inference.codecs.v2.binary import read_tensor
from inference.schema.element_types import Array
from inference.schema.signature import Port, Signature, Value

# For each input. The values of a larger one are better read with no Python object for each.
MOST_JSON_BYTES, MOST_BINARY_BYTES = 300, 4096
MOST_LAYOUTS = 16

_FLAT = rb'(?:[^][{}"]++|"(?:[^"\\]++|\\.)*+")'
_DATA = re.compile(rb'"data":(\[(?:%b|\[%b*+\])*+\])' % (_FLAT, _FLAT))
_NO_DATA = b'"data":null'
_JSON_FIELDS = {"name", "datatype", "shape", "data"}
_BINARY_FIELDS = {"name", "datatype", "shape", "parameters"}


class Group(NamedTuple):
    """The inputs that have one type and one shape."""

    port: Port  # the first one's
    names: list[str]
    shape: list[int]
    places: list[int]  # in the request


class Layout(NamedTuple):
    """All that a request's `inputs` say, but for the values."""

    names: dict[str, None]  # in the request's order
    groups: list[Group]
    slices: list[slice]  # of the binary tensors, if they are binary


@dataclass(frozen=True, slots=True)
class _Identity:
    """Lets a signature be part of a key."""

    signature: Signature

    def __hash__(self) -> int:
        return id(self.signature)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Identity and other.signature is self.signature


def read_columns(
    reader: Reader, value: Any, signature: Signature, tail: bytes | memoryview
) -> dict[str, Value] | None:
    """Takes the request's `inputs`, and returns them in their order."""
    count = len(signature.inputs)
    if not isinstance(reader, FastReader) or type(value) is not simdjson.Array:
        return None
    if reader.size > MOST_JSON_BYTES * count or len(tail) > MOST_BINARY_BYTES * count:
        return None
    parts = [value.mini] if tail else _DATA.split(value.mini)
    layout = _find_layout(_Identity(signature), _NO_DATA.join(parts[::2]), bool(tail))
    if layout is None:
        return None
    sent = list(map(bytes(tail).__getitem__, layout.slices)) if tail else parts[1::2]
    if len(sent) != count or (tail and layout.slices[-1].stop != len(tail)):
        return None
    tensors: dict[str, Any] = layout.names.copy()
    for group in layout.groups:
        own = list(map(sent.__getitem__, group.places))
        stack = _from_binary(own, group) if tail else _from_json(reader, own, group)
        if stack is None:
            return None
        tensors.update(zip(group.names, stack.reshape(len(own), *group.shape), strict=True))
    rules.check_inputs(tensors, signature)
    return tensors


def _from_json(reader: FastReader, arrays: list[bytes], group: Group) -> Array | None:
    port, shape = group.port, group.shape
    stack = reader.plain_array(orjson.loads(b"[%b]" % b",".join(arrays)), port.element, port.label)
    return stack if list(stack.shape[1:]) in (shape, [math.prod(shape)]) else None


def _from_binary(raws: list[bytes], group: Group) -> Array:
    element, shape = group.port.element, group.shape
    if element.kind == "string":  # Joined, one input's strings could pass for the next one's.
        return np.stack([read_tensor(memoryview(raw), element, shape, "") for raw in raws])
    return read_tensor(memoryview(b"".join(raws)), element, [len(raws), *shape], "")


@lru_cache(MOST_LAYOUTS)
def _find_layout(identity: _Identity, text: bytes, is_binary: bool) -> Layout | None:
    """Takes the inputs' text, with no spaces and no values."""
    signature, fields = identity.signature, _BINARY_FIELDS if is_binary else _JSON_FIELDS
    try:
        entries = orjson.loads(text)
        places = {entry["name"]: at for at, entry in enumerate(entries)}
        sizes = [entry["parameters"]["binary_data_size"] for entry in entries] if is_binary else []
    except ValueError, KeyError, TypeError:
        return None
    if len(places) != len(entries) or places.keys() != signature.inputs.keys():
        return None
    if not all(entry.keys() == fields and entry.get("data") is None for entry in entries):
        return None
    # A key that is repeated, and any other parameter, shows as a spare colon.
    if text.count(b":") != len(fields) * len(entries) + len(sizes) + "".join(places).count(":"):
        return None
    if not all(type(size) is int and size >= 0 for size in sizes):
        return None
    groups = []
    for names in signature.columns:
        port, own = signature.inputs[names[0]], list(map(places.__getitem__, names))
        if not _are_alike([entries[at] for at in own], port):
            return None
        if sizes and port.element.kind != "string" and len({sizes[at] for at in own}) > 1:
            return None
        groups.append(Group(port, names, entries[own[0]]["shape"], own))
        rules.check_input_shape(groups[-1].shape, port, port.label)
    slices = list(starmap(slice, pairwise(accumulate(sizes, initial=0))))
    return Layout(dict.fromkeys(places), groups, slices)


def _are_alike(entries: list[Any], port: Port) -> bool:
    shapes = [entry["shape"] for entry in entries]
    return (
        port.fits_v2
        and all(entry["datatype"] == port.element.v2_name for entry in entries)
        and type(shapes[0]) is list
        and shapes.count(shapes[0]) == len(shapes)
        and set(map(type, chain.from_iterable(shapes))) == {int}  # `true` and 1.0 are equal to 1.
    )
