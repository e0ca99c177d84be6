"""Times one case on every server, taking turns so that the machine's drift falls on all alike."""

import socket
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx
import psutil

from benchmarks import bare, load
from benchmarks.cases import HEADER_LENGTH, Case, Request, check_answer, make_request
from benchmarks.load import Timing
from benchmarks.servers import Ortsite, find_program
from inference.codecs import frames
from inference.codecs.json.writer import dumps
from inference.system.resources import usable_cpus

CONNECTIONS = 16
# They fill a batch for each of the GPU's two threads, and as many more that are on their way.
GPU_CONNECTIONS = 4 * bare.GPU_BATCHES[-1]
GPU_WAIT_MS = 2
# A run is long enough for this many requests, so that those cut off at its end hardly count.
FEWEST_REQUESTS = 80
LONGEST_SECONDS = 8

Measure = Callable[[], Timing]


@dataclass
class Bench:
    server: Ortsite
    baseline: str | None
    nginx: str | None
    nginx_baseline: str | None
    peers: dict[str, tuple[str, str]]  # name -> protocol, URL
    device: str
    seconds: float
    rounds: int
    connections: int
    notes: list[str] = field(default_factory=list)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.server.key}"}


class Comparison:
    def __init__(self, bench: Bench, case: Case, path: Path) -> None:
        self._bench, self._case, self._path = bench, case, path
        self._version = "1"
        self._tensors = case.make_tensors()
        self._preset, self._connections = "auto", bench.connections
        if bench.device == "cuda":
            self._version = self._preset = self._merging_preset()
            self._connections = GPU_CONNECTIONS
        self._expected = bare.expected_outputs(path, self._tensors)
        self._seconds = bench.seconds

    def _merging_preset(self) -> str:
        """Returns one that allows the largest batch that the bare runtime is tried with."""
        rows = bare.GPU_BATCHES[-1] * len(next(iter(self._tensors.values())))
        name, bench = f"rows{rows}", self._bench
        options = {"device": "cuda", "max_batch_size": rows, "max_batch_wait_ms": GPU_WAIT_MS}
        url = f"{bench.server.url}/api/presets/{name}"
        httpx.put(url, json=options, headers=bench.headers, timeout=60).raise_for_status()
        return name

    def _describe_runs(self) -> str:
        bench, model, version = self._bench, self._case.model, self._version
        with httpx.Client(base_url=bench.server.url, headers=bench.headers, timeout=60) as api:
            device = api.get(f"/api/sessions/{model}/{version}").json()["device"]
            (counts,) = api.get(f"/v2/models/{model}/versions/{version}/stats").json()[
                "model_stats"
            ]
        merged = counts["inference_stats"]["success"]["count"] / counts["execution_count"]
        return f"{model}, with {version}, ran on {device}, with {merged:.1f} requests a run."

    def run(self, only: str) -> dict[str, Timing]:
        """Returns the median round of each contender whose name is in `only`, or of all."""
        bench = self._bench
        url = f"{bench.server.url}/api/models/{self._case.model}/versions/{self._version}"
        url += f"?preset={self._preset}"
        httpx.put(
            url, content=self._path.read_bytes(), headers=bench.headers, timeout=600
        ).raise_for_status()
        contenders = {
            name: measure
            for name, measure in self._contenders()
            if not only or name in only.split("+")
        }
        self._seconds = 1
        warming = (
            "json",
            "baseline",
            "binary" if bench.device == "cuda" else "binary, 1 connection",
        )
        rates = [measure().rate for name, measure in contenders.items() if name in warming]
        self._seconds = max(
            bench.seconds, min(FEWEST_REQUESTS / max([1, *rates[:2]]), LONGEST_SECONDS)
        )
        rounds: dict[str, list[Timing]] = {name: [] for name in contenders}
        for _ in range(bench.rounds):
            for name, measure in contenders.items():
                wait_until_idle()
                rounds[name].append(measure())
        if bench.device == "cuda":
            bench.notes.append(self._describe_runs())
        return {name: statistics.median_low(timings) for name, timings in rounds.items()}

    def _contenders(self) -> Iterator[tuple[str, Measure]]:
        bench, case, ours = self._bench, self._case, self._bench.server.url
        if bench.baseline:
            yield "baseline", self._http(bench.baseline, "json")
        yield "json", self._http(ours, "json")
        if case.has_v2:
            yield "v2", self._http(ours, "v2")
            yield "binary", self._http(ours, "binary")
        yield "bare", partial(self._bare, usable_cpus(), 1)
        if bench.nginx:
            yield "nginx", self._http(bench.nginx, "json")
        if bench.nginx_baseline:
            yield "nginx, baseline", self._http(bench.nginx_baseline, "json")
        if case.model == "tiny":
            yield "json, unique heads", self._http(ours, "json", unique_heads=True)
        if case.is_heavy:
            yield "binary, 1 connection", self._http(ours, "binary", connections=1)
            yield "bare, 1 process", partial(self._bare, 1, usable_cpus())
        yield from self._tcp_beside_http()
        for name, (protocol, url) in bench.peers.items():
            if case.has_v2 or protocol == "json":
                yield name, self._http(url, protocol, version="1")

    def _request(self, protocol: str, version: str | None = None) -> Request:
        return make_request(protocol, self._case.model, version or self._version, self._tensors)

    def _http(
        self,
        url: str,
        protocol: str,
        connections: int | None = None,
        unique_heads: bool = False,
        version: str | None = None,
    ) -> Measure:
        request = self._request(protocol, version)
        headers = {} if version else self._bench.headers  # A peer is not sent our key.
        sent = {**headers, **request.headers}
        reply = httpx.post(
            url + request.path, content=request.body, headers=sent, timeout=120
        ).raise_for_status()
        check_answer(
            protocol, reply.content, int(reply.headers.get(HEADER_LENGTH, 0)), self._expected
        )
        count = connections or self._connections
        if not find_program("wrk"):
            port, message = httpx.URL(url).port or 80, load.as_bytes(request, headers)
            return lambda: load.repeat_in_processes(port, message, count, self._seconds)
        return lambda: load.wrk(url, request, headers, count, self._seconds, unique_heads)

    def _bare(self, processes: int, threads: int) -> Timing:
        if self._bench.device == "cuda":
            return Timing(bare.best_gpu_rate(self._path, self._tensors, self._seconds))
        return Timing(bare.bare_rate(self._path, self._tensors, self._seconds, processes, threads))

    def _tcp_beside_http(self) -> Iterator[tuple[str, Measure]]:
        """wrk cannot speak the TCP protocol, so both are driven by the same Python client."""
        server, request = self._bench.server, self._request("json")
        call = {"api_key": server.key, "model": self._case.model, "version": self._version}
        messages = {
            "tcp": frames.frame(frames.FrameType.EXECUTE, dumps({**call, "data": self._tensors})),
            "http": load.as_bytes(request, self._bench.headers),
        }
        for protocol, message in messages.items():
            with socket.create_connection(("127.0.0.1", server.port(protocol))) as sock:
                sock.sendall(message)
                sock.shutdown(socket.SHUT_WR)
                reply = sock.makefile("rb").read()
            body = (
                reply[frames.HEADER.size :]
                if protocol == "tcp"
                else reply.partition(b"\r\n\r\n")[2]
            )
            check_answer("json", body, 0, self._expected)
            measure = partial(self._repeat, server.port(protocol), message)
            yield f"{protocol}, Python client", measure

    def _repeat(self, port: int, message: bytes) -> Timing:
        return load.repeat_bytes(port, message, self._connections, self._seconds)


def wait_until_idle() -> None:
    """A server goes on with what it had queued when the last run was cut off."""
    ends = time.monotonic() + 15
    while psutil.cpu_percent(0.15) > 25 and time.monotonic() < ends:
        pass
