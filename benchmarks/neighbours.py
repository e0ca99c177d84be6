"""What hostile callers cost the others: in latency, and in a worker's memory."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmarks import load, servers
from benchmarks.cases import Request
from benchmarks.comparison import wait_until_idle
from benchmarks.scale import Row, client_for, upload_case
from tests.support import hostile

MIB = 2**20
UNFINISHED = 5000
PAYLOAD_MEBIBYTES = 32
RUN_MEBIBYTES = 256
BOUND_MEBIBYTES = 8 * PAYLOAD_MEBIBYTES + RUN_MEBIBYTES
JSON_BYTES = 60_000_000


def measure_neighbours(model_dir: Path, folder: Path) -> Iterator[Row]:
    yield from _unfinished(model_dir, folder)
    yield from _memory(folder)
    yield from _large_bodies(folder)


def _unfinished(model_dir: Path, folder: Path) -> Iterator[Row]:
    servers.self_sign(folder)
    flags = ["--tcp-port", "0", "--http-port", "0", "--https-port", "0"]
    flags += ["--https-cert", str(folder / "cert.pem"), "--https-key", str(folder / "key.pem")]
    with servers.ortsite(folder / "unfinished", *flags) as server, client_for(server) as client:
        request = upload_case(client, model_dir, "tiny")
        key = _new_key(client)
        kinds = {
            "http": [
                *hostile.unfinished_http(request.path).values(),
                *hostile.unfinished_http(request.path, key).values(),
            ],
            "https": [*hostile.unfinished_tls().values()],
            "tcp": [*hostile.unfinished_tcp().values()],
        }
        _latency(server, request)
        alone = _latency(server, request)
        with ExitStack() as stack:
            sockets: list[object] = []
            # Some kinds are refused and closed, so more are opened until enough have stayed.
            while (missing := UNFINISHED - _connections(server)) > 0:
                for protocol, share in (("http", 0.8), ("https", 0.1), ("tcp", 0.1)):
                    count = int(share * missing) + 100
                    held = hostile.holding(server.port(protocol), kinds[protocol], count)
                    sockets += stack.enter_context(held)
                time.sleep(3)
            with hostile.trickling(sockets):
                count, beside = _connections(server), _latency(server, request)
            threads = max(worker.num_threads() for worker in server.workers())
    yield (
        f"tiny's p50 and p99, alone and beside {count:,} unfinished requests that trickle",
        f"{alone}; {beside}, with {threads} threads in a worker",
    )


def _connections(server: servers.Ortsite) -> int:
    return sum(len(worker.connections()) for worker in server.workers())


def _latency(server: servers.Ortsite, request: Request) -> str:
    timing = load.wrk(server.url, request, {"Authorization": f"Bearer {server.key}"}, 1, 3)
    return f"{timing.p50:.3f} and {timing.p99:.3f} ms"


def _new_key(client: httpx.Client) -> str:
    name = f"neighbour{time.monotonic_ns()}"
    return str(client.post("/api/keys", json={"name": name, "scope": "infer"}).json()["key"])


def _memory(folder: Path) -> Iterator[Row]:
    flags = ("--processes", "1", "--request-payload-limit", f"{PAYLOAD_MEBIBYTES}MiB")
    runs = ("--run-memory-limit", f"{RUN_MEBIBYTES}MiB")
    with servers.ortsite(folder / "memory", *flags, *runs) as server, client_for(server) as client:
        client.put("/api/models/count/versions/1", content=hostile.counting_model("float"))
        client.put("/api/models/zeros/versions/1", content=hostile.zeros_model())
        path, port = "/api/sessions/count/1", server.port()
        keys = [_new_key(client) for _ in range(4)]

        def inflate(key: str) -> None:
            hostile.send_at_once(port, hostile.inflating(path, key, 31 * MIB), 60)

        def leave_unread(key: str, binary: bool = True) -> None:
            message = hostile.large_reply("zeros", key, 40_000_000, binary)
            with hostile.holding(port, [message], 60) as sockets:
                for sock in sockets:
                    sock.recv(1)

        def stall(key: str) -> None:
            with hostile.holding(port, [hostile.request(path, key, bytes(31 * MIB))[:-1]], 60):
                time.sleep(1)

        def mix() -> None:
            with ThreadPoolExecutor(12) as pool:
                kinds = (inflate, leave_unread, stall)
                for each in [pool.submit(kind, key) for key in keys for kind in kinds]:
                    each.result()

        for what, act in {
            "60 gzip bodies that inflate to 31 MiB": lambda: inflate(keys[0]),
            "60 binary replies of 40 MB, not read": lambda: leave_unread(keys[0]),
            "60 JSON replies of 40 MB, not read": lambda: leave_unread(keys[0], binary=False),
            "60 bodies of 31 MiB that stall at their last byte": lambda: stall(keys[0]),
            "Inflating, unread and stalled at once, from each of four keys": mix,
        }.items():
            _wait_until_trimmed()
            with hostile.peak_growth(*server.workers()) as growth:
                act()
                grown = growth() / MIB
            share = grown / BOUND_MEBIBYTES
            yield what, f"{grown:.0f} MiB, or {share:.2f} times the bound of {BOUND_MEBIBYTES}"


def _large_bodies(folder: Path) -> Iterator[Row]:
    with (
        servers.ortsite(folder / "large", "--processes", "1") as server,
        httpx.Client(base_url=server.url, timeout=120) as client,
    ):
        client.headers["Authorization"] = f"Bearer {server.key}"
        for kind in ("float", "int64", "string"):
            client.put(f"/api/models/{kind}/versions/1", content=hostile.counting_model(kind))
            client.post(f"/api/sessions/{kind}/1", json={"x": []}).raise_for_status()
        for what, (body, kind, status) in hostile.large_bodies(JSON_BYTES).items():
            _wait_until_trimmed()
            with hostile.peak_growth(*server.workers()) as growth:
                reply = client.post(f"/api/sessions/{kind}/1", content=body)
                assert reply.status_code == status, reply.text
                yield (
                    f"A JSON body of 60 MB: {what}",
                    f"{status} in {reply.elapsed.total_seconds():.1f} s, at a peak of "
                    f"{growth() / len(body):.1f} times its size",
                )


def _wait_until_trimmed() -> None:
    """Memory that the last case has left for reuse would hide some of the next one's growth."""
    wait_until_idle()
    time.sleep(5)
