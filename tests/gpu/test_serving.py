"""One server's models on a GPU: where they run, what they answer, and what memory they take."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.gpu import models
from tests.gpu.hosts import MIB, SimulatedHost
from tests.gpu.models import TABLE, rows
from tests.support import models as plain
from tests.support.clients import eventually, ok, refused
from tests.support.refused_inputs import CASES

pytestmark = pytest.mark.slow

DENSE, WEIGHTS = plain.dense()


@pytest.fixture(scope="module")
def server(host, tmp_path_factory):
    with host.server(tmp_path_factory.mktemp("gpu") / "data") as server:
        preset, guarded = server.api.preset, models.embedding(computed=True)
        server.serve_all(
            dense=(DENSE, "auto"),
            tf32=(plain.dense(seed=1)[0], preset(cuda_options={"use_tf32": True})),
            half=(models.half_convolution(), "auto"),
            wide=(models.wide(), preset(max_batch_size=1)),  # Its runs have known sizes.
            large=(models.wide(2), "auto"),
            convolution=(models.convolution(), "auto"),
            merged=(models.wide(3), preset(max_batch_size=2, max_batch_wait_ms=10_000)),
            cold=(models.wide(5), preset(unload_after_idle=0.1)),
            tree=(models.tree(), "auto"),
            int8=(models.dynamic_int8(), "auto"),
            forced=(models.dynamic_int8(), "cuda"),
            tokens=(models.embedding(), "auto"),
            guarded=(plain.zipped(models.with_external_data(guarded)), "auto"),
        )
        yield server


@pytest.fixture
def api(server):
    return server.api


def fill_arena(api, mebibytes):
    """Has `large` take that much, and keep it."""
    assert ok(api.run("large", rows(mebibytes))) == {"y": [[2]] * mebibytes}


def test_auto_takes_the_gpu_and_agrees_with_the_cpu_unless_tf32_is_asked_for(host, server, api):
    x = np.random.default_rng(0).standard_normal((64, 600), np.float32)
    assert server.session("dense")["device"] == f"cuda:0 ({host.name})"
    np.testing.assert_allclose(ok(api.run("dense", {"x": x.tolist()}))["y"], x @ WEIGHTS, atol=5e-4)
    roughly = ok(api.run("tf32", {"x": x.tolist()}))["y"]
    np.testing.assert_allclose(roughly, x @ plain.dense(seed=1)[1], atol=0.2)
    reported = [server.load_check(name)["provider_options"] for name in ("dense", "tf32")]
    assert [each["use_tf32"] for each in reported] == ["0", "1"]


def test_a_float16_convolution_keeps_the_tensor_cores(server, api):
    assert ok(api.run("half", {"x": [[[[1, 2], [3, 4]]]]})) == {"y": [[[[10]]]]}
    assert server.load_check("half")["provider_options"]["use_tf32"] == "1"


def test_auto_gives_the_cpu_what_would_run_there_anyway_and_says_so(server, api):
    for name, operator in {"tree": "TreeEnsembleRegressor", "int8": "MatMulInteger"}.items():
        device = server.session(name)["device"]
        assert device.startswith("cpu (on the GPU, the runtime would leave")
        assert operator in device
    assert "TreeEnsembleRegressor" in server.admin("tree").partition('id="device"')[2][:200]
    assert ok(api.run("tree", {"x": [[0], [1]]})) == {"y": [[10], [20]]}
    eventually(lambda: server.metric("warm_workers", 'model="tree"') == 2)


def test_cuda_by_name_says_which_nodes_are_left_to_the_cpu(server, api):
    device = server.session("forced")["device"]
    assert device.startswith("cuda:0 (")
    assert "nodes run on the CPU" in device
    assert "DynamicQuantizeLinear" in device
    assert ok(api.run("forced", {"x": [[0, 51, 102, 255]]})) == {"y": [[408]]}


def test_an_index_out_of_range_is_refused_and_not_answered_with_zeros(api):
    for name, reason in {"tokens": "from -4 to 3, got 4", "guarded": "'lookup'"}.items():
        refused(api.run(name, {"i": [0, 4]}), 400, reason)
        assert ok(api.run(name, {"i": [3, 0]})) == {"y": TABLE[[3, 0]].tolist()}


def test_every_input_that_the_cpu_refuses_is_refused(host):
    results = json.loads(host.python("tests.gpu.guarded_cases").splitlines()[-1])
    assert results == dict.fromkeys(CASES, "")


def test_requests_are_merged_across_the_workers(server, api):
    """A run waits until it is full, and so would a request that is alone in its worker."""
    with ThreadPoolExecutor(2) as pool:
        for _ in range(12):
            answers = pool.map(lambda n: ok(api.run("merged", rows(1, n)))["y"], (1, 2))
            assert list(answers) == [[[3]], [[6]]]
    assert ok(api.get("/v2/models/merged/stats"))["model_stats"][0]["execution_count"] == 12


def test_many_clients_take_the_memory_of_two_threads_in_one_process(host, server, api):
    ok(api.run("wide", rows(1)))
    before, count = host.used(), host.unit // 8
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda n: ok(api.run("wide", rows(count, n)))["y"], range(96)))
    assert answers == [[[n]] * count for n in range(96)]
    assert count // 2 <= host.used() - before < 20 * count  # An arena grows in powers of two.
    (process,) = server.model_processes()
    if isinstance(host, SimulatedHost):
        assert len(host.cards.threads(process.pid)) == 2
        assert list(host.cards.memory_by_process(0)) == [process.pid]


def test_the_dashboard_and_the_metrics_show_all_that_is_on_the_gpu(host, server):
    def shown():
        return server.metric("memory_bytes", "cuda:0") / MIB

    with host.other_program(leaving=2 * host.unit):
        eventually(lambda: shown() == pytest.approx(host.used(), rel=0.01))
        assert shown() > 0.8 * host.memory / MIB
        assert f"GPU 0: {host.name}" in server.admin()
    assert server.metric("memory_budget_bytes", "cuda:0") == pytest.approx(0.9 * host.memory)


def test_a_session_s_options_are_echoed_and_its_profile_is_written(host, server, api):
    plain.write(server.data.parent / "models" / "asked", {"1.onnx": DENSE})
    refused(api.create("asked", cuda=1), 400, "the highest is 0")
    asked = {"device_id": 0, "gpu_mem_limit": 2**30, "arena_extend_strategy": "kSameAsRequested"}
    profile = {"enable_profiling": True, "profile_file_prefix": "asked/profile"}
    assert ok(api.create("asked", cuda=asked, session_options=profile))["option"]["cuda"] == asked
    ok(api.run("asked", {"x": [[1] * 600]}))
    ok(api.delete("/api/sessions/asked/1"))
    provider = "CPU" if host.name == SimulatedHost.name else "CUDA"
    folder = server.data / "asked"
    eventually(lambda: any(f"{provider}Execution" in each.read_text() for each in folder.iterdir()))


@pytest.mark.parametrize("name", ["wide", "convolution"])
def test_a_run_on_a_full_gpu_evicts_and_is_tried_again(host, server, api, name):
    """A convolution's second try has the shape that it has just failed to plan for."""
    ok(api.run(name, rows(1)))
    fill_arena(api, 2 * host.unit)
    evictions, processes, count = (
        server.evictions("large"),
        server.model_processes(),
        host.unit // 2,
    )
    with host.other_program():
        assert ok(api.run(name, rows(count, 5))) == {"y": [[5]] * count}
        eventually(lambda: server.evictions("large") > evictions)
        refused(api.run(name, rows(12 * host.unit)), 503, "failed on its device")
        assert ok(api.run(name, rows(2, 7))) == {"y": [[7]] * 2}
    assert server.model_processes() == processes


def test_a_load_on_a_full_gpu_takes_the_room_that_another_model_has(host, server, api):
    fill_arena(api, 2 * host.unit)
    eventually(lambda: server.metric("warm_workers", 'model="cold"') == 0)
    with host.other_program():
        assert ok(api.run("cold", rows(1))) == {"y": [[5]]}


def test_an_upload_s_check_on_a_full_gpu_evicts_and_is_tried_again(host, server, api):
    fill_arena(api, 3 * host.unit)
    evictions = server.evictions("large")
    with host.other_program():
        name = api.serve(models.wide(4))
        assert ok(api.run(name, rows(1))) == {"y": [[4]]}
        eventually(lambda: server.evictions("large") > evictions)
