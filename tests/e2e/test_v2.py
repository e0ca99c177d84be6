"""The Open Inference Protocol, through Triton's and KServe's own clients."""

import asyncio
import base64
import gzip
import json
import struct

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from tritonclient.utils import InferenceServerException

from tests.support import models
from tests.support.clients import eventually, new_name, ok, refused
from tests.support.models import STRING
from tests.support.protocols import HEADER_LENGTH

X = np.arange(2000, dtype=np.float32).reshape(-1, 2)


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.two_outputs())


@pytest.fixture
def auth(server):
    """The clients add to the headers that they are given, so each call gets its own."""
    return lambda: {"headers": {"Authorization": f"Bearer {server.key}"}}


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port()}") as client:
        yield client


def inputs(array=X, binary=True):
    return [triton.InferInput("x", list(array.shape), "FP32").set_data_from_numpy(array, binary)]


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
    assert config["output"][0] == {"name": "negative", "data_type": "TYPE_FP32", "dims": [2]}
    with pytest.raises(InferenceServerException) as error:
        client.infer("absent", inputs(), **auth())
    assert error.value.message().startswith("Request for unknown model")
    with pytest.raises(InferenceServerException, match="no route"):
        client.get_system_shared_memory_status(**auth())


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


@pytest.mark.parametrize("binary", [True, False])
def test_kserve_s_client(server, name, auth, binary):
    kserve = pytest.importorskip("kserve")

    async def use():
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        assert await client.is_server_live(server.url)
        assert await client.is_server_ready(server.url)
        assert await client.is_model_ready(server.url, name, **auth())
        tensor = kserve.InferInput("x", list(X.shape), "FP32")
        tensor.set_data_from_numpy(X, binary_data=binary)
        request = kserve.InferRequest(name, [tensor], parameters={"binary_data_output": binary})
        reply = await client.infer(server.url, request, name, **auth())
        with pytest.raises(Exception, match="Request for unknown model"):
            await client.infer(server.url, request, "absent", **auth())
        await client.close()
        return reply

    np.testing.assert_array_equal(asyncio.run(use()).get_output_by_name("double").as_numpy(), 2 * X)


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


def test_a_raw_binary_request(api, name):
    reply = api.post(
        f"/v2/models/{name}/infer", content=X[:2].tobytes(), headers={HEADER_LENGTH: "0"}
    )
    assert (
        reply.content[int(reply.headers[HEADER_LENGTH]) :]
        == (-X[:2]).tobytes() + (2 * X[:2]).tobytes()
    )
    text = api.serve(models.identity(STRING, [1]))
    reply = api.post(f"/v2/models/{text}/infer", content="é".encode(), headers={HEADER_LENGTH: "0"})
    assert reply.content.endswith(struct.pack("<I", 2) + "é".encode())


def test_the_timeout_is_in_microseconds(api, client, auth):
    steps = triton.InferInput("steps", [1], "INT64").set_data_from_numpy(np.array([10**12]))
    with pytest.raises(InferenceServerException, match=r"504.*deadline"):
        client.infer(api.serve(models.looping()), [steps], timeout=300_000, **auth())


DAMAGED = models.build(
    [models.node("NoSuchOperator", "x", "y")], [models.tensor("x")], [models.tensor("y")]
)
ENTRY = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
SIZED = {"name": "x", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}}


@pytest.mark.parametrize(
    ("request_", "tail", "words"),
    [
        ({"inputs": [ENTRY], "outputs": [{"name": "nope"}]}, b"", "no output 'nope'"),
        ({"inputs": [ENTRY], "outputs": [{"name": "double"}] * 2}, b"", "more than once"),
        ({"inputs": [ENTRY, ENTRY]}, b"", "more than once"),
        ({"inputs": []}, b"", "missing input: 'x'"),
        ({"inputs": [{**ENTRY, "name": "X"}]}, b"", "did you mean 'x'"),
        ({"inputs": [{**ENTRY, "shape": [-1, 2]}]}, b"", "got -1"),
        ({"inputs": [{**ENTRY, "shape": [2, 2], "data": [1, 2, 3]}]}, b"", "takes 4 values, got 3"),
        (
            {"inputs": [{**ENTRY, "shape": [3, 2], "data": [[1, 2, 3]] * 2}]},
            b"",
            "nested as [2, 3]",
        ),
        ({"inputs": [{**ENTRY, "shape": [2**62, 2]}]}, b"", "values, got 2"),
        ({"inputs": [{**ENTRY, "datatype": "FP64"}]}, b"", "expected 'FP32'"),
        ({"inputs": [SIZED]}, bytes(7), "7 bytes are left"),
        ({"inputs": [SIZED]}, bytes(9), "belong to no input"),
        ({"inputs": [{**SIZED, "shape": [2, 2]}]}, bytes(8), "takes 16 bytes"),
    ],
)
def test_a_bad_request_names_its_cause_and_the_next_one_works(api, name, request_, tail, words):
    url, header = f"/v2/models/{name}/infer", json.dumps(request_).encode()
    refused(
        api.post(url, content=header + tail, headers={HEADER_LENGTH: str(len(header))}), 400, words
    )
    assert ok(api.post(url, json={"inputs": [ENTRY]}))["outputs"][0]["data"] == [-1, -2]


def test_compressed_bodies_are_checked_and_limited(api, name):
    def post(content, encoding="gzip"):
        return api.post(
            f"/v2/models/{name}/infer", content=content, headers={"Content-Encoding": encoding}
        )

    refused(post(gzip.compress(b" " * 2**26)), 413, "inflates past", "32 MiB")
    refused(post(gzip.compress(json.dumps({"inputs": [ENTRY]}).encode())[:-4]), 400, "whole gzip")
    refused(post(b"{}"), 400, "not valid gzip")
    refused(post(b"{}", "br"), 415, "gzip or deflate")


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


CONFIG = b"""
name: "ignored"  platform: "onnxruntime_onnx"  max_batch_size: 8
input [ { name: "x"  data_type: TYPE_FP32  dims: [ 2 ] } ]
output [ { name: "y"  data_type: TYPE_FP32  dims: [ 2 ]  label_filename: "names.txt" } ]
instance_group [ { count: 2  kind: KIND_CPU } ]  # a comment
dynamic_batching { preferred_batch_size: [ 4, 8 ] }
parameters { key: "a"  value: { string_value: "b" } }
"""


def triton_folder():
    versions = {f"{label}/model.onnx": models.times(int(label), ["N", 2]) for label in ("2", "10")}
    return {**versions, "config.pbtxt": CONFIG, "names.txt": b"low\nhigh\n"}


def test_a_triton_folder_is_indexed_loaded_and_unloaded(server, api, client, auth):
    name = new_name()
    models.write(server.models / name, triton_folder())

    def states():
        return {
            each["version"]: each["state"]
            for each in client.get_model_repository_index(**auth())
            if each["name"] == name
        }

    assert states() == {"2": "UNAVAILABLE", "10": "UNAVAILABLE"}
    for _ in range(2):
        client.load_model(name, **auth())
    assert states() == {"2": "UNAVAILABLE", "10": "READY"}
    assert client.get_model_config(name, **auth())["max_batch_size"] == 8
    assert ok(api.get(f"/api/sessions/{name}/10"))["preset"] == "batched"
    outputs = [triton.InferRequestedOutput("y", class_count=1)]
    assert client.infer(name, inputs(X[:1]), outputs=outputs, **auth()).as_numpy("y") == [
        [b"10.000000:1:high"]
    ]

    client.load_model(
        name, config=json.dumps({"version_policy": {"specific": {"versions": [2]}}}), **auth()
    )
    assert states() == {"2": "READY", "10": "UNAVAILABLE"}
    (server.models / name / "10" / "model.onnx").write_bytes(b"broken")
    with pytest.raises(InferenceServerException, match="failed to load"):
        client.load_model(name, **auth())
    assert client.infer(name, inputs(X[:1]), **auth()).as_numpy("y").tolist() == [[0, 2]]
    for _ in range(2):
        client.unload_model(name, **auth())
    assert not client.is_model_ready(name, **auth())


def test_load_takes_files_and_restores_what_unload_ended(api, client, auth):
    sent, uploaded = new_name(), api.serve(models.times(2), preset="cpu")
    client.load_model(sent, config="{}", files={"file:3/model.onnx": models.times(3)}, **auth())
    assert ok(api.run(sent, {"x": [1]}, "3")) == {"y": [3]}
    client.unload_model(uploaded, **auth())
    refused(api.run(uploaded, {"x": [1]}), 404)
    client.load_model(uploaded, **auth())
    assert ok(api.get(f"/api/sessions/{uploaded}/production"))["preset"] == "cpu"


def test_a_triton_client_with_no_key_works_against_a_prepared_folder(start, tmp_path):
    models.write(tmp_path / "models" / "scale", triton_folder())
    models.write(
        tmp_path / "models" / "plain", {"a.onnx": models.times(1), "b/model.onnx": models.times(2)}
    )
    models.write(
        tmp_path / "models" / "other",
        {"config.pbtxt": b'platform: "tensorrt_plan"', "1/model.onnx": b""},
    )
    server = start("--anonymous", "infer", environment={"ONNX_SERVER_PREPARE_MODEL": "*"})
    with triton.InferenceServerClient(f"127.0.0.1:{server.port()}") as client:
        assert client.infer("scale", inputs(X[:1])).as_numpy("y").tolist() == [[0, 10]]
        assert client.get_model_metadata("plain")["versions"] == ["a", "b"]


def test_a_load_is_all_or_nothing_and_leaves_alone_what_is_not_the_folder_s(server, api):
    name = new_name()
    files = {
        "config.pbtxt": b"version_policy { all {} }",
        "1/model.onnx": models.times(1),
        "2/model.onnx": models.times(2),
    }
    folder = models.write(server.models / name, files)

    def load(**parameters):
        return api.post(f"/v2/repository/models/{name}/load", json={"parameters": parameters})

    def factors():
        replies = {label: api.run(name, {"x": [1]}, label) for label in "1239"}
        return {label: reply.json()["y"][0] for label, reply in replies.items() if reply.is_success}

    ok(load())
    ok(api.create(name, "9", path=f"{name}/2/model.onnx"))
    models.write(folder, {"1/model.onnx": models.times(10), "2/model.onnx": DAMAGED})
    refused(load(), 400, "failed to load", "version 2")
    refused(load(config='{"version_policy": {"specific": {"versions": [3]}}}'), 404, "'3'")
    assert factors() == {"1": 1, "2": 2, "9": 2}

    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))
    ok(load(**{"file:3/model.onnx": base64.b64encode(models.times(3)).decode()}))
    assert factors() == {"2": 2, "3": 3, "9": 2}
    (folder / "1" / "model.onnx").unlink()
    refused(api.create(name, "1"), 404, "model folder")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            b'input # x\n [{name: "x"}] output [{name: "negative" label_filename: "labels.txt"}]',
            ["6.000000:3"],
        ),
        (b"max_batch_size: 4", [["2.000000:1:b"], ["6.000000:1:b"]]),
    ],
)
def test_classification_follows_the_config(api, config, expected):
    name = api.serve(
        models.zipped(
            {"model.onnx": models.two_outputs(), "config.pbtxt": config, "labels.txt": b"a \nb \n"}
        )
    )
    request = {"inputs": [{**ENTRY, "shape": [2, 2], "data": [0, 1, 2, 3]}]}
    request["outputs"] = [{"name": "double", "parameters": {"classification": 1}}]
    (output,) = ok(api.post(f"/v2/models/{name}/infer", json=request))["outputs"]
    assert np.reshape(output["data"], output["shape"]).tolist() == expected
