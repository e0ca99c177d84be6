"""Inference through Triton's own clients."""

import asyncio
import json

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tritonclient.utils import InferenceServerException

from tests.support import models
from tests.support.clients import EXECUTE, eventually, ok, refused
from tests.support.v2 import X, inputs


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.two_outputs())


def test_health_metadata_and_config(client, name, auth):
    assert client.is_server_live()
    eventually(client.is_server_ready)
    assert client.is_model_ready(name, "1", **auth())
    assert not client.is_model_ready(name, "2", **auth())
    assert "binary_tensor_data" in client.get_server_metadata(**auth())["extensions"]
    metadata = client.get_model_metadata(name, **auth())
    assert (metadata["versions"], metadata["inputs"]) == (
        ["1"],
        [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}],
    )
    config = client.get_model_config(name, **auth())
    assert config["max_batch_size"] > 0
    assert (config["output"][0]["data_type"], config["output"][0]["dims"]) == ("TYPE_FP32", [2])
    with pytest.raises(InferenceServerException) as error:
        client.infer("absent", inputs(), **auth())
    assert error.value.message().startswith("Request for unknown model")
    with pytest.raises(InferenceServerException, match="shared memory is not supported"):
        client.register_system_shared_memory("region", "/key", 8, **auth())


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_inference(client, name, auth, binary, compression):
    outputs = [
        triton.InferRequestedOutput("double", binary),
        triton.InferRequestedOutput("negative", not binary),
    ]
    compressed = {
        "request_compression_algorithm": compression,
        "response_compression_algorithm": compression,
    }
    result = client.infer(
        name,
        inputs(binary=binary),
        outputs=outputs,
        request_id="a",
        priority=1,
        **compressed,
        **auth(),
    )
    np.testing.assert_array_equal(result.as_numpy("double"), 2 * X, strict=True)
    np.testing.assert_array_equal(result.as_numpy("negative"), -X, strict=True)
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("a", "1")


def test_the_asyncio_client(server, name, auth):
    async def use():
        async with triton_aio.InferenceServerClient(f"127.0.0.1:{server.port()}") as client:
            assert (await client.get_model_metadata(name, **auth()))["name"] == name
            results = await asyncio.gather(
                *(client.infer(name, inputs(X + n), **auth()) for n in range(8))
            )
            return [result.as_numpy("negative")[0, 0] for result in results]

    assert asyncio.run(use()) == [-n for n in range(8)]


def test_classification_uses_the_version_s_labels(api, client, auth):
    labels = "\ufeffcat\r\ndog\r\nžluť\r\n".encode()
    batch, flat = (
        api.serve(models.zipped({"model.onnx": models.times(1, shape), "labels.txt": labels}))
        for shape in (["N", 4], [1, 4])
    )
    scores = np.float32([[0.5, 2, 1, -1], [3, 0, 0, 4]])

    def top(name, rows, count):
        outputs = [triton.InferRequestedOutput("y", class_count=count)]
        return np.char.decode(
            client.infer(name, inputs(rows), outputs=outputs, **auth()).as_numpy("y").astype(bytes)
        ).tolist()

    assert top(batch, scores, 2) == [
        ["2.000000:1:dog", "1.000000:2:žluť"],
        ["4.000000:3", "3.000000:0:cat"],
    ]
    assert top(flat, scores[:1], 9) == [
        "2.000000:1:dog",
        "1.000000:2:žluť",
        "0.500000:0:cat",
        "-1.000000:3",
    ]


def test_the_timeout_is_in_microseconds(api, client, auth):
    steps = triton.InferInput("steps", [1], "INT64").set_data_from_numpy(np.array([10**12]))
    with pytest.raises(InferenceServerException, match=r"504.*deadline"):
        client.infer(api.serve(models.looping()), [steps], timeout=300_000, **auth())


def test_statistics_are_summed_over_the_workers(api, client, auth):
    name = api.serve(models.times(2))
    with api.fresh() as fresh:
        for _ in range(10):
            ok(fresh.run(name, {"x": [1, 2, 3]}))
        refused(fresh.run(name, {}), 400)
    (statistics,) = client.get_inference_statistics(name, **auth())["model_stats"]
    counts = {stage: each["count"] for stage, each in statistics["inference_stats"].items()}
    assert (statistics["inference_count"], statistics["execution_count"]) == (30, 10)
    assert (counts["success"], counts["queue"], counts["fail"], counts["cache_hit"]) == (
        10,
        10,
        1,
        0,
    )


FORMS = {
    "records": lambda frame: frame.to_json(orient="records"),
    "split": lambda frame: frame.to_json(orient="split"),
    "split, no index": lambda frame: frame.to_json(orient="split", index=False),
    "Python's NaN": lambda frame: json.dumps(frame.to_dict("records")),
    "as a string": lambda frame: json.dumps(frame.to_json(orient="records")),
    "MLflow's split": lambda frame: json.dumps({"dataframe_split": frame.to_dict("split")}),
    "MLflow's records": lambda frame: f'{{"dataframe_records": {FORMS["records"](frame)}}}',
    "tensors": lambda frame: json.dumps(frame.to_dict("list")),
}


def test_a_blank_that_the_model_cannot_handle_is_refused_however_it_is_sent(api, tcp):
    frame = models.churn()[2][["age", "spend"]].fillna(30)
    columns = make_column_transformer((StandardScaler(), ["age", "spend"]))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(frame, [1, 0, 1, 0, 1, 0])
    name = api.serve(to_onnx(pipeline, frame).SerializeToString())
    assert ok(api.run(name, frame.to_dict("records")))["output_label"] == [*pipeline.predict(frame)]
    frame.loc[4, "spend"], words = np.nan, "row 4, column 'spend'"
    for form in FORMS.values():
        refused(api.run(name, form(frame)), 400, words)
    assert (
        words in tcp.call(EXECUTE, model=name, version="1", data=frame.to_dict("list"))[1]["error"]
    )
    example = {"version": "1", "inputs": json.loads(FORMS["records"](frame))}
    refused(api.put(f"/api/models/{name}/examples/blank", json=example), 400, words)

    tensors = [triton.InferInput(column, [6, 1], "FP32") for column in frame]
    client = triton.InferenceServerClient(api.base_url.netloc.decode())
    label, key = (
        [triton.InferRequestedOutput("output_label")],
        {"Authorization": f"Bearer {api.key}"},
    )
    for is_binary in (True, False):
        for each in tensors:
            each.set_data_from_numpy(frame[[each.name()]].to_numpy(), is_binary)
        with pytest.raises(triton.InferenceServerException, match=words):
            client.infer(name, tensors, outputs=label, headers=dict(key))
