"""What isolation costs, and what one key's load does to another key's calls."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks import load, models, servers
from benchmarks.cases import CASES, Request, make_request
from benchmarks.comparison import CONNECTIONS, wait_until_idle
from benchmarks.inputs.texts import sentences
from benchmarks.scale import Row, client_for
from inference.codecs.json.writer import dumps

ROUNDS = 3
BULK_TEXTS = 256


def measure_sharing(model_dir: Path, folder: Path) -> Iterator[Row]:
    data = folder / "sharing"
    command = [*servers.ORTSITE, "add", "text", "1", "hf:Xenova/all-MiniLM-L6-v2", "--data-dir"]
    subprocess.run(
        [*command, data], env=servers.clean_environment(), check=True, capture_output=True
    )
    with servers.ortsite(data) as server, client_for(server) as client:
        client.post("/api/presets", json={"name": "isolated", "isolate": True})
        yield from _isolation(server, client, model_dir)
        first, second = (
            {"Authorization": f"Bearer {_new_key(client, name)}"} for name in ("bulk", "quiet")
        )
        yield from _beside_bulk(server.url, first, second)
        yield from _shares(server.url, first, second)


def _new_key(client: httpx.Client, name: str) -> str:
    return str(client.post("/api/keys", json={"name": name, "scope": "infer"}).json()["key"])


def _isolation(server: servers.Ortsite, client: httpx.Client, model_dir: Path) -> Iterator[Row]:
    headers = {"Authorization": f"Bearer {server.key}"}
    for name, protocol, seconds in (("tiny", "json", 1), ("resnet18", "binary", 3)):
        content, requests = models.ensure(model_dir, name).read_bytes(), []
        for preset in ("auto", "isolated"):
            client.put(f"/api/models/{name}/versions/{preset}?preset={preset}", content=content)
            requests.append(make_request(protocol, name, preset, CASES[name].make_tensors()))
        for connections in (1, CONNECTIONS):
            rounds = []
            for _ in range(ROUNDS + 1):  # The first one warms them.
                wait_until_idle()
                rounds.append(
                    [load.wrk(server.url, each, headers, connections, seconds) for each in requests]
                )
            shared, own = (statistics.median_low(side) for side in zip(*rounds[1:], strict=True))
            yield (
                f"{name}, {connections} at once: in the workers, and isolated",
                f"{shared.rate:,.0f} and {own.rate:,.0f} a second ({own.rate / shared.rate:.2f}); "
                f"p50 {shared.p50:.3f} and {own.p50:.3f} ms",
            )


def _embedding(count: int) -> Request:
    body = {"model": "text", "input": sentences(count), "truncate": True}
    return Request("/v1/embeddings", dumps(body))


def _beside_bulk(url: str, bulk: dict[str, str], quiet: dict[str, str]) -> Iterator[Row]:
    short, long = _embedding(1), _embedding(BULK_TEXTS)
    load.wrk(url, short, quiet, CONNECTIONS, 2)
    p99 = {}
    for calls in (0, 1, 6):
        wait_until_idle()
        with ThreadPoolExecutor() as pool:
            if calls:
                beside = pool.submit(load.wrk, url, long, bulk, calls, 14)
                time.sleep(1)
            # wrk gives each worker as many connections, so with two the query meets both.
            timing = load.wrk(url, short, quiet, 2, 12, pause_ms=40)
        if calls:
            beside.result()
        p99[calls] = timing.p99
        yield (
            f"One sentence, beside {calls} calls of {BULK_TEXTS} by another key",
            f"p50 {timing.p50:.1f} ms, p99 {timing.p99:.1f} ms",
        )
    yield "Its p99 beside six, over its p99 beside one", f"{p99[6] / p99[1]:.2f}"


def _shares(url: str, many: dict[str, str], few: dict[str, str]) -> Iterator[Row]:
    request = _embedding(1)
    wait_until_idle()
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(load.wrk, url, request, many, 64, 8)
        time.sleep(0.2)  # Opened among the flood's, its few connections might all reach one worker.
        modest = load.wrk(url, request, few, 4, 8)
    yield (
        "Two keys on one busy model, with 64 connections and with 4",
        f"{flood.result().rate:.0f} and {modest.rate:.0f} answers a second",
    )
