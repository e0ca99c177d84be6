"""The CUDA path. `make test-gpu` runs these."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inference.engine.devices import find_cuda
from tests.support import models, needs
from tests.support.clients import eventually, new_name, ok, refused

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", autouse=True)
def _gpu():
    if not find_cuda().gpus:
        needs.lacking("gpu", f"no usable GPU: {find_cuda().problem}")


def test_doctor_finds_the_gpu(server):
    assert "cuda:0: works" in server.command("doctor").stdout


def test_auto_takes_the_gpu_and_agrees_with_the_cpu_as_tf32_is_off(api):
    content, weights = models.dense()
    name, x = api.serve(content), np.random.default_rng(0).standard_normal((64, 600), np.float32)
    assert ok(api.get(f"/api/sessions/{name}/1"))["device"].startswith("cuda")
    np.testing.assert_allclose(ok(api.run(name, {"x": x.tolist()}))["y"], x @ weights, atol=5e-4)


def test_the_run_is_on_the_cuda_provider_and_its_options_are_echoed(server, api):
    name = new_name()
    models.write(server.models / name, {"1.onnx": models.dense()[0]})
    refused(api.create(name, cuda=len(find_cuda().gpus)), 400, "the highest is")
    asked = {"device_id": 0, "gpu_mem_limit": 2**30, "arena_extend_strategy": "kSameAsRequested"}
    profile = {"enable_profiling": True, "profile_file_prefix": f"{name}/profile"}
    assert ok(api.create(name, cuda=asked, session_options=profile))["option"]["cuda"] == asked
    ok(api.run(name, {"x": [1] * 600}))
    ok(api.delete(f"/api/sessions/{name}/1"))
    eventually(
        lambda: any(
            "CUDAExecutionProvider" in path.read_text() for path in (server.data / name).iterdir()
        )
    )


def test_requests_are_merged_on_the_gpu(api):
    preset = api.preset(device="cuda", max_batch_size=8, max_batch_wait_ms=20)
    name = api.serve(models.times(2), preset=preset)
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: ok(api.run(name, {"x": [n]}))["y"], range(64)))
    assert answers == [[2 * n] for n in range(64)]
    assert ok(api.get(f"/v2/models/{name}/stats"))["model_stats"][0]["execution_count"] < 64
