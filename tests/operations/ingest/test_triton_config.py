"""What a config.pbtxt does to a version, whether it is uploaded or in the model folder."""

import struct

import numpy as np
import pytest

from inference.engine.onnx.runner import Runner
from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.models import build, node, tensor, zipped

DOUBLER = models.times(2)
ONE_VALUE_A_ROW = b"""
    max_batch_size: 8
    input [ { name: "x" data_type: TYPE_FP32 dims: [ 1 ] reshape: { shape: [ ] } } ]
    output [ { name: "y" data_type: TYPE_FP32 dims: [ 1 ] reshape: { shape: [ ] } } ]
"""


def serve(api, config, model=DOUBLER, **query):
    return api.serve(zipped({"model.onnx": model, "config.pbtxt": config}), **query)


def infer(api, name, values, **more):
    array = np.float32(values)
    entry = {"name": "x", "datatype": "FP32", "shape": array.shape, "data": values}
    return api.post(f"/v2/models/{name}/infer", json={"inputs": [entry], **more})


def ignored(api, name):
    return ok(api.get(f"/api/models/{name}/versions/1"))["ignored"]


@pytest.mark.parametrize("config", [ONE_VALUE_A_ROW, b"max_batch_size: 8"])
def test_triton_s_callers_get_the_config_s_shapes_and_others_the_model_s(api, config):
    name = serve(api, config)
    (output,) = ok(infer(api, name, [[1], [2]]))["outputs"]
    assert (output["shape"], output["data"]) == ([2, 1], [2, 4])
    refused(infer(api, name, [1, 2]), 400, "float32[-1,1]")
    refused(infer(api, name, [[1]] * 9), 400, "batch-size must be <= 8")
    assert ok(api.get(f"/v2/models/{name}"))["outputs"][0]["shape"] == [-1, 1]
    (entry,) = ok(api.get(f"/v2/models/{name}/config"))["input"]
    assert (entry["dims"], entry["reshape"]) == ([1], {"shape": []})
    assert ok(api.run(name, {"x": [1] * 9})) == {"y": [2] * 9}
    assert ignored(api, name) == []


def test_config_gives_back_all_that_the_file_says(api):
    config = b"""
        max_batch_size: 4 response_cache { enable: true }
        input { name: "x" data_type: TYPE_FP32 format: FORMAT_NCHW dims: 2 }
        output { name: "double" data_type: TYPE_FP32 dims: 2 }
        dynamic_batching { max_queue_delay_microseconds: 100 }
        parameters { key: "mean" value { string_value: "0.5" } }
    """
    name = serve(api, config, models.two_outputs())
    given = ok(api.get(f"/v2/models/{name}/config"))
    assert (given["name"], given["backend"], given["max_batch_size"]) == (name, "onnxruntime", 4)
    assert (given["input"][0]["format"], given["input"][0]["dims"]) == ("FORMAT_NCHW", [2])
    assert given["dynamic_batching"]["max_queue_delay_microseconds"] == 100
    assert given["parameters"] == {"mean": {"string_value": "0.5"}}
    assert given["response_cache"] == {"enable": True}
    for outputs in (given["output"], ok(infer(api, name, [[1, 2]]))["outputs"]):
        assert [each["name"] for each in outputs] == ["double"]
    ok(infer(api, name, [[1, 2]], outputs=[{"name": "negative"}]))


def test_a_batch_size_alone_turns_merging_on_where_it_is_safe(api):
    def batching(name):
        return ok(api.get(f"/api/models/{name}/versions/1"))["batching"]

    safe = serve(api, b"max_batch_size: 8", models.two_outputs())
    assert batching(safe)["because"] == "its config.pbtxt has max_batch_size"
    ports = [tensor("x", ["N", 2])], [tensor("y", ["N", 2])]
    mixing = serve(api, b"max_batch_size: 8", build([node("Softmax", "x", "y", axis=0)], *ports))
    assert "Softmax" in batching(mixing)["because"]
    assert ignored(api, mixing) == ["config.pbtxt: dynamic_batching"]


def test_what_is_ignored_is_in_the_api_and_the_log_with_its_reason(site, api):
    config = b"""
        name: "m" max_batch_size: 0 dynamic_batching { max_queue_delay_microseconds: 5 }
        output [ { name: "y" label_filename: "own.txt" colour: "red" } ]
        response_cache { enable: true } instance_group { count: 2 }
        parameters { key: "gpu_mem_limit" value { string_value: "1000000000" } }
    """
    files = {"config.pbtxt": config, "own.txt": b"a", "labels.txt": b"b"}
    uploaded = api.serve(zipped(files | {"model.onnx": DOUBLER}), preset="cpu")
    ok(api.create(in_folder := _in_folder(site, files)))
    keys = ["dynamic_batching.max_queue_delay_microseconds", "instance_group.count"]
    keys += ["response_cache", "output.colour", "parameters.gpu_mem_limit"]
    for name in (uploaded, in_folder):
        assert set(ignored(api, name)) == {*(f"config.pbtxt: {key}" for key in keys), "labels.txt"}
        for line in (
            "response_cache is ignored, as there is no cache",
            "output.colour is ignored, as Triton's schema has no such field",
            "parameters.gpu_mem_limit is ignored, as the version runs on the CPU",
        ):
            assert f"{name}/1: config.pbtxt: {line}" in site.log.read_text()


def _in_folder(site, files):
    return models.write(site.models / new_name(), {"1/model.onnx": DOUBLER} | files).name


def test_a_preset_overrides_the_config_and_that_is_reported(api):
    config = b'parameters { key: "intra_op_thread_count" value { string_value: "2" } }'
    preset = api.preset(session_options={"intra_op_num_threads": 1})
    assert ignored(api, serve(api, config)) == []
    assert ignored(api, serve(api, config, preset=preset)) == [
        "config.pbtxt: parameters.intra_op_thread_count"
    ]


def test_a_request_s_timeout_is_reported_where_the_queue_policy_forbids_it(api):
    name = serve(api, b"dynamic_batching { default_queue_policy { max_queue_size: 9 } }")
    reply = infer(api, name, [1], parameters={"timeout": 1})
    assert (reply.status_code, reply.headers["X-Ignored"]) == (200, "parameters.timeout")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (b'input { name: "X" }', "config.pbtxt: the model has no input 'X'"),
        (b"sequence_batching {}", "sequences are not supported"),
        (b"max_batch_size: many", "1:17"),
        (b'name: "a\\0"', "NUL"),
        (b'model_warmup { inputs { key: "x" value { input_data_file: "a" } } }', "'warmup/a'"),
        (b'model_warmup { name: "s" batch_size: 1 }', "sample 's': it lacks the input 'x'"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(api, config, words):
    content = zipped({"model.onnx": DOUBLER, "config.pbtxt": config})
    refused(api.upload(new_name(), content), 400, words)


def test_warm_up_samples_are_run_by_the_check_and_by_the_worker(site, api, monkeypatch):
    seen, run = [], Runner.run

    def watch(self, tensors, *arguments, **more):
        seen.append(np.asarray(tensors.get("x", ())).tolist())
        return run(self, tensors, *arguments, **more)

    monkeypatch.setattr(Runner, "run", watch)
    sample = b"""model_warmup { batch_size: 3 count: 2
        inputs { key: "x" value { data_type: TYPE_FP32 dims: 1 input_data_file: "row" } } }"""
    files = {"config.pbtxt": ONE_VALUE_A_ROW + sample, "warmup/row": struct.pack("<f", 77)}
    ok(api.post(f"/v2/repository/models/{(name := _in_folder(site, files))}/load"))
    ok(infer(api, name, [[1]]))
    assert seen[: seen.index([1])].count([77, 77, 77]) == 4


def test_a_warm_up_that_fails_refuses_the_version(api):
    ports = [tensor("x", [1], models.INT64)], [tensor("y", [1])]
    lookup = build([node("Gather", "table x", "y")], *ports, table=np.float32([1, 2]))
    config = b"""model_warmup { name: "far" batch_size: 1
        inputs { key: "x" value { data_type: TYPE_INT64 dims: 1 input_data_file: "a" } } }"""
    files = {"model.onnx": lookup, "config.pbtxt": config, "warmup/a": struct.pack("<q", 5)}
    refused(api.upload(new_name(), zipped(files)), 400, "model_warmup, sample 'far'")
