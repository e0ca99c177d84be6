"""What only a simulated GPU can be made to do: fail in a given way, or be one of several."""

import json

import pytest

from benchmarks.servers import has_ended
from tests.gpu import models
from tests.gpu.hosts import MIB, SimulatedHost, kill
from tests.gpu.models import rows
from tests.support import cuda_errors
from tests.support import models as plain
from tests.support.clients import eventually, ok, refused

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """It is a container with two GPUs, and with a release that lacks an option."""
    folder = tmp_path_factory.mktemp("gpus")
    return SimulatedHost(folder, count=2, pid_offset=10**7, unknown_options=["enable_cudnn"])


@pytest.fixture(scope="module")
def server(host, tmp_path_factory):
    with host.server(tmp_path_factory.mktemp("gpu") / "data") as server:
        server.first = server.api.preset(cuda_options={"device_id": 0})
        # In a container a check measures the whole GPU, so these must not overlap.
        server.serve_all(wide=(models.wide(), server.first))
        server.serve_all(other=(plain.times(2), server.first))
        yield server


@pytest.fixture
def api(host, server):
    yield server.api
    host.cards.clear_faults()


def warm_everywhere(server, name):
    ok(server.api.run(name, rows(1)))
    eventually(
        lambda: (
            server.api.run(name, rows(1)).is_success
            and server.metric("warm_workers", f'model="{name}"') == 2
        )
    )


def test_workers_spread_over_the_gpus_unless_one_is_named(host, server, api):
    def gpus_that_run(name):
        before = [host.cards.work(gpu).rows for gpu in (0, 1)]
        for _ in range(8):
            ok(api.run(name, rows(5)))
        return {gpu for gpu in (0, 1) if host.cards.work(gpu).rows >= before[gpu] + 5}

    second = api.preset(cuda_options={"device_id": 1})
    server.serve_all(spread=(models.wide(5), "auto"), named=(models.wide(6), second))
    assert server.session("spread")["device"] == "cuda (the workers spread over 2 GPUs)"
    assert server.session("named")["device"] == "cuda:1 (Simulated GPU)"
    warm_everywhere(server, "spread")
    eventually(lambda: gpus_that_run("spread") == {0, 1})
    assert gpus_that_run("named") == {1}
    assert gpus_that_run("wide") == {0}
    assert [len(host.cards.memory_by_process(gpu)) for gpu in (0, 1)] == [1, 1]
    for name in ("spread", "named"):
        api.remove(name)
    eventually(lambda: host.cards.used(1) == 0)


def test_a_model_s_cost_is_what_it_took_once_it_had_run(host, server):
    weights, buffers, stream = MIB, MIB, host.cards.settings.stream_bytes
    assert server.load_check("wide")["gpu_memory"] >= weights + buffers + stream


@pytest.mark.parametrize(
    ("table", "times", "status"),
    [
        ("CALLERS_FAULTS", 1, 400),
        ("OTHER_DEVICE_ERRORS", 1, 503),
        ("UNSUPPORTED_ARCHITECTURE", 1, 503),
        ("OUT_OF_MEMORY", 2, 503),
    ],
)
def test_each_error_gets_its_status_and_harms_no_later_run(host, server, api, table, times, status):
    warm_everywhere(server, "wide")
    processes = server.model_processes()
    for name, make_error in getattr(cuda_errors, table).items():
        # An arena is shrunk by a run as well, which meets a fault of its own.
        host.cards.fail_next("run", "ReduceMax", make_error(), times + (times > 1))
        expected = 413 if name == "overflow" else status
        assert api.run("wide", rows(1)).status_code == expected, name
        assert not host.cards.pending_faults(), name
        assert ok(api.run("wide", rows(1))) == {"y": [[1]]}
    assert server.model_processes() == processes


def test_a_device_s_error_in_an_upload_s_check_refuses_it_and_is_not_a_400(host, api):
    host.cards.fail_next("run", "MatMul", cuda_errors.OTHER_DEVICE_ERRORS["cublas"]())
    refused(api.upload("failing", plain.dense(8)[0]), 503, "CUBLAS failure 13")
    refused(api.get("/api/models/failing"), 404)


def test_an_option_that_the_release_lacks_is_named(api):
    preset = api.preset(cuda_options={"enable_cudnn": True})
    refused(api.upload("old", plain.times(3), preset=preset), 400, "enable_cudnn")


def test_a_release_check_runs_on_the_gpu_and_is_tried_again_when_that_is_full(host, server, api):
    name, url = "released", "/api/models/released"
    for version, content in enumerate([models.embedding(), models.embedding(computed=True)], 1):
        ok(api.upload(name, content, str(version), preset=server.first), 201)
    ok(api.put(f"{url}/examples/first", json={"inputs": {"i": [1, 3]}}), 201)
    refused(api.put(f"{url}/examples/bad", json={"inputs": {"i": [9]}}), 400, "from -4 to 3")
    host.cards.fail_next("run", "Abs", cuda_errors.arena_is_full())
    before = host.cards.work(0).runs
    ok(api.put(f"{url}/aliases/production", json={"version": "2"}))
    assert host.cards.work(0).runs > before
    assert not host.cards.pending_faults()
    api.remove(name)


def test_tune_measures_on_the_gpu_and_finds_that_merging_helps(host, server, tmp_path):
    (tmp_path / "body.json").write_text(json.dumps({"x": [1]}))
    before = host.cards.work(0)
    flags = "--inputs", tmp_path / "body.json", "--seconds", "0.2", "--data-dir", server.data
    report = host.command("tune", "other", "1", *flags)
    assert "batches of 16 rows" in report
    assert "skipped" not in report
    assert "thread" not in report
    after = host.cards.work(0)
    assert after.rows - before.rows > after.runs - before.runs


def test_a_worker_that_is_replaced_while_the_gpu_is_full_goes_on_using_it(host, server, api):
    warm_everywhere(server, "wide")
    for _ in range(4):  # Each of the GPU's threads has its buffers then.
        ok(api.run("wide", rows(1)))
    with host.other_program(leaving=8):
        parents = [each.parent() for each in server.model_processes()]
        kill(worker := max(server.workers(), key=lambda each: each not in parents))
        eventually(lambda: len(set(server.workers()) - {worker}) == 2)
        warm_everywhere(server, "wide")
        before = host.cards.work(0).runs
        assert all(api.run("wide", rows(1)).is_success for _ in range(16))
        assert host.cards.work(0).runs >= before + 16


def test_a_sticky_error_ends_the_gpu_s_process_and_isolates_the_model(host, server, api):
    warm_everywhere(server, "wide")
    workers, (process,) = server.workers(), server.model_processes()
    host.cards.fail_next("run", "ReduceMax", cuda_errors.illegal_address(), is_sticky=True)
    refused(api.run("wide", rows(1)), 503, "illegal memory access")
    eventually(lambda: has_ended(process))
    assert ok(api.run("other", {"x": [1]})) == {"y": [2]}
    assert ok(api.run("wide", rows(1))) == {"y": [[1]]}
    assert "wide/1 broke its GPU's context, and is isolated" in server.log.read_text()
    assert server.admin().count(">isolated<") == 1

    warm_everywhere(server, "wide")
    processes = server.model_processes()
    assert len(processes) == 2
    host.cards.fail_next("run", "ReduceMax", cuda_errors.illegal_address(), is_sticky=True)
    refused(api.run("wide", rows(1)), 503, "illegal memory access")
    assert ok(api.run("other", {"x": [1]})) == {"y": [2]}
    eventually(lambda: sum(map(has_ended, processes)) == 1)
    assert server.workers() == workers


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"architecture": 100}, "sm_100, is not supported by the runtime's own kernels"),
        ({"has_nvml": False}, "cuda:0: works (Simulated GPU, 1 GiB, NVML does not measure it)"),
    ],
)
def test_doctor_says_what_a_gpu_lacks(tmp_path, settings, line):
    host = SimulatedHost(tmp_path / "gpus", **settings)
    assert line in host.command("doctor", "--data-dir", tmp_path / "data")
