"""KServe's v1 protocol and TF Serving's REST API."""

import base64

import pytest

from tests.support import images, models
from tests.support.clients import ok, refused
from tests.support.models import STRING, build, node, tensor


def predict(api, name, body, route=""):
    return api.post(f"/v1/models/{name}{route}:predict", json=body)


def b64(raw):
    return {"b64": base64.b64encode(raw).decode()}


@pytest.fixture(scope="module")
def doubler(api):
    return api.serve(models.times(2))


@pytest.fixture(scope="module")
def pair(api):
    nodes = [node("Add", "a b", "sum"), node("ReduceMax", "a axes", "top", keepdims=0)]
    inputs = [tensor(name, ["N", 2]) for name in "ab"]
    return api.serve(build(nodes, inputs, [tensor("sum", ["N", 2]), tensor("top")], axes=[1]))


@pytest.mark.parametrize("route", ["", "/versions/1", "/labels/production"])
def test_a_lone_input_and_output_go_without_their_names(api, doubler, route):
    for value in ([1, 0.1], [{"x": 1}, {"x": 0.1}]):
        assert ok(predict(api, doubler, {"instances": value}, route)) == {"predictions": [2, 0.2]}
    for value in ([1, 2], {"x": [1, 2]}):
        assert ok(predict(api, doubler, {"inputs": value}, route)) == {"outputs": [2, 4]}


def test_several_are_named_in_each_row_or_once_for_a_column(api, pair):
    rows = [{"a": [0.1, 0], "b": [0, 1]}, {"a": [3, 4], "b": [1, 1]}]
    assert ok(predict(api, pair, {"instances": rows})) == {
        "predictions": [{"sum": [0.1, 1], "top": 0.1}, {"sum": [4, 5], "top": 4}]
    }
    assert ok(predict(api, pair, {"inputs": {"a": [[3, 4]], "b": [[1, 1]]}})) == {
        "outputs": {"sum": [[4, 5]], "top": [4]}
    }
    many = [{"a": [at, 0], "b": [0, 0]} for at in range(3000)]
    answers = ok(predict(api, pair, {"instances": many}))["predictions"]
    assert [each["top"] for each in answers] == list(range(3000))


def test_a_zip_map_is_an_object_in_each_row(api):
    name = api.serve(models.scikit_learn_default())
    (row,) = ok(predict(api, name, {"instances": [[5.1, 3.5, 1.4, 0.2]]}))["predictions"]
    assert (row["output_label"], list(row["output_probability"])) == (0, ["0", "1", "2"])


def test_outputs_with_no_rows_in_common_need_the_column_form(api):
    nodes = [node("Neg", "x", "y"), node("ReduceSum", "x", "total", keepdims=0)]
    name = api.serve(build(nodes, [tensor("x")], [tensor("y"), tensor("total", [])]))
    refused(predict(api, name, {"instances": [1, 2]}), 400, "'total' has none", "`inputs`")
    assert ok(predict(api, name, {"inputs": [1, 2]})) == {"outputs": {"y": [-1, -2], "total": 3}}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "exactly one of"),
        ({"instances": [], "inputs": []}, "exactly one of"),
        ([1], "expected an object"),
        ({"instances": 1}, "expected an array"),
        ({"instances": [[1, 2]]}, "must be named"),
        ({"instances": [{"a": [1, 2]}]}, "missing input: 'b'"),
        ({"instances": [{"a": [1, 2], "b": [1, "x"]}]}, "'b'"),
        ({"instances": [{"a": {"b64": "!"}}]}, "base64"),
    ],
)
def test_a_bad_body_is_a_400_that_says_why(api, pair, body, words):
    refused(predict(api, pair, body), 400, words)


def test_other_keys_and_signatures_are_reported(api, doubler):
    def ignored(**more):
        return predict(api, doubler, {"instances": [1], **more}).headers.get("X-Ignored")

    assert ignored(signature_name="serving_default") is None
    assert ignored(signature_name="other", parameters={}) == "signature_name,parameters"


def test_strings_may_come_and_go_in_base64(api):
    ports = [tensor("x", element=STRING)], [tensor("y_bytes", element=STRING)]
    name = api.serve(build([node("Identity", "x", "y_bytes")], *ports))
    reply = predict(api, name, {"instances": [b64("é".encode()), "b64"]})
    assert ok(reply) == {"predictions": [b64("é".encode()), b64(b"b64")]}
    refused(predict(api, name, {"instances": [b64(b"\xff")]}), 400, "UTF-8")


def test_images_in_base64_are_prepared_by_the_version_s_settings(api):
    name = images.serve(api, models.mean_colour())
    expected = ok(images.send(api, name, images.RED, images.BLUE))["logits"]
    sent = [b64(images.RED), b64(images.BLUE)]
    for rows in (sent, [{"image_bytes": each} for each in sent]):
        assert ok(predict(api, name, {"instances": rows})) == {"predictions": expected}
    assert ok(predict(api, name, {"inputs": {"pixels": sent}})) == {"outputs": expected}


def test_status_and_metadata(api, pair):
    status = {"error_code": "OK", "error_message": ""}
    listed = [{"version": "1", "state": "AVAILABLE", "status": status}]
    assert ok(api.get(f"/v1/models/{pair}/versions/1")) == {"model_version_status": listed}
    whole = ok(api.get(f"/v1/models/{pair}"))
    assert (whole["name"], whole["ready"], whole["model_version_status"]) == (pair, True, listed)
    assert pair in ok(api.get("/v1/models"))["models"]
    signatures = ok(api.get(f"/v1/models/{pair}/metadata"))["metadata"]["signature_def"]
    described = signatures["signature_def"]["serving_default"]["inputs"]["a"]
    assert described["dtype"] == "DT_FLOAT"
    assert [each["size"] for each in described["tensor_shape"]["dim"]] == ["-1", "2"]
    refused(predict(api, pair, {"instances": []}, "/versions/2"), 404, "no served version '2'")
