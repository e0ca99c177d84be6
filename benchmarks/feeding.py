"""How busy a host's cores keep a simulated GPU, on which a run of up to 32 rows takes 2 ms."""

import io
import os
import statistics
import subprocess
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import load, models, servers
from benchmarks.cases import CASES, Request, make_request
from benchmarks.comparison import wait_until_idle
from benchmarks.inputs.texts import sentences
from benchmarks.report import number
from benchmarks.scale import client_for
from benchmarks.simulated_gpu.cards import Cards
from inference.codecs.json.writer import dumps
from inference.system.resources import usable_cpus

HEADINGS = [
    *("Simulated GPU", "Cores", "Connections", "Busy"),
    *("Requests a second", "Rows a second", "Rows a run", "Target"),
]
SMALL, BUSY_TARGET = "small tensors", 0.8
CORE_COUNTS = (1, 2, 4, 8, 16)
CONNECTIONS_A_CORE = 32
SETTLING_SECONDS = 0.5


class Feed(NamedTuple):
    requests: float  # This and the rest are amounts in a second.
    busy: float
    runs: float
    rows: float


def _requests() -> dict[str, Request]:
    def embedding(count: int) -> Request:
        return Request("/v1/embeddings", dumps({"model": "minilm", "input": sentences(count)}))

    photo, jpeg = models.photo("flower"), {"Content-Type": "image/jpeg"}
    return {
        SMALL: make_request("json", "tiny", "1", CASES["tiny"].make_tensors()),
        "1 sentence": embedding(1),
        "32 sentences": embedding(32),
        "a JPEG of 640 by 427": Request("/api/sessions/resnet18/1?top=5", photo, jpeg),
    }


def _fill(data: Path, model_dir: Path, cards: Cards) -> str:
    """Adds the models to a new data folder, and returns its key."""
    with zipfile.ZipFile(export := io.BytesIO(), "w") as archive:
        for name, content in models.resnet_files(model_dir, 18).items():
            archive.writestr(name, content)
    uploads = {"tiny": models.ensure(model_dir, "tiny").read_bytes(), "resnet18": export.getvalue()}
    with servers.ortsite(data, environment=cards.environment) as server, client_for(server) as api:
        preset = {"name": "gpu", "device": "cuda", "max_batch_size": cards.settings.run_rows}
        api.post("/api/presets", json=preset)
        for name, content in uploads.items():
            api.put(f"/api/models/{name}/versions/1?preset=gpu", content=content)
    adding = ["add", "minilm", "1", "hf:Xenova/all-MiniLM-L6-v2", "--preset", "gpu"]
    subprocess.run(
        [*servers.ORTSITE, *adding, "--data-dir", str(data)],
        env=servers.clean_environment(cards.environment),
        check=True,
        capture_output=True,
    )
    return server.key


def _feed(
    server: servers.Ortsite, cards: Cards, request: Request, connections: int, seconds: int
) -> Feed:
    """The GPU is watched only while all the connections are sending."""
    wait_until_idle()
    key = {"Authorization": f"Bearer {server.key}"}
    with ThreadPoolExecutor(1) as pool:
        whole = seconds + 2 * SETTLING_SECONDS
        timing = pool.submit(load.wrk, server.url, request, key, connections, whole)
        time.sleep(SETTLING_SECONDS)
        started, before = time.monotonic(), cards.work()
        time.sleep(seconds)
        done = np.subtract(cards.work(), before) / (time.monotonic() - started)
    return Feed(timing.result().rate, *done)


def measure_feeding(
    model_dir: Path, folder: Path, seconds: int, rounds: int
) -> Iterator[list[str]]:
    """The server, with a worker for each core, and the GPU's process are held to those cores."""
    cards, data = Cards.create(folder / "gpus", memory=2**34, computes=False), folder / "data"
    key, cores = _fill(data, model_dir, cards), sorted(os.sched_getaffinity(0))
    for count in (each for each in CORE_COUNTS if each <= usable_cpus()):
        pinned = ("taskset", "--cpu-list", ",".join(map(str, cores[:count])), *servers.ORTSITE)
        connections = count * CONNECTIONS_A_CORE
        with servers.ortsite(data, environment=cards.environment, command=pinned) as server:
            server.key = key
            for name, request in _requests().items():
                with client_for(server) as api:
                    api.post(request.path, content=request.body, headers=request.headers)
                _feed(server, cards, request, connections, 0)
                feed = statistics.median_low(
                    _feed(server, cards, request, connections, seconds) for _ in range(rounds)
                )
                verdict = "met" if feed.busy >= BUSY_TARGET else "**missed**"
                yield [
                    *(name, str(count), str(connections), f"{feed.busy:.0%}"),
                    *map(number, (feed.requests, feed.rows, feed.rows / feed.runs)),
                    f"{BUSY_TARGET:.0%} busy, {verdict}" if name == SMALL else "",
                ]
