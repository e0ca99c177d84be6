"""Decodes at once several small requests that differ only in their tensors' values.

One of them, the lead, has been decoded in the ordinary way, and so has met every rule that does
not look at a value. A pattern accepts only a body that is the same in all else. It words no error:
whatever it does not accept is decoded on its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import orjson

from inference.codecs.json.values import to_array
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.signature import Signature

# Each input costs some microseconds however few its values, which many inputs would not repay.
MOST_INPUTS = 16

# Removes a parsed body's values from it, and returns them in the order of the lead's tensors.
type TakeValues = Callable[[Any], list[Any]]


class Unlike(Exception):
    """Some request differs from the lead in more than its values, or has one that is refused."""


class Pattern(Protocol):
    def stack(self, bodies: Sequence[bytes]) -> dict[str, Array]:
        """Returns each input with one more axis in front, for the requests. Raises Unlike."""


def lead_shapes(tensors: Mapping[str, Any]) -> list[tuple[int, ...]]:
    if not 0 < len(tensors) <= MOST_INPUTS or not all(
        hasattr(t, "shape") for t in tensors.values()
    ):
        raise Unlike
    return [tensor.shape for tensor in tensors.values()]


def _refuse_decimals() -> None:
    """Only the text can say whether a decimal that was read as whole was written so."""
    raise Unlike


class JsonPattern:
    def __init__(
        self, lead: bytes, tensors: Mapping[str, Any], signature: Signature, take: TakeValues
    ) -> None:
        self._shapes = lead_shapes(tensors)
        self._ports = [signature.inputs[name] for name in tensors]
        self._take = take
        (self._rest,), arrays = self._read([lead])
        self._nestings = [array.shape[1:] for array in arrays]
        if () in self._nestings:  # Single values would be a table's row, which has other rules.
            raise Unlike
        # These are all but the values' own, and so include any in a name such as "input:0".
        document = orjson.loads(lead)
        self._colons = orjson.dumps(document).count(b":") - orjson.dumps(take(document)).count(b":")

    def stack(self, bodies: Sequence[bytes]) -> dict[str, Array]:
        count, text = len(bodies), b"".join(bodies)
        # The parser keeps the last of a repeated key. With no escapes, that shows as a spare colon.
        if b"\\" in text or text.count(b":") != count * self._colons:
            raise Unlike
        rests, arrays = self._read(bodies)
        if rests != {self._rest} or [array.shape[1:] for array in arrays] != self._nestings:
            raise Unlike
        return {
            port.name: array.reshape(count, *shape)
            for port, array, shape in zip(self._ports, arrays, self._shapes, strict=True)
        }

    def _read(self, bodies: Sequence[bytes]) -> tuple[set[bytes], list[Array]]:
        """Returns the texts that are left without the values, and the values as they are nested."""
        try:
            documents = list(map(orjson.loads, bodies))
            inputs = zip(self._ports, zip(*map(self._take, documents), strict=True), strict=True)
            arrays = [
                to_array(list(values), port.element, port.label, _refuse_decimals)
                for port, values in inputs
            ]
            return set(map(orjson.dumps, documents)), arrays
        except ValueError, TypeError, LookupError, AttributeError, BadRequest:
            raise Unlike from None
