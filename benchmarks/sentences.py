"""Single sentences from many callers, beside the same sentences in one request."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks import load, servers
from benchmarks.cases import Request
from benchmarks.comparison import CONNECTIONS, wait_until_idle
from benchmarks.inputs.texts import sentences
from benchmarks.scale import Row, client_for
from inference.codecs.json.writer import dumps
from inference.system.resources import usable_cpus

COUNT = 256
TARGET = 0.8
WARMING_SECONDS = 5
ROUTE = "/v1/embeddings"


def _body(texts: list[str]) -> bytes:
    return dumps({"model": "minilm", "input": texts})


def _embed(api: httpx.Client, texts: list[str]) -> httpx.Response:
    return api.post(ROUTE, content=_body(texts)).raise_for_status()


def _requests_and_runs(api: httpx.Client) -> np.ndarray:
    (counts,) = api.get("/v2/models/minilm/stats").json()["model_stats"]
    return np.array([counts["inference_stats"]["success"]["count"], counts["execution_count"]])


def measure_sentences(folder: Path, seconds: float, rounds: int) -> Iterator[Row]:
    data, texts = folder / "data", sentences(COUNT)
    add = ["add", "minilm", "1", "hf:Xenova/all-MiniLM-L6-v2", "--data-dir", str(data)]
    environment = servers.clean_environment({"CUDA_VISIBLE_DEVICES": ""})
    subprocess.run([*servers.ORTSITE, *add], env=environment, check=True, capture_output=True)
    with servers.ortsite(data, environment=environment) as server, client_for(server) as api:
        headers = {"Authorization": f"Bearer {server.key}"}
        bodies = [_body([text]) for text in texts]

        def one_by_one(seconds: float) -> float:
            request = Request(ROUTE, b"\n".join(bodies))
            timing = load.wrk(server.url, request, headers, CONNECTIONS, seconds, by_line=True)
            return timing.rate

        def together() -> float:
            started = time.perf_counter()
            _embed(api, texts)
            return COUNT / (time.perf_counter() - started)

        def on_each_cpu() -> float:
            """One request has all the cores for each of its runs, which is less efficient."""
            started, cpus = time.perf_counter(), usable_cpus()
            with ThreadPoolExecutor(cpus) as pool:
                list(pool.map(_embed, [api] * cpus, [texts] * cpus))
            return cpus * COUNT / (time.perf_counter() - started)

        # Each worker loads the model, and tries its mask at the widths that occur.
        one_by_one(WARMING_SECONDS), together()
        singly, at_once, side_by_side, counted = [], [], [], np.zeros(2)
        for _ in range(rounds):
            wait_until_idle()
            before = _requests_and_runs(api)
            singly.append(one_by_one(seconds))
            wait_until_idle()
            counted += _requests_and_runs(api) - before
            at_once.append(together())
            side_by_side.append(on_each_cpu())
    ours, theirs, most = map(statistics.median, (singly, at_once, side_by_side))
    yield f"Sentences a second, one a request from {CONNECTIONS} callers", f"{ours:.0f}"
    yield "Requests in each of their runs", f"{counted[0] / counted[1]:.1f}"
    yield f"Sentences a second, the same {COUNT} in one request", f"{theirs:.0f}"
    yield f"The ratio, whose target is {TARGET}", f"{ours / theirs:.2f}"
    yield "Sentences a second, with one such request for each CPU", f"{most:.0f}"
    yield "The ratio to that", f"{ours / most:.2f}"
