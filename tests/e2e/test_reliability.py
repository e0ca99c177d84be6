"""Overload, crashes and outages, each against a real server with two workers."""

import json
import os
import re
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import psutil
import pytest

from benchmarks.scale import private_mebibytes
from benchmarks.servers import ORTSITE, ortsite
from tests.support import models, needs
from tests.support.clients import Api, command, eventually, ok, refused, traffic
from tests.support.injection import injecting
from tests.support.models import INT64, STRING, build, node, tensor
from tests.support.postgres import find_binaries, running_postgres
from tests.support.protocols import call

DIVIDE = build(
    [node("Div", "a b", "y")],
    [tensor(name, ["N"], INT64) for name in "ab"],
    [tensor("y", ["N"], INT64)],
)
FATAL = {"a": [-(2**63)], "b": [-1]}


def doubles(api, name, version="1"):
    return ok(api.run(name, {"x": [1]}, version)) == {"y": [2]}


def metric(api, name):
    return sum(
        map(float, re.findall(rf"^ortsite_{name}\b.* (\S+)$", api.get("/metrics").text, re.M))
    )


def test_more_models_than_memory_all_answer_within_the_budget(start):
    server = start("--memory-budget", "40MiB")
    weights = {}
    for seed in range(8):
        content, weights[f"m{seed}"] = models.dense(1800, seed)
        ok(server.api.upload(f"m{seed}", content), 201)
    random = np.random.default_rng(0)

    def ask(client):
        name = f"m{random.integers(8)}"
        answer = call("binary", client, None, name, {"x": np.eye(1, 1800, dtype=np.float32)})
        return np.array_equal(answer["y"][0], weights[name][0])

    with traffic(server.api, ask, clients=6) as answers:
        while len(answers) < 200:
            assert metric(server.api, "memory_bytes") <= 40 * 2**20
    assert all(answers)
    assert metric(server.api, "evictions_total") > 8


def test_overload_gets_a_503_at_once_and_the_rest_still_answers(start):
    server = start("--queue-limit", "2")
    slow, other = server.api.serve(models.looping()), server.api.serve(models.times(2))
    with ThreadPoolExecutor(30) as pool:
        replies = [pool.submit(server.api.run, slow, {"steps": 15_000}) for _ in range(30)]
        eventually(lambda: sum(each.done() for each in replies) >= 24)
        with server.api.fresh() as api:
            assert doubles(api, other)
            assert {api.get(path).status_code for path in ("/health", "/admin/login/")} == {200}
        assert not all(each.done() for each in replies)
    replies = [each.result() for each in replies]
    assert [ok(each) for each in replies if each.is_success][:3] == [{"y": 128}] * 3
    for reply in (each for each in replies if not each.is_success):
        refused(reply, 503, "overloaded", "--queue-limit")
        assert reply.headers["Retry-After"]


def test_the_queue_is_bounded_in_bytes_too(start):
    server = start("--request-payload-limit", "2MiB", "--processes", "1")
    slow, padded = (
        server.api.serve(models.looping()),
        json.dumps({"steps": 15_000}).ljust(2**21 - 1),
    )
    with ThreadPoolExecutor(10) as pool:
        replies = list(pool.map(lambda _: server.api.run(slow, padded), range(10)))
    refused(max(replies, key=lambda reply: reply.status_code), 503, "fill the memory")
    assert sum(reply.is_success for reply in replies) >= 4


def test_a_version_that_keeps_crashing_is_set_aside_and_a_bystander_is_not(start):
    server = start("--processes", "1")
    fatal, bystander = server.api.serve(DIVIDE), server.api.serve(models.looping())
    with server.api.fresh() as api, ThreadPoolExecutor() as pool:

        def crash():
            beside = pool.submit(api.run, bystander, {"steps": 10**6})
            time.sleep(0.3)
            with pytest.raises(httpx.TransportError):
                api.run(fatal, FATAL)
            assert beside.exception()
            eventually(lambda: api.get("/v2/health/ready").is_success)

        crash()
        assert ok(api.run(fatal, {"a": [6], "b": [2]})) == {
            "y": [3]
        }  # So that one is not in a row.
        for _ in range(3):
            crash()
        refused(api.run(fatal, FATAL), 503, "set aside", "floating", "3 times in a row")
        refused(api.get(f"/v2/models/{fatal}/ready"), 503, "set aside")
        assert ok(api.run(bystander, {"steps": 1})) == {"y": 128}

        assert api.log_in("admin", server.password)
        eventually(lambda: ">set aside<" in api.get("/admin/").text)
        assert "crashed its worker" in api.get("/admin/").text
        eventually(lambda: api.run(fatal, {"a": [6], "b": [2]}).is_success)


def test_a_run_that_sticks_inside_one_node_gets_a_504_and_its_worker_is_replaced(start):
    server = start()
    nodes = [
        node("ConstantOfShape", "size", "image"),
        node("MaxPool", "image", "y", kernel_shape=[1000, 1000]),
    ]
    sticky = server.api.serve(
        build(nodes, [tensor("size", [4], INT64)], [tensor("y", None)]),
        preset=server.api.preset(request_timeout=0.5),
    )
    other, workers = server.api.serve(models.times(2)), set(server.workers())
    with (
        traffic(server.api, lambda client: doubles(client, other)) as answers,
        server.api.fresh() as api,
    ):
        refused(api.run(sticky, {"size": [1, 1, 3000, 3000]}), 504, "could not be stopped")
        eventually(lambda: len(set(server.workers()) - workers) == 1 and len(server.workers()) == 2)
    assert all(answers)
    assert "stuck inside one operator (1 in a row)" in server.log.read_text()


def test_a_sticky_cuda_error_drains_and_replaces_the_worker(start, tmp_path):
    code = """
from inference.engine.onnx.runner import Runner
from inference.errors import DeviceLost
run = Runner.run
def failing(self, tensors, *rest):
    if tensors["x"][0] == 700:
        raise DeviceLost("the run failed on its device")
    return run(self, tensors, *rest)
Runner.run = failing
"""
    server = start(environment=injecting(tmp_path / "site", code))
    name, workers = server.api.serve(models.times(2)), set(server.workers())
    with (
        traffic(server.api, lambda client: doubles(client, name)) as answers,
        server.api.fresh() as api,
    ):
        refused(api.run(name, {"x": [700]}), 503, "on its device")
        eventually(lambda: len(set(server.workers()) - workers) == 1)
    assert all(answers)


def test_a_small_request_for_a_huge_output_is_an_error(start):
    server = start("--run-memory-limit", "200MiB", "--memory-budget", "100MiB")
    api, workers = server.api, server.workers
    zeros = api.serve(
        build(
            [node("ConstantOfShape", "size", "y")],
            [tensor("size", [2], INT64)],
            [tensor("y", None)],
        )
    )
    before = workers()
    for size in ([2**15, 2**15], [2**40, 2**20], [2**12, 2**12], [2**40, 0]):
        refused(api.run(zeros, {"size": size}), 413, "--run-memory-limit")
    assert call("binary", api, None, zeros, {"size": np.array([2**12, 2**12])})["y"].shape == (
        2**12,
        2**12,
    )
    assert workers() == before
    eventually(lambda: max(map(private_mebibytes, workers())) < 150)

    # Strings lie outside the arena, so it takes the worker's own watch on its memory.
    text = api.serve(
        build(
            [node("Tile", "x times", "y")],
            [tensor("x", [1], STRING), tensor("times", [1], INT64)],
            [tensor("y", ["N"], STRING)],
        )
    )
    refused(api.run(text, {"x": ["a" * 100_000], "times": [30_000]}), 413, "--run-memory-limit")
    with api.fresh() as fresh:
        assert ok(fresh.run(zeros, {"size": [1, 1]})) == {"y": [[0]]}


def test_inference_goes_on_while_postgres_is_down(tmp_path):
    if not find_binaries():
        needs.lacking("programs", "Postgres is not installed")
    with running_postgres() as postgres, ExitStack() as stack:
        server = stack.enter_context(
            ortsite(
                tmp_path / "data",
                "--processes",
                "2",
                environment={"DATABASE_URL": postgres.new_database()},
            )
        )
        api = stack.enter_context(Api(server.url, server.key))
        name, old = api.serve(models.times(2)), set(server.workers())
        with traffic(api, lambda client: doubles(client, name)) as answers, api.fresh() as fresh:
            postgres.stop()
            refused(fresh.upload(name, models.times(2), "2"), 503, "database")
            fresh.cookies["sessionid"] = "a" * 32
            assert fresh.get("/admin/").status_code == 503
            server.process.send_signal(signal.SIGHUP)
            eventually(lambda: not old & set(server.workers()), 60)
            assert fresh.get("/metrics").is_success
            postgres.start()
            ok(fresh.upload(name, models.times(2), "2"), 201)
            assert doubles(fresh, name, "2")
        assert all(answers)
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    "stage", ["uploads/*/files/*", "cache/trial-*/files", "run/content/*.pending"]
)
def test_a_kill_during_an_upload_leaves_no_half_version(tmp_path, new_database, stage):
    data, database = tmp_path / "data", new_database()
    # Holds an upload between the storing of its files and its commit.
    pause = "import time, inference.operations.sessions as s; save = s._save_session\n"
    pause += "s._save_session = lambda a, v, f: time.sleep(60) if v.label == '2' else save(a, v, f)"
    with (
        ortsite(data, environment=database | injecting(tmp_path / "site", pause)) as server,
        Api(server.url, server.key) as api,
    ):
        digest = ok(api.upload("m", models.times(2)), 201)["digest"]
        family = [psutil.Process(server.process.pid), *server.workers()]
        with ThreadPoolExecutor() as pool:
            pool.submit(api.upload, "m", models.dense()[0], "2")
            eventually(lambda: list(data.glob(stage)))
            for member in family:
                member.kill()
    with ortsite(data, environment=database) as again, Api(again.url, server.key) as api:
        assert ok(api.get("/api/models/m"))["versions"] == ["1"]
        assert doubles(api, "m")

        def kept():
            return {
                path.name[:64]
                for name in ("content", "uploads", "cache")
                for path in (data / name).glob("*/")
            }

        eventually(lambda: kept() == {digest})


def test_a_full_disk_refuses_the_upload_and_leaves_nothing(tmp_path):
    limited = ["prlimit", f"--fsize={40 * 2**20}", *ORTSITE]
    with ortsite(tmp_path / "data", command=limited) as server, Api(server.url, server.key) as api:
        refused(api.upload("m", bytes(50 * 2**20)), 503, "no room")
        assert not list((tmp_path / "data" / "uploads").iterdir())
        assert doubles(api, api.serve(models.times(2)))


def test_a_damaged_file_fails_its_own_version_and_an_upload_repairs_it(tmp_path):
    data, contents = (
        tmp_path / "data",
        {"missing": models.times(3), "corrupt": models.times(4), "whole": models.times(2)},
    )
    dense, weights = models.dense()
    with ortsite(data) as first, Api(first.url, first.key) as api:
        files = {
            name: data / "content" / ok(api.upload(name, each), 201)["digest"] / "model.onnx"
            for name, each in contents.items()
        }
        ok(api.upload("cached", dense), 201)
    files["missing"].unlink()
    files["corrupt"].write_bytes(models.times(5))  # It would load, and answer wrongly.
    (shared,) = data.glob("cache/*/weights.bin")
    shared.write_bytes(bytes(shared.stat().st_size))
    assert (
        "'missing/1', 'corrupt/1'"
        in command("backup", tmp_path / "b.tar", "--data-dir", data, status=1).stderr
    )
    assert (
        "4 versions"
        in command("restore", tmp_path / "b.tar", "--data-dir", tmp_path / "new").stdout
    )
    with ortsite(data) as second, Api(second.url, first.key) as api:
        refused(api.run("missing", {"x": [1]}), 503, "are missing")
        refused(api.run("corrupt", {"x": [1]}), 503, "do not match their digest")
        assert doubles(api, "whole")
        assert ok(api.run("cached", {"x": np.eye(1, 600).tolist()}))["y"][0] == pytest.approx(
            weights[0]
        )
        ok(api.upload("corrupt", contents["corrupt"]))
        eventually(lambda: api.run("corrupt", {"x": [1]}).json() == {"y": [4]})


def test_racing_changes_leave_one_consistent_result(api):
    name = api.serve(models.times(1))
    for label in "23":
        ok(api.upload(name, models.times(int(label)), label), 201)

    def change(number):
        label = "23"[number % 2]
        action = (
            lambda: api.put(f"/api/models/{name}/aliases/production", json={"version": label}),
            lambda: api.post(f"/api/models/{name}/aliases/production/rollback"),
            lambda: api.upload(name, models.times(4), "4"),
            lambda: api.delete(f"/api/sessions/{name}/4"),
            lambda: api.create(name, "4"),
            lambda: api.delete(f"/api/models/{name}/versions/4"),
            lambda: api.delete(f"/api/models/{name}/versions/{label}"),
        )[number % 7]
        return action().status_code

    def ask(client):
        replies = [client.run(name, {"x": [1]}, version) for version in ("production", "4")]
        assert replies[0].is_success
        answered = [each for each in replies if each.status_code != 404]
        return all(ok(each)["y"] == [int(each.headers["X-Model-Version"])] for each in answered)

    with traffic(api, ask, clients=2) as answers, ThreadPoolExecutor(7) as pool:
        assert set(pool.map(change, range(70))) <= {200, 201, 204, 404, 409}
    assert all(answers)
    served = {
        each["version"] for each in ok(api.get(f"/api/models/{name}/versions")) if each["served"]
    }
    assert served == {
        each["version"] for each in ok(api.get("/api/sessions")) if each["model"] == name
    }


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
    shutil.rmtree(tmp_path / "data" / "cache")  # So that loading takes a trial's time.
    with ortsite(tmp_path / "data", "--processes", "2") as again, Api(again.url, server.key) as api:
        loads = metric(api, "loads_total")
        refused(api.get("/v2/health/ready"), 503, "still being loaded")
        eventually(lambda: api.get("/v2/health/ready").is_success)
        assert metric(api, "loads_total") == loads + 2


def test_slow_senders_of_large_bodies_hold_up_no_one(server, api):
    name = api.serve(models.times(2))
    head = f"POST /api/sessions/{name}/1 HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Authorization: Bearer {server.key}\r\n"
    with ExitStack() as stack, api.fresh() as fresh:
        for _ in range(260):
            sock = stack.enter_context(socket.create_connection(("127.0.0.1", server.port())))
            sock.sendall(f"{head}Content-Length: 1000000\r\n\r\n{{".encode())
        assert ok(fresh.run(name, {"x": [1] * 50_000}))["y"][-1] == 2


def test_memory_levels_off_over_loads_and_over_sizes(start):
    server = start("--processes", "1")
    api, (content, _) = server.api, models.dense(2240)
    name, samples = api.serve(content), []
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    for _ in range(50):
        ok(api.delete(f"/api/sessions/{name}/1"))
        eventually(lambda: not metric(api, "warm_workers"))
        time.sleep(0.06)  # The worker unloads on its next tick.
        ok(api.create(name))
        call("binary", api, None, name, {"x": np.ones((1, 2240), np.float32)})
        samples.append(private_mebibytes(*server.workers()))
    assert np.median(samples[-10:]) < np.median(samples[10:20]) + 8

    shape, weights = ["N", 256], np.eye(256, dtype=np.float32)
    name = api.serve(
        build(
            [node("MatMul", "x w", "h"), node("MatMul", "h w", "y")],
            [tensor("x", shape)],
            [tensor("y", shape)],
            w=weights,
        )
    )
    samples = []
    for rows in np.random.default_rng(0).integers(1, 4001, 1000):
        api.post(
            f"/v2/models/{name}/infer",
            content=bytes(int(rows) * 1024),
            headers={"Inference-Header-Content-Length": "0", "Accept-Encoding": "identity"},
        ).raise_for_status()
        samples.append(private_mebibytes(*server.workers()))
    assert np.median(samples[-200:]) < np.median(samples[200:400]) + 24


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


def test_the_production_set_up_passes_django_s_deployment_checks(tmp_path):
    arguments = ("check", "--deploy", "--fail-level", "WARNING", "--data-dir", tmp_path)
    command(*arguments, environment={"ONNX_SERVER_HTTPS_ONLY": "true"})
    command(*arguments, status=1)


def test_a_backup_taken_while_serving_moves_a_trial_on_sqlite_to_postgres(tmp_path, new_database):
    backup, database = tmp_path / "backup.tar", new_database()
    paths = (
        "/api/models",
        "/api/presets",
        "/api/models/m/versions",
        "/api/models/m/aliases",
        "/api/models/m/examples/e",
    )
    with ortsite(tmp_path / "trial") as trial, Api(trial.url, trial.key) as api:
        ok(
            api.upload(
                "m", models.zipped(models.with_external_data(3)), preset=api.preset(device="cpu")
            ),
            201,
        )
        ok(api.upload("m", models.times(2, [2]), "2"), 201)
        ok(
            api.put(
                "/api/models/m/aliases/production",
                json={"version": "2", "split": {"version": "1", "percent": 5}},
            )
        )
        ok(api.put("/api/models/m/examples/e", json={"inputs": {"x": [1, 2]}}), 201)
        before = [ok(api.get(path)) for path in paths]
        with traffic(api, lambda client: ok(client.run("m", {"x": [1, 1]}))):
            command("backup", backup, "--data-dir", tmp_path / "trial")
    assert (
        "not empty" in command("restore", backup, "--data-dir", tmp_path / "trial", status=1).stderr
    )

    damaged = tmp_path / "damaged.tar"
    damaged.write_bytes(backup.read_bytes().replace(np.float32([3, 3]).tobytes(), bytes(8)))
    restoring = {"environment": database}
    altered = tmp_path / "altered.tar"
    altered.write_bytes(backup.read_bytes().replace(b'"split_percent": 5', b'"split_percent": 6'))
    assert (
        "records"
        in command(
            "restore", altered, "--data-dir", tmp_path / "real", status=1, **restoring
        ).stderr
    )
    assert (
        "damaged"
        in command(
            "restore", damaged, "--data-dir", tmp_path / "real", status=1, **restoring
        ).stderr
    )
    command("restore", backup, "--data-dir", tmp_path / "real", **restoring)
    with ortsite(tmp_path / "real", environment=database) as real, Api(real.url, trial.key) as api:
        assert [ok(api.get(path)) for path in paths] == before
        assert ok(api.run("m", {"x": [1, 2]})) == {"y": [3, 6]}
        ok(api.upload("new", models.times(7), preset=api.preset()), 201)
        assert api.log_in("admin", trial.password)


def test_a_caller_s_own_short_timeout_never_costs_a_worker(server, api):
    nodes = [
        node("ConstantOfShape", "size", "image"),
        node("MaxPool", "image", "pooled", kernel_shape=[100, 100]),
        node("ReduceMax", "pooled", "y"),
    ]
    name, workers = (
        api.serve(build(nodes, [tensor("size", [4], INT64)], [tensor("y", None)])),
        server.workers(),
    )
    size = {"name": "size", "datatype": "INT64", "shape": [4], "data": [1, 1, 1100, 1100]}
    reply = api.post(
        f"/v2/models/{name}/infer", json={"inputs": [size], "parameters": {"timeout": 200_000}}
    )
    refused(reply, 504, "was stopped")
    assert server.workers() == workers
