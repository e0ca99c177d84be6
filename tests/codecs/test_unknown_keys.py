"""A key that has no effect is refused where it could change the answer, and else reported."""

import json

import pytest

from inference.codecs.exchange import Target
from inference.codecs.json.document import Document
from inference.codecs.sessions import SessionsExchange
from inference.codecs.v2.http import V2Exchange
from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature

FLOAT = BY_NAME["float32"]
X = Port("x", FLOAT, ("N",))
V2_X = {"name": "x", "datatype": "FP32", "shape": [1], "data": [3]}


@pytest.fixture(params=["optional", "has_default"])
def signature(request):
    temperature = Port("temperature", FLOAT, (), **{request.param: True})
    return Signature({"x": X, "temperature": temperature}, {"y": Port("y", FLOAT, None)})


def rest(signature, body):
    return SessionsExchange(signature, json.dumps(body).encode())


def tcp(signature, data, **more):
    frame = {"api_key": "k", "model": "m", "version": "1", "data": data, **more}
    return SessionsExchange(signature, Document(json.dumps(frame).encode()))


def v2(signature, **fields):
    header = json.dumps({"inputs": [V2_X], **fields}).encode()
    return V2Exchange(Target("m", "1", signature, batch_input="x"), header, b"")


@pytest.mark.parametrize("send", [rest, tcp])
@pytest.mark.parametrize("value", [5, float("nan")], ids=["fast", "plain"])
def test_an_unknown_key_is_refused_only_if_an_optional_input_is_left_out(signature, send, value):
    with pytest.raises(BadRequest, match="'temprature'; did you mean the input 'temperature'"):
        send(signature, {"x": [3], "note": 1, "temprature": value})
    with pytest.raises(BadRequest, match=r"unknown key 'heat'.*'temperature'"):
        send(signature, {"x": [3], "temperature": None, "heat": value})
    assert send(signature, {"x": [3], "temperature": 1, "note": value}).ignored == ["note"]
    assert send(signature, {"x": [value], "temperature": None}).tensors.keys() == {"x"}


def test_an_input_in_a_frame_s_envelope_is_refused(signature):
    with pytest.raises(BadRequest, match=r"outside `data`.*the input 'temperature'"):
        tcp(signature, {"x": [3]}, temperature=5)
    assert tcp(signature, {"x": [3], "temperature": 5}, trace=1).tensors["temperature"] == 5


@pytest.mark.parametrize(
    ("body", "ignored"),
    [
        ({"x": [1]}, []),
        ({"x": 1, "id": 7}, ["id"]),
        ([{"x": 1}, {"x": 2, "id": 7}], ["id"]),
        ({"columns": ["id", "x"], "index": [0], "data": [[7, 1]]}, ["index", "id"]),
        ({"dataframe_records": [{"x": 1}], "params": {}}, ["params"]),
        ({"dataframe_split": {"columns": ["x"], "data": [[1]]}, "params": {}}, ["params"]),
    ],
)
def test_a_table_s_other_columns_are_reported(body, ignored):
    assert rest(Signature({"x": X}, {}), body).ignored == ignored


def test_a_key_beside_many_columns_is_reported():
    many = Signature({name: Port(name, FLOAT, ("N",)) for name in "abcd"}, {})
    assert rest(many, {name: [1] for name in "abcde"}).ignored == ["e"]


def test_v2_reports_each_field_and_parameter_that_has_no_effect(signature):
    exchange = v2(
        signature,
        inputs=[V2_X | {"unit": "m", "parameters": {"content_type": "np"}}],
        outputs=[{"name": "y", "top": 1, "parameters": {"clasification": 1, "binary_data": True}}],
        parameters={"hurry": 1, "priority": 1, "timeout": 5, "sequence_id": 0},
        output=[],
    )
    assert exchange.ignored == [
        *("inputs.x.unit", "inputs.x.parameters.content_type"),
        *("outputs.y.top", "outputs.y.parameters.clasification"),
        *("output", "parameters.hurry", "parameters.sequence_id"),
    ]
    assert v2(signature, id="1", parameters={"timeout": 5}).ignored == []


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"sequence_id": 7}, "sequence_id: sequences are not supported"),
        ({"sequence_id": "a"}, "sequence_id: sequences are not supported"),
        ({"sequence_end": True}, "sequence_end: sequences are not supported"),
        ({"temperature": 5}, "'temperature' is an input"),
    ],
)
def test_v2_refuses_a_parameter_that_should_change_the_answer(signature, parameters, message):
    with pytest.raises(BadRequest, match=message):
        v2(signature, parameters=parameters)
