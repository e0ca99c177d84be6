"""Times ortsite and what it is compared with, in turns."""

import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil

from benchmarks import servers
from benchmarks.comparison import wait_until_idle

HEADINGS = [
    *("Case", "Connections", "Requests a second", "Beside", "Its rate", "Ratio", "Target"),
    *("In the run", "CPU ms a request", "Its CPU ms"),
]
JSON = {"Content-Type": "application/json"}


class Turn(NamedTuple):
    rate: float  # requests a second
    cpu_ms: float = 0  # for each, or 0 if that is not measured


type Measure = Callable[[], Turn]


class Rival(NamedTuple):
    name: str
    measure: Measure
    target: float | None = None  # for our rate, as a multiple of its own


@dataclass(frozen=True)
class Endpoint:
    """One route of a server on this machine."""

    port: int
    pid: int
    path: str
    headers: Mapping[str, str]

    def call(self, body: bytes) -> Any:
        url = f"http://127.0.0.1:{self.port}{self.path}"
        reply = httpx.post(url, content=body, headers=self.headers, timeout=600)
        assert reply.is_success, f"{url} answered {reply.status_code}: {reply.text}"
        return reply.json()

    def turn(self, bodies: Sequence[bytes], connections: int, seconds: float) -> Turn:
        """Sends the bodies in order until the time is up, and then waits for those under way.

        wrk would not count the last ones, which for a slow model are most of them.
        """
        queue, used, started = cycle(bodies), self._cpu_seconds(), time.perf_counter()

        def send(_: int) -> int:
            count = 0
            with closing(HTTPConnection("127.0.0.1", self.port, 600)) as connection:
                while not count or time.perf_counter() - started < seconds:
                    connection.request("POST", self.path, next(queue), self.headers)
                    reply = connection.getresponse()
                    text = reply.read()
                    assert reply.status == 200, text
                    count += 1
            return count

        with ThreadPoolExecutor(connections) as pool:
            count = sum(pool.map(send, range(connections)))
        rate = count / (time.perf_counter() - started)
        return Turn(rate, 1000 * (self._cpu_seconds() - used) / count)

    def _cpu_seconds(self) -> float:
        server, seconds = psutil.Process(self.pid), 0.0
        for process in (server, *server.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])  # An ended child's time is its parent's.
        return seconds


@dataclass
class Bench:
    """A running ortsite, to which each part adds its models."""

    server: servers.Ortsite
    api: httpx.Client
    folder: Path  # It has the server's data folder, as `data`, and is removed afterwards.
    model_dir: Path
    seconds: float
    rounds: int

    def add(self, name: str, source: Path) -> None:
        data = self.folder / "data"
        command = [*servers.ORTSITE, "add", name, "1", str(source), "--data-dir", str(data)]
        subprocess.run(command, env=servers.clean_environment(), check=True, stdout=subprocess.PIPE)

    def endpoint(self, path: str, headers: Mapping[str, str] = JSON) -> Endpoint:
        key = {"Authorization": f"Bearer {self.server.key}"}
        return Endpoint(self.server.port(), self.server.process.pid, path, {**headers, **key})

    def rows(
        self, case: str, model: str, connections: int, measure: Measure, *rivals: Rival
    ) -> list[list[str]]:
        """Returns a row for each rival, with the medians of the rounds."""
        measures = [measure, *(rival.measure for rival in rivals)]
        before, turns = self._stages(model), [list[Turn]() for _ in measures]
        for _ in range(self.rounds):
            for each, found in zip(measures, turns, strict=True):
                wait_until_idle()
                found.append(each())
        spent = self._stages(model) - before
        ours, *others = (Turn(*map(statistics.median, zip(*each, strict=True))) for each in turns)
        return [
            [
                *(case, str(connections), _figure(ours.rate), rival.name, _figure(theirs.rate)),
                *(f"{ours.rate / theirs.rate:.2f}", _figure(rival.target or 0)),
                *(f"{spent[1] / spent.sum():.0%}", _figure(ours.cpu_ms), _figure(theirs.cpu_ms)),
            ]
            for rival, theirs in zip(rivals, others, strict=True)
        ]

    def _stages(self, model: str) -> np.ndarray:
        counted = self.api.get(f"/v2/models/{model}/stats").json()["model_stats"][0]
        stages = ("compute_input", "compute_infer", "compute_output")
        return np.array([counted["inference_stats"][name]["ns"] for name in stages])


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value else ""
