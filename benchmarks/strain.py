"""More load than the server can serve, more models than it can hold, and models that take turns."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import numpy as np

from benchmarks import load, servers
from benchmarks.cases import Request
from benchmarks.comparison import CONNECTIONS, wait_until_idle
from benchmarks.models import Network
from benchmarks.neighbours import measure_neighbours
from benchmarks.scale import Row, client_for, seconds, upload_case

MODELS = 200
WIDTH = 1145  # for 5 MiB of weights
BUDGET_MEBIBYTES = 200
QUEUE_LIMIT = 256  # the server's default
OFFERING_CONNECTIONS = 1200


def measure_strain(model_dir: Path, folder: Path) -> Iterator[Row]:
    with servers.ortsite(folder / "data") as server, client_for(server) as client:
        cases = ("minilm1x16", "tabular1000", "resnet18")
        requests = [upload_case(client, model_dir, case) for case in cases]
        yield from _overload(server, requests[0], upload_case(client, model_dir, "tiny"))
        yield from _rotation(server, client, requests)
    with (
        servers.ortsite(folder / "many", "--memory-budget", f"{BUDGET_MEBIBYTES}MiB") as server,
        client_for(server) as client,
    ):
        yield from _many_models(server, client)
    yield from measure_neighbours(model_dir, folder)


def _overload(server: servers.Ortsite, request: Request, other: Request) -> Iterator[Row]:
    headers = {"Authorization": f"Bearer {server.key}"}
    load.wrk(server.url, other, headers, CONNECTIONS, 1)
    peak = load.wrk(server.url, request, headers, CONNECTIONS, 5).rate
    queued = (QUEUE_LIMIT + 1) * len(server.workers())
    pause = round(1000 * (OFFERING_CONNECTIONS - queued) / (10.5 * peak))
    wait_until_idle()
    with ThreadPoolExecutor() as pool, client_for(server) as client:
        flood = pool.submit(
            load.wrk, server.url, request, headers, OFFERING_CONNECTIONS, 12, pause_ms=pause
        )
        time.sleep(3)
        beside = [
            seconds(lambda: client.post(other.path, content=other.body), 20),
            *(seconds(partial(client.get, path), 5) for path in ("/health", "/admin/login/")),
        ]
    useful, offered = flood.result().rate, flood.result().rate + flood.result().refused
    yield (
        f"minilm1x16, offered {offered / peak:.1f}x its peak of {peak:.0f} a second",
        f"{useful:.0f} answered a second ({useful / peak:.0%}); the rest got 503",
    )
    yield (
        "Meanwhile: another model, health, the admin's login",
        ", ".join(f"{each * 1000:.0f} ms" for each in beside),
    )
    wait_until_idle()


def _rotation(
    server: servers.Ortsite, client: httpx.Client, requests: list[Request]
) -> Iterator[Row]:
    def ask(*chosen: Request) -> float:
        return seconds(lambda: [client.post(each.path, content=each.body) for each in chosen], 100)

    ask(*requests)
    alone, in_turn = sum(map(ask, requests)), ask(*requests)
    yield (
        "Three models in rotation, and the sum of their times alone",
        f"{in_turn * 1000:.1f} ms, {alone * 1000:.1f} ms",
    )
    time.sleep(3)
    idle = sum(worker.cpu_percent(5) for worker in server.workers())
    yield "All workers together, when idle after that", f"{idle:.1f}% of one CPU"


def _many_models(server: servers.Ortsite, client: httpx.Client) -> Iterator[Row]:
    def upload(number: int) -> None:
        net = Network({"w": np.eye(WIDTH, dtype=np.float32) * number})
        net("MatMul", "input", "w")
        client.put(
            f"/api/models/m{number}/versions/1",
            content=net.build([WIDTH], [WIDTH]).SerializeToString(),
        )

    def is_right(number: int) -> bool:
        reply = client.post(f"/api/sessions/m{number}/1", json={"input": [[1] * WIDTH]})
        return bool(reply.json()["output"] == [[number] * WIDTH])

    def memory() -> float:
        """Returns the proportional set size, in which weights that workers share count once."""
        return float(sum(worker.memory_full_info().pss for worker in server.workers()) / 2**20)

    client.get("/health")
    time.sleep(3)
    empty, highest = memory(), 0.0
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(upload, range(MODELS)))
        numbers = random.Random(0).sample([*range(MODELS)] * 10, MODELS * 10)
        started, answers = (
            time.perf_counter(),
            [pool.submit(is_right, number) for number in numbers],
        )
        while not answers[-1].done():
            highest = max(highest, memory())
            time.sleep(0.2)
    right, rate = (
        sum(each.result() for each in answers),
        len(answers) / (time.perf_counter() - started),
    )
    yield (
        f"{MODELS} models of 5 MiB under a budget of {BUDGET_MEBIBYTES} MiB, called at random",
        f"{right:,} of {len(answers):,} right, {rate:.0f} a second",
    )
    yield (
        "The workers' memory with no model, and at its highest then",
        f"{empty:.0f} MiB, {highest:.0f} MiB",
    )
