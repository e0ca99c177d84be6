"""The Pattern of requests whose tensors are all binary."""

from collections.abc import Mapping, Sequence
from typing import Any

from inference.codecs.patterns import Unlike, lead_shapes
from inference.codecs.v2.binary import read_tensor
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.signature import Signature


class BinaryPattern:
    """The lead is `start` bytes of JSON, and then the bytes of all its tensors, in their order."""

    def __init__(
        self, lead: bytes, start: int, tensors: Mapping[str, Any], signature: Signature
    ) -> None:
        self._header, self._length = lead[:start], len(lead)
        self._parts = []
        for (name, tensor), shape in zip(tensors.items(), lead_shapes(tensors), strict=True):
            if tensor.dtype.hasobject:
                raise Unlike
            self._parts.append((signature.inputs[name], shape, slice(start, start + tensor.nbytes)))
            start += tensor.nbytes
        if start != len(lead):  # Some tensor is in the JSON.
            raise Unlike

    def stack(self, bodies: Sequence[bytes]) -> dict[str, Array]:
        for body in bodies:
            if len(body) != self._length or not body.startswith(self._header):
                raise Unlike
        stacked = {}
        for port, shape, part in self._parts:
            raw = memoryview(b"".join([body[part] for body in bodies]))
            try:
                stacked[port.name] = read_tensor(raw, port.element, (len(bodies), *shape), "")
            except BadRequest:
                raise Unlike from None
        return stacked
