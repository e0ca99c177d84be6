import asyncio
import json
import queue
import re

import kserve
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.utils import InferenceServerException

from tests.support import models
from tests.support.clients import eventually, new_name, ok
from tests.support.grpc_clients import (
    Code,
    bearer,
    failing,
    infer_request,
    messages,
    outputs_of,
    triton,
    triton_input,
)
from tests.support.registry import Model
from tests.support.v2 import X

ONE = {"x": np.float32([1])}


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.two_outputs())


@pytest.fixture
def auth(grpc):
    return lambda: {"headers": dict(grpc.metadata)}


@pytest.fixture
def client(grpc):
    with triton.InferenceServerClient(grpc.address) as client:
        yield client


def refusal(status, words):
    def check(error):
        return error.status() == f"StatusCode.{status}" and words in error.message()

    return pytest.raises(InferenceServerException, check=check)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_triton_s_client_infers(client, name, auth, compression):
    rows = np.tile(X, (10, 1))
    outputs = [triton.InferRequestedOutput("double"), triton.InferRequestedOutput("negative", 1)]
    options = {"request_id": "7", "priority": 1, "timeout": 10**8, "client_timeout": 100}
    result = client.infer(
        name,
        [triton_input("x", rows)],
        "1",
        outputs,
        compression_algorithm=compression,
        **options,
        **auth(),
    )
    np.testing.assert_array_equal(result.as_numpy("double"), 2 * rows)
    assert result.as_numpy("negative").flat[0].startswith(b"%.6f:" % -X[0].min())
    reply = result.get_response()
    assert (reply.id, reply.model_name, reply.model_version) == ("7", name, "1")


def test_triton_s_client_gets_what_http_gives(api, client, name, auth):
    client.infer(name, [triton_input("x", X)], **auth())
    assert client.is_server_live()
    assert client.get_server_metadata(as_json=True, **auth()) == ok(api.get("/v2"))
    assert client.is_model_ready(name, "1", **auth())
    assert not client.is_model_ready("absent", **auth())
    metadata = client.get_model_metadata(name, **auth())
    assert (metadata.versions, metadata.inputs[0].shape) == (["1"], [-1, 2])
    config = client.get_model_config(name, **auth()).config
    assert (config.name, config.input[0].name, config.backend) == (name, "x", "onnxruntime")
    (over_http,) = ok(api.get(f"/v2/models/{name}/stats"))["model_stats"]
    for asked in ((name,), (name, "1"), ()):
        listed = client.get_inference_statistics(*asked, **auth()).model_stats
        (own,) = (each for each in listed if each.name == name)
        assert own.inference_stats.success.ns == over_http["inference_stats"]["success"]["ns"] > 0


def test_triton_s_client_loads_and_unloads(client, auth):
    name, config = new_name(), json.dumps({"backend": "onnxruntime"})

    def state():
        listed = client.get_model_repository_index(**auth()).models
        return [each.state for each in listed if each.name == name]

    with refusal("NOT_FOUND", "failed to load"):
        client.load_model(name, **auth())
    with refusal("INTERNAL", "is over 255 bytes"):
        client.load_model(name, config=config, files={f"file:1/{'a' * 256}": b""}, **auth())
    client.load_model(name, config=config, files={"file:1/model.onnx": models.times(3)}, **auth())
    assert state() == ["READY"]
    assert client.infer(name, [triton_input("x", ONE["x"])], **auth()).as_numpy("y") == [3]
    client.unload_model(name, **auth())
    assert state() == ["UNAVAILABLE"]


def test_each_refusal_has_its_code(api, client, name, auth):
    def key(**fields):
        made = ok(api.post("/api/keys", json={"name": new_name(), **fields}), 201)
        return {"headers": dict(bearer(made["key"]))}

    x, elsewhere = [triton_input("x", X)], key(scope="manage", models=["other"])
    with refusal("UNAUTHENTICATED", "needs an API key"):
        client.infer(name, x)
    with refusal("PERMISSION_DENIED", "scope 'infer'"):
        client.infer(name, x, **key(scope="read"))
    with refusal("PERMISSION_DENIED", "scope 'manage'"):
        client.unload_model(name, **key(scope="infer"))
    for call in (
        lambda name, **more: client.infer(name, x, **more),
        *(client.is_model_ready, client.get_model_metadata, client.get_model_config),
        *(client.get_inference_statistics, client.load_model, client.unload_model),
    ):
        with refusal("PERMISSION_DENIED", "this key is for"):
            call(name, **elsewhere)
    assert not client.get_model_repository_index(**elsewhere).models
    assert not client.get_inference_statistics(**elsewhere).model_stats
    with refusal("NOT_FOUND", "Request for unknown model"):
        client.infer("absent", x, **auth())
    with refusal("NOT_FOUND", "specified version string 'next'"):
        client.infer(name, x, "next", **auth())
    with refusal("INVALID_ARGUMENT", "no input 'ž'"):
        client.infer(name, [triton_input("ž", X)], **auth())


def test_what_is_left_out_says_so(client, name, auth):
    assert not client.get_system_shared_memory_status(**auth()).regions
    client.unregister_cuda_shared_memory(**auth())
    shared = triton_input("x", X).set_shared_memory("region", X.nbytes)
    for words, call in (
        ("shared memory", lambda: client.register_system_shared_memory("a", "/a", 8, **auth())),
        ("shared memory", lambda: client.infer(name, [shared], **auth())),
        ("sequences", lambda: client.infer(name, [triton_input("x", X)], sequence_id=1, **auth())),
        ("trac", lambda: client.get_trace_settings(**auth())),
        ("log", lambda: client.get_log_settings(**auth())),
    ):
        with refusal("INVALID_ARGUMENT", words):
            call()


def test_triton_s_callbacks_and_stream(client, name, auth):
    results = queue.Queue()

    def keep(result, error):
        results.put(error or result.as_numpy("double")[0, 0])

    for at in range(300):  # more than one connection may have at once
        client.async_infer(name, [triton_input("x", np.float32([[at, 0]]))], keep, **auth())
    assert sorted(results.get(timeout=60) for _ in range(300)) == list(range(0, 600, 2))

    client.start_stream(keep, **auth())
    client.async_stream_infer("absent", [triton_input("x", X)])
    for at in range(200):
        rows = np.full((1 + at % 3 * 5000, 2), at, np.float32)
        client.async_stream_infer(name, [triton_input("x", rows)], enable_empty_final_response=True)
    assert "Request for unknown model" in results.get(timeout=60).message()
    assert [results.get(timeout=60) for _ in range(200)] == list(range(0, 400, 2))
    client.stop_stream()
    assert results.empty()


def test_triton_s_asyncio_client(grpc, name, auth):
    from tritonclient.grpc import aio

    async def requests():
        for _ in range(3):
            yield {"model_name": name, "inputs": [triton_input("x", X)]}

    async def use():
        async with aio.InferenceServerClient(grpc.address) as client:
            first = await client.infer(name, [triton_input("x", X)], **auth())
            return [first] + [each async for each, _ in client.stream_infer(requests(), **auth())]

    found = [each.as_numpy("double") for each in asyncio.run(use())]
    np.testing.assert_array_equal(found, [2 * X] * 4)


@pytest.mark.parametrize("binary", [True, False])
def test_kserve_s_client(grpc, name, binary):
    async def use():
        async with kserve.InferenceGRPCClient(grpc.address) as client:
            assert await client.is_server_live()
            assert await client.is_model_ready(name, headers=grpc.metadata)
            tensor = kserve.InferInput("x", list(X.shape), "FP32")
            tensor.set_data_from_numpy(X, binary_data=binary)
            return await client.infer(kserve.InferRequest(name, [tensor]), headers=grpc.metadata)

    np.testing.assert_array_equal(asyncio.run(use()).get_output_by_name("double").as_numpy(), 2 * X)


def test_the_standard_health_service_needs_no_key(grpc):
    stub, ask = health_pb2_grpc.HealthStub(grpc.channel), health_pb2.HealthCheckRequest
    statuses = health_pb2.HealthCheckResponse
    eventually(lambda: grpc.stub.ServerReady(messages.ServerReadyRequest()).ready)
    for service in ("", "inference.GRPCInferenceService"):
        assert stub.Check(ask(service=service)).status == statuses.SERVING
    with failing(Code.NOT_FOUND, "no service 'other'"):
        stub.Check(ask(service="other"))
    assert next(stub.Watch(ask())).status == statuses.SERVING
    assert next(stub.Watch(ask(service="other"))).status == statuses.SERVICE_UNKNOWN


def test_both_kinds_of_contents_work_up_to_the_payload_limit(api, grpc):
    name, x = api.serve(models.times(2)), np.arange(2**23 - 100, dtype=np.float32)
    for is_typed in (False, True):
        assert np.array_equal(grpc.infer(name, {"x": x}, is_typed)["y"], 2 * x)
    with failing(Code.RESOURCE_EXHAUSTED, "--request-payload-limit"):
        grpc.infer(name, {"x": np.zeros(2**23, np.float32)})


def test_splits_shadows_and_reply_metadata(api, grpc):
    model = Model(api, models.times(1), models.times(2))
    ok(model.move("1", split={"version": "2", "percent": 50}))
    request = infer_request(model.name, ONE, parameters={"colour": {"string_param": "red"}})
    seen = set()
    for _ in range(60):
        reply, call = grpc.stub.ModelInfer.with_call(
            request, metadata=[*grpc.metadata, ("x-request-id", "mine")]
        )
        said = dict(call.initial_metadata())
        assert (said["x-request-id"], said["x-ignored"]) == ("mine", "parameters.colour")
        seen.add((said["x-model-version"], reply.model_version, outputs_of(reply)["y"][0]))
    assert seen == {("1", "1", 1), ("2", "2", 2)}
    counted = rf'requests_total{{model="{model.name}",status="200".* (.*)'
    assert sum(map(float, re.findall(counted, api.get("/metrics").text))) == 60

    def compared():
        assert grpc.infer(model.name, ONE, version="")["y"] == [1]
        return model.alias()["shadow"]["results"]["largest_difference"]

    ok(model.move("1", shadow={"version": "2", "percent": 100}))
    assert eventually(compared) == 1
