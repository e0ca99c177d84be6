"""What lists, scrapes, changes and backups cost everyone else, on a server that holds a lot."""

import http.client
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import numpy as np

from benchmarks import models, servers
from benchmarks.scale import Row, client_for, log_in

VERSIONS = 5000
CHANGES = 100_000
KEYS = 1000
SECONDS = 6  # for each figure, so that it takes in a flush of the history
BODY = b'{"input": [[1, 2, 3, 4]]}'
PAGES = (
    "/v2/models/stats",
    "/api/sessions",
    "/api/models/tiny/versions",
    "/api/keys",
    "/admin/",
    "/admin/models_app/apikey/",
)
# Uploading each would take most of an hour, so the one uploaded version's records are copied.
FILL = f"""
from inference.operations.changes import changing
from models_app.models import *

def copies(table, count, fields):
    row = table.objects.values().first()
    table.objects.bulk_create(table(**row | fields(at) | dict(id=None)) for at in range(count))

with changing():
    copies(Version, {VERSIONS - 1}, lambda at: dict(label=at + 2))
    ids = list(Version.objects.values_list("id", flat=True))[1:]
    copies(Session, len(ids), lambda at: dict(version_id=ids[at], counter_id=random_id()))
    copies(ApiKey, {KEYS - 1}, lambda at: dict(digest=f"{{random_id():016x}}", prefix=at))
    copies(Change, {CHANGES}, lambda at: dict())
"""


def measure_housekeeping(
    model_dir: Path, folder: Path, database_url: str | None = None
) -> Iterator[Row]:
    """There is one worker, so that every inference meets whatever else that worker does."""
    data = folder / "housekeeping"
    database = {"DATABASE_URL": database_url} if database_url else {}

    def command(*words: str) -> None:
        whole = [*servers.ORTSITE, *words, "--data-dir", str(data)]
        environment = servers.clean_environment(database)
        subprocess.run(whole, env=environment, check=True, capture_output=True)

    with (
        servers.ortsite(data, "--processes", "1", environment=database) as server,
        client_for(server) as client,
    ):
        tiny = models.ensure(model_dir, "tiny").read_bytes()
        client.put("/api/models/tiny/versions/1", content=tiny)
        command("shell", "-c", FILL)
        log_in(server, client)
        yield from _beside_inference(server, client)
        backup = partial(command, "backup", str(folder / "backup.tar"))
        yield from _backup(client, backup)


def _beside_inference(server: servers.Ortsite, client: httpx.Client) -> Iterator[Row]:
    def scrape(which: str) -> Iterator[Row]:
        size = len(client.get("/metrics").content)
        yield f"The size of `/metrics` with {VERSIONS:,} versions, {which}", f"{size / 1e6:.2f} MB"
        yield _beside(server, "`GET /metrics`", partial(client.get, "/metrics"))

    time.sleep(3)  # The worker reads the new versions.
    yield _beside(server, "A second's sleep", partial(time.sleep, 1))
    yield from scrape("one of them called")
    for path in PAGES:
        yield _beside(server, f"`GET {path}`", partial(client.get, path))
    yield _beside(server, "A change", partial(_change, client))
    for label in range(1, VERSIONS + 1):
        client.post(f"/api/sessions/tiny/{label}", content=BODY)
    yield _beside(server, "A second's sleep, once all are called", partial(time.sleep, 1))
    yield from scrape("all called within the hour")


def _change(client: httpx.Client) -> None:
    client.post("/api/keys", json={"name": "new"})


def _repeat(action: Callable[[], object], is_done: Callable[[], bool], pause: float) -> list[float]:
    """Returns the milliseconds that each time took."""
    timings: list[float] = []
    while not timings or not is_done():
        started = time.perf_counter()
        action()
        timings.append((time.perf_counter() - started) * 1000)
        time.sleep(pause)
    return timings


def _infer(port: int, key: str, seconds: float) -> list[float]:
    headers, ends = {"Authorization": f"Bearer {key}"}, time.monotonic() + seconds
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:

        def call() -> None:
            connection.request("POST", "/api/sessions/tiny/1", BODY, headers)
            with connection.getresponse() as reply:
                body = reply.read()
            if reply.status != 200:
                raise RuntimeError(body)

        return _repeat(call, lambda: time.monotonic() > ends, 0.001)


def _beside(server: servers.Ortsite, what: str, action: Callable[[], object]) -> Row:
    # The caller has a process of its own, or it would also wait for this one's GIL.
    with ProcessPoolExecutor(1) as pool:
        calls = pool.submit(_infer, server.port(), server.key, SECONDS)
        took = _repeat(action, calls.done, 0)
    p50, p99, slowest = np.percentile(calls.result(), [50, 99, 100])
    return (
        f"{what}; tiny beside it: p50, p99, slowest",
        f"{np.median(took):.0f} ms; {p50:.2f} ms, {p99:.1f} ms, {slowest:.0f} ms",
    )


def _backup(client: httpx.Client, backup: Callable[[], None]) -> Iterator[Row]:
    change, ends = partial(_change, client), time.monotonic() + SECONDS
    alone = _repeat(change, lambda: time.monotonic() > ends, 0.1)
    with ThreadPoolExecutor() as pool:
        started, running = time.perf_counter(), pool.submit(backup)
        beside = _repeat(change, running.done, 0.1)
        running.result()
    yield f"A backup with {CHANGES:,} changes", f"{time.perf_counter() - started:.0f} s"
    yield "The slowest change: alone, and beside it", f"{max(alone):.0f} ms, {max(beside):.0f} ms"
