"""Seeded property tests of the codecs."""

import json
from contextlib import suppress
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.codecs import frames
from inference.codecs.json.values import to_array
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.codecs.v2.http import V2Exchange
from inference.errors import BadRequest, ServerError
from inference.schema.element_types import BY_NAME, ELEMENT_TYPES
from inference.schema.signature import Port, Signature

SUBJECT = SimpleNamespace(model="m", version="1", takes_batches=False, labels=lambda name: ())
elements = st.sampled_from(ELEMENT_TYPES)
v2_elements = st.sampled_from([each for each in ELEMENT_TYPES if each.v2_name])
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


def assert_same(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_equal(got.tolist(), expected.tolist())


@given(elements, nearly_rectangular() | st.recursive(leaves, st.lists, max_leaves=8), st.booleans())
def test_the_fast_reader_gives_the_plain_one_s_tensor_or_refusal(element, value, other_brackets):
    body = json.dumps({"x": value, **({"other": [[]]} if other_brackets else {})})
    # A bare NaN anywhere is more than simdjson can parse, so the plain reader takes that body.
    fast, plain = (text.encode() for text in (body, body[:-1] + ', "plain": NaN}'))
    assert outcome(lambda: SessionsExchange(echoing(element), fast).tensors["x"]) == outcome(
        lambda: SessionsExchange(echoing(element), plain).tensors["x"]
    )


@given(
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


@given(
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


@given(st.data(), elements)
def test_what_is_written_as_json_reads_back_the_same(data, element):
    array = data.draw(arrays(element))
    text = dumps({"x": array})
    json.loads(text, parse_constant=pytest.fail)
    assert_same(SessionsExchange(echoing(element, array.shape), text).tensors["x"], array)


@given(st.data(), v2_elements, st.booleans())
def test_a_v2_reply_reads_back_as_a_request(data, element, binary):
    array, signature = data.draw(arrays(element)), echoing(element)
    empty = {"name": "x", "datatype": element.v2_name, "shape": [0], "data": []}
    asking = json.dumps({"inputs": [empty], "parameters": {"binary_data_output": binary}})
    exchange = V2Exchange(signature, SUBJECT, asking.encode(), b"")
    reply = exchange.encode([array])
    end = exchange.header_length or len(reply)
    header = reply[:end].replace(b'"outputs"', b'"inputs"', 1)
    assert_same(V2Exchange(signature, SUBJECT, header, reply[end:]).tensors["x"], array)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float16", "float8e4m3fn", "float8e5m2fnuz", "float4e2m1", "float8e8m0"]
)
@given(st.data())
def test_floats_round_to_the_nearest(name, data):
    element = BY_NAME[name]
    cells = np.arange(2**element.bits).astype(f"u{element.dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        every = np.unique(cells.view(element.dtype).astype(np.float64))
    every = every[np.isfinite(every)]
    at = data.draw(st.integers(0, len(every) - 2))
    low, high = every[at : at + 2].tolist()
    value = (low + high) / 2 + (high - low) * data.draw(st.sampled_from([-0.3, -1e-9, 1e-9, 0.3]))
    nearest = min(low, high, key=lambda each: abs(Fraction(each) - Fraction(value)))
    assert float(to_array(value, element, "x")) == nearest


json_values = st.recursive(
    leaves | st.text(max_size=3), lambda inner: st.lists(inner, max_size=3), max_leaves=5
)


@given(v2_elements, st.data(), st.binary(max_size=16))
def test_a_v2_request_is_decoded_or_refused_and_never_crashes(element, data, tail):
    def maybe(valid):
        return st.one_of(*[st.just(valid)] * 3, json_values)

    parameters = st.dictionaries(
        st.sampled_from(["binary_data_size", "binary_data", "classification", "timeout"]),
        numbers | json_values,
    )
    entry = st.fixed_dictionaries(
        {
            "name": maybe("x"),
            "datatype": maybe(element.v2_name),
            "shape": st.lists(numbers | leaves, max_size=3),
        },
        optional={"data": json_values, "parameters": parameters | json_values},
    )
    entries = st.lists(entry, max_size=2)
    request = data.draw(
        st.fixed_dictionaries(
            {"inputs": entries},
            optional={"outputs": entries, "id": json_values, "parameters": parameters},
        )
    )
    with suppress(BadRequest):
        exchange = V2Exchange(echoing(element), SUBJECT, json.dumps(request).encode(), tail)
        assert list(exchange.tensors["x"].shape) == request["inputs"][0]["shape"]


@given(
    st.integers(-2, 30), st.tuples(*[st.integers(-1, 12) | st.integers(-(2**63), 2**63 - 1)] * 3)
)
def test_a_frame_header_is_taken_only_if_it_adds_up_within_the_limits(task, lengths):
    with suppress(ServerError):
        header = frames.read_header(frames.HEADER.pack(task, *lengths), 5, 8)
        assert 0 <= header.json_length <= 5
        assert 0 <= header.post_length <= 8
        assert header.json_length + header.post_length == lengths[0]
