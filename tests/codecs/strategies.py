"""What the codecs' property tests share."""

import numpy as np
from hypothesis import strategies as st

from inference.schema.element_types import ELEMENT_TYPES
from inference.schema.signature import Port, Signature

elements = st.sampled_from(ELEMENT_TYPES)
leaves = (
    st.integers(-3, 300)
    | st.integers(-(2**65), 2**65)
    | st.floats()
    | st.sampled_from([None, True, "NaN", "a[", 2.0, {}])
)
numbers = st.integers(0, 3)


def echoing(element, shape=None):
    port = Port("x", element, shape)
    return Signature({"x": port}, {"x": port})


@st.composite
def arrays(draw, element):
    """Any bit pattern that the type has."""
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    size = int(np.prod(shape))
    if element.kind == "string":
        return np.array(draw(st.lists(st.text(), min_size=size, max_size=size)), object).reshape(
            shape
        )
    width = size * element.dtype.itemsize
    cells = np.frombuffer(draw(st.binary(min_size=width, max_size=width)), np.uint8)
    bits = 1 if element.kind == "boolean" else min(element.bits, 8)
    return (cells & (2**bits - 1)).view(element.dtype).reshape(shape)


def assert_same(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_equal(got.tolist(), expected.tolist())
