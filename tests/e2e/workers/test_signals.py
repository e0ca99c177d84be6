"""Reloading, stopping and replacing workers."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.servers import ORTSITE, ortsite
from tests.support import models
from tests.support.clients import Api, eventually, ok, refused, traffic
from tests.support.watching import metric

pytestmark = pytest.mark.long


def test_kept_alive_clients_ride_through_a_reload_and_a_killed_worker_is_replaced(start):
    server = start()
    name = server.api.serve(models.times(2))
    old = set(server.workers())
    with traffic(
        server.api, lambda client: ok(client.run(name, {"x": [1]}))["y"][0], clients=8
    ) as answers:
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: not old & set(server.workers()), 60)
    assert set(answers) == {2}

    for worker in server.workers():
        worker.kill()
    eventually(lambda: len(server.workers()) == 2)
    with Api(server.url, server.key) as api:
        assert ok(api.get(f"/api/sessions/{name}/1"))["execution_count"] == len(answers)
        assert ok(api.run(name, {"x": [1]})) == {"y": [2]}
    workers = server.workers()
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert not any(worker.is_running() for worker in workers)


def test_sigterm_finishes_what_was_accepted_and_ready_means_warm(tmp_path):
    with (
        ortsite(tmp_path / "data", "--processes", "2") as server,
        Api(server.url, server.key) as api,
    ):
        name = api.serve(models.looping(), preset=api.preset(keep_warm=True))
        family = psutil.Process(server.process.pid).children(recursive=True)
        with ThreadPoolExecutor() as pool:
            replies = [pool.submit(api.run, name, {"steps": 30_000}) for _ in range(3)]
            time.sleep(0.4)
            server.process.terminate()
            assert [ok(each.result()) for each in replies] == [{"y": 128}] * 3
        assert server.process.wait(30) == 0
        assert not any(member.is_running() for member in family)
    shutil.rmtree(tmp_path / "data" / "cache")  # So that loading has to wait for a load check.
    with ortsite(tmp_path / "data", "--processes", "2") as again, Api(again.url, server.key) as api:
        loads = metric(api, "loads_total")
        refused(api.get("/v2/health/ready"), 503, "still being loaded")
        eventually(lambda: api.get("/v2/health/ready").is_success)
        assert metric(api, "loads_total") == loads + 2


def test_parallel_mode_on_one_cpu_survives_a_new_worker_and_then_idles(tmp_path):
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *ORTSITE]
    with (
        ortsite(tmp_path / "data", command=pinned) as server,
        Api(server.url, server.key).fresh() as api,
    ):
        preset = api.preset(
            session_options={"execution_mode": "parallel", "inter_op_num_threads": 2}
        )
        name = api.serve(models.two_outputs(), preset=preset)
        assert ok(api.run(name, {"x": [[1, 2]]}))["double"] == [[2, 4]]
        (worker,) = server.workers()
        worker.kill()
        eventually(lambda: server.workers() and server.workers() != [worker])
        assert ok(api.run(name, {"x": [[1, 2]]}))["double"] == [[2, 4]]
        eventually(lambda: server.workers()[0].cpu_percent(0.5) < 5)
        assert "affinity" not in server.log.read_text()
