"""The fast reader and the plain one give the same tensor, or the same refusal."""

import json

import numpy as np
from hypothesis import strategies as st

from inference.codecs.json.values import to_array
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from tests.codecs.strategies import echoing, elements, leaves, numbers
from tests.support.properties import for_all


@st.composite
def nearly_rectangular(draw):
    """A regular array of small numbers, with up to two parts replaced."""
    holder = [np.ones(draw(st.lists(st.integers(1, 3), min_size=1, max_size=3)), int).tolist()]
    for _ in range(draw(st.integers(0, 2))):
        parent, at = holder, 0
        while isinstance(parent[at], list) and parent[at] and draw(numbers):
            parent = parent[at]
            at = draw(st.integers(0, len(parent) - 1))
        parent[at] = draw(st.lists(numbers | st.lists(numbers, max_size=2), max_size=3) | leaves)
    return holder[0]


def outcome(action):
    try:
        array = action()
    except BadRequest as error:
        return str(error)
    return array.shape, array.dtype, array.tolist() if array.dtype.hasobject else array.tobytes()


@for_all(
    elements, nearly_rectangular() | st.recursive(leaves, st.lists, max_leaves=8), st.booleans()
)
def test_the_fast_reader_gives_the_plain_one_s_tensor_or_refusal(element, value, other_brackets):
    body = json.dumps({"x": value, **({"other": [[]]} if other_brackets else {})})
    # A bare NaN anywhere is more than simdjson can parse, so the plain reader takes that body.
    fast, plain = (text.encode() for text in (body, body[:-1] + ', "plain": NaN}'))
    assert outcome(lambda: SessionsExchange(echoing(element), fast).tensors["x"]) == outcome(
        lambda: SessionsExchange(echoing(element), plain).tensors["x"]
    )


@for_all(
    elements,
    st.lists(st.just([[1], [0]]) | st.just([1, 0]) | nearly_rectangular(), min_size=1, max_size=2),
)
def test_many_columns_read_as_each_would_alone(element, values):
    ports = {name: Port(name, element, ("N", 1)) for name in "abcde"}
    body = json.dumps(dict(zip(ports, [values[0]] * 4 + values[-1:], strict=True)))
    fast, plain = (text.encode() for text in (body, body[:-1] + ', "plain": NaN}'))

    def read(text, name):
        return outcome(lambda: SessionsExchange(Signature(ports, {}), text).tensors[name])

    assert [read(fast, name) for name in "ae"] == [read(plain, name) for name in "ae"]


@for_all(
    st.recursive(
        st.booleans() | st.sampled_from(["", "true", None, 1]),
        lambda inner: st.lists(inner, min_size=2, max_size=2),
    )
)
def test_booleans_read_the_same_either_way(value):
    element = BY_NAME["boolean"]
    fast = outcome(
        lambda: SessionsExchange(echoing(element), json.dumps({"x": value}).encode()).tensors["x"]
    )
    assert fast == outcome(lambda: to_array(value, element, "input 'x'"))
