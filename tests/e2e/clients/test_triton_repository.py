"""The model repository, through Triton's own client."""

import json

import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.v2 import X, inputs, triton_folder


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
    assert ok(api.get(f"/api/models/{name}/versions/10"))["batching"]["batched"]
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
