"""What is not a rate: memory, loading, a large upload, and long lists."""

import re
import statistics
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks import load, models, servers
from benchmarks.big_model import write_big_model
from benchmarks.cases import CASES, Request, make_request
from benchmarks.comparison import CONNECTIONS, wait_until_idle
from inference.engine.onnx import shared_weights
from inference.engine.onnx.runtime import open_session
from inference.schema.options import Options

Row = tuple[str, str]
VERSIONS = 1000
BIG_MEBIBYTES = 2200
LISTS = (
    *("/api/sessions", "/api/models", "/api/models/many/versions", "/v2/models/stats", "/admin/"),
    *(f"/admin/models_app/{name}/" for name in ("version", "session", "model")),
)


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        timings.append(time.perf_counter() - started)
    return statistics.median(timings)


def client_for(server: servers.Ortsite) -> httpx.Client:
    return httpx.Client(
        base_url=server.url,
        headers={"Authorization": f"Bearer {server.key}"},
        timeout=600,
        event_hooks={"response": [lambda reply: reply.is_error and reply.raise_for_status()]},
    )


def log_in(server: servers.Ortsite, client: httpx.Client) -> None:
    token = client.get("/admin/login/").cookies["csrftoken"]
    client.post(
        "/admin/login/",
        data={"username": "admin", "password": server.password, "csrfmiddlewaretoken": token},
    )


def measure_scale(model_dir: Path, folder: Path) -> Iterator[Row]:
    yield from _loading(models.ensure(model_dir, "minilm"), folder)
    with servers.ortsite(folder / "data") as server, client_for(server) as client:
        yield from _memory(server, client, model_dir)
        yield from _beside_a_slow_model(server, client, model_dir)
        yield from _through_nginx(server, client, model_dir)
        yield from _big_upload(server, folder)
        yield from _lists(server, client, model_dir)


def measure_beside(model_dir: Path, folder: Path) -> Iterator[Row]:
    with servers.ortsite(folder / "beside") as server, client_for(server) as client:
        yield from _beside_a_slow_model(server, client, model_dir)


def _loading(minilm: Path, folder: Path) -> Iterator[Row]:
    plain = seconds(lambda: open_session(minilm, Options(), None, 1), 5)
    open_session(minilm, shared_weights.saving_options(Options(), folder), None, 1)
    options = shared_weights.loading_options(Options())
    shared = seconds(lambda: open_session(folder / "model.onnx", options, None, 1), 5)
    figures = f"{plain * 1000:.0f} ms, {shared * 1000:.0f} ms ({plain / shared:.1f}x)"
    yield "Loading MiniLM: plain, and from the shared copy", figures


def upload_case(client: httpx.Client, model_dir: Path, case: str) -> Request:
    name = CASES[case].model
    client.put(
        f"/api/models/{name}/versions/1", content=models.ensure(model_dir, name).read_bytes()
    )
    return make_request("json", name, "1", CASES[case].make_tensors())


def private_mebibytes(worker: psutil.Process) -> float:
    status = Path(f"/proc/{worker.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024


def _private_memory(server: servers.Ortsite) -> list[float]:
    time.sleep(5)  # An idle worker gives its buffers back.
    return [private_mebibytes(worker) for worker in server.workers()]


def _memory(server: servers.Ortsite, client: httpx.Client, model_dir: Path) -> Iterator[Row]:
    upload_case(client, model_dir, "tiny")
    before = _private_memory(server)
    request = upload_case(client, model_dir, "minilm1x16")
    growth = [[after - each for each, after in zip(before, _private_memory(server), strict=True)]]
    for connections in (1, CONNECTIONS):
        load.wrk(
            server.url, request, {"Authorization": client.headers["Authorization"]}, connections, 2
        )
    growth.append(
        [after - each for each, after in zip(before, _private_memory(server), strict=True)]
    )
    yield "A worker's own memory, with only tiny loaded", f"{max(before):.0f} MiB"
    yield "What MiniLM adds to a worker, loaded and warm", f"{max(growth[0]):.0f} MiB"
    yield (
        "The same, after traffic on its one-thread and all-core sessions",
        f"{max(growth[1]):.0f} MiB",
    )


def _beside_a_slow_model(
    server: servers.Ortsite, client: httpx.Client, model_dir: Path
) -> Iterator[Row]:
    quick, slow = (upload_case(client, model_dir, case) for case in ("tiny", "minilm8x128"))
    headers = {"Authorization": client.headers["Authorization"]}
    load.wrk(server.url, quick, headers, CONNECTIONS, 1)
    wait_until_idle()  # The other workers load the slow model.
    alone = load.wrk(server.url, quick, headers, 1, 3)
    with ThreadPoolExecutor() as pool:
        heavy = pool.submit(load.wrk, server.url, slow, headers, CONNECTIONS, 6)
        time.sleep(1)
        beside = load.wrk(server.url, quick, headers, 1, 4)
    wait_until_idle()
    yield "tiny at one connection: p50, p99", f"{alone.p50:.2f} ms, {alone.p99:.2f} ms"
    yield "The same, beside minilm8x128 at 16", f"{beside.p50:.2f} ms, {beside.p99:.2f} ms"
    yield "minilm8x128 meanwhile, requests a second", f"{heavy.result().rate:.1f}"


def _through_nginx(server: servers.Ortsite, client: httpx.Client, model_dir: Path) -> Iterator[Row]:
    """With nginx's default buffers, bodies of these sizes stall for 44 ms."""
    if not servers.find_program("nginx"):
        return
    upload_case(client, model_dir, "tiny")
    headers = {"Authorization": client.headers["Authorization"]}
    with servers.nginx(server.port()) as proxy:
        for kilobytes in (16, 100, 400):
            rows = {"input": np.ones((kilobytes * 1000 // 16, 4), np.float32)}
            request = make_request("binary", "tiny", "1", rows)
            direct, through = (
                load.wrk(url, request, headers, 1, 2) for url in (server.url, proxy.url)
            )
            figures = f"{direct.p50:.2f} ms, {through.p50:.2f} ms"
            yield f"A body of {kilobytes} KB at one connection: direct, through nginx", figures


def _big_upload(server: servers.Ortsite, folder: Path) -> Iterator[Row]:
    archive = folder / "big.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(write_big_model(folder / "big", BIG_MEBIBYTES).parent, "big")
    (folder / "big" / "model.onnx.data").unlink()
    url = f"{server.url}/api/models/big/versions/1"
    command = ["curl", "-sSf", "-H", f"Authorization: Bearer {server.key}", "-T", str(archive), url]
    took = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    yield f"Uploading a tar of {BIG_MEBIBYTES} MiB, until it is served", f"{took:.0f} s"


def _lists(server: servers.Ortsite, client: httpx.Client, model_dir: Path) -> Iterator[Row]:
    tiny = models.ensure(model_dir, "tiny").read_bytes()
    took = [
        seconds(lambda: client.put(f"/api/models/many/versions/{label}", content=tiny))  # noqa: B023
        for label in range(VERSIONS)
    ]
    early, late = (statistics.median(part) * 1000 for part in (took[:20], took[-20:]))
    yield (
        f"Adding known content as the 10th version, and the {VERSIONS}th",
        f"{early:.0f} ms, {late:.0f} ms",
    )
    log_in(server, client)
    for path in LISTS:
        took_once = seconds(lambda: client.get(path).raise_for_status(), 5)  # noqa: B023
        yield f"`GET {path}` with {VERSIONS:,} versions", f"{took_once * 1000:.0f} ms"
