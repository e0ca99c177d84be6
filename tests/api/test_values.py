"""The same values, over every protocol that can express them."""

import json

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

from inference.schema.element_types import ELEMENT_TYPES
from tests.support import models, needs
from tests.support.clients import EXECUTE, ok, refused
from tests.support.models import FLOAT, INT64, STRING, build, node, tensor
from tests.support.protocols import PROTOCOLS, Refused, call


@pytest.fixture
def each_protocol(api, tcp):
    """Runs a model over each protocol in turn, and gives each one's outputs."""

    def run(name, inputs, protocols=PROTOCOLS):
        return [call(protocol, api, tcp, name, inputs) for protocol in protocols]

    return run


def samples(element):
    if element.kind == "string":
        return np.array(["žluť", "日本語", "🙂", "", "a\0b"], object)
    middle = {"float": [0.5, 1.0, 2.0], "integer": [1, 0, 1], "boolean": [1, 1, 0]}[element.kind]
    return np.array([element.lowest, element.highest, *middle], element.dtype)


@pytest.mark.parametrize("element", ELEMENT_TYPES, ids=lambda each: each.name)
def test_every_element_type_comes_back_whole(api, each_protocol, element):
    if element.name in needs.LACKING_TYPES:
        pytest.skip("this runtime lacks it")
    name, values = api.serve(models.identity(element.onnx_code)), samples(element)
    assert ok(api.get(f"/api/sessions/{name}/1"))["inputs"] == {"x": f"{element.name}[-1]"}
    for outputs in each_protocol(
        name, {"x": values}, PROTOCOLS if element.v2_name else ("rest", "tcp")
    ):
        (got,) = outputs.values()
        carrier = np.float32 if element.is_low_precision else element.dtype
        assert np.array(got, carrier).tolist() == values.astype(carrier).tolist()
    if not element.v2_name:
        with pytest.raises(Refused, match=f"{element.name}.*cannot express"):
            each_protocol(name, {"x": np.float32([1])}, ["v2"])


@pytest.mark.parametrize(
    ("code", "values"),
    [
        (TensorProto.UINT2, [3, 0, 1, 2, 3]),
        (TensorProto.INT4, [-8, 7, -1]),
        (TensorProto.FLOAT8E4M3FN, [448, -0.5, 3]),
    ],
)
def test_narrow_values_mean_the_same_to_the_runtime_and_mix_with_strings(api, code, values):
    nodes = [
        node("Cast", "x", "wide", to=FLOAT),
        node("Cast", "wide", "back", to=code),
        node("Identity", "s", "t"),
    ]
    outputs = [tensor("wide"), tensor("back", element=code), tensor("t", [1], STRING)]
    name = api.serve(build(nodes, [tensor("x", element=code), tensor("s", [1], STRING)], outputs))
    assert ok(api.run(name, {"x": values, "s": ["é"]})) == {
        "wide": values,
        "back": values,
        "t": ["é"],
    }


def test_complex_types_are_refused_by_name(api):
    refused(api.upload("complex", models.identity(TensorProto.COMPLEX64)), 400, "complex64")


def test_the_shape_comes_from_each_request(api, each_protocol):
    name = api.serve(models.identity(INT64, ["N", "S"]))
    for shape in ((2, 3), (1, 5), (2, 0)):
        values = np.arange(np.prod(shape)).reshape(shape)
        for outputs in each_protocol(name, {"x": values}):
            np.testing.assert_array_equal(np.array(outputs["y"], np.int64), values, strict=True)


def test_scalars(api, each_protocol):
    nodes = [node("Mul", "x k", "y"), node("ReduceSum", "y", "sum", keepdims=0)]
    name = api.serve(build(nodes, [tensor("x"), tensor("k", [])], [tensor("y"), tensor("sum", [])]))
    assert ok(api.get(f"/api/sessions/{name}/1"))["outputs"]["sum"] == "float32[]"
    assert ok(api.get(f"/v2/models/{name}"))["inputs"][1]["shape"] == []
    for k in (np.array(3, np.float32), np.float32([3])):
        for outputs in each_protocol(name, {"x": np.float32([1, 2]), "k": k}):
            assert {key: np.array(value).tolist() for key, value in outputs.items()} == {
                "y": [3, 6],
                "sum": 9,
            }


def test_nan_and_the_infinities_stay_distinct(api, each_protocol):
    name = api.serve(
        build([node("Div", "x zero", "y")], [tensor("x")], [tensor("y")], zero=np.float32(0))
    )
    assert ok(api.run(name, {"x": [0, 1, -1, None]})) == {
        "y": ["NaN", "Infinity", "-Infinity", "NaN"]
    }
    for outputs in each_protocol(name, {"x": np.float32([0, 1, -1, np.nan])}):
        np.testing.assert_equal(np.float32(outputs["y"]), [np.nan, np.inf, -np.inf, np.nan])


def test_an_optional_input_may_be_left_out(api, each_protocol):
    name = api.serve(models.optional_input())
    assert [bool(each["y"]) for each in each_protocol(name, {})] == [False] * 4
    assert [bool(each["y"]) for each in each_protocol(name, {"x": np.float32([1])})] == [True] * 4


def test_an_initializer_may_be_overridden(api, each_protocol):
    name = api.serve(
        build(
            [node("Mul", "x k", "y")],
            [tensor("x"), tensor("k", [1])],
            [tensor("y")],
            k=np.float32([2]),
        )
    )
    x = np.float32([1])
    assert [each["y"][0] for each in each_protocol(name, {"x": x})] == [2] * 4
    assert [each["y"][0] for each in each_protocol(name, {"x": x, "k": x * 5})] == [5] * 4


def test_sequences_in_and_out(api, tcp):
    sequences = [
        helper.make_tensor_sequence_value_info(name, FLOAT, None) for name in ("items", "more")
    ]
    name = api.serve(
        build(
            [node("SequenceInsert", "items x", "more")], [sequences[0], tensor("x")], sequences[1:]
        )
    )
    assert ok(api.run(name, {"items": [[1], [[2, 3]]], "x": [4]})) == {"more": [[1], [[2, 3]], [4]]}
    assert tcp.call(EXECUTE, model=name, version="1", data={"items": [], "x": [4]}) == (
        EXECUTE,
        {"more": [[4]]},
    )
    refused(api.run(name, {"items": [[1], ["a"]], "x": [4]}), 400, "'items', item 1")


def test_a_map_input(api):
    kind = helper.make_map_type_proto(STRING, helper.make_tensor_type_proto(FLOAT, []))
    vectorise = node("DictVectorizer", "x", "y", domain="ai.onnx.ml", string_vocabulary=["a", "b"])
    name = api.serve(
        build(
            [vectorise],
            [helper.make_value_info("x", kind)],
            [tensor("y", [1, 2])],
            domains=["ai.onnx.ml"],
        )
    )
    assert ok(api.run(name, {"x": {"b": 2}})) == {"y": [[0, 2]]}


def test_a_default_scikit_learn_export(api):
    content, rows = models.scikit_learn_default(), np.float32([[5, 3, 1.5, 0.2], [6.5, 3, 5.5, 2]])
    name = api.serve(content)
    labels, maps = ort.InferenceSession(content, providers=["CPUExecutionProvider"]).run(
        None, {"X": rows}
    )
    expected = {"output_label": labels.tolist(), "output_probability": json.loads(json.dumps(maps))}
    assert ok(api.run(name, {"X": rows.tolist()})) == expected

    request = {
        "inputs": [{"name": "X", "datatype": "FP32", "shape": [2, 4], "data": rows.tolist()}]
    }
    url = f"/v2/models/{name}/infer"
    assert ok(api.post(url, json=request))["outputs"][1]["shape"] == [2, 3]
    reply = ok(api.post(url, json={**request, "outputs": [{"name": "output_label"}]}))
    assert reply["outputs"][0]["data"] == [0, 2]


@pytest.mark.slow
def test_minilm_refuses_what_it_cannot_answer(api, each_protocol):
    name = api.serve(needs.minilm().read_bytes())

    def sentence(tokens, mask=None):
        ids = np.array([tokens])
        return {
            "input_ids": ids,
            "attention_mask": np.array([mask]) if mask else ids**0,
            "token_type_ids": ids * 0,
        }

    bad = {
        "sequence_length": sentence([101, 7592, 2088, 102], mask=[1]),
        r"Shapes received: 'input_ids' \[1, 600\]": sentence([101] * 600),
        "99999": sentence([101, 99999, 102]),
    }
    for protocol in PROTOCOLS:
        for message, inputs in bad.items():
            with pytest.raises(Refused, match=f"bad_request_error.*{message}"):
                each_protocol(name, inputs, [protocol])
        (outputs,) = each_protocol(name, sentence([101, 7592, 102]), [protocol])
        assert np.shape(outputs["last_hidden_state"]) == (1, 3, 384)


def test_a_decimal_that_only_rounds_to_an_integer_is_refused(api):
    name = api.serve(models.identity(INT64))
    refused(api.run(name, '{"x": [2, 1.0000000000000000001]}'), 400, "got 1.0000000000000000001")
    assert ok(api.run(name, '{"x": [2.0, 2e3]}')) == {"y": [2, 2000]}
