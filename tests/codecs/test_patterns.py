"""A group is decoded to just what each of its requests is decoded to alone, or not at all."""

import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from inference.codecs.exchange import Target
from inference.codecs.patterns import Unlike
from inference.codecs.sessions import SessionsExchange
from inference.codecs.v2.http import V2Exchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME, ELEMENT_TYPES
from tests.codecs.decoding import signature
from tests.codecs.strategies import echoing

v2_elements = st.sampled_from([each for each in ELEMENT_TYPES if each.v2_name])
ODD_VALUES = [
    *("0", "1", "-0", "-0.0", "1.0", "1.00000000000000000001", "1e-400", "1e39", "1e999", "0.1"),
    *("300", "-1", "9007199254740993", "18446744073709551615", "18446744073709551616", "65520"),
    *("null", "true", "NaN", '"NaN"', '"-Infinity"', '"a"', '"a:b"', '"\\u003a"', '"é"'),
    *("[]", "[1]", "{}", '{"a":1}', "1,1", "1],[1"),
]


def v2(data, shape="[2]", datatype="FP32", more=""):
    entry = f'{{"name":"x","datatype":"{datatype}","shape":{shape},"data":{data}}}'
    return f'{{"inputs":[{entry}]{more}}}'.encode()


def sessions_pattern(lead, ports):
    return SessionsExchange(ports, lead).pattern(lead, ports)


def v2_pattern(lead, ports, json_length=None):
    header, tail = lead[:json_length], lead[json_length:] if json_length else b""
    return V2Exchange(Target("m", "1", ports), header, tail).pattern(lead, json_length)


def assert_as_alone(pattern, bodies, decode):
    """Returns whether the group was accepted."""
    try:
        stacked = pattern.stack(bodies)["x"]
    except Unlike:
        return False
    for at, body in enumerate(bodies):
        alone, grouped = decode(body).tensors["x"], stacked[at, ...]
        assert (grouped.dtype, grouped.shape) == (alone.dtype, alone.shape)
        if alone.dtype.hasobject:
            assert grouped.tolist() == alone.tolist()
        else:
            assert grouped.tobytes() == alone.tobytes()
    return True


@pytest.mark.parametrize("element", ELEMENT_TYPES, ids=lambda element: element.name)
def test_each_odd_value_is_taken_as_it_is_alone_or_left(element):
    ports, usual = echoing(element), '"u"' if element.kind == "string" else "1"
    lead = f'{{"x":[{usual},{usual}]}}'.encode()
    pattern = sessions_pattern(lead, ports)
    accepted = [
        assert_as_alone(
            pattern,
            [lead, f'{{"x":[{usual},{odd}]}}'.encode()],
            lambda body: SessionsExchange(ports, body),
        )
        for odd in ODD_VALUES
    ]
    assert set(accepted) == {True, False}


@given(st.data())
def test_a_body_with_any_small_edit_is_taken_as_it_is_alone_or_left(data):
    ports = echoing(BY_NAME["float32"], ("N", 2))
    lead = v2("[[1,2.5]]", "[1,2]", more=',"id":"a:b","parameters":{"p":0}')
    start = data.draw(st.integers(0, len(lead)))
    inserted = data.draw(st.sampled_from([b"", b" ", b"1", b"-", b",", b"[", b'"id":"a",', b"e1"]))
    edited = lead[:start] + inserted + lead[start + data.draw(st.integers(0, 2)) :]
    target = Target("m", "1", ports)
    if assert_as_alone(
        v2_pattern(lead, ports), [lead, edited], lambda b: V2Exchange(target, b, b"")
    ):
        outputs = [np.zeros((1, 2), np.float32)]
        first, second = (V2Exchange(target, body, b"") for body in (lead, edited))
        assert (first.encode(outputs), first.ignored) == (second.encode(outputs), second.ignored)


@pytest.mark.parametrize(
    "other",
    [
        b'{"x":[9,9],"x":[1,2],"k":":"}',
        b'{"x":[9,9],"x":[1,2],"k":"\\u003a"}',
        b'{"x":[1,2],"k":":","more":1}',
        b'{"x":[1,2]}',
        b'{"x":[1,2,3],"k":":"}',
        b'{"x":[[1,2]],"k":":"}',
        b'{"x":[1,2],"k":":"},{"x":[1,2],"k":":"}',
        b'[{"x":[1,2],"k":":"}]',
    ],
)
def test_a_body_that_differs_in_more_than_its_values_is_left(other):
    lead = b'{"x":[1,2],"k":":"}'
    pattern = sessions_pattern(lead, signature())
    assert pattern.stack([lead, b' { "k": ":", "x": [3, 4] }'])["x"].tolist() == [[1, 2], [3, 4]]
    for bodies in ([lead, other], [other, other]):
        with pytest.raises(Unlike):
            pattern.stack(bodies)


def test_a_name_may_have_a_colon_but_no_value_s_colon_hides_a_repeated_key():
    ports = signature("string", ("N",), **{"input:0": ("float32", ("N",))})
    plain, repeating = b'{"x":["a"],"input:0":[1]}', b'{"x":["b"],"x":["a"],"input:0":[1]}'
    for lead in (plain, plain.replace(b'"a"', b'":"')):
        pattern = sessions_pattern(lead, ports)
        assert pattern.stack([plain, plain.replace(b"1", b"2")])["input:0"].tolist() == [[1], [2]]
        with pytest.raises(Unlike):
            pattern.stack([repeating, repeating])


def test_inputs_keep_their_names_and_get_the_lead_s_shape():
    ports = signature("float32", ("N", 2), mask=("int64", ("N",)))
    lead = b'{"mask":[1],"x":[1,2]}'
    stacked = sessions_pattern(lead, ports).stack([lead, b'{"x":[3,4],"mask":[0]}'])
    assert {name: array.tolist() for name, array in stacked.items()} == {
        "x": [[[1, 2]], [[3, 4]]],
        "mask": [[1], [0]],
    }


@pytest.mark.parametrize("lead", [b'{"x":1}', b'[{"x":1}]', b'{"columns":["x"],"data":[[1]]}'])
def test_a_table_leads_no_group(lead):
    ports = signature("float32", ("N",), other=("float32", ("N",)))
    lead = lead.replace(b'"x":1', b'"x":1,"other":1').replace(b'"x"]', b'"x","other"]')
    with pytest.raises(Unlike):
        sessions_pattern(lead.replace(b"[[1]]", b"[[1,1]]"), ports)


def binary_header(element, size):
    entry = {"name": "x", "datatype": element.v2_name, "shape": [2]}
    return json.dumps({"inputs": [entry | {"parameters": {"binary_data_size": size}}]}).encode()


@given(v2_elements, st.data())
def test_binary_tensors_are_taken_as_they_are_alone_or_left(element, data):
    assume(element.kind != "string")
    size, ports = 2 * element.dtype.itemsize, echoing(element)
    header = binary_header(element, size)
    tails = data.draw(st.lists(st.binary(min_size=size, max_size=size + 1), min_size=1, max_size=3))
    pattern = v2_pattern(header + bytes(size), ports, len(header))

    def decode(body):
        return V2Exchange(Target("m", "1", ports), header, body[len(header) :])

    bodies = [header + tail for tail in tails]
    if not assert_as_alone(pattern, bodies, decode):
        with pytest.raises(BadRequest):
            list(map(decode, bodies))


def test_a_binary_request_with_another_header_is_left():
    header = binary_header(BY_NAME["float32"], 8)
    pattern = v2_pattern(header + bytes(8), signature(), len(header))
    with pytest.raises(Unlike):
        pattern.stack([header + bytes(8), header.replace(b"[2]", b"[3]") + bytes(8)])


def test_json_whose_length_is_declared_leads_no_group():
    with pytest.raises(Unlike):
        v2_pattern(v2("[1,2]"), signature(), len(v2("[1,2]")))
