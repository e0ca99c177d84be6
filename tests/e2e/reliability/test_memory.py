import tarfile
import time

import numpy as np
import pytest

from benchmarks.big_model import write_big_model
from benchmarks.scale import private_mebibytes
from tests.support import models
from tests.support.clients import eventually, ok, refused, traffic
from tests.support.models import INT64, STRING, build, node, tensor
from tests.support.protocols import call
from tests.support.watching import metric

pytestmark = pytest.mark.long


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


@pytest.mark.big
def test_a_model_of_over_two_gigabytes(api, server, tmp_path):
    with tarfile.open(tmp_path / "big.tar", "w") as archive:
        archive.add(write_big_model(tmp_path / "big", 2200).parent, "big")
    with (tmp_path / "big.tar").open("rb") as file:
        name = api.serve(file)
    assert ok(api.run(name, {"row": [0, 2199]})) == {"number": [0, 2199]}
